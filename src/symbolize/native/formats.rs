//! The one place that lists the symbol formats.
//!
//! A format for binaries is a row of [`FORMATS`], whose `open` stacks up [resolvers](super::backend::Resolver). A format
//! that names run-time addresses is a [listing](super::listing::Listing) in [`choose_listing`].

use super::backend::Backend;
use super::listing::ListingChoice;
use super::{elf, jit, kernel, macho, pe};
use crate::Result;
use crate::files::id::file::BinaryFormat;
use crate::files::{OpenFile, Search, find};
use std::sync::Arc;

struct SymbolFormat {
    binary: BinaryFormat,
    open: fn(&Arc<OpenFile>, &mut Search<'_>) -> Result<Backend>,
    /// Whether a build id has this format's form.
    may_have_id: fn(&str) -> bool,
    /// Opens a debug file without its binary. `None` if there is none.
    open_by_id: fn(&str, &mut Search<'_>) -> Option<Result<Backend>>,
}

const FORMATS: [SymbolFormat; 3] = [
    SymbolFormat {
        binary: BinaryFormat::Elf,
        open: elf::open,
        may_have_id: |id| !pe::is_pdb_id(id),
        open_by_id: elf::open_by_id,
    },
    SymbolFormat { binary: BinaryFormat::Pe, open: pe::open, may_have_id: pe::is_pdb_id, open_by_id: pe::open_by_id },
    SymbolFormat {
        binary: BinaryFormat::MachO,
        open: macho::open,
        may_have_id: macho::is_uuid,
        open_by_id: macho::open_by_id,
    },
];

/// Claims the modules that have no binary: JIT code and the kernel.
pub(super) fn choose_listing(search: &mut Search<'_>) -> Option<Result<ListingChoice>> {
    jit::choose(search).map(Ok).or_else(|| kernel::choose(search))
}

/// Opens the module's binary, or failing that, a debug file with its build id.
pub(super) fn open(search: &mut Search<'_>) -> Result<Backend> {
    let found = find::binary::find(search)
        .and_then(|(image, binary)| Some((image, FORMATS.iter().find(|format| format.binary == binary)?)));
    let opened = match found {
        Some((image, format)) => (format.open)(&image, search),
        None => Err(search.failure("matching binary")),
    };
    match (opened, search.module.build_id()) {
        (Err(error), Some(id)) => {
            search.lack(error);
            let mut formats = FORMATS.iter().filter(|format| (format.may_have_id)(id));
            let opened = formats.find_map(|format| (format.open_by_id)(id, search));
            opened.unwrap_or_else(|| Err(search.failure(&format!("debug file with build id {id}"))))
        }
        (opened, _) => opened,
    }
}
