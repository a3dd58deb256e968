//! Tells whether a file is still the one that it was.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// What `stat` says of a file. It changes when the file is replaced or written to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileStamp {
    /// Device and inode.
    pub inode: (u64, u64),
    pub len: u64,
    pub modified: Option<SystemTime>,
    /// Seconds and nanoseconds of the inode's last change. `cp -p` and reproducible builds keep the time of
    /// modification, but cannot set this one.
    pub changed: (i64, i64),
    /// The count of links and the mode. Changing them moves `changed` too.
    attributes: (u64, u32),
    /// Only where there are no inodes.
    path: Option<PathBuf>,
}

impl FileStamp {
    pub fn new(metadata: &Metadata, path: &Path) -> Self {
        #[cfg(unix)]
        let (inode, changed, attributes) = {
            use std::os::unix::fs::MetadataExt;
            let changed = (metadata.ctime(), metadata.ctime_nsec());
            ((metadata.dev(), metadata.ino()), changed, (metadata.nlink(), metadata.mode()))
        };
        #[cfg(not(unix))]
        let (inode, changed, attributes) = ((0, 0), (0, 0), (0, 0));
        let path = (inode.1 == 0).then(|| path.to_owned());
        Self { inode, len: metadata.len(), modified: metadata.modified().ok(), changed, attributes, path }
    }

    /// `None` unless there is a regular file at `path`. This opens nothing.
    pub fn at(path: &Path) -> Option<Self> {
        std::fs::metadata(path).ok().filter(Metadata::is_file).map(|metadata| Self::new(&metadata, path))
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.inode, &self.path) == (other.inode, &other.path)
    }

    /// Whether the file that had this stamp at `path` still has the same bytes `now`. Deleting or renaming it, or
    /// changing its mode, moves the inode's time. Where none of those explains the move, it was written to.
    pub fn has_same_bytes(&self, now: &Self, path: &Path) -> bool {
        let renamed = || Self::at(path).is_none_or(|there| !there.is_same_file(now));
        self.is_same_file(now)
            && (self.len, self.modified) == (now.len, now.modified)
            && (self.changed == now.changed || self.attributes != now.attributes || renamed())
    }

    /// When anything about the file last changed.
    pub fn last_change(&self) -> Option<SystemTime> {
        let since_epoch = Duration::new(self.changed.0.try_into().ok()?, self.changed.1.try_into().ok()?);
        if since_epoch.is_zero() { self.modified } else { SystemTime::UNIX_EPOCH.checked_add(since_epoch) }
    }
}
