//! pprof has a sample for each link, so while a profile is folded, a link is a label like any other.

use crate::profile::log::clamp;
use crate::profile::{LabelRow, Samples};
use crate::util::intern::Interner;
use crate::{Profile, TraceLink};

const LINK_KEY: &str = "pprof_deck::link";

/// Splits each sample of a compact profile by link, and labels the parts with their link's number. Returns the
/// label's key, if there are links.
pub(super) fn to_labels(profile: &mut Profile) -> Option<u32> {
    let key = profile.samples.log.has_links().then(|| profile.symbols.strings.intern(LINK_KEY))?;
    let (old, columns) = (std::mem::take(&mut profile.samples), profile.columns());
    let (mut new, mut links, mut order, mut set) = (Samples::default(), Interner::default(), Vec::new(), Vec::new());
    for (entries, sample) in old.log.ranges(old.labels.len()).zip(0u32..) {
        let own = old.labels[sample as usize];
        if entries.is_empty() {
            new.stacks.push(old.stacks[sample].iter().copied());
            new.values.extend_from_slice(&old.values[sample as usize * columns..][..columns]);
            new.labels.push(own);
        }
        for group in old.log.by_link(entries, &mut order) {
            let (link, part) = (old.log.entries[group[0]].link, new.stacks.push(old.stacks[sample].iter().copied()));
            new.values.extend((0..columns).map(|column| clamp(old.log.sum(group, column, columns))));
            profile.label_sets[own].clone_into(&mut set);
            set.extend((!link.is_none()).then(|| LabelRow {
                key,
                number: links.intern(link).into(),
                unit: key,
                text: 0,
            }));
            new.labels.push(profile.label_sets.intern(&set));
            for &at in group {
                new.log.push(part, old.log.entries[at].time, link, old.log.values(at, columns).iter().copied());
            }
        }
    }
    profile.samples = new;
    Some(key)
}

/// Takes the labels of [`to_labels`] out again. A sample that has lost its label loses its link, and keeps its times.
pub(super) fn from_labels(profile: &mut Profile, key: u32) {
    let samples = &mut profile.samples;
    for entry in &mut samples.log.entries {
        if profile.label_sets[samples.labels[entry.sample as usize]].iter().all(|label| label.key != key) {
            entry.link = TraceLink::default();
        }
    }
    profile.change_label_sets(|_, set| set.retain(|label| label.key != key));
}
