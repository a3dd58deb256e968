//! Parses the `0x… 0x…` that ends a record. Nearly all the bytes of a text profile are these.

use super::scanner::{Scanner, after_0x, hex, quoted};
use crate::{Error, Result};

const SEPARATOR: &[u8] = b" 0x";

/// Parses one stack after another. Neighbours share most of their callers, and those are not parsed again.
#[derive(Default)]
pub(super) struct StackParser {
    /// The addresses of the last line, leaf first.
    pub pcs: Vec<u64>,
    /// The last line's text from its first separator on; empty unless `parse_regular` could read it.
    text: Vec<u8>,
    /// Its addresses from the root, each with the length of the text from its separator on.
    tails: Vec<(u64, usize)>,
}

impl StackParser {
    /// `rest` is the end of `line`.
    #[inline]
    pub fn parse(&mut self, line: &[u8], rest: Scanner<'_>) -> Result<()> {
        let start = (line.len() - rest.rest().len()).saturating_sub(1);
        self.pcs.clear();
        if line[start..].starts_with(SEPARATOR) && self.parse_regular(line, start) {
            self.text.clear();
            self.text.extend_from_slice(&line[start..]);
            self.pcs.extend(self.tails.iter().rev().map(|&(pc, _)| pc));
            return Ok(());
        }
        self.text.clear();
        parse_any(rest, &mut self.pcs)
    }

    /// Addresses as programs print them, from the separator at `start` on. Returns false for anything else.
    ///
    /// It goes from the root to the leaf. It guesses that an address has as many digits as the one before, so no byte is
    /// searched for, and it converts all digits at once. If the guess is too long and still starts at a separator, the
    /// digits include the next separator, and `faults` shows that.
    #[inline]
    fn parse_regular(&mut self, line: &[u8], start: usize) -> bool {
        let shared = shared_ending(&self.text, &line[start..]);
        self.tails.truncate(self.tails.partition_point(|&(_, len)| len <= shared));
        let mut end = line.len() - self.tails.last().map_or(0, |&(_, len)| len);
        let (mut width, mut faults) = (12, [0; 16]);
        while end > start {
            let text = &line[start..end];
            let is_width = |width| text[..text.len().saturating_sub(width)].ends_with(SEPARATOR);
            if !is_width(width) {
                width = text.iter().rev().take(16).take_while(|&&byte| byte != b'x').count();
                if width == 0 || !is_width(width) {
                    return false;
                }
            }
            let window = line[..end].last_chunk().copied().unwrap_or_else(|| padded(&line[..end]));
            end -= width + SEPARATOR.len();
            self.tails.push((convert(window, MASKS[width], &mut faults), line.len() - end));
        }
        faults == [0; 16]
    }
}

/// How many bytes at the end of both are the same. It may miss up to 15.
#[inline]
fn shared_ending(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    for (a, b) in a.as_rchunks().1.iter().rev().zip(b.as_rchunks().1.iter().rev()) {
        match u128::from_le_bytes(*a) ^ u128::from_le_bytes(*b) {
            0 => shared += 16,
            different => return shared + different.leading_zeros() as usize / 8,
        }
    }
    shared
}

fn parse_any(mut rest: Scanner<'_>, pcs: &mut Vec<u64>) -> Result<()> {
    while let word @ [_, ..] = rest.word() {
        pcs.push(address(word)?);
    }
    Ok(())
}

pub(super) fn address(word: &[u8]) -> Result<u64> {
    match word {
        // How glibc's `%p` prints 0.
        b"(nil)" => Some(0),
        _ => after_0x(word).and_then(|_| hex(word)),
    }
    .ok_or_else(|| Error::malformed(format!("{} is not an address", quoted(word))))
}

/// For each number of digits, the bytes of a 16-byte window that hold them when they end it.
static MASKS: [[u8; 16]; 17] = {
    let mut masks = [[0; 16]; 17];
    let mut width = 1;
    while width <= 16 {
        masks[width] = (u128::MAX << (8 * (16 - width))).to_le_bytes();
        width += 1;
    }
    masks
};

#[cold]
fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut window = [0; 16];
    window[16 - bytes.len()..].copy_from_slice(bytes);
    window
}

/// The value of the hex digits that `mask` picks from `window`. A byte that is no digit makes its lane of `faults`
/// other than 0. The loop has no branches, so that it compiles to a few vector instructions.
#[inline(always)]
fn convert(window: [u8; 16], mask: [u8; 16], faults: &mut [u8; 16]) -> u64 {
    let mut nibbles = [0; 16];
    for lane in 0..16 {
        let (digit, letter) = (window[lane].wrapping_sub(b'0'), (window[lane] | 0x20).wrapping_sub(b'a'));
        faults[lane] |= digit.saturating_sub(9).min(letter.saturating_sub(5)) & mask[lane];
        nibbles[lane] = digit.min(letter.wrapping_add(10)) & mask[lane];
    }
    let pack = |eight: u64| {
        let pairs = (eight | eight >> 4) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
        (fours | fours >> 16) & 0xffff_ffff
    };
    let nibbles = u128::from_be_bytes(nibbles);
    pack((nibbles >> 64) as u64) << 32 | pack(nibbles as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn the_fast_parser_agrees_with_the_tolerant_one_whatever_line_came_before(
            edits in prop::collection::vec(
                (
                    any::<prop::sample::Index>(),
                    prop::collection::vec((any::<u64>(), 0..16u32), 0..4),
                    prop::option::weighted(0.3, (any::<prop::sample::Index>(), any::<u8>())),
                ),
                1..6,
            ),
        ) {
            let (mut stack, mut words) = (StackParser::default(), String::new());
            for (cut, leaves, damage) in edits {
                let leaves: String = leaves.iter().map(|(pc, short)| format!(" {:#x}", pc >> (4 * short))).collect();
                // The cut may be inside an address, so that two lines share only a part of it.
                words = leaves + &words[cut.index(words.len() / 2 + 1)..];
                let mut line = format!("1 @{words}").into_bytes();
                if let Some((at, byte)) = damage.filter(|_| !words.is_empty()) {
                    line[3 + at.index(words.len())] = byte;
                }
                let (rest, mut tolerant) = (Scanner::new(&line[3..]), Vec::new());
                let fast = stack.parse(&line, rest).ok().map(|()| stack.pcs.clone());
                prop_assert_eq!(fast, parse_any(rest, &mut tolerant).ok().map(|()| tolerant));
            }
        }
    }
}
