//! An open PDB, with the indexes that have been made of it so far.

use super::dbi::{self, Dbi};
use super::ids::FunctionIds;
use super::module::ObjectIndex;
use super::msf::Msf;
use crate::files::OpenFile;
use crate::files::id::pdb::StreamDirectory;
use crate::symbolize::native::pages::PagedFile;
use crate::symbolize::native::pe::image::PeImage;
use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

pub(crate) struct Pdb {
    pub(super) pages: PagedFile,
    directory: StreamDirectory,
    pub(super) dbi: Dbi,
    pub(super) ids: FunctionIds,
    pub(super) names_stream: u16,
    /// Its unwind tables say where a public symbol ends.
    pub(super) image: Option<PeImage>,
    /// The bytes of the modules' indexes.
    indexed: Cell<usize>,
}

impl Pdb {
    /// The error says why the file is refused.
    pub(in crate::symbolize::native::pe) fn open(
        file: Arc<OpenFile>,
        directory: StreamDirectory,
        image: Option<PeImage>,
    ) -> Result<Self, String> {
        let pages = PagedFile::new(file);
        let msf = Msf { pages: &pages, directory: &directory };
        let dbi = Dbi::read(msf).map_err(|part| format!("the PDB's {part} is missing or damaged"))?;
        let names_stream = dbi::names_stream(msf).unwrap_or(u16::MAX);
        Ok(Self { pages, directory, dbi, ids: FunctionIds::default(), names_stream, image, indexed: Cell::new(0) })
    }

    pub fn path(&self) -> &Path {
        self.pages.file().path()
    }

    pub(super) fn msf(&self) -> Msf<'_> {
        Msf { pages: &self.pages, directory: &self.directory }
    }

    /// What its points have in addition to an RVA.
    pub(super) fn base(&self) -> u64 {
        self.image.as_ref().map_or(0, |image| image.preferred_base)
    }

    /// `None` if it is damaged, or there is none with that number.
    pub(super) fn module(&self, number: usize) -> Option<&ObjectIndex> {
        let entry = self.dbi.modules.get(number)?;
        let read = || ObjectIndex::read(self.msf().stream(entry.stream), &entry.lens).map(Box::new);
        let count = |module: &ObjectIndex| self.indexed.set(self.indexed.get() + module.memory());
        let index = entry.index.get_or_init(|| match entry.stream {
            u16::MAX => Some(Box::default()),
            _ => read().inspect(|module| count(module)),
        });
        index.as_deref()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let pages = self.pages.memory() + self.image.as_ref().map_or(0, |image| image.pages.memory());
        pages + self.directory.memory() + self.dbi.memory() + self.ids.memory() + self.indexed.get()
    }
}
