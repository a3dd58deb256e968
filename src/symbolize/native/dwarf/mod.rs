//! DWARF, in any file that `object` reads.

mod general;
mod sections;

use super::backend::Resolver;
use super::mapped::MappedFile;
use super::search::Search;
use super::table::{Batch, Point};
use crate::Result;
use gimli::SectionId;
use sections::Sections;
use std::sync::Arc;

/// A file's debug info. Its points are link-time addresses: in PE, with the image base.
pub(super) struct Dwarf {
    sections: Sections,
}

impl Dwarf {
    /// `object` was parsed from `file`, from byte `base` on: 0, or the start of a fat file's slice. `None` if it has no
    /// DWARF; also if its sections are damaged, which is noted.
    pub fn new(
        file: &Arc<MappedFile>,
        base: usize,
        object: &object::File<'_>,
        search: &mut Search<'_>,
    ) -> Option<Self> {
        let sections = Sections::new(file, base, object, false).map_err(|error| search.note(error.to_string())).ok()?;
        if sections.size(SectionId::DebugInfo) == 0 {
            return None;
        }
        search.note(format!("DWARF from {}", file.path().display()));
        Some(Self { sections })
    }
}

impl Resolver for Dwarf {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let points = batch.unanswered(points);
        if points.is_empty() {
            return Ok(());
        }
        self.sections.load(search.threads(), |_| u64::MAX)?;
        general::resolve(self.sections.dwarf(), &points, batch).map_err(|error| self.sections.file.damaged(error))
    }

    fn memory(&self) -> usize {
        self.sections.memory()
    }
}
