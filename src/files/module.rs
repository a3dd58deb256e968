//! What is known of a module's file before it is looked for.

use super::stamp::FileStamp;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

/// A [`Mapping`](crate::Mapping) without its addresses.
#[derive(Clone, Debug, Default)]
pub(crate) struct Module {
    pub path: PathBuf,
    /// Empty if unknown.
    pub build_id: String,
    pub pid: Option<u32>,
    /// The file, if it was opened when it was mapped.
    pub file: Option<Arc<File>>,
    /// Behind a pointer, since a JIT has very many mappings and no evidence.
    pub evidence: Option<Arc<Evidence>>,
}

impl Module {
    pub fn build_id(&self) -> Option<&str> {
        Some(&*self.build_id).filter(|id| !id.is_empty())
    }

    pub fn evidence(&self) -> &Evidence {
        static NONE: Evidence = Evidence::NONE;
        self.evidence.as_deref().unwrap_or(&NONE)
    }
}

/// What the source of a mapping knows of its file, apart from the build id. Without an id, this decides whether a
/// file that we find is the one that ran.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Evidence {
    /// The inode that was mapped. Set it only if the mapping is of this machine.
    pub inode: Option<Inode>,
    /// The file's stamp when a live process was seen to map it.
    pub stamp: Option<FileStamp>,
    /// Where a live process has the file, which names it in `/proc/PID/map_files`.
    pub live_range: Option<Range<u64>>,
    /// A time by which the file was mapped. One that was written later is another file.
    pub mapped_by: Option<SystemTime>,
    /// What `uname -r` gave on the profiled system.
    pub kernel_release: Option<Arc<str>>,
    /// A PE image's time stamp and size, under which symbol stores file it.
    pub image_key: Option<(u32, u32)>,
    /// The user said that [`Module::file`] is this module, as with `--binary`.
    pub named_by_user: bool,
}

impl Evidence {
    pub const NONE: Self = Self {
        inode: None,
        stamp: None,
        live_range: None,
        mapped_by: None,
        kernel_release: None,
        image_key: None,
        named_by_user: false,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inode {
    /// As `stat` gives it.
    pub device: u64,
    pub number: u64,
    /// Tells apart files that had one number in turn; 0 if unknown.
    pub generation: u64,
}
