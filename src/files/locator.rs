//! What a host is asked for when a file is in none of the places that we search.

use super::bytes::OpenFile;
use super::content::is_same_image;
use super::id::file::{build_ids, check_build_id, image_key};
use crate::{Error, ErrorKind, Result};
use std::fs::File;

/// The part that a file plays for a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileKind {
    /// The program or library itself: ELF, PE or Mach-O.
    Binary,
    /// The DWARF that was taken out of it: an ELF debug file, a dwz file, vmlinux, or the file in a dSYM.
    Dwarf,
    /// A `.dwp` or `.dwo` file. These have no build id: each unit in them is checked when it is used.
    SplitDwarf,
    /// A PDB.
    Pdb,
}

/// A file that a [locator](crate::NativeSymbolizer::with_locator) is asked for.
///
/// Its id and name come from a profile or a binary. Check them before you put them into a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WantedFile {
    pub(super) kind: FileKind,
    pub(super) build_id: String,
    pub(super) name: String,
    pub(super) image_key: Option<(u32, u32)>,
}

impl WantedFile {
    /// The part that it plays.
    pub fn kind(&self) -> FileKind {
        self.kind
    }

    /// The id that it must have, if that is known, as a [`Mapping`](crate::Mapping) has it.
    pub fn build_id(&self) -> Option<&str> {
        Some(&*self.build_id).filter(|id| !id.is_empty())
    }

    /// The last part of its path: `libc.so.6`, `ntkrnlmp.pdb`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A PE binary's time stamp and `SizeOfImage`, under which symbol stores file it, if they are known.
    pub fn image_key(&self) -> Option<(u32, u32)> {
        self.image_key
    }

    /// Says whether `file` has the wanted id. The symbolizer checks what it is given anyway; this is for a locator
    /// that keeps a cache.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Mismatch`] if it has another id or none, or if no id is known that it could be held to.
    pub fn check(&self, file: &File) -> Result<()> {
        let file = OpenFile::new(file.try_clone()?, self.name.as_ref())?;
        let outcome = match self.build_id() {
            Some(id) => check_build_id(&build_ids(&file), id),
            None if self.image_key.is_none() => Err("no id is known to check it by".into()),
            None if self.image_key.zip(image_key(&file)).is_some_and(|(wanted, own)| is_same_image(wanted, own)) => {
                Ok(())
            }
            None => Err("its time stamp and size are not the profile's".into()),
        };
        outcome.map_err(|why| Error::new(ErrorKind::Mismatch, why).at(&self.name))
    }
}
