//! What a mapping's source knows of its file. `verdict.rs` and `content.rs` hold each candidate to it.

use super::stamp::FileStamp;
use super::traced::TracedFunctions;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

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
    /// For a JIT's code: when its process started, and when the profile did.
    pub process_started: Option<SystemTime>,
    pub sampled_from: Option<SystemTime>,
    /// For a JIT's code in a recording without the time of day: whether its process was seen to start.
    pub started_while_recorded: bool,
    /// `/proc/PID/root` of a recorded process that still runs, and sees other files than we do.
    pub process_root: Option<Arc<Path>>,
    /// What `uname -r` gave on the profiled system.
    pub kernel_release: Option<Arc<str>>,
    /// A copy of `/proc/kallsyms` from the very boot that was profiled.
    pub kallsyms: Option<Arc<Path>>,
    /// A PE image's time stamp and size, under which symbol stores file it.
    pub image_key: Option<(u32, u32)>,
    /// The name of a PE image's PDB, which is not always the image's own.
    pub pdb_name: Option<Arc<str>>,
    /// The functions that the trace itself names. They need no file.
    pub traced: Option<TracedFunctions>,
    /// The input had no build id, and this one was read from the file that the user named.
    pub id_is_assumed: bool,
    /// The user said that [`Module::file`](super::Module::file) is this module, as with `--binary`.
    pub named_by_user: bool,
}

impl Evidence {
    pub const NONE: Self = Self {
        inode: None,
        stamp: None,
        live_range: None,
        mapped_by: None,
        process_started: None,
        sampled_from: None,
        started_while_recorded: false,
        process_root: None,
        kernel_release: None,
        kallsyms: None,
        image_key: None,
        pdb_name: None,
        traced: None,
        id_is_assumed: false,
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

impl Inode {
    /// From a device's major and minor number, packed as Linux's `makedev` does.
    pub fn from_parts((major, minor): (u32, u32), number: u64) -> Self {
        let (major, minor) = (u64::from(major), u64::from(minor));
        let device = (major & !0xfff) << 32 | (major & 0xfff) << 8 | (minor & !0xff) << 12 | minor & 0xff;
        Self { device, number, generation: 0 }
    }
}
