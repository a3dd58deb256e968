//! Turns users' bytes into text that a profile or a terminal can hold.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

const MARK: char = char::REPLACEMENT_CHARACTER;

/// Makes valid UTF-8 of any bytes, so that different inputs stay different.
///
/// A byte that is not UTF-8 becomes U+FFFD and two upper-case hex digits. Valid text is unchanged, unless it holds
/// that very pattern. Labels and paths get this treatment by themselves; use it for the names in a
/// [`Frame`](crate::Frame).
///
/// ```
/// assert_eq!(pprof_deck::escape_bytes(b"caf\xe9"), "caf\u{fffd}E9");
/// assert_eq!(pprof_deck::escape_bytes(br"C:\xfer"), r"C:\xfer");
/// ```
pub fn escape_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = std::str::from_utf8(bytes)
        && (text.is_ascii() || !text.contains(MARK))
    {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(bytes.len() + 8);
    let escape = |out: &mut String, bytes: &[u8]| bytes.iter().for_each(|byte| _ = write!(out, "{MARK}{byte:02X}"));
    for chunk in bytes.utf8_chunks() {
        let mut pieces = chunk.valid().split(MARK);
        out.push_str(pieces.next().unwrap_or_default());
        for piece in pieces {
            match escaped_byte(piece) {
                Some(_) => escape(&mut out, MARK.encode_utf8(&mut [0; 4]).as_bytes()),
                None => out.push(MARK),
            }
            out.push_str(piece);
        }
        escape(&mut out, chunk.invalid());
    }
    Cow::Owned(out)
}

fn escaped_byte(after_mark: &str) -> Option<u8> {
    let digits = after_mark.get(..2).filter(|d| d.bytes().all(|b| matches!(b, b'0'..=b'9' | b'A'..=b'F')))?;
    u8::from_str_radix(digits, 16).ok()
}

/// The inverse of [`escape_bytes`].
fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split(MARK);
    let mut out = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match escaped_byte(piece) {
            Some(byte) => out.extend([&[byte], &piece.as_bytes()[2..]].concat()),
            None => out.extend(format!("{MARK}{piece}").bytes()),
        }
    }
    out
}

/// A path as a profile stores it.
pub(crate) fn path_text(path: &Path) -> Cow<'_, str> {
    escape_bytes(path.as_os_str().as_encoded_bytes())
}

/// The path that [`path_text`] was given.
pub(crate) fn path_from_text(text: &str) -> PathBuf {
    path_from_bytes(&unescape(text))
}

/// A path from a file or a process's map. Only Unix has paths that are not Unicode.
pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return escape_bytes(bytes).into_owned().into();
}

/// The last part of a Unix or Windows path, on any host.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// As much of the start of `text` as fits in `bytes`.
pub(crate) fn start_of(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// Keeps the first of each text.
pub(crate) fn drop_repeats(texts: &mut Vec<String>) {
    let mut seen = foldhash::HashSet::default();
    texts.retain(|text| seen.insert(text.clone()));
}

/// Lower-case hex, as build ids are written.
pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Shows text with its control characters escaped, so that it cannot steer a terminal or start a new line.
pub(crate) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn escaping_can_be_undone(
            pieces in prop::collection::vec(
                prop::sample::select(vec![&b"\xff"[..], b"\xef\xbf\xbd", b"\xef\xbf", b"F", b"E9", b"\\x", b"\xc3\xa9"]),
                0..8,
            )
        ) {
            let bytes = pieces.concat();
            prop_assert_eq!(unescape(&escape_bytes(&bytes)), bytes);
        }
    }

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(Printable("a\x1b[2J\né").to_string(), "a\\u{1b}[2J\\né");
    }
}
