//! Reads a text on several threads.
//!
//! The caller's thread cuts it into chunks that each start with a sample. Each thread has a reader of its own, and takes
//! whichever chunk is next. At the end, the readers' rows are added up in the order of the chunks in which each first
//! appeared. That is the order that one reader would have given them, so the profile is the same.

use super::line::{SampleLine, SampleMark};
use super::reader::{SampleKey, ScriptReader, ScriptSamples, TimedSample};
use crate::sources::import::lines::Lines;
use crate::util::lock;
use crate::util::own_work::OwnWork;
use crate::{Error, Result, escape_bytes};
use std::io::Read;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, TrySendError};

/// Small enough to stay in a core's cache, and large enough to make handing it over cheap.
const CHUNK_BYTES: usize = 256 << 10;
/// Room for a sample with the most frames that a stack may have.
const MAX_CHUNK_BYTES: usize = 256 << 20;
/// Each has its own tables. More would only wait for the one that reads.
const MAX_THREADS: usize = 6;

/// What one chunk has added to its thread's reader.
struct ReadChunk {
    number: usize,
    new_rows: Range<usize>,
    new_events: Range<usize>,
    /// How many lines it has; or its error, with the line in it that is to blame.
    outcome: Result<u64, (Error, Option<u64>)>,
}

struct ChunkReader {
    reader: ScriptReader,
    chunks: Vec<ReadChunk>,
}

impl ChunkReader {
    fn read(&mut self, (number, bytes): (usize, Vec<u8>), has_failed: &AtomicBool) {
        let sizes = |samples: &ScriptSamples| (samples.rows.len(), samples.events.len());
        let (before, mut bad_line) = (sizes(&self.reader.samples), None);
        let lines =
            Lines::new(&mut &bytes[..]).parse(&mut bad_line, |lines| self.reader.read(lines).map(|()| lines.number()));
        has_failed.fetch_or(lines.is_err(), Ordering::Relaxed);
        let (after, outcome) = (sizes(&self.reader.samples), lines.map_err(|error| (error, bad_line)));
        self.chunks.push(ReadChunk { number, new_rows: before.0..after.0, new_events: before.1..after.1, outcome });
    }
}

pub(super) fn read(
    lines: &mut Lines<'_>,
    mark: SampleMark,
    keeps_times: bool,
    threads: usize,
) -> Result<ScriptSamples> {
    let new_reader = || ChunkReader { reader: ScriptReader::new(mark, keeps_times), chunks: Vec::new() };
    let (sender, receiver) = mpsc::sync_channel(2 * threads.min(MAX_THREADS));
    let (receiver, has_failed) = (Mutex::new(receiver), AtomicBool::new(false));
    let next_chunk = || lock(&receiver).recv().ok();
    let drain = |mut reader: ChunkReader| {
        std::iter::from_fn(next_chunk).for_each(|chunk| reader.read(chunk, &has_failed));
        reader
    };

    let (readers, cutting) = std::thread::scope(|scope| {
        let (mut own, mut helpers, mut rest, mut cutting) = (new_reader(), Vec::new(), Vec::new(), Ok(()));
        for number in (0..).take_while(|_| !has_failed.load(Ordering::Relaxed)) {
            let chunk = match cut_chunk(lines, &mut rest, mark) {
                Ok(bytes) if bytes.is_empty() => break,
                Ok(bytes) => (number, bytes),
                Err(error) => {
                    cutting = Err(error);
                    break;
                }
            };
            if (1..threads.min(MAX_THREADS)).contains(&number) {
                let work = || {
                    let _own = OwnWork::begin();
                    drain(new_reader())
                };
                helpers.extend(std::thread::Builder::new().name("pprof-deck".into()).spawn_scoped(scope, work));
            }
            // A reader must get its chunks in order, so this thread reads only those that it does not queue.
            if helpers.is_empty() {
                own.read(chunk, &has_failed);
            } else if let Err(TrySendError::Full(chunk)) = sender.try_send(chunk) {
                own.read(chunk, &has_failed);
            }
        }
        drop(sender);
        let helpers =
            helpers.into_iter().map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        (Vec::from_iter(helpers.chain([own])), cutting)
    });

    let (mut parts, mut chunks) = (Vec::new(), Vec::new());
    for (part, reader) in readers.into_iter().enumerate() {
        parts.push(reader.reader.finish());
        chunks.extend(reader.chunks.into_iter().map(|chunk| (part, chunk)));
    }
    chunks.sort_unstable_by_key(|(_, chunk)| chunk.number);
    let mut lines_before = 0;
    for (_, chunk) in &mut chunks {
        lines_before += std::mem::replace(&mut chunk.outcome, Ok(0)).map_err(|(error, bad_line)| {
            lines.blame(bad_line.map(|line| lines_before + line));
            error
        })?;
    }
    lines.blame(Some(lines_before + 1));
    cutting?;
    lines.blame(None);
    if parts.len() == 1 { Ok(parts.remove(0)) } else { add_up(parts, &chunks) }
}

/// The next chunk, which is empty at the end of the input. `rest` keeps what has been read of the one after it.
fn cut_chunk(input: &mut Lines<'_>, rest: &mut Vec<u8>, mark: SampleMark) -> Result<Vec<u8>> {
    let mut chunk = std::mem::take(rest);
    while chunk.len() < MAX_CHUNK_BYTES {
        let more = chunk.len().max(CHUNK_BYTES);
        chunk.reserve_exact(more);
        if input.take(more as u64).read_to_end(&mut chunk)? < more {
            return Ok(chunk);
        }
        // The last line may be unfinished.
        let mut ends = memchr::memrchr2_iter(b'\n', b'\r', &chunk).peekable();
        while let Some((end, &before)) = ends.next().zip(ends.peek()) {
            let line = chunk[before + 1..end].trim_ascii();
            if SampleLine::of_text(&escape_bytes(line), mark).is_some() {
                rest.extend_from_slice(&chunk[before + 1..]);
                chunk.truncate(before + 1);
                return Ok(chunk);
            }
        }
    }
    Err(Error::limit(format!("a sample's lines have over {} MiB", MAX_CHUNK_BYTES >> 20)))
}

/// `chunks` are in the text's order, each with the index of the part that has its samples.
fn add_up(parts: Vec<ScriptSamples>, chunks: &[(usize, ReadChunk)]) -> Result<ScriptSamples> {
    let mut all = ScriptSamples::default();
    // For each part, the number that each of its frames and rows has in `all`.
    let frames = Vec::from_iter(parts.iter().map(|part| all.table.add_all(&part.table)));
    let (mut rows, mut stack) = (vec![Vec::new(); parts.len()], Vec::new());
    for (index, chunk) in chunks {
        let part = &parts[*index];
        for event in &part.events[chunk.new_events.clone()] {
            all.add_event(&part.table.strings[*event], part.header_events.get(event).copied())?;
        }
        for (key, sums) in part.rows[chunk.new_rows.clone()].iter().zip(&part.sums[chunk.new_rows.clone()]) {
            let [thread_name, event] =
                [key.thread_name, key.event].map(|text| all.table.strings.intern(&part.table.strings[text]));
            stack.clear();
            stack.extend(part.stacks[key.stack].iter().map(|&frame| frames[*index][frame as usize]));
            rows[*index].push(all.add(SampleKey { thread_name, event, ..*key }, &stack, *sums));
        }
    }
    for (part, rows) in parts.into_iter().zip(rows) {
        all.timeline
            .extend(part.timeline.into_iter().map(|timed| TimedSample { row: rows[timed.row as usize], ..timed }));
        part.span
            .into_iter()
            .for_each(|span| [*span.start(), *span.end()].into_iter().for_each(|time| all.add_time(time)));
        all.copy_size = all.copy_size.max(part.copy_size);
        all.may_be_cut |= part.may_be_cut;
    }
    Ok(all)
}
