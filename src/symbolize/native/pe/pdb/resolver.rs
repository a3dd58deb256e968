//! A PDB as a layer of a backend.

use super::file::Pdb;
use super::frames::FrameFinder;
use crate::Result;
use crate::files::Search;
use crate::symbolize::native::backend::Resolver;
use crate::symbolize::native::pe::image::Rva;
use crate::symbolize::native::table::{Batch, Point};

impl Resolver for Pdb {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let base = self.base();
        let place = |point: Point| Some((self.dbi.layout.place(Rva((point.address - base) as u32))?, point));
        let mut places: Vec<_> = batch.unanswered(points).into_iter().filter_map(place).collect();
        // They are sorted already, unless the image was reordered after linking.
        places.sort_unstable();
        for module in FrameFinder::new(self, batch).run(&places) {
            let name = crate::escape_bytes(&self.dbi.modules[module].name);
            search.note(self.pages.file().damaged(format_args!("the records of {name}")).to_string());
        }
        self.pages.trim();
        self.image.iter_mut().for_each(|image| image.pages.trim());
        Ok(())
    }

    fn memory(&self) -> usize {
        self.heap_bytes()
    }
}
