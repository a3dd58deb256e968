//! Go's table as a layer of a backend.

use super::cursor::GoCursor;
use super::image::LoadedImage;
use super::locate;
use super::table::FunctionTable;
use crate::Result;
use crate::files::{OpenFile, Outline, Search};
use crate::symbolize::native::backend::Resolver;
use crate::symbolize::native::pages::PagedFile;
use crate::symbolize::native::table::{Batch, Function, Line, Point};
use std::sync::Arc;

/// Nothing is decoded ahead, and only the pages that the addresses lead to are read.
pub(crate) struct Go {
    pages: PagedFile,
    table: FunctionTable,
}

impl Go {
    /// `None` for a file that is not Go's, and, with a note, for one whose table cannot be used.
    pub fn new(file: &Arc<OpenFile>, outline: &Outline, search: &mut Search<'_>) -> Option<Self> {
        if !locate::is_go(file, outline) {
            return None;
        }
        let (path, pages) = (file.path().display(), PagedFile::new(file.clone()));
        let table = locate::table(&LoadedImage::new(&pages, outline));
        let mut table = table.map_err(|error| search.note(error.at(&path).to_string())).ok()?;
        table.wrapper_id = table.find_wrapper_id(&pages);
        search.note(format!("Go's function table from {path}"));
        Some(Self { pages, table })
    }
}

impl Resolver for Go {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, _: &mut Search<'_>) -> Result<()> {
        let (mut rest, mut chain) = (points, Vec::new());
        // The cursor borrows the pages, so it starts anew whenever they are dropped.
        while !rest.is_empty() {
            let mut cursor = GoCursor::new(&self.table, &self.pages);
            while !self.pages.is_full()
                && let Some(&point) = rest.split_off_first()
            {
                chain.clear();
                if let Some(entry) = cursor.lookup(point.address, &mut chain, batch) {
                    batch.answer(point, chain.iter().copied(), Some(entry));
                } else if cursor.was_padding() {
                    // A frame without a name is dropped in the end. Until then, it keeps DWARF from being read in vain.
                    let function = batch.intern(Function::default());
                    batch.answer(point, [Line { function, ..Line::default() }], None);
                }
            }
            self.pages.trim();
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.pages.memory() + size_of_val(&self.table.text_sections[..])
    }
}
