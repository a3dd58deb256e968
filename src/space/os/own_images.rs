//! The calling process, on systems whose loader lists whole images.

use crate::space::live::Lister;
use crate::{Error, ErrorKind, Mapping, Result};
use foldhash::HashMap;
use std::sync::Arc;

struct OwnImages {
    /// By start address.
    known: HashMap<u64, Arc<Mapping>>,
}

pub(in crate::space) fn current_process() -> Result<Box<dyn Lister>> {
    Ok(Box::new(OwnImages { known: HashMap::default() }))
}

pub(in crate::space) fn other_process(_pid: u32, _max_open_files: usize) -> Result<Box<dyn Lister>> {
    Err(Error::new(ErrorKind::Unsupported, "cannot list another process's mappings on this OS; add them by hand"))
}

impl Lister for OwnImages {
    fn list(&mut self, _may_be_reloaded: &dyn Fn(&Mapping) -> bool) -> Result<Vec<Arc<Mapping>>> {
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
