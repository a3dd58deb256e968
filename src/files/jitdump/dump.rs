//! An open jitdump, from which a function's name, lines and unwind data are read when they are needed.

use super::index::{JitFunction, JitIndex, Placement, RecordBody};
use crate::files::open::{open_regular, read_exact_at};
use crate::util::fields::Fields;
use crate::util::text::{file_name, path_text};
use crate::{Error, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The rest of a longer name is dropped.
const MAX_NAME_BYTES: u64 = 64 << 10;
/// Of one function's lines or unwind data. V8 repeats the file's path in each line.
const MAX_RECORD_BYTES: u32 = 64 << 20;
/// In place of a line's file: the same as that of the line before.
const SAME_FILE: &[u8] = b"\xff";

/// The pid in a path that ends in `jit-PID.dump`.
pub(crate) fn pid_in_name(path: &Path) -> Option<u32> {
    let path = path_text(path);
    let rest = file_name(&path).strip_prefix("jit-")?.strip_suffix(".dump")?;
    // perf also takes `jit-PID-ANYTHING.dump`.
    rest.split('-').next()?.parse().ok()
}

/// Holds from `offset` in the function's code up to the next line's.
pub(crate) struct JitLine {
    pub offset: u64,
    pub line: u32,
    pub file: Rc<[u8]>,
}

pub(crate) struct JitUnwinding {
    pub eh_frame: Vec<u8>,
    /// Its relative pointers count as if it started this many bytes after the start of the function's code.
    pub distance: u64,
}

pub(crate) struct JitDump {
    file: File,
    path: PathBuf,
    index: JitIndex,
}

impl JitDump {
    /// Reads the head of each record that was appended since `index` was made. The error names the file.
    pub fn resume(path: &Path, mut index: JitIndex) -> Result<Self> {
        let file = open_regular(path).map_err(Error::from).and_then(|file| index.catch_up(&file).map(|()| file));
        Ok(Self { file: file.map_err(|error| error.at(path.display()))?, path: path.to_owned(), index })
    }

    /// Closes the file.
    pub fn into_index(self) -> JitIndex {
        self.index
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// When the file was last written.
    pub fn modified(&self) -> Option<std::time::SystemTime> {
        self.file.metadata().ok()?.modified().ok()
    }

    /// Serves as a build id: it tells this dump from that of another process with the same pid.
    pub fn id(&self) -> String {
        self.index.header.id()
    }

    /// Whether times are the processor's ticks. Otherwise they are nanoseconds, of `CLOCK_MONOTONIC` in known runtimes.
    pub fn counts_ticks(&self) -> bool {
        self.index.header.counts_ticks()
    }

    /// As in ELF's `e_machine`.
    pub fn machine(&self) -> u32 {
        self.index.header.machine
    }

    pub fn is_big_endian(&self) -> bool {
        self.index.header.big_endian
    }

    /// A note for the user, if the records end at one that cannot be right.
    pub fn damage(&self) -> Option<String> {
        let at = self.index.damaged_at?;
        Some(format!("{}: the record at byte {at} is damaged; later functions have no names", self.path.display()))
    }

    /// The loads and moves, in the order of their times. [`resume`](Self::resume) only adds to the end.
    pub fn placements(&self) -> &[Placement] {
        &self.index.placements
    }

    /// The function whose code has this offset in the dump.
    pub fn function_at(&self, offset: u64) -> Option<&JitFunction> {
        self.index.function_at(offset)
    }

    pub fn name(&self, function: &JitFunction) -> Result<Vec<u8>> {
        // Without its NUL.
        let len = (function.code.start - function.name_start - 1).min(MAX_NAME_BYTES);
        self.read(RecordBody { start: function.name_start, len: len as u32 })
    }

    /// Sorted by offset. Empty if the runtime gave none.
    pub fn lines(&self, function: &JitFunction) -> Result<Vec<JitLine>> {
        let (header, bytes) = (&self.index.header, self.read(function.lines)?);
        let start = function.address.wrapping_add(self.index.line_bias());
        let (mut lines, mut at, mut file) = (Vec::new(), 16, Rc::<[u8]>::default());
        for _ in 0..header.u64(&bytes, 8).unwrap_or(0) {
            // Between the line and the file is a discriminator, which V8 uses for the column.
            let fields = (header.u64(&bytes, at), header.u32(&bytes, at + 8), bytes.text_at(at + 16));
            let (Some(address), Some(line), Some(name)) = fields else { break };
            at += 16 + name.len() + 1;
            if name != SAME_FILE && name != &*file {
                file = name.into();
            }
            lines.extend(address.checked_sub(start).map(|offset| JitLine { offset, line, file: file.clone() }));
        }
        lines.sort_by_key(|line| line.offset);
        Ok(lines)
    }

    /// `None` if the runtime gave none, which says that the function keeps a frame pointer.
    pub fn unwinding(&self, function: &JitFunction) -> Result<Option<JitUnwinding>> {
        let (header, bytes) = (&self.index.header, self.read(function.unwinding)?);
        // After three sizes comes `.eh_frame`, and then `.eh_frame_hdr`.
        let len = header.u64(&bytes, 0).zip(header.u64(&bytes, 8)).and_then(|(all, last)| all.checked_sub(last));
        let eh_frame = len.and_then(|len| bytes.bytes_at(24, len.try_into().ok()?)).filter(|bytes| !bytes.is_empty());
        let distance = (function.code.end - function.code.start).next_multiple_of(8);
        Ok(eh_frame.map(|eh_frame| JitUnwinding { eh_frame: eh_frame.to_vec(), distance }))
    }

    fn read(&self, RecordBody { start, len }: RecordBody) -> Result<Vec<u8>> {
        if len > MAX_RECORD_BYTES {
            let message = format!("the record at byte {start} is over {} MiB", MAX_RECORD_BYTES >> 20);
            return Err(Error::limit(message).at(self.path.display()));
        }
        let mut bytes = vec![0; len as usize];
        read_exact_at(&self.file, &mut bytes, start).map_err(|error| Error::from(error).at(self.path.display()))?;
        Ok(bytes)
    }
}
