//! The profile itself, and what it says about itself.

use super::{Header, LabelRow, LineRow, LocationRow, MappingRow, Samples, Symbols, ValueType};
use crate::Diagnostics;
use crate::util::intern::{ListInterner, Lists};
use std::time::{Duration, SystemTime};

/// A pprof profile: from [`RawProfile::resolve`](crate::RawProfile::resolve), or [read](Self::read) from a file.
///
/// ```
/// use pprof_deck::{Frame, Profile, ProfileBuilder, Sample, Segment};
///
/// let mut builder = ProfileBuilder::new([("calls", "count")])?;
/// let frames = [Frame::new("parse"), Frame::new("main")];
/// builder.add(Sample::from_segments(&[Segment::named(&frames)], &[3]))?;
/// let mut file = Vec::new();
/// builder.take().resolve(&()).write_gzip(&mut file)?;
///
/// for sample in Profile::read(&file[..])?.samples() {
///     let names: Vec<_> = sample.frames().map(|frame| frame.name()).collect();
///     assert_eq!((names, sample.values()), (vec!["parse", "main"], &[3][..]));
/// }
/// # Ok::<(), pprof_deck::Error>(())
/// ```
#[derive(Clone)]
pub struct Profile {
    pub(crate) header: Header,
    pub(crate) samples: Samples,
    pub(crate) label_sets: ListInterner<LabelRow>,
    pub(crate) mappings: Vec<MappingRow>,
    pub(crate) locations: Vec<LocationRow>,
    pub(crate) lines: Lists<LineRow>,
    pub(crate) symbols: Symbols,
    pub(crate) diagnostics: Diagnostics,
    /// Whether its samples are sorted by stack, and no location or sample is there twice. Not so if read from pprof.
    pub(crate) is_compact: bool,
}

impl Profile {
    pub(crate) fn new(header: Header, diagnostics: Diagnostics) -> Self {
        let (mut label_sets, mut lines) = (ListInterner::default(), Lists::default());
        // List 0 of each is the empty one.
        label_sets.intern(&[]);
        lines.close();
        Self {
            header,
            samples: Samples::default(),
            label_sets,
            mappings: Vec::new(),
            locations: Vec::new(),
            lines,
            symbols: Symbols::default(),
            diagnostics,
            is_compact: false,
        }
    }

    /// The `(type, unit)` of each of a sample's values.
    pub fn sample_types(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.header.sample_types.iter().map(ValueType::pair)
    }

    /// The index of the value that viewers show first: the one that the profile names, or else the last.
    pub fn default_sample_index(&self) -> usize {
        let named = self.sample_types().position(|(name, _)| name == self.header.default_sample_type);
        named.unwrap_or(self.columns().saturating_sub(1))
    }

    /// The `(type, unit)` of the sampling period, and its length.
    pub fn period(&self) -> Option<((&str, &str), i64)> {
        Some((self.header.period_type.as_ref()?.pair(), self.header.period))
    }

    /// When sampling began, if known.
    pub fn start_time(&self) -> Option<SystemTime> {
        let nanos = u64::try_from(self.header.time_nanos).ok().filter(|&nanos| nanos > 0)?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(nanos))
    }

    /// How long sampling went on; zero if unknown.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.header.duration_nanos.try_into().unwrap_or(0))
    }

    /// The comments.
    pub fn comments(&self) -> impl ExactSizeIterator<Item = &str> {
        self.header.comments.iter().map(String::as_str)
    }

    /// What stayed unresolved, cut or lost, and why.
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.diagnostics
    }

    pub(crate) fn columns(&self) -> usize {
        self.header.sample_types.len()
    }

    #[inline]
    pub(crate) fn values(&self, sample: u32) -> &[i64] {
        &self.samples.values[sample as usize * self.columns()..][..self.columns()]
    }

    pub(crate) fn push_placeholder(&mut self, name: &str) -> u32 {
        let line = self.symbols.line(&crate::Frame::new(name));
        self.push_named_location(&[line])
    }

    /// Adds a location that has names and no address.
    pub(crate) fn push_named_location(&mut self, lines: &[LineRow]) -> u32 {
        let lines = self.lines.push(lines.iter().copied());
        self.locations.push(LocationRow { mapping: None, address: 0, folded: false, lines });
        self.locations.len() as u32 - 1
    }
}

impl std::fmt::Debug for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Profile")
            .field("sample_types", &self.header.type_list())
            .field("samples", &self.samples.labels.len())
            .finish_non_exhaustive()
    }
}
