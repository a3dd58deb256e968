//! Writes one gzip stream from pieces that are compressed in parallel.
//!
//! A piece is a run of whole protobuf fields. Each is deflated on its own and flushed to a byte boundary, so the results
//! can be joined end to end, between one gzip header and one trailer.

use super::options::WriteOptions;
use crate::util::parallel;
use flate2::{Compress, Compression, Crc, FlushCompress};
use std::io::{self, Write};
use std::ops::Range;

/// About how many bytes a piece has: small enough to stay in cache, large enough that gzip loses little by starting
/// afresh in each.
pub(super) const PIECE_BYTES: usize = 256 << 10;
/// A gzip header that says: deflate, no file name, no time.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty deflate block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

/// Given the estimated bytes of each row of a table, returns the ranges of rows that make one piece each.
pub(super) fn cut(sizes: impl Iterator<Item = usize>) -> Vec<Range<u32>> {
    let (mut ranges, mut range, mut bytes) = (Vec::new(), 0..0, 0);
    for size in sizes {
        (range.end, bytes) = (range.end + 1, bytes + size);
        if bytes >= PIECE_BYTES {
            ranges.push(range.clone());
            (range.start, bytes) = (range.end, 0);
        }
    }
    ranges.extend((!range.is_empty()).then_some(range));
    ranges
}

/// A piece as it is written: deflated, if the options say so.
pub(super) struct PackedPiece {
    bytes: Vec<u8>,
    crc: Crc,
    pub plain_len: usize,
}

/// Makes `count` pieces. `encode` appends one to an empty vector.
pub(super) fn pack(
    count: usize,
    options: &WriteOptions,
    encode: impl Fn(usize, &mut Vec<u8>) + Sync,
) -> io::Result<Vec<PackedPiece>> {
    let state = || (options.level.map(|level| Compress::new(Compression::new(level), false)), Vec::new());
    let pieces = parallel::map(count, options.threads, state, |(compressor, plain), piece| {
        plain.clear();
        encode(piece, plain);
        let (mut crc, plain_len) = (Crc::new(), plain.len());
        let Some(compressor) = compressor else {
            return Ok(PackedPiece { bytes: std::mem::replace(plain, Vec::with_capacity(plain_len)), crc, plain_len });
        };
        crc.update(plain);
        Ok(PackedPiece { bytes: deflate(compressor, plain)?, crc, plain_len })
    });
    pieces.into_iter().collect()
}

/// Writes pieces that were packed with the same options.
pub(super) fn write(pieces: &[PackedPiece], options: &WriteOptions, out: &mut dyn Write) -> io::Result<()> {
    if options.level.is_none() {
        return pieces.iter().try_for_each(|piece| out.write_all(&piece.bytes));
    }
    let mut total = Crc::new();
    out.write_all(&HEADER)?;
    for piece in pieces {
        total.combine(&piece.crc);
        out.write_all(&piece.bytes)?;
    }
    out.write_all(&[&LAST_BLOCK[..], &total.sum().to_le_bytes(), &total.amount().to_le_bytes()].concat())
}

fn deflate(compressor: &mut Compress, plain: &[u8]) -> io::Result<Vec<u8>> {
    compressor.reset();
    let mut bytes = Vec::new();
    // The flush is complete once the compressor leaves room unused.
    while bytes.len() == bytes.capacity() || (compressor.total_in() as usize) < plain.len() {
        bytes.reserve(plain.len() / 2 + 64);
        compressor.compress_vec(&plain[compressor.total_in() as usize..], &mut bytes, FlushCompress::Sync)?;
    }
    Ok(bytes)
}
