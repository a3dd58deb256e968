//! Takes a line apart, with any amount of space between its parts.

use crate::{Error, Result, escape_bytes};

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    rest: &'a [u8],
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(line: &'a [u8]) -> Self {
        Self { rest: line }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest.trim_ascii_start()
    }

    /// Moves past `words`, in any case, if they come next.
    #[inline(always)]
    pub fn eat(&mut self, words: &str) -> bool {
        // Records have marks of one character, such as `@`. For those, this inlines to one comparison.
        if let ([wanted], [found, rest @ ..]) = (words.as_bytes(), self.rest())
            && wanted == found
        {
            self.rest = rest;
            return true;
        }
        self.eat_words(words)
    }

    fn eat_words(&mut self, words: &str) -> bool {
        let mut rest = self.rest;
        for word in words.as_bytes().split(|&byte| byte == b' ') {
            match rest.trim_ascii_start().split_at_checked(word.len()) {
                Some((found, after)) if found.eq_ignore_ascii_case(word) => rest = after,
                _ => return false,
            }
        }
        self.rest = rest;
        true
    }

    #[inline(always)]
    pub fn expect(&mut self, words: &str) -> Result<()> {
        if self.eat(words) { Ok(()) } else { Err(self.unexpected(&format!("\"{words}\""))) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.rest().is_empty() { Ok(()) } else { Err(self.unexpected("the end of the line")) }
    }

    /// The next bytes that `accept` takes.
    #[inline]
    pub fn take(&mut self, accept: impl Fn(u8) -> bool) -> &'a [u8] {
        let (rest, taken) = (self.rest(), self.rest().iter().take_while(|&&byte| accept(byte)).count());
        self.rest = &rest[taken..];
        &rest[..taken]
    }

    /// Everything up to the next space; nothing at the end of the line.
    pub fn word(&mut self) -> &'a [u8] {
        self.take(|byte| !byte.is_ascii_whitespace())
    }

    /// A decimal number that is not negative. `what` is for the error: "a count".
    #[inline]
    pub fn number(&mut self, what: &str) -> Result<i64> {
        let before = *self;
        let digits = self.take(|byte| byte.is_ascii_digit());
        if digits.is_empty() || self.rest.first().is_some_and(|&next| next.is_ascii_alphabetic() || next == b'.') {
            return Err(before.unexpected(what));
        }
        let number = digits.iter().try_fold(0i64, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
        number.ok_or_else(|| Error::limit(format!("{} is over the largest value, {}", quoted(digits), i64::MAX)))
    }

    pub fn signed_number(&mut self, what: &str) -> Result<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        Ok(sign * self.number(what)?)
    }

    #[cold]
    pub fn unexpected(mut self, wanted: &str) -> Error {
        Error::malformed(match self.word() {
            [] => format!("the line ends where {wanted} should be"),
            word => format!("{} is not {wanted}", quoted(word)),
        })
    }
}

/// The start of some input, in quotes, for a message.
pub(super) fn quoted(bytes: &[u8]) -> String {
    const SHOWN: usize = 80;
    let more = if bytes.len() > SHOWN { "…" } else { "" };
    // Text pasted from a web page has no-break spaces, which would look right.
    let shown = escape_bytes(&bytes[..bytes.len().min(SHOWN)]).replace('\u{a0}', "\\u{a0}");
    format!("\"{shown}{more}\"")
}

/// Hex digits of any case, with or without `0x`.
pub(super) fn hex(word: &[u8]) -> Option<u64> {
    let digits = Some(after_0x(word).unwrap_or(word)).filter(|digits| !digits.is_empty())?;
    digits.iter().try_fold(0u64, |sum, &digit| Some(sum.checked_mul(16)? | u64::from(char::from(digit).to_digit(16)?)))
}

pub(super) fn after_0x(word: &[u8]) -> Option<&[u8]> {
    word.strip_prefix(b"0x").or_else(|| word.strip_prefix(b"0X"))
}
