//! Writes pieces as one gzip member. Each is deflated on its own and ends on a byte, so they can be made in parallel.

use super::encode::Pieces;
use flate2::{Compress, Compression, Crc, FlushCompress};
use std::io::{self, Write};

/// Sorted samples leave little for a longer search to find.
pub(super) const DEFAULT_LEVEL: u32 = 2;
/// Deflate, with no name and no time.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub(super) fn write(pieces: &Pieces<'_>, level: u32, threads: usize, out: &mut dyn Write) -> io::Result<()> {
    let state = || (Compress::new(Compression::new(level), false), Vec::new());
    let deflated = crate::util::parallel::map(pieces.len(), threads, state, |(compressor, plain), piece| {
        pieces.encode(piece, plain);
        let mut crc = Crc::new();
        crc.update(plain);
        deflate(compressor, plain).map(|bytes| (bytes, crc))
    });
    let mut total = Crc::new();
    out.write_all(&HEADER)?;
    for piece in deflated {
        let (bytes, crc) = piece?;
        total.combine(&crc);
        out.write_all(&bytes)?;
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
