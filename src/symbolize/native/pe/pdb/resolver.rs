//! A PDB as a layer of a backend.

use super::dbi::Contribution;
use super::file::Pdb;
use super::frames::{BatchState, FrameFinder};
use super::layout::SectionOffset;
use crate::Result;
use crate::files::Search;
use crate::symbolize::native::backend::Resolver;
use crate::symbolize::native::pe::image::Rva;
use crate::symbolize::native::table::{Batch, Point};

/// The indexes of the modules are kept for later addresses, up to this size.
const MAX_INDEX_BYTES: usize = 8 << 20;

impl Resolver for Pdb {
    /// It goes module by module, and drops what it has read as it goes, so its memory does not grow with the PDB.
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let base = self.base();
        let place = |point: Point| Some((self.dbi.layout.place(Rva((point.address - base) as u32))?, point));
        let mut places: Vec<_> = batch.unanswered(points).into_iter().filter_map(place).collect();
        // They are sorted already, unless the image was reordered after linking.
        places.sort_unstable();
        let mut groups = self.by_contribution(&places);
        groups.sort_by_key(|(contribution, _)| contribution.module);

        let mut state = BatchState::new(self);
        for same_module in groups.chunk_by(|a, b| a.0.module == b.0.module) {
            for &(contribution, mut rest) in same_module {
                while !rest.is_empty() {
                    let answered = FrameFinder::new(self, batch, &mut state).answer_next(&contribution, rest);
                    rest = &rest[answered..];
                    self.trim_pages();
                }
            }
            self.drop_indexes_over(MAX_INDEX_BYTES);
        }
        for module in state.damaged_modules {
            let name = crate::escape_bytes(&self.dbi.modules[module].name);
            search.note(self.pages.file().damaged(format_args!("the records of {name}")).to_string());
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.heap_bytes()
    }
}

impl Pdb {
    /// Splits sorted points into those of each contribution. The ones in no contribution are left out.
    fn by_contribution<'a>(
        &self,
        mut points: &'a [(SectionOffset, Point)],
    ) -> Vec<(Contribution, &'a [(SectionOffset, Point)])> {
        let mut groups = Vec::new();
        while let Some(&(place, _)) = points.first() {
            let contribution = self.dbi.contribution(place);
            let inside = |found: Contribution| points.iter().take_while(|point| found.span.contains(point.0)).count();
            let own;
            (own, points) = points.split_at(contribution.map_or(1, inside).max(1));
            groups.extend(contribution.map(|found| (found, own)));
        }
        groups
    }
}
