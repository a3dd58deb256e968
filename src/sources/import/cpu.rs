//! The binary CPU format of gperftools and early Go: a header, `count depth pc…` records, a trailer, and the map.

use super::bind::RawStacks;
use super::lines::Lines;
use super::map::{self, MemoryMap};
use super::records;
use super::scanner::quoted;
use crate::profile::Header;
use crate::{Error, ErrorKind, Result, StackKind};
use std::io::{self, BufRead, BufReader, Read};

/// As deep as a builder keeps a stack. A record that claims more is an error.
const MAX_DEPTH: u64 = 1 << 20;
/// How many frames the signal's delivery can leave under the leaf.
const HANDLER_FRAMES: usize = 2;

/// Leaves that are closer together than this may all be in one function.
const LARGE_FUNCTION_BYTES: u64 = 16 << 10;

/// The handler's functions, for viewers to drop from the few records in which they are not the shared second frame.
const HANDLERS: &str = "ProfileData::(Add|prof_handler)|CpuProfiler::prof_handler|__pthread_sighandler|__restore";

/// What wrote the records.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CpuProducer {
    Profiler,
    /// `google-pprof --raw`, from a local profile of any kind. It has taken out the handler's frames, and writes
    /// neither the period nor the end mark.
    Rewriter,
}

/// The size and byte order of a file's numbers.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    bytes: usize,
    big_endian: bool,
}

impl Word {
    /// `None` unless `head` starts with the words 0 and 3.
    pub fn of(head: &[u8]) -> Option<Self> {
        let words = [4, 8].into_iter().flat_map(|bytes| [false, true].map(|big_endian| Self { bytes, big_endian }));
        words.into_iter().find(|word| {
            head.get(..2 * word.bytes).is_some_and(|two| two.chunks(word.bytes).map(|one| word.value(one)).eq([0, 3]))
        })
    }

    /// Who wrote the records under a symbol list that start with `head`. The rewriter states a period of 1 µs.
    pub(super) fn writer(self, head: &[u8]) -> CpuProducer {
        let period = head.chunks_exact(self.bytes).nth(3).map(|word| self.value(word));
        if period == Some(1) { CpuProducer::Rewriter } else { CpuProducer::Profiler }
    }

    fn value(self, bytes: &[u8]) -> u64 {
        let shift_in = |sum: u64, &byte: &u8| sum << 8 | u64::from(byte);
        if self.big_endian { bytes.iter().fold(0, shift_in) } else { bytes.iter().rev().fold(0, shift_in) }
    }
}

struct WordReader<'a> {
    input: BufReader<&'a mut dyn Read>,
    word: Word,
    position: u64,
}

impl WordReader<'_> {
    fn next(&mut self) -> Result<u64> {
        let bytes = &mut [0; 8][..self.word.bytes];
        self.input.read_exact(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::malformed("the CPU profile is cut short: it has no end mark"),
            _ => error.into(),
        })?;
        self.position += bytes.len() as u64;
        Ok(self.word.value(bytes))
    }

    /// The period, in nanoseconds.
    fn header(&mut self) -> Result<i64> {
        let [_, _, version, microseconds, _] = [self.next()?, self.next()?, self.next()?, self.next()?, self.next()?];
        if version != 0 {
            let message = format!("this CPU profile has version {version}; only 0 has addresses (1 is Java's)");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let period = i64::try_from(microseconds).ok().and_then(|period| period.checked_mul(1000));
        period.filter(|&period| period > 0).ok_or_else(|| Error::malformed(format!("{microseconds} µs is no period")))
    }

    /// Appends a record's addresses to `pcs`. Gives `None` for the trailer.
    fn record(&mut self, period: i64, pcs: &mut Vec<u64>) -> Result<Option<CpuRecord>> {
        let (count, depth, start) = (self.next()?, self.next()?, pcs.len());
        if (count, depth) == (0, 0) {
            return Err(Error::malformed("there are zeros where a record should be"));
        }
        if depth > MAX_DEPTH {
            return Err(Error::limit(format!("a stack of {depth} frames is over the limit of {MAX_DEPTH}")));
        }
        let count = (i64::try_from(count).ok().filter(|count| count.checked_mul(period).is_some()))
            .ok_or_else(|| Error::limit(format!("{count} samples are more time than a profile can hold")))?;
        for _ in 0..depth {
            pcs.push(self.next()?);
        }
        Ok(Some(CpuRecord { count, start, end: pcs.len() }).filter(|_| count != 0 || pcs[start..] != [0]))
    }
}

struct CpuRecord {
    count: i64,
    start: usize,
    end: usize,
}

/// The records are kept until the end: which frames are the signal handler's shows only in all of them together.
pub(super) fn read(input: &mut dyn Read, word: Word, writer: CpuProducer) -> Result<RawStacks> {
    let mut words = WordReader { input: BufReader::new(input), word, position: 0 };
    let period = words.header()?;
    let (mut records, mut pcs) = (Vec::new(), Vec::new());
    while writer == CpuProducer::Profiler || !words.input.fill_buf()?.is_empty() {
        let position = words.position;
        match words.record(period, &mut pcs).map_err(|error| error.at(format_args!("byte {position}")))? {
            Some(record) => records.push(record),
            None => break,
        }
    }
    let map = read_map(&mut Lines::new(&mut words.input))?;

    let (header, handler_frames) = match writer {
        CpuProducer::Profiler => {
            let header = records::header(&[("samples", "count"), ("cpu", "nanoseconds")]);
            (Header { period, drop_frames: HANDLERS.into(), ..header }, HANDLER_FRAMES)
        }
        CpuProducer::Rewriter => (records::header(&[("samples", "count")]), 0),
    };
    let columns = header.sample_types.len();
    let (raw, space, header) = records::count(header, StackKind::ExactLeaf, 1, |samples| {
        for _ in 0..handler_frames {
            let Some(shared) = shared_caller(&records, &pcs).filter(|&pc| may_be_handler(pc, &records, &pcs, &map))
            else {
                break;
            };
            for record in &mut records {
                if pcs[record.start..record.end].get(1) == Some(&shared) {
                    pcs[record.start + 1] = pcs[record.start];
                    record.start += 1;
                }
            }
            samples.notes.push(format!("left out {shared:#x}, which calls nearly every leaf, as the signal handler"));
        }
        records.iter().try_for_each(|&CpuRecord { count, start, end }| {
            samples.add(without_repeated_leaf(&pcs[start..end]), &[count, count * period][..columns], None)
        })
    })?;
    Ok(RawStacks { raw, header, space, map, comments: None })
}

fn read_map(lines: &mut Lines<'_>) -> Result<MemoryMap> {
    let mut map = MemoryMap::default();
    while let Some(line) = lines.next()? {
        if !map::is_title(line) && !map.line(line)? {
            let line = quoted(line);
            map.note_unread(&line, lines.number(), lines.ended());
        }
    }
    Ok(map)
}

/// The second frame of all but 1/32 of the records.
fn shared_caller(records: &[CpuRecord], pcs: &[u64]) -> Option<u64> {
    let callers = || records.iter().filter_map(|record| pcs[record.start..record.end].get(1).copied());
    // Boyer and Moore's vote finds the only candidate for a majority.
    let (candidate, _) = callers().fold((0, 0usize), |(candidate, lead), pc| match lead {
        0 => (pc, 1),
        _ => (candidate, if pc == candidate { lead + 1 } else { lead - 1 }),
    });
    let count = callers().filter(|&pc| pc == candidate).count();
    (count > 0 && count >= records.len() - records.len() / 32).then_some(candidate)
}

/// Whether the second frame that nearly all records share is the signal handler's, and not the only caller of a hot
/// function. Only old files lack a map, and only old profilers leave their handler in the stacks.
fn may_be_handler(shared: u64, records: &[CpuRecord], pcs: &[u64], map: &MemoryMap) -> bool {
    if let Some(code) = map.library(&["libprofiler.", "libtcmalloc_and_profiler."]) {
        return code.contains(&shared);
    }
    // A call instruction calls one function, but a signal interrupts any.
    let stacks = records.iter().map(|record| &pcs[record.start..record.end]);
    let leaves = stacks.filter(|stack| stack.get(1) == Some(&shared)).map(|stack| stack[0]);
    let span = leaves.clone().max().zip(leaves.min()).map_or(0, |(high, low)| high - low);
    map.entries.is_empty() || span > LARGE_FUNCTION_BYTES
}

/// The signal's context and the unwinder may both give the leaf.
pub(super) fn without_repeated_leaf(pcs: &[u64]) -> &[u64] {
    if pcs.len() > 1 && pcs[0] == pcs[1] { &pcs[1..] } else { pcs }
}
