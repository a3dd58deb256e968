//! Parses the `0x… 0x…` that ends a record. Nearly all the bytes of a text profile are these.

use super::scanner::{Scanner, after_0x, hex, quoted};
use crate::{Error, Result};

const SEPARATOR: &[u8] = b" 0x";

/// Replaces `pcs` with the addresses in `rest`, which is the end of `line`.
#[inline]
pub(super) fn parse(line: &[u8], rest: Scanner<'_>, pcs: &mut Vec<u64>) -> Result<()> {
    pcs.clear();
    if rest.rest().starts_with(b"0x") && parse_regular(line, line.len() - rest.rest().len() + 2, pcs) {
        return Ok(());
    }
    pcs.clear();
    parse_any(rest, pcs)
}

fn parse_any(mut rest: Scanner<'_>, pcs: &mut Vec<u64>) -> Result<()> {
    while let word @ [_, ..] = rest.word() {
        pcs.push(address(word)?);
    }
    Ok(())
}

pub(super) fn address(word: &[u8]) -> Result<u64> {
    match word {
        // How C's `%p` and `%#x` print 0.
        b"(nil)" | b"0" => Some(0),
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

/// Addresses as programs print them, with the first one's digits at `start`. Returns false for anything else.
///
/// It guesses that an address is as wide as the one before, so no byte is searched for, and it converts all digits
/// at once. A wrong guess that happens to end at a separator takes in another, which is no digit.
#[inline(never)]
fn parse_regular(line: &[u8], mut start: usize, pcs: &mut Vec<u64>) -> bool {
    let (mut width, mut faults) = (12, [0; 16]);
    loop {
        let ends_at = |end: usize| line.get(end..end + SEPARATOR.len()) == Some(SEPARATOR) || end == line.len();
        if !ends_at(start + width) {
            width = line[start..].iter().take(16).take_while(|&&byte| byte != b' ').count();
            if width == 0 || !ends_at(start + width) {
                return false;
            }
        }
        let end = start + width;
        let window = line[..end].last_chunk().copied().unwrap_or_else(|| padded(&line[..end]));
        pcs.push(convert(window, MASKS[width], &mut faults));
        if end == line.len() {
            return faults == [0; 16];
        }
        start = end + SEPARATOR.len();
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut window = [0; 16];
    window[16 - bytes.len()..].copy_from_slice(bytes);
    window
}

/// The loops have no branches, so that they compile to a few vector instructions.
#[inline(always)]
fn convert(window: [u8; 16], mask: [u8; 16], faults: &mut [u8; 16]) -> u64 {
    let mut nibbles = [0; 16];
    for lane in 0..16 {
        let (digit, letter) = (window[lane].wrapping_sub(b'0'), (window[lane] | 0x20).wrapping_sub(b'a'));
        faults[lane] |= digit.saturating_sub(9).min(letter.saturating_sub(5)) & mask[lane];
        nibbles[lane] = digit.min(letter.wrapping_add(10)) & mask[lane];
    }
    u64::from_be_bytes(std::array::from_fn(|byte| {
        let pair = u16::from_le_bytes([nibbles[2 * byte], nibbles[2 * byte + 1]]);
        (pair << 4 | pair >> 8) as u8
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn the_fast_parser_agrees_with_the_tolerant_one(
            addresses in prop::collection::vec((any::<u64>(), 0..16u32), 1..8),
            damage in prop::option::of((any::<prop::sample::Index>(), any::<u8>())),
        ) {
            let words: String = addresses.iter().map(|(pc, short)| format!(" {:#x}", pc >> (4 * short))).collect();
            let mut line = format!("1 @{words}").into_bytes();
            if let Some((at, byte)) = damage {
                line[3 + at.index(words.len())] = byte;
            }
            let (rest, mut fast, mut tolerant) = (Scanner::new(&line[3..]), Vec::new(), Vec::new());
            let fast = parse(&line, rest, &mut fast).ok().map(|()| fast);
            prop_assert_eq!(fast, parse_any(rest, &mut tolerant).ok().map(|()| tolerant));
        }
    }
}
