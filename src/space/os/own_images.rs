//! The calling process, on systems whose loader lists whole images.

use crate::{Error, ErrorKind, Mapping, Result};
use foldhash::HashMap;
use std::sync::Arc;

pub(crate) struct Process {
    /// By start address.
    known: HashMap<u64, Arc<Mapping>>,
}

impl Process {
    pub fn current() -> Result<Self> {
        Ok(Self { known: HashMap::default() })
    }

    pub fn other(_pid: u32, _max_open_files: usize) -> Result<Self> {
        Err(Error::new(ErrorKind::Unsupported, "cannot list another process's mappings on this OS; add them by hand"))
    }

    pub fn mappings(&mut self) -> Result<Vec<Arc<Mapping>>> {
        let keep_if_unchanged = |now: Mapping| match self.known.get(&now.range().start) {
            Some(old) if (old.range(), old.path(), old.build_id()) == (now.range(), now.path(), now.build_id()) => {
                old.clone()
            }
            _ => Arc::new(now.with_pid(std::process::id())),
        };
        let listed: Vec<_> = super::loader::images()?.into_iter().map(keep_if_unchanged).collect();
        self.known = listed.iter().map(|mapping| (mapping.range().start, mapping.clone())).collect();
        Ok(listed)
    }
}
