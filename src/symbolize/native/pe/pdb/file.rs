//! An open PDB, with the indexes that have been made of it so far.

use super::dbi::{self, Dbi};
use super::ids::FunctionIds;
use super::module::{ModuleIndex, PdbModule};
use super::msf::{Msf, NO_STREAM, StreamScanner};
use crate::files::OpenFile;
use crate::files::id::pdb::StreamDirectory;
use crate::symbolize::native::pages::PagedFile;
use crate::symbolize::native::pe::image::PeImage;
use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

pub(crate) struct Pdb {
    file: Arc<OpenFile>,
    pub(super) pages: PagedFile,
    directory: StreamDirectory,
    pub(super) dbi: Dbi,
    pub(super) ids: FunctionIds,
    pub(super) names_stream: u16,
    /// Its unwind tables say where a public symbol ends.
    pub(super) image: Option<PeImage>,
    /// The bytes of the modules' indexes.
    index_bytes: Cell<usize>,
}

impl Pdb {
    /// The error says why the file is refused.
    pub(in crate::symbolize::native::pe) fn open(
        file: Arc<OpenFile>,
        directory: StreamDirectory,
        image: Option<PeImage>,
    ) -> Result<Self, String> {
        let pages = PagedFile::new(file.clone());
        let msf = Msf { pages: &pages, directory: &directory };
        let dbi = Dbi::read(msf).map_err(|part| format!("the PDB's {part} is missing or damaged"))?;
        let names_stream = dbi::names_stream(msf).unwrap_or(NO_STREAM);
        let (ids, index_bytes) = (FunctionIds::default(), Cell::new(0));
        Ok(Self { file, pages, directory, dbi, ids, names_stream, image, index_bytes })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub(super) fn msf(&self) -> Msf<'_> {
        Msf { pages: &self.pages, directory: &self.directory }
    }

    /// Its points' addresses are RVAs plus this.
    pub(super) fn base(&self) -> u64 {
        self.image.as_ref().map_or(0, |image| image.preferred_base)
    }

    /// `None` if it is damaged, or there is none with that number.
    pub(super) fn module(&self, number: usize) -> Option<PdbModule<'_>> {
        let entry = self.dbi.modules.get(number)?;
        let index = entry.index.get_or_init(|| {
            if entry.stream == NO_STREAM {
                return Some(Box::default());
            }
            let index = ModuleIndex::read(StreamScanner::new(self.msf(), entry.stream, &self.file), &entry.lens)?;
            self.index_bytes.set(self.index_bytes.get() + index.memory());
            Some(Box::new(index))
        });
        Some(PdbModule { number, index: index.as_deref()?, stream: self.msf().stream(entry.stream) })
    }

    pub(super) fn trim_pages(&mut self) {
        self.pages.trim();
        self.image.iter_mut().for_each(|image| image.pages.trim());
    }

    /// Drops the indexes of all modules, if together they have more than `max_bytes`.
    pub(super) fn drop_indexes_over(&mut self, max_bytes: usize) {
        if self.index_bytes.get() > max_bytes {
            self.dbi.modules.iter_mut().for_each(|module| _ = module.index.take());
            self.index_bytes.set(0);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let pages = self.pages.memory() + self.image.as_ref().map_or(0, |image| image.pages.memory());
        pages + self.directory.memory() + self.dbi.memory() + self.ids.memory() + self.index_bytes.get()
    }
}
