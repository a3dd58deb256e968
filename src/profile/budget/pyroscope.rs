//! Rewrites what Pyroscope would refuse or drop.

use crate::builder::Placeholder;
use crate::profile::LabelRow;
use crate::{Error, ErrorKind, Frame, Profile, Result};

pub(super) fn adapt(profile: &mut Profile) -> Result<()> {
    if profile.samples.values.iter().any(|&value| value < 0) {
        return Err(Error::new(ErrorKind::Unsupported, "Pyroscope drops negative values, such as those of a diff"));
    }
    let header = &mut profile.header;
    header.period_type = header.period_type.take().or_else(|| header.sample_types.last().cloned());
    let types = header.sample_types.iter_mut().chain(&mut header.period_type);
    for text in types.flat_map(|column| [&mut column.name, &mut column.unit]).chain([&mut header.default_sample_type]) {
        *text = text.replace('-', "_");
    }

    let sets = (0..profile.label_sets.len() as u32).map(|set| {
        let labels = profile.label_sets[set].iter().map(|&label| match label.is_number() {
            true => LabelRow {
                text: profile.symbols.strings.intern(&label.number.to_string()),
                number: 0,
                unit: 0,
                ..label
            },
            false => label,
        });
        let labels: Vec<_> = labels.collect();
        profile.label_sets.intern(&labels)
    });
    let sets: Vec<u32> = sets.collect();
    profile.samples.labels.iter_mut().for_each(|set| *set = sets[*set as usize]);

    let null = profile.lines.push([profile.symbols.line(&Frame::new("0x0"))]);
    for row in profile.locations.iter_mut().filter(|row| row.address == 0 && profile.lines[row.lines].is_empty()) {
        row.lines = null;
    }
    let no_stack = [profile.push_placeholder(Placeholder::NoStack.name())];
    for stack in std::mem::take(&mut profile.samples.stacks).iter() {
        profile.samples.stacks.push(if stack.is_empty() { &no_stack } else { stack }.iter().copied());
    }
    Ok(())
}
