//! Samples that have been counted, but not yet named. `resolve/` has the method that names them.

use super::row::StoredSegment;
use super::table::SampleTable;
use crate::profile::Header;
use crate::{Counter, Diagnostics, Frame, Result};
use foldhash::HashSet;

/// The samples of one interval, as addresses. Send it to another thread, and [`resolve`](Self::resolve) it there.
///
/// It keeps the mappings that its samples were taken under, whatever the process has unloaded since.
#[must_use = "dropping it loses its samples"]
pub struct RawProfile {
    header: Header,
    tables: Vec<SampleTable>,
    diagnostics: Diagnostics,
    all_logical: bool,
    share_files: bool,
    drops_frames: bool,
    is_unwanted_leaf: Option<fn(&Frame<'_>) -> bool>,
}

/// A [`RawProfile`], taken apart to be resolved.
pub(crate) struct RawParts {
    pub header: Header,
    pub tables: Vec<SampleTable>,
    pub diagnostics: Diagnostics,
    /// See [`RawProfile::set_all_logical`].
    pub all_logical: bool,
    /// See [`RawProfile::share_files`].
    pub share_files: bool,
    /// Whether resolving applies the header's `drop_frames`.
    pub drops_frames: bool,
    /// See [`RawProfile::drop_leaf_frames`].
    pub is_unwanted_leaf: Option<fn(&Frame<'_>) -> bool>,
}

impl RawProfile {
    pub(super) fn new(header: Header, table: SampleTable, diagnostics: Diagnostics) -> Self {
        Self {
            header,
            tables: vec![table],
            diagnostics,
            all_logical: false,
            share_files: false,
            drops_frames: false,
            is_unwanted_leaf: None,
        }
    }

    /// Moves in the samples of another builder, such as another thread's, and leaves `other` empty. The span becomes
    /// the one that covers both.
    ///
    /// # Errors
    ///
    /// If the sample types differ. Both stay as they were.
    pub fn append(&mut self, other: &mut Self) -> Result<()> {
        let (start, end) = (self.header.time_nanos, self.header.end_nanos().max(other.header.end_nanos()));
        let timed = start != 0 && other.header.time_nanos != 0;
        let longest = self.header.duration_nanos.max(other.header.duration_nanos);
        if self.all_logical != other.all_logical {
            return Err(crate::Error::invalid("only one of the two was read as logical stacks; resolve, then merge"));
        }
        self.header.merge(&other.header)?;
        crate::util::text::drop_repeats(&mut self.header.comments);
        self.header.duration_nanos = if timed { end - self.header.time_nanos } else { longest };
        self.share_files |= other.share_files;
        self.tables.append(&mut other.tables);
        self.diagnostics.absorb(&std::mem::take(&mut other.diagnostics));
        Ok(())
    }

    /// Names the functions that do not belong in the stacks, such as an allocator's own, by a regular expression that
    /// must match a whole name. [`resolve`](Self::resolve) removes them, with all that they call.
    ///
    /// The profile keeps the pattern as pprof's `drop_frames`, for the addresses that get their names later. A pattern
    /// that cannot be read removes nothing, and the diagnostics say why.
    pub fn drop_frames(&mut self, pattern: &str) {
        pattern.clone_into(&mut self.header.drop_frames);
        self.drops_frames = true;
    }

    /// Has [`resolve`](Self::resolve) end each stack at its innermost frame that is not `is_unwanted`, which is given
    /// each function's name and file. Unlike with [`drop_frames`](Self::drop_frames), which comes first, an unwanted
    /// function stays where it has called a wanted one. Addresses that get their names later are not affected.
    pub fn drop_leaf_frames(&mut self, is_unwanted: fn(&Frame<'_>) -> bool) {
        self.is_unwanted_leaf = Some(is_unwanted);
    }

    /// Adds a comment, which the profile stores.
    pub fn add_comment(&mut self, comment: impl Into<String>) {
        self.header.comments.push(comment.into());
    }

    /// Adds a note, which only the diagnostics show.
    pub(crate) fn add_note(&mut self, note: String) {
        self.diagnostics.notes.push(note);
    }

    pub(crate) fn count(&mut self, counter: Counter, count: u64) {
        self.diagnostics.add(counter, count);
    }

    pub(crate) fn add_diagnostics(&mut self, diagnostics: &Diagnostics) {
        self.diagnostics.absorb(diagnostics);
    }

    /// For a source that learns the header along with the samples. The number of sample types must stay the same.
    pub(crate) fn set_header(&mut self, header: Header) {
        self.header = header;
    }

    /// Makes every segment logical, however its addresses are adjusted: a text file names its binary only at its end.
    pub(crate) fn set_all_logical(&mut self, all_logical: bool) {
        self.all_logical = all_logical;
    }

    /// Makes one mapping of a file that is at different addresses in many processes, and moves its addresses there.
    pub(crate) fn share_files(&mut self) {
        self.share_files = true;
    }

    /// Adds to the time of every sample that has one, wrapping: for a source that learns its clock only at its end.
    pub(crate) fn shift_times(&mut self, nanoseconds: u64) {
        self.tables.iter_mut().for_each(|table| table.time_shift = table.time_shift.wrapping_add(nanoseconds));
    }

    /// The addresses of each distinct stack, as they were given.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = u64> {
        let segments = self.tables.iter().flat_map(SampleTable::rows).flat_map(|row| row.segments());
        segments.flat_map(|segment| if let StoredSegment::Pcs { pcs, .. } = segment { pcs } else { &[] }).copied()
    }

    /// Drops the addresses at the leaf end of each stack that `is_unwanted`, unless its whole first segment is. For
    /// profiles without times and links.
    pub(crate) fn drop_leaves(&mut self, is_unwanted: impl Fn(u64) -> bool) {
        self.tables.iter_mut().for_each(|table| table.drop_leaves(&is_unwanted, &mut self.diagnostics));
    }

    /// Takes it apart, after refreshing each live address space, to find the libraries that were loaded meanwhile.
    pub(crate) fn into_parts(self) -> RawParts {
        let Self { header, tables, diagnostics, all_logical, share_files, drops_frames, is_unwanted_leaf } = self;
        let mut seen = HashSet::default();
        for pin in tables.iter().flat_map(SampleTable::pins).filter(|pin| seen.insert(pin.space.id())) {
            // A process that has ended keeps its last mappings.
            _ = pin.space.refresh_fully();
        }
        RawParts { header, tables, diagnostics, all_logical, share_files, drops_frames, is_unwanted_leaf }
    }
}

impl std::fmt::Debug for RawProfile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let samples: usize = self.tables.iter().map(SampleTable::row_count).sum();
        f.debug_struct("RawProfile").field("distinct_samples", &samples).finish_non_exhaustive()
    }
}
