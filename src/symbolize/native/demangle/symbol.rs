//! Hands a symbol to the demangler of its language.

use super::{cpp, rust};

/// Back references let a short symbol stand for an enormous name. One that would be longer than this is shortened.
const MAX_NAME_BYTES: usize = 1 << 16;
/// A longer symbol stays as it is.
const MAX_SYMBOL_BYTES: usize = 1 << 20;

/// Appends the readable name to `out`, or nothing if `symbol` is not mangled or cannot be read.
pub(crate) fn demangle(symbol: &str, out: &mut String) {
    // glibc's name for a function in calls from within the library.
    if let Some(name) = symbol.strip_prefix("__GI_") {
        return out.push_str(name);
    }
    // Mach-O and 32-bit Windows put another underscore in front, and clang two for a block.
    let underscores = symbol.bytes().take_while(|&byte| byte == b'_').count();
    if !(1..=4).contains(&underscores) || symbol.len() > MAX_SYMBOL_BYTES {
        return;
    }
    let (bare, start) = (&symbol[underscores - 1..], out.len());
    let done = match bare.as_bytes() {
        [_, b'R', ..] => rust::v0(bare, out, MAX_NAME_BYTES),
        [_, b'Z', ..] if rust::is_legacy(bare) => rust::print(bare, out, MAX_NAME_BYTES),
        [_, b'Z', ..] => cpp::demangle(&bare[2..], out, MAX_NAME_BYTES),
        _ => None,
    };
    if done.is_none() {
        out.truncate(start);
    }
}

/// LTO adds `.llvm.N` to some uses of a name. Without it, one function stays one.
pub(crate) fn without_llvm_suffix(symbol: &str) -> &str {
    let rest = symbol.trim_end_matches(|c| matches!(c, '0'..='9' | 'A'..='F'));
    rest.strip_suffix(".llvm.").filter(|name| !name.is_empty() && rest.len() < symbol.len()).unwrap_or(symbol)
}
