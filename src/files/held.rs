//! Files that stay open between calls, in a process that may close them behind our back.
//!
//! A daemon closes all descriptors from 3 up and opens its own files, which get the same numbers. To read such a
//! number would give wrong names, and to close it would take the file from the host. So each file has a mark, which is
//! checked before its descriptor is used or closed.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{Seek, SeekFrom};
use std::sync::Arc;

#[derive(Debug)]
pub(crate) struct HeldFile {
    /// `None` only while it is dropped.
    file: Option<Arc<File>>,
    mark: DescriptorMark,
}

#[derive(Debug, PartialEq, Eq)]
enum DescriptorMark {
    /// We read by position, so the file's own position is free to hold a random number. Unlike the inode, that also
    /// tells our descriptor from a later one for the same file.
    Position(u64),
    Inode(Option<(u64, u64)>),
}

impl HeldFile {
    /// For a file that we opened ourselves.
    pub fn opened(mut file: File) -> Arc<Self> {
        // Every file system allows a position below 2 GiB.
        let position = (1 << 30) + (RandomState::new().hash_one(0) >> 34);
        // On Windows, reading by position moves the file's own.
        if cfg!(unix) && file.seek(SeekFrom::Start(position)).is_ok_and(|now| now == position) {
            return Arc::new(Self { file: Some(Arc::new(file)), mark: DescriptorMark::Position(position) });
        }
        Self::given(Arc::new(file))
    }

    /// For a file of the host's, whose position is not ours to move.
    pub fn given(file: Arc<File>) -> Arc<Self> {
        Arc::new(Self { mark: DescriptorMark::Inode(inode(&file)), file: Some(file) })
    }

    /// `None` if the host has closed it. This takes one system call.
    pub fn get(&self) -> Option<&File> {
        self.file.as_deref().filter(|&(mut file)| match self.mark {
            DescriptorMark::Position(position) => file.stream_position().is_ok_and(|now| now == position),
            DescriptorMark::Inode(then) => inode(file) == then,
        })
    }
}

#[cfg(unix)]
impl Drop for HeldFile {
    fn drop(&mut self) {
        if self.get().is_none() {
            _ = self.file.take().and_then(Arc::into_inner).map(std::os::fd::IntoRawFd::into_raw_fd);
        }
    }
}

#[cfg(unix)]
fn inode(file: &File) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn inode(_file: &File) -> Option<(u64, u64)> {
    None
}
