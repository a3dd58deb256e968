//! Makes Rust and C++ names readable.

use std::fmt::{self, Write};

/// Back references let a short symbol stand for an enormous name. One that would be longer than this stays mangled.
const MAX_NAME: usize = 1 << 16;

/// Appends the readable name to `out`, or nothing if `symbol` is not mangled or cannot be read.
pub(super) fn demangle(symbol: &str, out: &mut String) {
    // Mach-O and 32-bit Windows put another underscore in front.
    let bare = symbol.strip_prefix('_').filter(|rest| rest.starts_with('_')).unwrap_or(symbol);
    let start = out.len();
    let done = if bare.starts_with("_R") {
        rust(bare, out)
    } else if let Some(path) = legacy_rust_path(bare) {
        legacy_rust(path, out).or_else(|| {
            out.truncate(start);
            rust(bare, out)
        })
    } else if bare.starts_with("_Z") {
        cpp(bare, out)
    } else {
        None
    };
    if done.is_none() {
        out.truncate(start);
    }
}

/// LTO adds `.llvm.N` to some uses of a name. Without it, one function stays one.
pub(super) fn without_llvm_suffix(symbol: &str) -> &str {
    let rest = symbol.trim_end_matches(|c| matches!(c, '0'..='9' | 'A'..='F'));
    rest.strip_suffix(".llvm.").filter(|name| !name.is_empty() && rest.len() < symbol.len()).unwrap_or(symbol)
}

/// Rust's legacy names are valid C++ too. Only the hash, `17h` and 16 hex digits, tells them apart.
fn legacy_rust_path(symbol: &str) -> Option<&str> {
    fn hashed(text: &str) -> Option<&str> {
        let (path, hash) = text.strip_suffix('E')?.split_at_checked(text.len().checked_sub(20)?)?;
        hash.strip_prefix("17h")?.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(path)
    }
    let rest = symbol.strip_prefix("_ZN")?;
    // A compiler's clone has a suffix, such as `.123` or `.cold`.
    hashed(rest).or_else(|| hashed(&rest[..=rest.rfind("E.")?]))
}

/// Most names of a Rust profile are of this kind, and copying their parts is several times as fast as formatting them.
/// Rare escapes are left to `rustc_demangle`.
fn legacy_rust(mut path: &str, out: &mut String) -> Option<()> {
    let start = out.len();
    while !path.is_empty() {
        let digits = path.bytes().take_while(u8::is_ascii_digit).count();
        let mut part;
        (part, path) = path[digits..].split_at_checked(path[..digits].parse().ok()?)?;
        if out.len() > start {
            out.push_str("::");
        }
        if part.starts_with("_$") {
            part = &part[1..];
        }
        while let Some(at) = part.bytes().position(|byte| byte == b'$' || byte == b'.') {
            out.push_str(&part[..at]);
            let (character, len) = match part.as_bytes()[at..] {
                [b'.', b'.', ..] => {
                    out.push(':');
                    (':', 2)
                }
                [b'.', ..] => ('.', 1),
                [_, b'L', b'T', b'$', ..] => ('<', 4),
                [_, b'G', b'T', b'$', ..] => ('>', 4),
                [_, b'L', b'P', b'$', ..] => ('(', 4),
                [_, b'R', b'P', b'$', ..] => (')', 4),
                [_, b'R', b'F', b'$', ..] => ('&', 4),
                [_, b'B', b'P', b'$', ..] => ('*', 4),
                [_, b'C', b'$', ..] => (',', 3),
                [_, b'u', high @ b'2'..=b'7', low @ (b'0'..=b'9' | b'a'..=b'e'), b'$', ..] => {
                    (char::from((high - b'0') << 4 | char::from(low).to_digit(16)? as u8), 5)
                }
                _ => return None,
            };
            out.push(character);
            part = &part[at + len..];
        }
        out.push_str(part);
    }
    Some(())
}

fn rust(symbol: &str, out: &mut String) -> Option<()> {
    let (start, name) = (out.len(), rustc_demangle::try_demangle(symbol).ok()?);
    write!(Bounded { out, room: MAX_NAME }, "{name:#}").ok()?;
    (!out[start..].contains("{recursion limit reached}")).then_some(())
}

/// It keeps the default recursion limits. Unoptimized, a limit of 256 overflows a stack of 2 MiB.
fn cpp(symbol: &str, out: &mut String) -> Option<()> {
    let parsed = cpp_demangle::BorrowedSymbol::new(symbol.as_bytes()).ok()?;
    parsed.structured_demangle(&mut Bounded { out, room: MAX_NAME }, &Default::default()).ok()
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
