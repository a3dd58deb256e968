//! Tells whether a file is still the one that it was.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Changes when a file is replaced or written to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileStamp {
    /// Device and inode.
    pub inode: (u64, u64),
    pub len: u64,
    pub modified: Option<SystemTime>,
    /// Seconds and nanoseconds of the inode's last change. `cp -p` and reproducible builds keep the time of
    /// modification, but cannot set this one.
    pub changed: (i64, i64),
    /// Only where there are no inodes.
    path: Option<PathBuf>,
}

impl FileStamp {
    pub fn new(metadata: &Metadata, path: &Path) -> Self {
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            ((metadata.dev(), metadata.ino()), (metadata.ctime(), metadata.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let (inode, changed) = ((0, 0), (0, 0));
        let path = (inode.1 == 0).then(|| path.to_owned());
        Self { inode, len: metadata.len(), modified: metadata.modified().ok(), changed, path }
    }
}
