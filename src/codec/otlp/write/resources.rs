//! Writes a resource for each process, and in it a profile for each sample type.

use super::attributes::{AttributeTable, AttributeValue, put_key_value};
use super::labels::LabelPlan;
use super::samples::{GroupedSamples, SampleOccurrence, put_samples};
use crate::Profile;
use crate::codec::otlp::conventions::{self, flags_by_key};
use crate::codec::otlp::schema::{data, profile, resource_profiles, scope, scope_profiles};
use crate::codec::protobuf::wire::Wire;
use crate::profile::ValueType;

pub(super) struct ResourceEncoder<'a> {
    profile: &'a Profile,
    labels: &'a LabelPlan<'a>,
    groups: &'a GroupedSamples<'a>,
    /// The columns in the order of their profiles. Viewers show the first.
    order: Vec<usize>,
    /// The strings of each column's type and unit.
    sample_types: Vec<[u64; 2]>,
    period_type: Option<[u64; 2]>,
    /// The column `samples`, if a backend must not multiply it by the period: the product is not the CPU time, or
    /// would be counted on top of the column `cpu`. Its profiles get the period "1 sample".
    plain_counts: Option<usize>,
    start: u64,
    duration: u64,
    attributes: Vec<u32>,
}

impl<'a> ResourceEncoder<'a> {
    pub fn new(
        profile: &'a Profile,
        labels: &'a LabelPlan<'a>,
        groups: &'a GroupedSamples<'a>,
        table: &mut AttributeTable,
    ) -> Self {
        let header = &profile.header;
        let mut order: Vec<usize> = (0..profile.columns()).collect();
        order.sort_by_key(|&column| column != profile.default_sample_index());
        let mut value_type = |own: &ValueType| [&own.name, &own.unit].map(|text| table.strings.intern(text).into());
        let sample_types = header.sample_types.iter().map(&mut value_type).collect();
        let period_type = header.period_type.as_ref().map(value_type);

        let comments: Vec<_> = header.comments.iter().map(|comment| AttributeValue::Text(comment)).collect();
        let mut attributes = Vec::new();
        attributes.extend(
            (!comments.is_empty()).then(|| table.add(conventions::COMMENT, AttributeValue::Array(&comments), "")),
        );
        for (key, text) in [
            (conventions::DROP_FRAMES, &header.drop_frames),
            (conventions::KEEP_FRAMES, &header.keep_frames),
            (conventions::DOC_URL, &header.doc_url),
        ] {
            attributes.extend((!text.is_empty()).then(|| table.add(key, AttributeValue::Text(text), "")));
        }
        let (start, duration) = span_with_all_times(profile);
        let would_count_twice = header.is_for_pyroscope && header.cpu_column().is_some();
        let plain_counts = header.counts_column().filter(|_| would_count_twice || profile.period_misstates_cpu_time());
        Self { profile, labels, groups, order, sample_types, period_type, plain_counts, start, duration, attributes }
    }

    /// `used` says of each mapping whether the dictionary has it.
    pub fn encode(&self, used: &[bool]) -> Vec<u8> {
        let mut out = Vec::with_capacity(16 * self.profile.samples.values.len());
        let (mut wire, mut unused_mappings) = (Wire::new(&mut out), self.unused_mappings(used));
        for (group, id) in self.groups.by_resource.iter().zip(0..) {
            let mut scopes: Vec<_> = [&group.untimed, &group.timed].into_iter().filter(|all| !all.is_empty()).collect();
            // A profile without samples still has its header.
            if self.profile.samples.labels.is_empty() && id == 0 {
                scopes.push(&group.untimed);
            }
            if scopes.is_empty() {
                continue;
            }
            wire.nested(data::RESOURCE_PROFILES, |wire| {
                wire.nested(resource_profiles::RESOURCE, |resource| self.labels.put_resource(id, resource));
                for parts in scopes {
                    wire.nested(resource_profiles::SCOPE_PROFILES, |wire| {
                        wire.nested(scope_profiles::SCOPE, |wire| {
                            self.scope(&std::mem::take(&mut unused_mappings), wire)
                        });
                        for &column in &self.order {
                            wire.nested(scope_profiles::PROFILE, |wire| self.profile(parts, column, wire));
                        }
                    });
                }
            });
        }
        drop(wire);
        out
    }

    fn scope(&self, unused_mappings: &[AttributeValue<'_>], wire: &mut Wire<'_>) {
        wire.bytes(scope::NAME, env!("CARGO_PKG_NAME").as_bytes());
        wire.bytes(scope::VERSION, env!("CARGO_PKG_VERSION").as_bytes());
        let default = &self.profile.header.default_sample_type;
        if !default.is_empty() {
            put_key_value(wire, scope::ATTRIBUTE, conventions::DEFAULT_SAMPLE_TYPE, AttributeValue::Text(default));
        }
        let order: Vec<_> = self.order.iter().map(|&column| AttributeValue::Number(column as i64)).collect();
        let [keys, units] = [&self.labels.kept_keys, &self.labels.kept_units]
            .map(|keys| keys.iter().map(|key| AttributeValue::Text(key)).collect::<Vec<_>>());
        let arrays = [
            (conventions::SAMPLE_TYPE_ORDER, &order[..]),
            (conventions::KEPT_KEYS, &keys),
            (conventions::KEPT_UNITS, &units),
            (conventions::UNUSED_MAPPINGS, unused_mappings),
        ];
        for (key, values) in arrays.into_iter().filter(|(_, values)| !values.is_empty()) {
            put_key_value(wire, scope::ATTRIBUTE, key, AttributeValue::Array(values));
        }
    }

    fn profile(&self, parts: &[SampleOccurrence<'_>], column: usize, wire: &mut Wire<'_>) {
        wire.nested(profile::SAMPLE_TYPE, |wire| wire.numbers(self.sample_types[column]));
        put_samples(parts, column, &self.labels.attribute_lists, wire);
        wire.fixed(profile::TIME, self.start);
        wire.number(profile::DURATION, self.duration);
        let (period_type, period) = match self.plain_counts == Some(column) {
            true => (Some(self.sample_types[column]), 1),
            false => (self.period_type, self.profile.header.period as u64),
        };
        if let Some(strings) = period_type {
            wire.nested(profile::PERIOD_TYPE, |wire| wire.numbers(strings));
        }
        wire.number(profile::PERIOD, period);
        wire.packed(profile::ATTRIBUTES, self.attributes.iter().map(|&index| index.into()));
    }

    fn unused_mappings(&self, used: &[bool]) -> Vec<AttributeValue<'a>> {
        let unused = self.profile.mappings.iter().enumerate().filter(|&(at, _)| !used[at]);
        let values = unused.flat_map(|(at, &(mut row))| {
            let flags =
                flags_by_key(&mut row.flags).iter().rev().fold(0, |bits, (_, set)| bits << 1 | u64::from(**set));
            let numbers =
                [at as u64, row.start, row.end, row.file_offset, flags].map(|n| AttributeValue::Number(n as i64));
            numbers
                .into_iter()
                .chain([row.path, row.build_id].map(|id| AttributeValue::Text(&self.profile.symbols.strings[id])))
        });
        values.collect()
    }
}

/// The start and the duration, widened where a sample's time would not be inside them.
fn span_with_all_times(profile: &Profile) -> (u64, u64) {
    let (start, duration) = (profile.header.time_nanos as u64, profile.header.duration_nanos as u64);
    let times = profile.samples.log.entries.iter().map(|entry| entry.time).filter(|&time| time != 0);
    let spans = times.map(|time| (time, time.saturating_add(1)));
    let Some((first, after_last)) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else { return (start, duration) };
    let (start, end) = match profile.header.time_nanos {
        ..=0 => (first, after_last),
        _ => (start.min(first), after_last.max(profile.header.end_nanos().max(0) as u64)),
    };
    (start, end - start)
}
