//! Follows the `perf-PID.map` that .NET, the JVM, V8, LuaJIT, Python and others write.

use super::pieces::LiveCode;
use super::reuse::ReusedAddresses;
use crate::files::open::{open_regular, read_at};
use crate::files::{FileStamp, Search};
use crate::space::kallsyms::parse_hex;
use crate::symbolize::native::listing::Listing;
use crate::symbolize::native::table::{Batch, Line};
use crate::{Error, Result};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

/// A long-lived V8 writes some gigabytes, nearly all of it for addresses that it has used before.
const MAX_FILE_BYTES: u64 = 16 << 30;
/// A name has the types of its arguments, or a regular expression, in it. The rest of a longer line is dropped.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// About ten million live functions.
const MAX_MEMORY: usize = 2 << 30;
/// This many bytes at each end of what was read are compared, to tell a file that has grown from one written anew.
const END_BYTES: u64 = 4096;

#[derive(Clone)]
pub(super) struct MapPath {
    pub path: PathBuf,
    /// Whether a runtime may be writing to it, so that a last line with no end is only a part of one.
    pub live: bool,
}

pub(super) struct PerfMap {
    place: MapPath,
    read: MapContents,
    /// What came of reading it for this profile, once that has been tried.
    outcome: Option<Result<(), String>>,
}

impl PerfMap {
    pub fn new(place: MapPath) -> Self {
        Self { place, read: MapContents::default(), outcome: None }
    }
}

/// What has been taken from the file so far.
#[derive(Default)]
struct MapContents {
    map: LiveCode<Arc<[u8]>>,
    /// By line number.
    reused: ReusedAddresses,
    file: Option<FileStamp>,
    /// Up to the end of the last whole line.
    bytes: u64,
    lines: u64,
    /// The [`ends`] of what was read.
    ends: Option<Vec<u8>>,
    first_bad_line: Option<u64>,
}

impl Listing for PerfMap {
    fn begin_profile(&mut self) {
        self.outcome = None;
    }

    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let path = self.place.path.display();
        let outcome = self.outcome.get_or_insert_with(|| self.read.catch_up(&self.place).map_err(|e| e.to_string()));
        if let Err(why) = outcome {
            // A later line could have replaced any entry, so a map that was read in part names nothing.
            self.read = MapContents::default();
            return Err(Error::malformed(&**why).at(path));
        }
        search.note(format!("perf map {path}"));
        if let Some(line) = self.read.first_bad_line {
            search.note(format!("{path}:{line}: not \"START SIZE NAME\" with numbers in hex; such lines are skipped"));
        }
        let mut last = None;
        for point in batch.points(Some) {
            let Some(code) = self.read.map.find(point.address) else { continue };
            if self.read.reused.is_ambiguous(point.address, search) {
                continue;
            }
            let known = last.filter(|&(name, _)| std::ptr::eq(name, &*code.value));
            let function = known.map_or_else(|| batch.function(&code.value), |(_, function)| function);
            last = Some((&*code.value, function));
            batch.answer(point, [Line { function, ..Line::default() }], Some(code.entry));
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.read.map.memory() + self.read.reused.memory() + self.read.ends.as_ref().map_or(0, Vec::capacity)
    }
}

impl MapContents {
    /// Reads what has been added since the last call.
    fn catch_up(&mut self, place: &MapPath) -> Result<()> {
        let mut file = open_regular(&place.path)?;
        let metadata = file.metadata()?;
        let id = FileStamp::new(&metadata, &place.path);
        if self.file.as_ref() == Some(&id) {
            return Ok(());
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(Error::limit(format!("it is larger than {} GiB", MAX_FILE_BYTES >> 30)));
        }
        let grown = self.file.as_ref().is_some_and(|old| old.inode == id.inode) && metadata.len() > self.bytes;
        if !(grown && place.live && self.ends.is_some() && self.ends == ends(&file, self.bytes)) {
            *self = Self::default();
        }
        file.seek(SeekFrom::Start(self.bytes))?;
        self.read_lines(BufReader::with_capacity(1 << 16, (&file).take(metadata.len() - self.bytes)), place.live)?;
        self.reused.note_read(id.modified, self.lines);
        (self.ends, self.file) = (ends(&file, self.bytes), Some(id));
        Ok(())
    }

    fn read_lines(&mut self, mut reader: BufReader<std::io::Take<&File>>, live: bool) -> Result<()> {
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut len = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            let mut whole = line.ends_with(b"\n");
            if !whole {
                len += reader.skip_until(b'\n')?;
                whole = !reader.fill_buf()?.is_empty();
            }
            if len == 0 || live && !whole {
                return Ok(());
            }
            (self.bytes, self.lines) = (self.bytes + len as u64, self.lines + 1);
            if self.add_line(&line).is_none() {
                self.first_bad_line.get_or_insert(self.lines);
            }
            if self.map.memory() + self.reused.memory() > MAX_MEMORY {
                return Err(Error::limit(format!("its functions take more than {} GiB", MAX_MEMORY >> 30)));
            }
        }
    }

    /// `START SIZE NAME`, with numbers in hex and any bytes in the name. `None` if it is neither that nor blank.
    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let mut rest = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if rest.is_empty() {
            return Some(());
        }
        let mut number = || {
            let field = rest.split_off(..rest.iter().position(u8::is_ascii_whitespace)?)?;
            rest = rest.trim_ascii_start();
            parse_hex(field)
        };
        let (start, size) = (number()?, number()?);
        if size > 0 {
            self.map.cover(start..start.checked_add(size)?, rest.into(), rest.len(), |range, old| {
                if **old != *rest {
                    self.reused.add(range, self.lines);
                }
            });
        }
        Some(())
    }
}

/// The first and the last of the file's first `len` bytes.
fn ends(file: &File, len: u64) -> Option<Vec<u8>> {
    let each = len.min(END_BYTES);
    let mut bytes = vec![0; 2 * each as usize];
    let (head, tail) = bytes.split_at_mut(each as usize);
    read_at(file, head, 0).and(read_at(file, tail, len - each)).map(|()| bytes)
}
