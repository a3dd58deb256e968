//! Rewrites what Pyroscope would refuse or drop.

use crate::placeholder::Placeholder;
use crate::profile::LabelRow;
use crate::profile::sample_type::pyroscope_spelling;
use crate::{Error, ErrorKind, Frame, Profile, Result};

pub(super) fn adapt(profile: &mut Profile) -> Result<()> {
    if profile.samples.values.iter().chain(&profile.samples.log.values).any(|&value| value < 0) {
        return Err(Error::new(ErrorKind::Unsupported, "Pyroscope drops negative values, such as those of a diff"));
    }
    let header = &mut profile.header;
    header.period_type = header.period_type.take().or_else(|| header.sample_types.last().cloned());
    let types = header.sample_types.iter_mut().chain(&mut header.period_type);
    for text in types.flat_map(|column| [&mut column.name, &mut column.unit]).chain([&mut header.default_sample_type]) {
        *text = pyroscope_spelling(text);
    }

    profile.change_label_sets(|profile, set| {
        for label in set.iter_mut().filter(|label| label.is_number()) {
            let text = profile.symbols.strings.intern(&label.number.to_string());
            *label = LabelRow { key: label.key, text, ..LabelRow::default() };
        }
    });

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
