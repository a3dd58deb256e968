//! The sample types and labels that a recording's events get.

use super::header::{Header, Source};
use crate::{Labels, ProfileBuilder, Result};
use foldhash::HashSet;
use linux_perf_data::linux_perf_event_reader::SoftwareCounterType::{CpuClock, Dummy, TaskClock};
use linux_perf_data::linux_perf_event_reader::{AttrFlags, PerfEventType, SampleFormat, SamplingPolicy};

/// Each sample stores a value for each sample type. With more events than this, only their labels tell them apart.
const MAX_COLUMNS: usize = 32;

/// How the samples of one event are counted.
#[derive(Default)]
pub(super) struct Column {
    /// The sample type that sums its periods.
    pub index: Option<usize>,
    pub labels: Option<Labels>,
    /// What a sample stands for if it does not say; 0 if unknown.
    pub period: u64,
    /// What it has instead of the user part of its stacks, and how to get that.
    pub not_unwound: Option<&'static str>,
    pub has_stacks: bool,
}

/// One column for each of the header's events, and the builder that has them.
pub(super) fn columns(header: &Header) -> Result<(Vec<Column>, ProfileBuilder)> {
    // perf adds a dummy event, which has no samples, to learn of mappings and threads.
    let real = |source: &Source| !matches!(source.attr.type_, PerfEventType::Software(Dummy));
    let count = header.sources.iter().filter(|source| real(source)).count();
    let mut types = vec![("samples".to_owned(), "count")];
    let mut taken = HashSet::from_iter(["samples".to_owned()]);
    let columns = header.sources.iter().zip(1..).map(|(source, number)| {
        if !real(source) {
            return Column::default();
        }
        let is_clock = matches!(source.attr.type_, PerfEventType::Software(CpuClock | TaskClock));
        let name = source.name.clone().unwrap_or_else(|| format!("event-{number}"));
        let labels = (count > 1).then(|| Labels::new([("event", &name)]));
        let index = (count <= MAX_COLUMNS).then(|| {
            let mut name = if is_clock && !taken.contains("cpu") { "cpu".to_owned() } else { name };
            while !taken.insert(name.clone()) {
                name = format!("{name}-{number}");
            }
            types.push((name, if is_clock { "nanoseconds" } else { "count" }));
            types.len() - 1
        });
        let period = match source.attr.sampling_policy {
            SamplingPolicy::Period(period) => period.get(),
            SamplingPolicy::Frequency(hertz @ 1..) if is_clock => 1_000_000_000 / hertz,
            _ => 0,
        };
        let has_stacks = source.attr.sample_format.contains(SampleFormat::CALLCHAIN);
        Column { index, labels, period, not_unwound: not_unwound(source), has_stacks }
    });
    let columns = columns.collect();
    let mut builder = ProfileBuilder::new(types.iter().map(|(name, unit)| (name.as_str(), *unit)))?;
    builder.set_default_sample_type(&types[types.len().min(2) - 1].0)?;
    Ok((columns, builder))
}

fn not_unwound(source: &Source) -> Option<&'static str> {
    let has = |field| source.attr.sample_format.contains(field);
    if has(SampleFormat::CALLCHAIN) && !source.attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER) {
        return None;
    }
    match (has(SampleFormat::STACK_USER), has(SampleFormat::BRANCH_STACK) && has(SampleFormat::CALLCHAIN)) {
        (true, _) => Some("DWARF stack dumps (--call-graph dwarf)"),
        (_, true) => Some("branch records (--call-graph lbr)"),
        _ => None,
    }
}
