//! The times and trace links of one interval's samples, in the order in which they were added.
//!
//! An entry is a head word, and then whichever of the time, the link and the values the head does not imply:
//!
//! | Bits of the head | Hold |
//! |---|---|
//! | 0 to 31 | The offset of the sample's row |
//! | 32 to 35 | Flags that say what follows |
//! | 36 to 63 | The time, in nanoseconds after the previous entry's, if it is within 134 ms of that |
//!
//! So a CPU sample takes 8 bytes, or 32 with a link that differs from the previous one. Entries are kept in chunks,
//! each of which can be read and freed on its own, and growing copies nothing.

use super::pool::PoolHandle;
use crate::TraceLink;
use smallvec::SmallVec;

const HAS_TIME: u64 = 1 << 32;
const HAS_LINK: u64 = 1 << 33;
/// A word for each value.
const HAS_WIDE_VALUES: u64 = 1 << 34;
/// A word for each two values, all of which fit in 32 bits.
const HAS_NARROW_VALUES: u64 = 1 << 35;
const STEP_SHIFT: u32 = 36;

const MIN_CHUNK_WORDS: usize = 64;
const MAX_CHUNK_WORDS: usize = 8192;

/// A sample's time and link, as words. Zeros mean that it has none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TimeAndLink {
    pub time: u64,
    pub link: [u64; 3],
}

impl TimeAndLink {
    #[inline]
    pub fn is_none(&self) -> bool {
        self.time == 0 && !self.has_link()
    }

    #[inline]
    pub fn has_link(&self) -> bool {
        self.link[0] | self.link[1] | self.link[2] != 0
    }

    pub fn trace_link(&self) -> TraceLink {
        link_from_words(self.link)
    }
}

#[inline]
pub(crate) fn link_to_words(link: TraceLink) -> [u64; 3] {
    let trace = u128::from_le_bytes(link.trace_id());
    [trace as u64, (trace >> 64) as u64, u64::from_le_bytes(link.span_id())]
}

#[inline]
pub(crate) fn link_from_words([low, high, span]: [u64; 3]) -> TraceLink {
    TraceLink::new((u128::from(high) << 64 | u128::from(low)).to_le_bytes(), span.to_le_bytes())
}

/// The entry before this one in its chunk, or zeros. An entry stores only what differs from it.
#[derive(Clone, Default)]
struct Previous {
    time_and_link: TimeAndLink,
    values: SmallVec<[i64; 4]>,
}

impl Previous {
    fn zeros(columns: usize) -> Self {
        Self { time_and_link: TimeAndLink::default(), values: SmallVec::from_elem(0, columns) }
    }
}

#[derive(Clone)]
pub(super) struct SampleLog {
    columns: usize,
    /// Chunks that are complete, with their rows' offsets.
    sealed: Vec<Vec<u64>>,
    /// The chunk that is being written. Its heads get their offsets when it is closed, since rows wait in a batch.
    open: Vec<u64>,
    previous: Previous,
    /// The capacity of `sealed`'s chunks.
    sealed_bytes: usize,
    /// The earliest time less 1, so that no time at all wraps round to the largest; and the latest.
    before_earliest: u64,
    latest: u64,
    pool: PoolHandle,
}

impl SampleLog {
    pub fn new(columns: usize, pool: PoolHandle) -> Self {
        Self {
            columns,
            sealed: Vec::new(),
            open: Vec::new(),
            previous: Previous::default(),
            sealed_bytes: 0,
            before_earliest: u64::MAX,
            latest: 0,
            pool,
        }
    }

    /// The memory that [`pop`](Self::pop) can free.
    pub fn sealed_bytes(&self) -> usize {
        self.sealed_bytes
    }

    /// The earliest and the latest time that was ever pushed, evicted or not.
    pub fn time_range(&self) -> Option<[u64; 2]> {
        (self.latest != 0).then(|| [self.before_earliest + 1, self.latest])
    }

    fn longest_entry(&self) -> usize {
        1 + 1 + 3 + self.columns
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.open.capacity() - self.open.len() >= self.longest_entry()
    }

    /// Appends an entry. There must be [room](Self::has_room).
    #[inline]
    pub fn push(&mut self, time_and_link: TimeAndLink, values: &[i64]) {
        self.before_earliest = self.before_earliest.min(time_and_link.time.wrapping_sub(1));
        self.latest = self.latest.max(time_and_link.time);
        let (chunk, previous) = (&mut self.open, &mut self.previous);
        let step = time_and_link.time.wrapping_sub(previous.time_and_link.time) as i64;
        let (start, mut head) = (chunk.len(), (step << STEP_SHIFT) as u64);
        chunk.push(0);
        if head as i64 >> STEP_SHIFT != step {
            head = HAS_TIME;
            chunk.push(time_and_link.time);
        }
        if time_and_link.link.iter().zip(previous.time_and_link.link).any(|(&new, old)| new != old) {
            head |= HAS_LINK;
            chunk.extend(time_and_link.link);
        }
        previous.time_and_link = time_and_link;
        if values.iter().zip(&previous.values).any(|(new, old)| new != old) {
            previous.values.copy_from_slice(values);
            if values.iter().all(|&value| i32::try_from(value).is_ok()) {
                head |= HAS_NARROW_VALUES;
                chunk.extend(
                    values.chunks(2).map(|pair| u64::from(pair[0] as u32) | (pair[pair.len() - 1] as u64) << 32),
                );
            } else {
                head |= HAS_WIDE_VALUES;
                chunk.extend(values.iter().map(|&value| value as u64));
            }
        }
        chunk[start] = head;
    }

    /// Ends the open chunk, if it has entries. `offsets` has the row of each.
    pub fn seal(&mut self, offsets: &[u32]) {
        if self.open.is_empty() {
            return;
        }
        let (mut chunk, mut at) = (std::mem::take(&mut self.open), 0);
        for &offset in offsets {
            let head = chunk[at];
            chunk[at] = head | u64::from(offset);
            let words = |flag, words| if head & flag == 0 { 0 } else { words };
            at += 1 + words(HAS_TIME, 1) + words(HAS_LINK, 3);
            at += words(HAS_WIDE_VALUES, self.columns) + words(HAS_NARROW_VALUES, self.columns.div_ceil(2));
        }
        self.sealed_bytes += 8 * chunk.capacity();
        self.sealed.push(chunk);
    }

    /// Starts a chunk. They grow with the log, and stay small beside the builder's limit.
    pub fn open(&mut self, max_memory: usize) {
        let most = (max_memory / 8 / 32).clamp(MIN_CHUNK_WORDS, MAX_CHUNK_WORDS);
        let words = (self.sealed_bytes / 8 / 8).clamp(MIN_CHUNK_WORDS, most).max(self.longest_entry());
        self.open = self.pool.take_log_chunk().unwrap_or_default();
        self.open.clear();
        self.open.reserve_exact(words);
        self.previous = Previous::zeros(self.columns);
    }

    /// Takes out the latest sealed chunk, and calls `visit` with its entries. Returns false if there is none.
    pub fn pop(&mut self, visit: impl FnMut(u32, TimeAndLink, &[i64])) -> bool {
        let Some(chunk) = self.sealed.pop() else { return false };
        self.sealed_bytes -= 8 * chunk.capacity();
        read_chunk(&chunk, self.columns, visit);
        true
    }

    /// Calls `visit` with the row's offset, the time, the link and the values of each sealed entry.
    pub fn for_each(&self, mut visit: impl FnMut(u32, TimeAndLink, &[i64])) {
        self.sealed.iter().for_each(|chunk| _ = read_chunk(chunk, self.columns, &mut visit));
    }
}

impl Drop for SampleLog {
    fn drop(&mut self) {
        // They are taken from the end, and the next log should start with the small ones too.
        self.sealed.reverse();
        self.pool.leave_log_chunks(std::mem::take(&mut self.sealed));
    }
}

fn read_chunk(mut words: &[u64], columns: usize, mut visit: impl FnMut(u32, TimeAndLink, &[i64])) -> Option<()> {
    let Previous { mut time_and_link, mut values } = Previous::zeros(columns);
    loop {
        let head = *words.split_off_first()?;
        time_and_link.time = match head & HAS_TIME {
            0 => time_and_link.time.wrapping_add_signed(head as i64 >> STEP_SHIFT),
            _ => *words.split_off_first()?,
        };
        if head & HAS_LINK != 0 {
            time_and_link.link = words.split_off(..3)?.try_into().ok()?;
        }
        if head & HAS_WIDE_VALUES != 0 {
            values.iter_mut().zip(words.split_off(..columns)?).for_each(|(value, &word)| *value = word as i64);
        } else if head & HAS_NARROW_VALUES != 0 {
            let halves = words.split_off(..columns.div_ceil(2))?.iter().flat_map(|&word| [word, word >> 32]);
            values.iter_mut().zip(halves).for_each(|(value, half)| *value = i64::from(half as i32));
        }
        visit(head as u32, time_and_link, &values);
    }
}
