//! Platforms where the host must give the mappings.

use crate::space::live::Lister;
use crate::{Error, ErrorKind, Result};

pub(in crate::space) fn current_process() -> Result<Box<dyn Lister>> {
    Err(Error::new(ErrorKind::Unsupported, "cannot list a process's mappings on this OS; add them by hand"))
}

pub(in crate::space) fn other_process(_pid: u32, _max_open_files: usize) -> Result<Box<dyn Lister>> {
    current_process()
}
