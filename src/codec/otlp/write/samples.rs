//! Groups the samples by resource, and writes those of one sample type.

use super::labels::LabelPlan;
use crate::codec::otlp::schema::{profile, sample};
use crate::codec::protobuf::wire::Wire;
use crate::profile::log::clamp;
use crate::util::intern::{Interner, Lists};
use crate::{Profile, TraceLink};

/// An occurrence whose value is at most this can be written by repeating its timestamp, since each is worth 1.
const MAX_REPEATS: i64 = 4;

/// The part of a sample's values that was taken at one time and in one span; or all of them, if that is not known.
pub(super) struct SampleOccurrence<'a> {
    identity: SampleIdentity,
    time: u64,
    values: &'a [i64],
}

/// What makes two OTLP samples one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SampleIdentity {
    stack: u32,
    attributes: u32,
    link: u32,
}

/// The occurrences of one resource. A profile's samples all have times or none has, so they are kept apart.
#[derive(Default)]
pub(super) struct ResourceSamples<'a> {
    pub untimed: Vec<SampleOccurrence<'a>>,
    pub timed: Vec<SampleOccurrence<'a>>,
}

pub(super) struct GroupedSamples<'a> {
    /// One for each of [`LabelPlan::resources`].
    pub by_resource: Vec<ResourceSamples<'a>>,
    /// For each entry of the stack table after the empty one, a sample that has that stack.
    pub stacks: Vec<u32>,
    /// The link table.
    pub links: Interner<TraceLink>,
}

impl<'a> GroupedSamples<'a> {
    pub fn new(profile: &'a Profile, labels: &LabelPlan<'_>) -> Self {
        let (samples, log) = (&profile.samples, &profile.samples.log);
        let mut by_resource: Vec<ResourceSamples<'a>> =
            (0..labels.resources.len()).map(|_| ResourceSamples::default()).collect();
        let (mut stacks, mut links, mut last) = (Vec::new(), Interner::default(), &[][..]);
        links.intern(TraceLink::default());
        if let [only] = &mut by_resource[..] {
            only.untimed.reserve(if log.is_empty() { samples.labels.len() } else { 0 });
            only.timed.reserve(log.entries.len());
        }
        let rows = samples.stacks.iter().zip(&samples.labels).zip(log.ranges(samples.labels.len()));
        for (((stack, &set), entries), id) in rows.zip(0..) {
            // Empty stacks are first.
            if last.first() != stack.first() || last != stack {
                stacks.push(id);
            }
            last = stack;
            let set = &labels.sets[set as usize];
            let group = &mut by_resource[set.resource as usize];
            let mut add = |time: u64, link: TraceLink, values| {
                let link =
                    [link, set.link].into_iter().find(|link| !link.is_none()).map_or(0, |link| links.intern(link));
                let identity = SampleIdentity { stack: stacks.len() as u32, attributes: set.attributes, link };
                if time == 0 { &mut group.untimed } else { &mut group.timed }.push(SampleOccurrence {
                    identity,
                    time,
                    values,
                });
            };
            if entries.is_empty() {
                add(0, TraceLink::default(), profile.values(id));
            }
            entries.for_each(|at| add(log.entries[at].time, log.entries[at].link, log.values(at, profile.columns())));
        }
        for parts in by_resource.iter_mut().flat_map(|group| [&mut group.untimed, &mut group.timed]) {
            let same_stack = parts.chunk_by_mut(|a, b| a.identity.stack == b.identity.stack);
            same_stack
                .filter(|same| same.len() > 1)
                .for_each(|same| same.sort_by_key(|part| (part.identity, part.time)));
        }
        Self { by_resource, stacks, links }
    }
}

/// Writes one sample type of parts that all have a time, or all have none.
pub(super) fn put_samples(
    parts: &[SampleOccurrence<'_>],
    column: usize,
    attribute_lists: &Lists<u32>,
    wire: &mut Wire<'_>,
) {
    let put_identity = |identity: SampleIdentity, sample: &mut Wire<'_>| {
        sample.number(sample::STACK, identity.stack.into());
        sample.packed(sample::ATTRIBUTES, attribute_lists[identity.attributes].iter().map(|&index| index.into()));
        sample.number(sample::LINK, identity.link.into());
    };
    let samples = parts.chunk_by(|a, b| a.identity == b.identity);
    if parts.first().is_none_or(|part| part.time == 0) || parts.iter().all(|part| part.values[column] == 0) {
        // Zeros are written too, so that the profiles of a scope have the same samples in the same order. And Parca
        // refuses a whole request if one of its profiles has no sample.
        return samples.for_each(|same| {
            let sum = clamp(same.iter().map(|part| i128::from(part.values[column])).sum());
            wire.nested(profile::SAMPLE, |sample| {
                put_identity(same[0].identity, sample);
                sample.packed(sample::VALUES, std::iter::once(sum as u64));
            });
        });
    }
    // This is the only shape with times that Pyroscope takes of a CPU profile.
    let times_only = parts.iter().all(|part| (0..=MAX_REPEATS).contains(&part.values[column]));
    let (mut values, mut times) = (Vec::new(), Vec::new());
    for same in samples {
        for part in same.iter().filter(|part| part.values[column] != 0) {
            let value = part.values[column];
            values.extend((!times_only).then_some(value as u64));
            (0..if times_only { value } else { 1 }).for_each(|_| times.extend(part.time.to_le_bytes()));
        }
        if !times.is_empty() {
            wire.nested(profile::SAMPLE, |sample| {
                put_identity(same[0].identity, sample);
                sample.packed(sample::VALUES, values.drain(..));
                sample.bytes(sample::TIMES, &times);
            });
            times.clear();
        }
    }
}
