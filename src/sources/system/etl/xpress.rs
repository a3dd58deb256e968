//! Decompresses "plain LZ77" of Microsoft's Xpress family (MS-XCA, section 2.4).
//!
//! No crate serves: rust-lzxpress has no bound on its output and panics on a cut length, and compcol needs a newer
//! compiler than we do.
//!
//! The input is groups of 32 items, each after a word with a bit for each: 0 for a literal byte, 1 for a match.

use crate::util::fields::Fields;

/// Short runs are copied as one block of this size, whose surplus the next item overwrites.
const BLOCK: usize = 32;
const MIN_MATCH: usize = 3;

/// Makes `out` the first `len` bytes that `input` stands for. `None` if it is damaged, or stands for fewer.
pub(super) fn decompress(input: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    out.resize(len + BLOCK, 0);
    let outcome = fill(input, len, out);
    out.truncate(len);
    outcome
}

/// `out` has room for `len` bytes and a block.
fn fill(input: &[u8], len: usize, out: &mut [u8]) -> Option<()> {
    /// The bits of the group's items are at the top of `flags`, and a 1 follows them. This is that 1 alone.
    const GROUP_END: u64 = 1 << 63;
    let (mut read, mut written, mut flags, mut spare_nibble) = (0, 0, GROUP_END, None);
    while written < len {
        if flags == GROUP_END {
            flags = u64::from(input.u32_at(read)?) << 32 | 1 << 31;
            read += 4;
        }
        let literals = (flags.leading_zeros() as usize).min(len - written);
        match input.get(read..read + BLOCK) {
            Some(block) => out[written..written + BLOCK].copy_from_slice(block),
            None => out[written..written + literals].copy_from_slice(input.bytes_at(read, literals)?),
        }
        (read, written, flags) = (read + literals, written + literals, flags << literals);
        if flags == GROUP_END || written == len {
            continue;
        }

        flags <<= 1;
        let word = usize::from(input.u16_at(read)?);
        read += 2;
        let (distance, mut count) = ((word >> 3) + 1, word & 7);
        if count == 7 {
            count = long_count(input, &mut read, &mut spare_nibble)?;
        }
        let (from, count) = (written.checked_sub(distance)?, count.saturating_add(MIN_MATCH).min(len - written));
        if count <= BLOCK && count <= distance {
            out.copy_within(from..from + BLOCK, written);
        } else {
            repeat(&mut out[from..written + count], distance);
        }
        written += count;
    }
    Some(())
}

/// A count of 7 or more goes on in a nibble, then a byte, then two, then four. Two matches share the nibbles of a byte.
#[inline]
fn long_count(input: &[u8], read: &mut usize, spare_nibble: &mut Option<u8>) -> Option<usize> {
    let mut take = |len: usize| {
        *read += len;
        Some(input.bytes_at(*read - len, len)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    };
    let nibble = match spare_nibble.take() {
        Some(nibble) => usize::from(nibble),
        None => take(1).inspect(|byte| *spare_nibble = Some((byte >> 4) as u8))? & 15,
    };
    if nibble < 15 {
        return Some(7 + nibble);
    }
    match take(1)? {
        255 => {
            take(2).and_then(|count| if count == 0 { take(4) } else { Some(count) }).filter(|&count| count >= 7 + 15)
        }
        byte => Some(7 + 15 + byte),
    }
}

/// Fills `bytes` with copies of its first `period` bytes.
fn repeat(bytes: &mut [u8], period: usize) {
    let mut done = period;
    while done < bytes.len() {
        let step = done.min(bytes.len() - done);
        bytes.copy_within(..step, done);
        done += step;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(input: &[u8], len: usize) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        decompress(input, len, &mut out).map(|()| out)
    }

    #[test]
    fn each_form_of_a_length_is_read_and_no_cut_input_is() {
        for (length, count) in [
            (&[0x16, 0][..], 9),
            (&[0x17, 0, 0x0e], 24),
            (&[0x17, 0, 0x0f, 254], 279),
            (&[0x17, 0, 0x0f, 255, 0x26, 1], 297),
            (&[0x17, 0, 0x0f, 255, 0, 0, 0, 0, 1, 0], 65539),
        ] {
            let input = [&[0xff, 0xff, 0xff, 0x1f], &b"abc"[..], length].concat();
            assert_eq!(text(&input, 3 + count), Some(b"abc".iter().copied().cycle().take(3 + count).collect()));
            assert_eq!(text(&input, 4 + count), None);
            assert!((0..input.len()).all(|cut| text(&input[..cut], 3 + count).is_none()));
        }
    }

    #[test]
    fn match_from_before_the_start_is_refused() {
        assert_eq!(text(&[0xff, 0xff, 0xff, 0x7f, b'a', 0x08, 0], 4), None);
    }
}
