//! Rust's names, through rustc-demangle.

use super::rust_depth;
use std::fmt::{self, Write};

/// In a release build, rustc-demangle takes up to 200 bytes of stack for each level of a name, and by itself would go 500 deep.
const MAX_DEPTH: u32 = 128;

/// Rust's legacy names are valid C++ too. Only the hash, `17h` and 16 hex digits, tells them apart.
pub(super) fn is_legacy(symbol: &str) -> bool {
    let ends_in_hash = |text: &str| {
        let hash = text.strip_suffix('E').and_then(|text| text.get(text.len().checked_sub(19)?..)?.strip_prefix("17h"));
        hash.is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
    };
    // A compiler's clone has a suffix, such as `.123` or `.cold`.
    symbol.starts_with("_ZN")
        && (ends_in_hash(symbol) || symbol.rfind("E.").is_some_and(|end| ends_in_hash(&symbol[..=end])))
}

/// A name that is too deep or too long loses its generic arguments and its trait.
pub(super) fn v0(symbol: &str, out: &mut String, max_bytes: usize) -> Option<()> {
    let (start, mangled) = (out.len(), &symbol[2..]);
    if rust_depth::is_within(mangled, MAX_DEPTH) && print(symbol, out, max_bytes).is_some() {
        return Some(());
    }
    out.truncate(start);
    let (parts, mut out) = (rust_depth::bare_path(mangled)?, Bounded { out, room: max_bytes });
    parts
        .iter()
        .zip(std::iter::once("").chain(std::iter::repeat("::")))
        .try_for_each(|(part, colons)| write!(out, "{colons}{part}").ok())
}

pub(super) fn print(symbol: &str, out: &mut String, max_bytes: usize) -> Option<()> {
    write!(Bounded { out, room: max_bytes }, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()
}

struct Bounded<'a> {
    out: &'a mut String,
    room: usize,
}

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.room = self.room.checked_sub(text.len()).ok_or(fmt::Error)?;
        self.out.write_str(text)
    }
}
