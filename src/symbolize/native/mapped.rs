//! A file's bytes, and its identity.

use crate::{Error, Result};
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Changes when a file is replaced or written to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct FileId {
    /// Device and inode.
    pub inode: (u64, u64),
    len: u64,
    modified: Option<SystemTime>,
    /// `cp -p` and reproducible builds keep the time of modification, but cannot set this one.
    changed: (i64, i64),
    /// Only where there are no inodes.
    path: Option<PathBuf>,
}

impl FileId {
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

/// A read-only file in memory. It derefs to its bytes.
pub(super) struct MappedFile {
    path: PathBuf,
    bytes: Bytes,
}

enum Bytes {
    Mapped(memmap2::Mmap, File, FileId),
    Owned(Vec<u8>),
}

impl MappedFile {
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        // SAFETY: The map is only read, by parsers that check their bounds. The cache drops it unread if the file has
        // changed between calls; that nobody cuts the file during a call is a documented condition.
        let map = unsafe { memmap2::Mmap::map(&file) }?;
        Ok(Self { path: path.to_owned(), bytes: Bytes::Mapped(map, file, FileId::new(&metadata, path)) })
    }

    /// An image that is in no file. `name` stands for it in notes.
    pub fn from_bytes(bytes: Vec<u8>, name: impl Into<PathBuf>) -> Self {
        Self { path: name.into(), bytes: Bytes::Owned(bytes) }
    }

    /// Where it was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> Option<&FileId> {
        match &self.bytes {
            Bytes::Mapped(.., id) => Some(id),
            Bytes::Owned(_) => None,
        }
    }

    /// Whether the file is still as it was mapped. Reading past the end of one that was cut would kill the process.
    pub fn is_intact(&self) -> bool {
        match &self.bytes {
            Bytes::Mapped(_, file, id) => file.metadata().is_ok_and(|now| FileId::new(&now, &self.path) == *id),
            Bytes::Owned(_) => true,
        }
    }

    /// The bytes that it holds on the heap.
    pub fn memory(&self) -> usize {
        match &self.bytes {
            Bytes::Mapped(..) => 0,
            Bytes::Owned(bytes) => bytes.capacity(),
        }
    }

    /// Takes a part of the file out of resident memory. It can still be read.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn release(&self, part: &[u8]) {
        #[cfg(target_os = "linux")]
        if let Bytes::Mapped(map, ..) = &self.bytes
            && map.as_ptr_range().contains(&part.as_ptr())
        {
            let at = part.as_ptr() as usize - map.as_ptr() as usize;
            let len = part.len().min(map.len() - at);
            // SAFETY: The range is inside a shared, read-only map of a file, so its pages come back as they were.
            _ = unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, at, len) };
        }
    }

    /// Parses the headers. The error names the file.
    pub fn object(&self) -> Result<object::File<'_>> {
        object::File::parse(&**self).map_err(|error| self.damaged(error))
    }

    pub fn damaged(&self, why: impl std::fmt::Display) -> Error {
        Error::malformed(format!("damaged or cut short: {why}")).at(self.path.display())
    }
}

impl std::ops::Deref for MappedFile {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Mapped(map, ..) => map,
            Bytes::Owned(bytes) => bytes,
        }
    }
}
