//! Samples that have been counted, but not yet named.

use super::Table;
use crate::profile::Header;
use crate::{Diagnostics, Profile, Result, Symbolizer};

/// The samples of one interval, as addresses. Send it to another thread, and [`resolve`](Self::resolve) it there.
///
/// It keeps the mappings that its samples were taken under, whatever the process has unloaded since.
#[must_use = "dropping it loses its samples"]
pub struct RawProfile {
    pub(crate) header: Header,
    pub(crate) tables: Vec<Table>,
    pub(crate) diagnostics: Diagnostics,
    /// Makes every segment logical, however its addresses are adjusted: a text file names its binary only at its end.
    pub(crate) all_logical: bool,
    /// Makes one mapping of a file that is at different addresses in many processes, and moves its addresses there.
    pub(crate) share_files: bool,
}

impl RawProfile {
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

    /// Looks up each distinct address once, and makes the profile. It cannot fail: what has no name keeps its address,
    /// and the profile's [`diagnostics`](Profile::diagnostics) say why.
    ///
    /// With `&()` for a symbolizer, the profile can be [symbolized later](Profile::symbolize), with the same result.
    pub fn resolve(self, symbolizer: &(impl Symbolizer + ?Sized)) -> Profile {
        crate::resolve::resolve(self, &symbolizer)
    }
}

impl std::fmt::Debug for RawProfile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let samples: usize = self.tables.iter().map(|table| table.size().0).sum();
        f.debug_struct("RawProfile").field("distinct_samples", &samples).finish_non_exhaustive()
    }
}
