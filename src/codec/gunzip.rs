//! Reads a stream that may be gzipped, and refuses one that is made to fill memory.

use crate::{Error, Result};
use flate2::read::MultiGzDecoder;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The size to which gzip data may grow, however small it is.
const ALWAYS_ALLOWED_BYTES: u64 = 64 << 20;
/// Real profiles shrink 3 to 50 times; deflate can reach 1,032.
const MAX_RATIO: u64 = 250;

/// The bytes of `R`, decompressed if they start as gzip does. `Error::from` recovers our errors from its `io::Error`s.
pub(crate) enum Gunzip<R> {
    Plain(Counted<Peeked<R>>),
    Gzip { decoder: Box<MultiGzDecoder<Counted<Peeked<R>>>>, decompressed_bytes: u64 },
}

/// A reader with the bytes that were read to tell its format put back in front.
type Peeked<R> = io::Chain<io::Cursor<Vec<u8>>, R>;

/// A reader that counts the bytes that pass.
pub(crate) struct Counted<R> {
    inner: R,
    bytes: SourceBytes,
    /// Whether the last read failed. The decoder's error is then the source's, and does not mean damaged data.
    failed: bool,
}

/// How many bytes have been read of the source, before any decompression.
#[derive(Clone, Default)]
pub(crate) struct SourceBytes(Arc<AtomicU64>);

impl SourceBytes {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl<R: Read> Gunzip<R> {
    pub fn new(mut input: R) -> Result<Self> {
        let mut magic = Vec::new();
        input.by_ref().take(2).read_to_end(&mut magic)?;
        let gzip = magic == [0x1f, 0x8b];
        let inner =
            Counted { inner: io::Cursor::new(magic).chain(input), bytes: SourceBytes::default(), failed: false };
        Ok(match gzip {
            true => Self::Gzip { decoder: Box::new(MultiGzDecoder::new(inner)), decompressed_bytes: 0 },
            false => Self::Plain(inner),
        })
    }

    /// A handle on the count of the source's bytes, which grows with each later read.
    pub fn source_bytes(&self) -> SourceBytes {
        match self {
            Self::Plain(input) => input.bytes.clone(),
            Self::Gzip { decoder, .. } => decoder.get_ref().bytes.clone(),
        }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (decoder, total) = match self {
            Self::Plain(input) => return input.read(buffer),
            Self::Gzip { decoder, decompressed_bytes } => (decoder, decompressed_bytes),
        };
        let count = decoder.read(buffer).map_err(|error| match error.kind() {
            _ if decoder.get_ref().failed => error,
            io::ErrorKind::UnexpectedEof => io::Error::other(Error::malformed("the gzip data is cut short")),
            _ => io::Error::other(Error::malformed(format!("the gzip data is damaged: {error}"))),
        })?;
        *total += count as u64;
        if *total > ALWAYS_ALLOWED_BYTES && *total / MAX_RATIO > decoder.get_ref().bytes.get() {
            let message = format!("the gzip data grows more than {MAX_RATIO} times; if it is sound, gunzip it first");
            return Err(io::Error::other(Error::limit(message)));
        }
        Ok(count)
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = read_uninterrupted(&mut self.inner, buffer);
        self.failed = result.is_err();
        result.inspect(|&count| _ = self.bytes.0.fetch_add(count as u64, Ordering::Relaxed))
    }
}

/// Tries again when a signal interrupts the read: a profiler's process gets many.
fn read_uninterrupted(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match input.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
