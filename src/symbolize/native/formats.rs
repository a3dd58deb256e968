//! The one place that lists the backends.

use super::backend::{Backend, Layers, Source};
use super::elf;
use super::mapped::MappedFile;
use super::search::Search;
use crate::Result;
use std::sync::Arc;

/// A kind of image file.
pub(super) struct Format {
    /// Whether a file starts with this format's magic number.
    pub recognizes: fn(&[u8]) -> bool,
    /// The file's build ids as a [`Mapping`](crate::Mapping) has them, in either case. A fat file has several.
    pub build_ids: fn(&[u8]) -> Vec<String>,
    /// Opens an image whose build id has been checked.
    pub open: fn(Arc<MappedFile>, &mut Search<'_>) -> Opened,
    /// Looks for a debug file by the module's build id, when there is no image. `None` if the id is not of this
    /// format, or there is no such file.
    pub open_by_id: fn(&str, &mut Search<'_>) -> Option<Opened>,
}

pub(super) type Opened = Result<Box<dyn Backend>>;

#[rustfmt::skip]
pub(super) const FORMATS: &[Format] = &[
    elf::FORMAT,
    super::pe::FORMAT,
    super::macho::FORMAT,
];

/// Each is asked before any file is looked for, and claims the modules that have none: JIT code, the kernel.
#[rustfmt::skip]
pub(super) const PSEUDO_MODULES: &[fn(&mut Search<'_>) -> Option<Source>] = &[
    elf::vdso::source,
    super::jit::source,
    super::kernel::source,
];

/// Adds the tables that a language's runtime keeps in an image, such as Go's. They are asked before DWARF.
pub(super) fn add_runtime_tables(
    layers: &mut Layers,
    image: &Arc<MappedFile>,
    object: &object::File<'_>,
    search: &mut Search<'_>,
) {
    layers.add(super::go::Go::new(image, object, search));
}
