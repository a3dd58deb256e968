//! Gives a trace's records in the order of time.
//!
//! The file's order says little: an idle processor's buffer spans many seconds, and a circular file starts anywhere. So
//! the buffers are first listed by the time of their first record, and each is read when that time has come.

use super::buffer::{self, BufferHeader};
use super::damage::Damage;
use super::header::TraceHeader;
use super::payload::is_wanted;
use super::record::{self, EtwRecord};
use crate::{Error, Result};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{Read, Seek, SeekFrom};

/// Each takes 16 bytes in the list. With the smallest usual buffers, of 64 KiB, this is a trace of 1 TiB.
const MAX_BUFFERS: usize = 1 << 24;
/// For the buffers whose times overlap: two of 1 MiB for each of 256 processors. Past it, records come late.
const MAX_OPEN_BYTES: usize = 512 << 20;
/// A buffer's header and that of its first record, however that is compressed.
const PEEK_LEN: usize = 256;

/// The buffers of a file.
pub(super) struct BufferList {
    /// The time of the first record, and the place in the file; sorted.
    starts: Vec<(u64, u64)>,
    pub damage: Damage,
}

impl BufferList {
    pub fn read(input: &mut (impl Read + Seek), trace: &TraceHeader) -> Result<Self> {
        let (len, mut list) = (input.seek(SeekFrom::End(0))?, Self { starts: Vec::new(), damage: Damage::default() });
        let (mut at, mut start, mut open, mut seen) = (0, [0; PEEK_LEN], OpenBuffer::default(), 0);
        while at < len {
            let start = &mut start[..(len - at).min(PEEK_LEN as u64) as usize];
            read_at(input, at, start)?;
            let header = BufferHeader::parse(start);
            let end = header.map_or(at, |header| at + header.stored_len as u64) + buffer::HEADER_LEN as u64;
            let stride = trace.stride.filter(|stride| at % stride == 0);
            let Some(header) = header.filter(|_| end <= len) else {
                match stride {
                    // Room that Windows set aside, and never used.
                    Some(stride) if at + stride <= len && start.iter().all(|&byte| byte == 0) => {}
                    Some(stride) if at + stride <= len => {
                        seen += 1;
                        list.damage.add(at, "a buffer's header is damaged, and its records are left out");
                    }
                    _ => {
                        let what =
                            if end > len { "the file ends inside a buffer" } else { "a buffer's header is damaged" };
                        list.damage.add(at, format!("{what}; only what comes before it was read"));
                        return Ok(list.sorted());
                    }
                }
                at += stride.unwrap_or(len);
                continue;
            };
            let peeked = header.start_of_records(&start[buffer::HEADER_LEN..], record::MAX_HEADER_LEN, &mut open.bytes);
            let time = match peeked.and_then(|()| EtwRecord::parse(&open.bytes)) {
                Some(first) => first.time(),
                None => {
                    // Any damage is noted when the buffer's turn comes.
                    open.load(input, at, &mut Vec::new(), &mut Damage::default())?;
                    open.next_time().unwrap_or(0)
                }
            };
            if list.starts.len() == MAX_BUFFERS {
                return Err(Error::limit(format!("byte {at}: the trace has more than {MAX_BUFFERS} buffers")));
            }
            list.starts.push((time, at));
            (at, seen) = (end, seen + 1);
        }
        if seen < u64::from(trace.buffers) {
            list.damage.add(len, format!("the file ends after {seen} of its {} buffers", trace.buffers));
        }
        Ok(list.sorted())
    }

    fn sorted(mut self) -> Self {
        self.starts.sort_unstable();
        self
    }

    /// Calls `visit` for each record that we have a use for. It returns `false` if the payload is damaged.
    pub fn for_each(
        &self,
        input: &mut (impl Read + Seek),
        mut visit: impl FnMut(EtwRecord<'_>, RecordOrigin) -> Result<bool>,
    ) -> Result<Damage> {
        let (mut damage, mut stored, mut open_bytes) = (self.damage.clone(), Vec::new(), 0);
        let mut waiting = self.starts.iter().zip(0usize..).peekable();
        // Each open buffer has a slot. The heap has its next record's time, its rank in the list, and its slot.
        let (mut slots, mut free) = (Vec::<OpenBuffer>::new(), Vec::new());
        let mut heap = BinaryHeap::<Reverse<(u64, usize, usize)>>::new();
        loop {
            let next = heap.peek().map(|Reverse((time, ..))| *time);
            let is_due = |start: u64| next.is_none_or(|next| start < next && open_bytes < MAX_OPEN_BYTES);
            if let Some((&(_, at), rank)) = waiting.next_if(|((start, _), _)| is_due(*start)) {
                let slot = free.pop().unwrap_or(slots.len());
                slots.resize_with(slots.len().max(slot + 1), OpenBuffer::default);
                slots[slot].load(input, at, &mut stored, &mut damage)?;
                match slots[slot].next_time() {
                    Some(time) => {
                        open_bytes += slots[slot].memory();
                        heap.push(Reverse((time, rank, slot)));
                    }
                    None => free.push(slot),
                }
                continue;
            }

            let Some(mut top) = heap.peek_mut() else { return Ok(damage) };
            let slot = top.0.2;
            let buffer = &mut slots[slot];
            let (_, start, end) = buffer.records[buffer.done];
            let origin =
                RecordOrigin { processor: buffer.processor, follows_loss: buffer.follows_loss && buffer.done == 0 };
            if let Some(record) = EtwRecord::parse(&buffer.bytes[start as usize..end as usize])
                && !visit(record, origin)?
            {
                damage.add(buffer.place_of(start as usize), "a record is too short for its kind, and is left out");
            }
            buffer.done += 1;
            match buffer.next_time() {
                Some(time) => top.0.0 = time,
                None => {
                    open_bytes -= buffer.memory();
                    // One spare buffer saves nearly all allocations.
                    if !free.is_empty() {
                        *buffer = OpenBuffer::default();
                    }
                    free.push(slot);
                    PeekMut::pop(top);
                }
            }
        }
    }
}

/// What a record's buffer says of it.
#[derive(Clone, Copy)]
pub(super) struct RecordOrigin {
    pub processor: u32,
    /// Whether Windows dropped events shortly before it.
    pub follows_loss: bool,
}

#[derive(Default)]
struct OpenBuffer {
    /// The place in the file.
    at: u64,
    processor: u32,
    compressed: bool,
    follows_loss: bool,
    bytes: Vec<u8>,
    /// The time, start and end of each wanted record, by time.
    records: Vec<(u64, u32, u32)>,
    /// How many of them have been visited.
    done: usize,
}

impl OpenBuffer {
    fn next_time(&self) -> Option<u64> {
        self.records.get(self.done).map(|&(time, ..)| time)
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity() + self.records.capacity() * size_of::<(u64, u32, u32)>()
    }

    /// The place in the file of a record; in a compressed buffer, that of the buffer.
    fn place_of(&self, record: usize) -> u64 {
        self.at + if self.compressed { 0 } else { (buffer::HEADER_LEN + record) as u64 }
    }

    /// `stored` is scratch space.
    fn load(
        &mut self,
        input: &mut (impl Read + Seek),
        at: u64,
        stored: &mut Vec<u8>,
        damage: &mut Damage,
    ) -> Result<()> {
        let mut start = [0; buffer::HEADER_LEN];
        read_at(input, at, &mut start)?;
        let changed = || Error::malformed(format!("byte {at}: the file changed while it was read"));
        let header = BufferHeader::parse(&start).ok_or_else(changed)?;
        (self.at, self.processor, self.done) = (at, header.processor, 0);
        (self.compressed, self.follows_loss) = (header.compressed, header.follows_loss);
        self.records.clear();
        let target = if header.compressed { &mut *stored } else { &mut self.bytes };
        target.resize(header.used_len(), 0);
        read_at(input, at + buffer::HEADER_LEN as u64, target)?;
        if header.compressed && header.start_of_records(stored, usize::MAX, &mut self.bytes).is_none() {
            damage.add(at, "a compressed buffer is damaged, and its records are left out");
            return Ok(());
        }

        let mut start = 0;
        while let Some(rest) = self.bytes.get(start..).filter(|rest| !record::is_end(rest)) {
            let Some(len) = record::len_of(rest) else {
                damage
                    .add(self.place_of(start), "a record's header is damaged, and the rest of its buffer is left out");
                break;
            };
            if let Some(record) = EtwRecord::parse(&rest[..len]).filter(|record| is_wanted(record.id())) {
                self.records.push((record.time(), start as u32, (start + len) as u32));
            }
            start += len.next_multiple_of(8);
        }
        // An interrupt can log between another record's reading of the clock and its writing.
        if !self.records.is_sorted() {
            self.records.sort_unstable();
        }
        Ok(())
    }
}

fn read_at(input: &mut (impl Read + Seek), at: u64, bytes: &mut [u8]) -> Result<()> {
    let read = input.seek(SeekFrom::Start(at)).and_then(|_| input.read_exact(bytes));
    read.map_err(|error| Error::from(error).at(format_args!("byte {at}")))
}
