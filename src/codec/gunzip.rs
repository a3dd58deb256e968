//! Reads a stream that may be gzipped, and refuses one that is made to fill memory.

use crate::{Error, Result};
use flate2::read::MultiGzDecoder;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// gzip may always grow to this size.
const FREE_BYTES: u64 = 64 << 20;
/// Real profiles shrink 3 to 50 times; deflate can reach 1,032.
const MAX_RATIO: u64 = 250;

/// The bytes of `R`, decompressed if they start as gzip does. `Error::from` recovers our errors from its `io::Error`s.
pub(crate) enum Gunzip<R> {
    Plain(Counted<Peeked<R>>),
    Gzip(Box<MultiGzDecoder<Counted<Peeked<R>>>>, u64),
}

type Peeked<R> = io::Chain<io::Cursor<Vec<u8>>, R>;

pub(crate) struct Counted<R> {
    inner: R,
    bytes: SourceBytes,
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
            true => Self::Gzip(Box::new(MultiGzDecoder::new(inner)), 0),
            false => Self::Plain(inner),
        })
    }

    /// A count that follows the reads.
    pub fn source_bytes(&self) -> SourceBytes {
        match self {
            Self::Plain(input) => input.bytes.clone(),
            Self::Gzip(decoder, _) => decoder.get_ref().bytes.clone(),
        }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (decoder, total) = match self {
            Self::Plain(input) => return input.read(buffer),
            Self::Gzip(decoder, total) => (decoder, total),
        };
        let count = decoder.read(buffer).map_err(|error| match error.kind() {
            _ if decoder.get_ref().failed => error,
            io::ErrorKind::UnexpectedEof => io::Error::other(Error::malformed("the gzip data is cut short")),
            _ => io::Error::other(Error::malformed(format!("the gzip data is damaged: {error}"))),
        })?;
        *total += count as u64;
        if *total > FREE_BYTES && *total / MAX_RATIO > decoder.get_ref().bytes.get() {
            let message = format!("the gzip data grows more than {MAX_RATIO} times; if it is sound, gunzip it first");
            return Err(io::Error::other(Error::limit(message)));
        }
        Ok(count)
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = read_on(&mut self.inner, buffer);
        self.failed = result.is_err();
        result.inspect(|&count| _ = self.bytes.0.fetch_add(count as u64, Ordering::Relaxed))
    }
}

/// Tries again when a signal interrupts the read: a profiler's process gets many.
fn read_on(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match input.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
