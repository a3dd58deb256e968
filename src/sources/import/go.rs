//! The comments that Go prints under each record with `debug=1`: labels, and the name of each address.

use super::scanner::{Scanner, after_0x, hex};
use crate::{Labels, escape_bytes};

/// Enough to tell one program from another.
const MAX_NAMED_ADDRESSES: usize = 64;
/// Making a set of labels takes time that grows with the square of its size. A comment with more gives none.
const MAX_LABELS: usize = 256;

/// The function and line that Go says are at a run-time address. They show where a binary was loaded, and whether it
/// is the build that was profiled.
pub(super) struct NamedAddress {
    pub address: u64,
    pub function: String,
    pub line: i64,
}

/// The first addresses that the comments name.
#[derive(Default)]
pub(super) struct Comments {
    pub named_addresses: Vec<NamedAddress>,
}

impl Comments {
    /// Takes what follows a `#`.
    pub fn read(&mut self, text: &[u8]) {
        if self.named_addresses.len() < MAX_NAMED_ADDRESSES
            && let Some(named) = named_address(text)
            && self.named_addresses.iter().all(|known| known.address != named.address)
        {
            self.named_addresses.push(named);
        }
    }
}

/// The innermost and outermost address that Go names under one record. Go names only the frames that its own
/// profile.proto has, so those outside these two are left out. A comment has the record's address less 1.
#[derive(Clone, Copy, Default)]
pub(super) struct ShownFrames {
    ends: Option<(u64, u64)>,
}

impl ShownFrames {
    /// Takes what follows a `#`.
    pub fn read(&mut self, text: &[u8]) {
        if let Some(pc) = after_0x(Scanner::new(text).word()).and_then(hex).map(|address| address.wrapping_add(1)) {
            self.ends = Some((self.ends.map_or(pc, |(leaf, _)| leaf), pc));
        }
    }

    pub fn has_any(self) -> bool {
        self.ends.is_some()
    }

    /// Every goroutine's stack ends in `runtime.goexit`, which never called anything.
    #[inline]
    pub fn without_goexit(self, pcs: &[u64]) -> &[u64] {
        match (self.ends, pcs) {
            (Some((_, root)), [.., before, last]) if *before == root && *last != root => &pcs[..pcs.len() - 1],
            _ => pcs,
        }
    }

    /// Leaves out the runtime's frames at the leaf of a heap stack. Go names those only if the stack has no others.
    pub fn without_allocator(self, pcs: &[u64]) -> &[u64] {
        &pcs[self.ends.and_then(|(leaf, _)| pcs.iter().position(|&pc| pc == leaf)).unwrap_or(0)..]
    }
}

/// `0x4a1b2c main.work+0x2c /src/main.go:12`
fn named_address(text: &[u8]) -> Option<NamedAddress> {
    let mut text = Scanner::new(text);
    let address = hex(after_0x(text.word())?)?;
    let function = text.word();
    let (function, offset) = function.split_at(function.iter().rposition(|&byte| byte == b'+')?);
    hex(&offset[1..])?;
    let line = Scanner::new(text.rest().rsplit(|&byte| byte == b':').next()?).number("a line").ok()?;
    Some(NamedAddress { address, function: escape_bytes(function).into(), line })
}

/// `labels: {"key":"value", "other":"value"}`
pub(super) fn labels(text: &[u8]) -> Option<Labels> {
    let mut text = Scanner::new(text);
    text.eat("labels: {").then_some(())?;
    let mut pairs = Vec::new();
    while !text.eat("}") {
        let key = string(&mut text)?;
        (text.eat(":") && pairs.len() < MAX_LABELS).then_some(())?;
        pairs.push((key, string(&mut text)?));
        text.eat(",");
    }
    (!pairs.is_empty()).then(|| Labels::new(pairs))
}

/// A string as `%q` prints it.
fn string(text: &mut Scanner<'_>) -> Option<Vec<u8>> {
    let (mut rest, mut bytes) = (text.rest().strip_prefix(b"\"")?, Vec::new());
    loop {
        match *rest.split_off_first()? {
            b'"' => break,
            b'\\' => match *rest.split_off_first()? {
                b'x' => bytes.push(hex(rest.split_off(..2)?)? as u8),
                size @ (b'u' | b'U') => {
                    let code = hex(rest.split_off(..if size == b'u' { 4 } else { 8 })?)?;
                    bytes.extend(char::from_u32(code as u32)?.encode_utf8(&mut [0; 4]).bytes());
                }
                // These stand for the codes 7 to 13.
                other => bytes.push(b"abtnvfr".iter().position(|&name| name == other).map_or(other, |at| 7 + at as u8)),
            },
            byte => bytes.push(byte),
        }
    }
    *text = Scanner::new(rest);
    Some(bytes)
}
