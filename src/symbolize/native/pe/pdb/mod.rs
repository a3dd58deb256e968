//! Reads a PDB in place, and only those parts of it that the addresses lead to.
//!
//! ```text
//! RVA --layout--> place --dbi--> module --module--> procedure --inline, lines--> frames --ids--> names
//!                                   `-- no procedure --publics--> symbol
//! ```

mod dbi;
mod frames;
mod ids;
mod inline;
mod layout;
mod lines;
mod module;
mod msf;
mod publics;

use super::image::{Image, Rva};
use crate::Result;
use crate::files::OpenFile;
use crate::files::Search;
use crate::files::id::pdb::StreamDirectory as Directory;
use crate::symbolize::native::backend::Resolver;
use crate::symbolize::native::table::{Batch, Point};
use dbi::Dbi;
use frames::Lookup;
use ids::Ids;
use module::Module;
use msf::Msf;
use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

pub(super) struct Pdb {
    file: Arc<OpenFile>,
    directory: Directory,
    dbi: Dbi,
    ids: Ids,
    names_stream: u16,
    /// Its unwind tables say where a public symbol ends.
    image: Option<Arc<Image>>,
    /// The bytes of the modules' indices.
    indexed: Cell<usize>,
}

impl Pdb {
    /// The error is for [`Search::find`].
    pub fn open(file: Arc<OpenFile>, directory: Directory, image: Option<Arc<Image>>) -> Result<Self, String> {
        let msf = Msf { file: &file, directory: &directory };
        let dbi = Dbi::read(msf).map_err(|part| format!("the PDB's {part} is missing or damaged"))?;
        let names_stream = dbi::names_stream(msf).unwrap_or(u16::MAX);
        Ok(Self { file, directory, dbi, ids: Ids::default(), names_stream, image, indexed: Cell::new(0) })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    fn msf(&self) -> Msf<'_> {
        Msf { file: &self.file, directory: &self.directory }
    }

    /// What its points have in addition to an RVA.
    fn base(&self) -> u64 {
        self.image.as_ref().map_or(0, |image| image.preferred_base)
    }

    /// `None` if it is damaged, or there is none with that number.
    fn module(&self, number: usize) -> Option<&Module> {
        let entry = self.dbi.modules.get(number)?;
        let read = || Module::read(self.msf().stream(entry.stream), entry).map(Box::new);
        let count = |module: &Module| self.indexed.set(self.indexed.get() + module.memory());
        entry.index.get_or_init(|| read().inspect(|module| count(module))).as_deref()
    }
}

impl Resolver for Pdb {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let base = self.base();
        let place = |point: Point| Some((self.dbi.layout.place(Rva((point.address - base) as u32))?, point));
        let mut places: Vec<_> = batch.unanswered(points).into_iter().filter_map(place).collect();
        // They are sorted already, unless the image was reordered after linking.
        places.sort_unstable();
        for module in Lookup::new(self, batch).run(&places) {
            let name = crate::escape_bytes(&self.dbi.modules[module].name);
            search.note(self.file.damaged(format_args!("the records of {name}")).to_string());
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.directory.memory() + self.dbi.memory() + self.ids.memory() + self.indexed.get()
    }
}
