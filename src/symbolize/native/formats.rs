//! The one place that lists the formats.

use super::backend::Backend;
use super::listing::ListingChoice;
use super::{elf, jit, kernel, macho, pe};
use crate::Result;
use crate::files::id::file::BinaryFormat;
use crate::files::{Search, find};

/// Claims the modules that have no binary: JIT code and the kernel.
pub(super) fn choose_listing(search: &mut Search<'_>) -> Option<Result<ListingChoice>> {
    jit::choose(search).map(Ok).or_else(|| kernel::choose(search))
}

/// Opens the module's binary, or failing that, a debug file with its build id.
pub(super) fn open(search: &mut Search<'_>) -> Result<Backend> {
    let opened = match find::binary::find(search) {
        Some((image, BinaryFormat::Elf)) => elf::open(&image, search),
        Some((image, BinaryFormat::Pe)) => pe::open(&image, search),
        Some((image, BinaryFormat::MachO)) => macho::open(&image, search),
        None => Err(search.failure("matching binary")),
    };
    match (opened, search.module.build_id()) {
        (Err(error), Some(id)) => {
            search.lack(error);
            let opened = match pe::is_pdb_id(id) {
                true => pe::open_by_id(id, search),
                false => elf::open_by_id(id, search).or_else(|| macho::open_by_id(id, search)),
            };
            opened.unwrap_or_else(|| Err(search.failure(&format!("debug file with build id {id}"))))
        }
        (opened, _) => opened,
    }
}
