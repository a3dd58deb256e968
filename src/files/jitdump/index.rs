//! Where each function's parts are in a jitdump, and when its code was at which address.

use super::header::DumpHeader;
use crate::files::open::read_exact_at;
use crate::{Error, Result};
use foldhash::HashMap;
use std::cmp::Ordering;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

/// At about 110 bytes each, that is 1 GiB.
const MAX_PLACEMENTS: usize = 10_000_000;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const UNWINDING: u32 = 4;

/// What LLVM adds to the addresses in its line tables.
const LLVM_LINE_BIAS: u64 = 0x40;

/// A record starts with its kind, its size and its time.
const RECORD_HEAD: u64 = 16;
/// Pid, tid, two addresses, the code's size, and the function's number. Its name and its code follow.
const LOAD_FIELDS: u64 = 40;
/// Pid, tid, three addresses, the code's size, and the function's number.
const MOVE_FIELDS: usize = 48;

/// From `time` on, a function's code is at `range`, in place of whatever was there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Placement {
    pub time: u64,
    pub range: Range<u64>,
    /// Of the code, in the dump.
    pub file_offset: u64,
}

/// One compilation of a function.
pub(crate) struct JitFunction {
    /// Offsets in the dump.
    pub code: Range<u64>,
    /// Where it was first loaded, which is what its line table goes by.
    pub(super) address: u64,
    /// The name lies between this offset and the code.
    pub(super) name_start: u64,
    pub(super) lines: RecordBody,
    pub(super) unwinding: RecordBody,
}

/// A record without its head. The default is "no such record".
#[derive(Clone, Copy, Default)]
pub(super) struct RecordBody {
    pub start: u64,
    pub len: u32,
}

/// What has been read of a dump so far. It holds no file open.
#[derive(Default)]
pub(crate) struct JitIndex {
    pub(super) header: DumpHeader,
    /// In the order of the file.
    pub(super) functions: Vec<JitFunction>,
    pub(super) placements: Vec<Placement>,
    /// The offset of a record that cannot be right. Nothing after it is read.
    pub(super) damaged_at: Option<u64>,
    /// The end of the last whole record.
    read_to: u64,
    /// The offset of each function's code, by the number that the runtime gave it. A move gives only that.
    by_number: HashMap<u64, u64>,
    /// These records come before the load that they belong to. A line table also has the load's address.
    next_lines: (u64, RecordBody),
    next_unwinding: RecordBody,
    /// How many line tables start before, at and after [`LLVM_LINE_BIAS`] bytes into their function.
    tables_before_bias: u64,
    tables_at_bias: u64,
    tables_after_bias: u64,
}

impl JitIndex {
    /// Reads what was appended since the last call. It starts over if the file is another process's.
    pub(super) fn catch_up(&mut self, file: &File) -> Result<()> {
        let (len, mut reader) = (file.metadata()?.len(), BufReader::with_capacity(32 << 10, file));
        let mut bytes = vec![0; len.min(DumpHeader::BYTES as u64) as usize];
        read_exact_at(file, &mut bytes, 0)?;
        let header = DumpHeader::parse(&bytes)?;
        if header != self.header || len < self.read_to {
            *self = Self { header, read_to: header.len.into(), ..Self::default() };
        }
        let known = self.placements.len();
        reader.seek(SeekFrom::Start(self.read_to))?;
        while self.damaged_at.is_none() && self.read_record(&mut reader, len)? {
            if self.placements.len() > MAX_PLACEMENTS {
                return Err(Error::limit(format!("it has over {MAX_PLACEMENTS} loads and moves of code")));
            }
        }
        // Threads take the time before they take their turn to write.
        self.placements[known..].sort_by_key(|placement| placement.time);
        Ok(())
    }

    /// Says whether there was a whole record. The last one may still be on its way.
    fn read_record(&mut self, reader: &mut BufReader<&File>, file_len: u64) -> Result<bool> {
        let (left, mut head) = (file_len.saturating_sub(self.read_to), [0; RECORD_HEAD as usize]);
        if left < RECORD_HEAD {
            return Ok(false);
        }
        reader.read_exact(&mut head)?;
        let (kind, size) = self.header.u32(&head, 0).zip(self.header.u32(&head, 4)).unwrap_or_default();
        // Zeros are room that a runtime has set aside.
        if u64::from(size) > left || head == [0; RECORD_HEAD as usize] {
            return Ok(false);
        }
        let body = RecordBody { start: self.read_to + RECORD_HEAD, len: size.saturating_sub(RECORD_HEAD as u32) };
        let mut fields = [0; MOVE_FIELDS];
        let fields = &mut fields[..MOVE_FIELDS.min(body.len as usize)];
        reader.read_exact(fields)?;
        let time = self.header.u64(&head, 8).unwrap_or(0);
        let taken = match kind {
            _ if u64::from(size) < RECORD_HEAD => None,
            LOAD => self.add_load(time, body, fields, reader)?,
            MOVE => self.add_move(time, fields),
            LINES => self.add_lines(body, fields),
            UNWINDING => {
                self.next_unwinding = body;
                Some(())
            }
            _ => Some(()),
        };
        match taken {
            Some(()) => self.read_to += u64::from(size),
            None => self.damaged_at = Some(self.read_to),
        }
        if kind != LOAD {
            reader.seek_relative(i64::from(body.len) - fields.len() as i64)?;
        }
        Ok(true)
    }

    /// Leaves `reader` at the next record. `None` if the record is damaged.
    fn add_load(
        &mut self,
        time: u64,
        body: RecordBody,
        fields: &[u8],
        reader: &mut BufReader<&File>,
    ) -> Result<Option<()>> {
        let field = |at| self.header.u64(fields, at);
        let (Some(address), Some(size), Some(number)) = (field(16), field(24), field(32)) else { return Ok(None) };
        // Padding may follow the code, so only the end of the name tells where that starts.
        let rest = u64::from(body.len) - LOAD_FIELDS;
        reader.seek_relative(LOAD_FIELDS as i64 - fields.len() as i64)?;
        let name_len = reader.by_ref().take(rest).skip_until(0)? as u64;
        reader.seek_relative((rest - name_len) as i64)?;
        let Some(end) = address.checked_add(size).filter(|_| size <= rest - name_len) else { return Ok(None) };

        let ((lines_address, lines), unwinding) =
            (std::mem::take(&mut self.next_lines), std::mem::take(&mut self.next_unwinding));
        if size > 0 {
            let name_start = body.start + LOAD_FIELDS;
            let code = name_start + name_len..name_start + name_len + size;
            let lines = if lines_address == address { lines } else { RecordBody::default() };
            self.by_number.insert(number, code.start);
            self.placements.push(Placement { time, range: address..end, file_offset: code.start });
            self.functions.push(JitFunction { code, address, name_start, lines, unwinding });
        }
        Ok(Some(()))
    }

    /// `fields` start with the function's address, the number of lines, and the first line's address.
    fn add_lines(&mut self, body: RecordBody, fields: &[u8]) -> Option<()> {
        let address = self.header.u64(fields, 0)?;
        self.next_lines = (address, body);
        if let Some(first) = self.header.u64(fields, 16) {
            *match first.saturating_sub(address).cmp(&LLVM_LINE_BIAS) {
                Ordering::Less => &mut self.tables_before_bias,
                Ordering::Equal => &mut self.tables_at_bias,
                Ordering::Greater => &mut self.tables_after_bias,
            } += 1;
        }
        Some(())
    }

    /// How much too high the addresses in line tables are. V8 and LLVM add the size of an ELF header, to suit
    /// `perf inject`. LLVM has no mark in the header, but it has a line for each function's first instruction.
    pub(super) fn line_bias(&self) -> u64 {
        let is_llvm = self.tables_before_bias == 0 && self.tables_at_bias > self.tables_after_bias;
        self.header.v8_line_bias().unwrap_or(if is_llvm { LLVM_LINE_BIAS } else { 0 })
    }

    fn add_move(&mut self, time: u64, fields: &[u8]) -> Option<()> {
        let (address, number) = (self.header.u64(fields, 24)?, self.header.u64(fields, 40)?);
        if let Some(function) = self.by_number.get(&number).and_then(|&offset| self.function_at(offset)) {
            let Range { start, end } = function.code;
            self.placements.push(Placement {
                time,
                range: address..address.checked_add(end - start)?,
                file_offset: start,
            });
        }
        Some(())
    }

    pub(super) fn function_at(&self, offset: u64) -> Option<&JitFunction> {
        let next = self.functions.partition_point(|function| function.code.end <= offset);
        self.functions.get(next).filter(|function| function.code.contains(&offset))
    }

    /// The bytes that it holds on the heap.
    pub fn memory(&self) -> usize {
        self.functions.capacity() * size_of::<JitFunction>()
            + self.placements.capacity() * size_of::<Placement>()
            + self.by_number.capacity() * (size_of::<(u64, u64)>() + 1)
    }
}
