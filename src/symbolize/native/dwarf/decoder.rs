//! Decompresses a section forwards, and finds the places where decompression can start again.
//!
//! In zstd those are the frames. In zlib it is each block that starts on a whole byte, about one in eight, given the
//! 32 KiB before it. flate2 cannot stop at blocks, so this uses its backend, zlib-rs, directly.

use crate::files::OpenFile;
use crate::files::section::{Compression, Stored};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use zlib_rs::{Inflate, InflateFlush, Status};

const WINDOW_BITS: u8 = 15;
/// How far back a zlib stream can refer.
pub(super) const HISTORY_BYTES: usize = 1 << WINDOW_BITS;
/// How much compressed input is read at a time.
const INPUT_BYTES: usize = 32 << 10;
/// A restart point must give this many bytes that equal the stream's own.
const CHECKED_BYTES: usize = 1 << 10;

/// A place from which a section can be decompressed without all that is before it.
pub(super) struct RestartPoint {
    /// In the decompressed section.
    pub offset: u64,
    /// In the file.
    pub input: u64,
    /// The bytes before `offset`. Empty in zstd, and at the start of a section.
    pub history: Box<[u8]>,
}

pub(super) struct Decoder {
    /// The offset in the section of the next byte that it gives.
    pub position: u64,
    input: CompressedInput,
    stream: DecoderState,
    /// The last bytes that it gave, while it is looking for a restart point in zlib.
    recent: Vec<u8>,
}

enum DecoderState {
    Zlib(Inflate),
    Zstd(Box<FrameDecoder>),
}

impl Decoder {
    pub fn new(file: &Arc<OpenFile>, stored: &Stored, start: &RestartPoint) -> Self {
        let stream = match stored.compression {
            Compression::Zstd => DecoderState::Zstd(Box::default()),
            _ => DecoderState::Zlib(inflater(&start.history)),
        };
        let input = CompressedInput::new(file, start.input..stored.range.end);
        Self { position: start.offset, input, stream, recent: Vec::new() }
    }

    /// About how many bytes a decoder of this section holds. Tools write zstd with a window of 2 MiB, and ruzstd's
    /// buffer is twice that.
    pub fn memory(stored: &Stored) -> usize {
        let zstd_window = if stored.compression == Compression::Zstd { 2 * stored.size.min(2 << 20) } else { 0 };
        INPUT_BYTES + 2 * HISTORY_BYTES + zstd_window as usize
    }

    /// Fills `output`. With `wants_restart`, it also returns a restart point in those bytes, if there is one.
    pub fn fill(&mut self, output: &mut [u8], wants_restart: bool) -> Result<Option<RestartPoint>, String> {
        let (start, mut restart) = (self.position, None);
        self.position += output.len() as u64;
        match &mut self.stream {
            DecoderState::Zlib(stream) if wants_restart => {
                let block_ends = inflate(stream, &mut self.input, output, InflateFlush::Block)?;
                self.recent.drain(..self.recent.len().saturating_sub(HISTORY_BYTES));
                let earlier = self.recent.len();
                self.recent.extend_from_slice(output);
                restart = block_ends.into_iter().find_map(|(written, input)| {
                    let history = self.history_if_restartable(earlier + written, input)?;
                    Some(RestartPoint { offset: start + written as u64, input, history })
                });
            }
            DecoderState::Zlib(stream) => {
                self.recent = Vec::new();
                inflate(stream, &mut self.input, output, InflateFlush::NoFlush)?;
            }
            DecoderState::Zstd(frame) => {
                let mut written = 0;
                while written < output.len() {
                    if frame.can_collect() > 0 {
                        written += frame.read(&mut output[written..]).map_err(|error| error.to_string())?;
                    } else if frame.is_finished() {
                        let (offset, input) = (start + written as u64, self.input.position());
                        restart = wants_restart.then(|| RestartPoint { offset, input, history: Box::default() });
                        frame.reset(&mut self.input).map_err(|error| error.to_string())?;
                    } else {
                        let one_block = BlockDecodingStrategy::UptoBlocks(1);
                        frame.decode_blocks(&mut self.input, one_block).map_err(|error| error.to_string())?;
                    }
                }
            }
        }
        Ok(restart)
    }

    /// A block ended at `recent[end]`. zlib-rs does not say at which bit of the input, so this tries to start at the
    /// next byte, `input`, and compares.
    fn history_if_restartable(&self, end: usize, input: u64) -> Option<Box<[u8]>> {
        let history = &self.recent[end.checked_sub(HISTORY_BYTES)?..end];
        let (expected, mut found) = (self.recent[end..].get(..CHECKED_BYTES)?, [0; CHECKED_BYTES]);
        let range = input..self.input.unread.end.min(input + 4 * CHECKED_BYTES as u64);
        let mut input = CompressedInput::new(&self.input.file, range);
        inflate(&mut inflater(history), &mut input, &mut found, InflateFlush::NoFlush).ok()?;
        (found == expected).then(|| history.into())
    }
}

/// With a `history`, the input starts with a block. Without, it starts with zlib's header.
fn inflater(history: &[u8]) -> Inflate {
    let mut stream = Inflate::new(history.is_empty(), WINDOW_BITS);
    if !history.is_empty() {
        // Only a stream with a header can refuse one.
        _ = stream.set_dictionary(history);
    }
    stream
}

/// Fills `output`. With [`InflateFlush::Block`], it returns where it paused, in `output` and in the file.
fn inflate(
    stream: &mut Inflate,
    input: &mut CompressedInput,
    output: &mut [u8],
    flush: InflateFlush,
) -> Result<Vec<(usize, u64)>, String> {
    /// Trying each of many tiny blocks would take far longer than decompressing them.
    const MAX_PAUSES: usize = 16;
    let (mut written, mut pauses) = (0, Vec::new());
    while written < output.len() {
        let (taken_before, written_before) = (stream.total_in(), stream.total_out());
        let bytes = input.available().map_err(|error| error.to_string())?;
        let status = stream.decompress(bytes, &mut output[written..], flush);
        let status = status.map_err(|error| stream.error_message().unwrap_or(error.as_str()))?;
        if stream.total_out() == written_before && (status == Status::StreamEnd || bytes.is_empty()) {
            return Err("the zlib stream ends early".into());
        }
        input.taken += (stream.total_in() - taken_before) as usize;
        written += (stream.total_out() - written_before) as usize;
        if flush == InflateFlush::Block && input.taken < input.buffer.len() && pauses.len() < MAX_PAUSES {
            pauses.push((written, input.position()));
        }
    }
    Ok(pauses)
}

/// A range of a file, read through a buffer.
struct CompressedInput {
    file: Arc<OpenFile>,
    /// The part that has not been read into `buffer`.
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// How much of `buffer` has been used.
    taken: usize,
}

impl CompressedInput {
    fn new(file: &Arc<OpenFile>, unread: Range<u64>) -> Self {
        Self { file: file.clone(), unread, buffer: Vec::new(), taken: 0 }
    }

    /// Where the next byte is in the file.
    fn position(&self) -> u64 {
        self.unread.start - (self.buffer.len() - self.taken) as u64
    }

    /// The next bytes; none at the end of the range.
    fn available(&mut self) -> crate::Result<&[u8]> {
        if self.taken == self.buffer.len() {
            self.buffer.resize((self.unread.end - self.unread.start).min(INPUT_BYTES as u64) as usize, 0);
            self.file.read_into(self.unread.start, &mut self.buffer)?;
            (self.unread.start, self.taken) = (self.unread.start + self.buffer.len() as u64, 0);
        }
        Ok(&self.buffer[self.taken..])
    }
}

impl Read for CompressedInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.available().map_err(io::Error::other)?.read(buffer)?;
        self.taken += len;
        Ok(len)
    }
}
