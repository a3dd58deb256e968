//! Platforms where the host must give the mappings.

use crate::{Error, ErrorKind, Mapping, Result};
use std::sync::Arc;

pub(crate) enum Process {}

impl Process {
    pub fn current() -> Result<Self> {
        Err(Error::new(ErrorKind::Unsupported, "cannot list a process's mappings on this OS; add them by hand"))
    }

    pub fn other(_pid: u32, _max_open_files: usize) -> Result<Self> {
        Self::current()
    }

    pub fn mappings(&mut self) -> Result<Vec<Arc<Mapping>>> {
        match *self {}
    }
}
