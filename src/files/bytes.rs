//! Reads ranges of a file into memory of our own. Nothing is mapped, so a file that is cut short cannot fault the host.

use super::held::HeldFile;
use super::open::read_exact_at;
use super::stamp::FileStamp;
use crate::{Error, ErrorKind, Result};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// This much is read at once when a file is opened. It has the magic number, and mostly the build id.
const HEAD_BYTES: u64 = 1024;

/// An open file, a part of one, or bytes that are in no file. Any threads may read it at once.
pub(crate) struct OpenFile {
    path: PathBuf,
    /// `None` if `head` is all there is.
    disk: Option<Arc<Descriptor>>,
    /// Where this part starts in the file.
    start: u64,
    len: u64,
    head: Vec<u8>,
}

/// The file on disk that one or more [`OpenFile`]s read.
pub(super) struct Descriptor {
    file: Arc<HeldFile>,
    path: PathBuf,
    stamp: FileStamp,
    /// Whether a read has failed. Whoever reads may then take the file for damaged, which must not be remembered.
    failed: AtomicBool,
}

fn closed_by_host() -> io::Error {
    io::Error::other("the process has closed our descriptor for it")
}

impl Descriptor {
    fn read(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        read_exact_at(self.file.get().ok_or_else(closed_by_host)?, buffer, at)
    }

    /// Whether all that was read so far is of the file as it was opened.
    pub fn is_intact(&self) -> bool {
        let unchanged = |now| self.stamp.has_same_bytes(&FileStamp::new(&now, &self.path), &self.path);
        !self.failed.load(Ordering::Relaxed) && self.file.get().is_some_and(|file| file.metadata().is_ok_and(unchanged))
    }
}

impl OpenFile {
    pub fn new(file: File, path: &Path) -> io::Result<Arc<Self>> {
        Self::held(HeldFile::given(Arc::new(file)), path)
    }

    pub fn held(held: Arc<HeldFile>, path: &Path) -> io::Result<Arc<Self>> {
        let file = held.get().ok_or_else(closed_by_host)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        let (stamp, path, len) = (FileStamp::new(&metadata, path), path.to_owned(), metadata.len());
        let mut head = vec![0; len.min(HEAD_BYTES) as usize];
        read_exact_at(file, &mut head, 0)?;
        let disk = Some(Arc::new(Descriptor { file: held, path: path.clone(), stamp, failed: AtomicBool::new(false) }));
        Ok(Arc::new(Self { path, disk, start: 0, len, head }))
    }

    /// An image that is in no file. `name` stands for it in notes.
    pub fn from_bytes(bytes: Vec<u8>, name: impl Into<PathBuf>) -> Arc<Self> {
        let len = bytes.len() as u64;
        Arc::new(Self { path: name.into(), disk: None, start: 0, len, head: bytes })
    }

    /// A file inside this one: a library in an APK, or one architecture of a fat Mach-O file.
    pub fn part(&self, range: Range<u64>) -> Result<Arc<Self>> {
        self.check(&range)?;
        let (start, len) = (self.start + range.start, range.end - range.start);
        let head = self.read(range.start..range.start + if self.disk.is_some() { len.min(HEAD_BYTES) } else { len })?;
        Ok(Arc::new(Self { path: self.path.clone(), disk: self.disk.clone(), start, len, head }))
    }

    /// Where it was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Where a [`part`](Self::part) starts in its file; otherwise 0.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// Its first 1,024 bytes or more, or all that it has.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub fn stamp(&self) -> Option<&FileStamp> {
        self.disk.as_ref().map(|disk| &disk.stamp)
    }

    pub(super) fn file(&self) -> Option<&File> {
        self.disk.as_ref()?.file.get()
    }

    pub(super) fn descriptor(&self) -> Option<&Arc<Descriptor>> {
        self.disk.as_ref()
    }

    /// The bytes that it holds on the heap.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.head.capacity()
    }

    /// The range is checked against the file's length before anything is allocated.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.check(&range)?;
        let mut bytes = Vec::new();
        self.append(range, &mut bytes)?;
        Ok(bytes)
    }

    /// Like [`read`](Self::read), at the end of a buffer that is used again.
    pub fn append(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        self.check(&range)?;
        let (before, len) = (bytes.len(), usize::try_from(range.end - range.start).unwrap_or(usize::MAX));
        bytes.try_reserve(len).map_err(|error| self.failure(Error::limit(error.to_string())))?;
        bytes.resize(before + len, 0);
        self.read_into(range.start, &mut bytes[before..]).inspect_err(|_| bytes.truncate(before))
    }

    pub fn read_into(&self, at: u64, buffer: &mut [u8]) -> Result<()> {
        let range = at..at.saturating_add(buffer.len() as u64);
        self.check(&range)?;
        match self.disk.as_ref().filter(|_| range.end > self.head.len() as u64) {
            Some(disk) => disk.read(buffer, self.start + at).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => self.failure(Error::new(ErrorKind::Io, "it was cut while it was read")),
                _ => self.failure(error.into()),
            }),
            None => {
                buffer.copy_from_slice(&self.head[range.start as usize..range.end as usize]);
                Ok(())
            }
        }
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.len {
            return Err(self.damaged(format_args!("it has no bytes {:#x} to {:#x}", range.start, range.end)));
        }
        Ok(())
    }

    fn failure(&self, error: Error) -> Error {
        self.disk.iter().for_each(|disk| disk.failed.store(true, Ordering::Relaxed));
        error.at(self.path.display())
    }

    pub fn damaged(&self, why: impl std::fmt::Display) -> Error {
        Error::malformed(format!("damaged or cut short: {why}")).at(self.path.display())
    }

    /// A reader for `object`, which keeps every range that it was asked for. Drop it soon, and read large tables with
    /// [`read`](Self::read): it takes a system call for each string.
    pub fn for_object(&self) -> object::ReadCache<FileCursor<'_>> {
        object::ReadCache::new(FileCursor { file: self, at: 0 })
    }
}

/// A position in an [`OpenFile`].
pub(crate) struct FileCursor<'a> {
    file: &'a OpenFile,
    at: u64,
}

impl io::Read for FileCursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.len.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        self.file.read_into(self.at.min(self.file.len), &mut buffer[..len]).map_err(io::Error::other)?;
        self.at += len as u64;
        Ok(len)
    }
}

impl io::Seek for FileCursor<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let at = match to {
            io::SeekFrom::Start(at) => Some(at),
            io::SeekFrom::End(step) => self.file.len.checked_add_signed(step),
            io::SeekFrom::Current(step) => self.at.checked_add_signed(step),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
