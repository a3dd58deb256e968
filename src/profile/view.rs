//! Borrowed views of a profile's rows.

use super::log::clamp;
use super::{LocationRow, MappingRow, Profile};
use crate::link::{SPAN_ID_KEY, TRACE_ID_KEY};
use crate::{Frame, LabelValue, TraceLink};
use std::fmt;
use std::ops::Range;

impl Profile {
    /// The samples.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = SampleView<'_>> {
        (0..self.samples.labels.len() as u32).map(|index| SampleView::new(self, index))
    }

    /// The mappings, the main binary's first.
    pub fn mappings(&self) -> impl ExactSizeIterator<Item = MappingView<'_>> {
        self.mappings.iter().map(|row| MappingView::new(self, row))
    }

    /// The sum of each sample type over all samples, stopping at the limits of an `i64`.
    pub fn totals(&self) -> Vec<i64> {
        let total = |column| self.samples().map(|sample| i128::from(sample.values()[column])).sum::<i128>();
        (0..self.columns()).map(|column| clamp(total(column))).collect()
    }

    /// Whether any sample has a value below 0, as those of a [diff](Self::diff) do where something shrank.
    pub fn has_negative_values(&self) -> bool {
        self.samples.values.iter().any(|&value| value < 0)
    }
}

/// A sample of a [`Profile`].
#[derive(Clone, Copy)]
pub struct SampleView<'a> {
    profile: &'a Profile,
    index: u32,
}

impl<'a> SampleView<'a> {
    pub(super) fn new(profile: &'a Profile, index: u32) -> Self {
        Self { profile, index }
    }

    /// One value for each sample type.
    pub fn values(&self) -> &'a [i64] {
        self.profile.values(self.index)
    }

    /// The machine frames, leaf first.
    pub fn locations(&self) -> impl DoubleEndedIterator<Item = LocationView<'a>> + ExactSizeIterator + use<'a> {
        let profile = self.profile;
        profile.samples.stacks[self.index]
            .iter()
            .map(|&id| LocationView { profile, row: &profile.locations[id as usize] })
    }

    /// The frames of all its locations, leaf first. A location without names adds none.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame<'a>> + use<'a> {
        self.locations().flat_map(|location| location.frames())
    }

    /// The keys and values of its labels. In another producer's profile, a key may come more than once.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = (&'a str, LabelValue<'a>)> + use<'a> {
        let strings = &self.profile.symbols.strings;
        self.profile.label_sets[self.profile.samples.labels[self.index as usize]]
            .iter()
            .map(|label| label.pair(strings))
    }

    /// The value of the first label with this key.
    pub fn label(&self, key: &str) -> Option<LabelValue<'a>> {
        self.labels().find_map(|(own, value)| (own == key).then_some(value))
    }

    /// How its values came about: one occurrence for each time and link that it was added with, earliest first.
    ///
    /// Their values add up to the sample's. What came with neither a time nor a link is one occurrence, so a sample
    /// has at least one. In a profile that was read from pprof, the labels `trace_id` and `span_id` give the link.
    pub fn occurrences(&self) -> impl Iterator<Item = Occurrence<'a>> + use<'a> {
        let (log, columns) = (&self.profile.samples.log, self.profile.columns());
        let labelled = match (self.label(TRACE_ID_KEY), self.label(SPAN_ID_KEY)) {
            (Some(LabelValue::Text(trace)), Some(LabelValue::Text(span))) => TraceLink::from_hex(trace, span),
            _ => None,
        };
        let entries = log.of(self.index);
        let whole = entries.is_empty().then(|| Occurrence { time: 0, link: labelled, values: self.values() });
        whole.into_iter().chain(entries.map(move |at| {
            let entry = &log.entries[at];
            let link = if entry.link.is_none() { labelled } else { Some(entry.link) };
            Occurrence { time: entry.time, link, values: log.values(at, columns) }
        }))
    }
}

/// The part of a sample that was taken at one time, in one span.
#[derive(Clone, Copy, Debug)]
pub struct Occurrence<'a> {
    time: u64,
    link: Option<TraceLink>,
    values: &'a [i64],
}

impl<'a> Occurrence<'a> {
    /// When it was taken, in nanoseconds since the Unix epoch.
    pub fn time(&self) -> Option<u64> {
        Some(self.time).filter(|&time| time != 0)
    }

    /// The span that it was taken in.
    pub fn link(&self) -> Option<TraceLink> {
        self.link
    }

    /// One value for each sample type.
    pub fn values(&self) -> &'a [i64] {
        self.values
    }
}

/// A machine frame of a sample: an address, and the calls that were inlined there.
#[derive(Clone, Copy)]
pub struct LocationView<'a> {
    profile: &'a Profile,
    row: &'a LocationRow,
}

impl<'a> LocationView<'a> {
    pub(super) fn new(profile: &'a Profile, row: &'a LocationRow) -> Self {
        Self { profile, row }
    }

    /// The run-time address, inside its instruction; 0 for frames that came with their names.
    pub fn address(&self) -> u64 {
        self.row.address
    }

    /// The mapping that holds the address.
    pub fn mapping(&self) -> Option<MappingView<'a>> {
        Some(MappingView::new(self.profile, &self.profile.mappings[self.row.mapping? as usize]))
    }

    /// Its frames, innermost first; none if the address has no name. All but the last are inlined.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame<'a>> + ExactSizeIterator + use<'a> {
        let (symbols, lines, folded) = (&self.profile.symbols, &self.profile.lines[self.row.lines], self.row.folded);
        lines.iter().enumerate().map(move |(depth, line)| {
            let function = &symbols.functions[line.function as usize];
            Frame::new(&symbols.strings[function.name])
                .with_system_name(&symbols.strings[function.system_name])
                .with_file(&symbols.strings[function.file])
                .with_start_line(function.start_line)
                .with_line(line.line)
                .with_column(line.column)
                .with_inlined(depth + 1 < lines.len())
                .with_folded(folded)
        })
    }
}

/// A mapping of a [`Profile`].
#[derive(Clone, Copy)]
pub struct MappingView<'a> {
    profile: &'a Profile,
    row: &'a MappingRow,
}

impl<'a> MappingView<'a> {
    pub(super) fn new(profile: &'a Profile, row: &'a MappingRow) -> Self {
        Self { profile, row }
    }

    /// The run-time addresses.
    pub fn range(&self) -> Range<u64> {
        self.row.start..self.row.end
    }

    /// The offset in the file of the range's first byte.
    pub fn file_offset(&self) -> u64 {
        self.row.file_offset
    }

    /// The file's path.
    pub fn path(&self) -> &'a str {
        &self.profile.symbols.strings[self.row.path]
    }

    /// The build id, if known.
    pub fn build_id(&self) -> Option<&'a str> {
        Some(&self.profile.symbols.strings[self.row.build_id]).filter(|id| !id.is_empty())
    }

    /// Whether its names are final. If not, [`Profile::symbolize`] and pprof look its addresses up.
    pub fn is_symbolized(&self) -> bool {
        self.row.is_symbolized()
    }
}

impl fmt::Debug for SampleView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SampleView")
            .field("values", &self.values())
            .field("labels", &self.labels().collect::<Vec<_>>())
            .field("locations", &self.locations().collect::<Vec<_>>())
            .finish()
    }
}

impl fmt::Debug for LocationView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x} ", self.address())?;
        f.debug_list().entries(self.frames().map(|frame| frame.name())).finish()
    }
}

impl fmt::Debug for MappingView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}-{:#x} {:?} @{:#x}", self.row.start, self.row.end, self.path(), self.file_offset())
    }
}
