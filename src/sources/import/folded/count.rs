//! The number that ends a line of folded stacks: `12`, `-3`, `0.25`, `6.` or `1e-05`.

use crate::sources::import::scanner::{Scanner, quoted};
use crate::{Error, Result};
use std::ops::{AddAssign, SubAssign};

const MILLION: i128 = 1_000_000;

/// A count, or a sum of counts. The whole parts add up exactly, however large they are.
#[derive(Clone, Copy, Default)]
pub(super) struct FoldedCount {
    whole: i128,
    /// The sum of the parts after the point, which may be more than 1.
    fraction: f64,
}

/// The text before a line's last word, and that word, if it is a number.
pub(super) fn split_count(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = line.iter().rev().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e' | b'E'));
    let (stack, word) = line.split_at(line.len() - length.count());
    let is_word = !word.is_empty() && stack.last().is_none_or(u8::is_ascii_whitespace);
    (is_word && (is_integer(word) || decimal(word).is_some())).then(|| (stack.trim_ascii_end(), word))
}

fn is_integer(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
}

fn decimal(word: &[u8]) -> Option<f64> {
    std::str::from_utf8(word).ok()?.parse().ok()
}

impl FoldedCount {
    /// `word` is from [`split_count`].
    pub fn parse(word: &[u8]) -> Result<Self> {
        if is_integer(word) {
            return Ok(Self { whole: Scanner::new(word).signed_number("a count")?.into(), fraction: 0.0 });
        }
        let number = decimal(word).filter(|number| number.abs() < i64::MAX as f64);
        let number =
            number.ok_or_else(|| Error::limit(format!("{} is over the largest value, {}", quoted(word), i64::MAX)))?;
        Ok(Self { whole: number as i128, fraction: number.fract() })
    }

    pub fn to_f64(self) -> f64 {
        self.whole as f64 + self.fraction
    }
}

impl AddAssign for FoldedCount {
    fn add_assign(&mut self, other: Self) {
        *self = Self { whole: self.whole + other.whole, fraction: self.fraction + other.fraction };
    }
}

impl SubAssign for FoldedCount {
    fn sub_assign(&mut self, other: Self) {
        *self += Self { whole: -other.whole, fraction: -other.fraction };
    }
}

/// The sums as the whole numbers that a profile holds, and whether those are millionths. They are if any sum has a
/// fraction, unless the total would not fit. What rounding takes from one sum goes to the next.
pub(super) fn whole_values(sums: &[FoldedCount], notes: &mut Vec<String>) -> (Vec<i128>, bool) {
    if sums.iter().all(|sum| sum.fraction == 0.0) {
        return (sums.iter().map(|sum| sum.whole).collect(), false);
    }
    let size: f64 = sums.iter().map(|sum| sum.to_f64().abs()).sum();
    let in_millionths = size < (i128::from(i64::MAX) / MILLION) as f64;
    let (scale, note) = match in_millionths {
        true => (MILLION, "the counts have fractions, so they are stored in millionths"),
        false => (1, "the counts are too large to keep their fractions, so they are rounded"),
    };
    notes.push(note.into());
    let mut carried = 0.0;
    let values = sums.iter().map(|sum| {
        let exact = sum.fraction * scale as f64 + carried;
        // A sum without a fraction stays exact.
        let rounded = if sum.fraction == 0.0 { 0.0 } else { exact.round() };
        carried = exact - rounded;
        sum.whole * scale + rounded as i128
    });
    (values.collect(), in_millionths)
}
