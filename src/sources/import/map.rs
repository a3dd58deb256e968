//! The memory map that ends a file: `/proc/PID/maps` lines, short lines, and `name=value` definitions.

use super::scanner::{Scanner, hex, quoted};
use crate::space::proc_maps;
use crate::util::text::{file_name, path_from_bytes, path_text};
use crate::{Error, Mapping, Result};
use foldhash::HashMap;
use std::borrow::Cow;
use std::ops::Range;

/// The most that `$name` may add to a map. Each use repeats its value, so a small file could ask for any amount.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// Real build ids have 16 to 40 digits. A shorter number after a space is part of the path.
const MIN_BUILD_ID: usize = 8;

#[derive(Default)]
pub(super) struct Map {
    /// The executable ones, in the file's order.
    pub mappings: Vec<Mapping>,
    /// Those of `mappings` whose file had been deleted.
    pub deleted: Vec<usize>,
    variables: HashMap<Vec<u8>, Vec<u8>>,
    expanded_bytes: usize,
}

pub(super) fn is_title(line: &[u8]) -> bool {
    let mut line = Scanner::new(line);
    line.eat("--- Memory map") || line.eat("MAPPED_LIBRARIES")
}

/// The code of the first library whose file's name starts with one of `names`.
pub(super) fn library(mappings: &[Mapping], names: &[&str]) -> Option<Range<u64>> {
    let is_wanted = |path: &str| names.iter().any(|name| file_name(path).starts_with(name));
    mappings.iter().find(|mapping| is_wanted(&path_text(mapping.path()))).map(Mapping::range)
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl Map {
    pub fn line(&mut self, line: &[u8]) -> Result<()> {
        if line.starts_with(b"#") {
            return Ok(());
        }
        let line = &*self.expand(without_log_prefix(line))?;
        let mut definition = Scanner::new(line);
        let name = definition.take(is_name_byte);
        if !name.is_empty() && definition.eat("=") {
            self.variables.insert(name.into(), definition.rest().into());
            return Ok(());
        }
        let long = proc_maps::Line::parse(line).map(|line| (line.mapping(), line.executable, line.deleted));
        let (mapping, executable, deleted) = long.or_else(|| short(line)).ok_or_else(|| {
            Error::malformed(format!("{} is neither a line of /proc/PID/maps nor \"START-END: PATH\"", quoted(line)))
        })?;
        if executable && !mapping.range().is_empty() {
            self.deleted.extend(deleted.then_some(self.mappings.len()));
            self.mappings.push(mapping);
        }
        Ok(())
    }

    fn expand<'a>(&mut self, line: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if self.variables.is_empty() {
            return Ok(line.into());
        }
        let mut pieces = line.split(|&byte| byte == b'$');
        let mut expanded = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            let (name, after) = piece.split_at(piece.iter().take_while(|&&byte| is_name_byte(byte)).count());
            let Some(value) = self.variables.get(name) else {
                expanded.extend([b"$", piece].concat());
                continue;
            };
            self.expanded_bytes += value.len();
            if self.expanded_bytes > MAX_EXPANDED_BYTES {
                return Err(Error::limit(format!("the map's $names stand for over {} MiB", MAX_EXPANDED_BYTES >> 20)));
            }
            expanded.extend([value, after].concat());
        }
        Ok(expanded.into())
    }
}

/// A map copied from a log has `I0102 15:04:05 file.cc:123] ` before each line.
fn without_log_prefix(line: &[u8]) -> &[u8] {
    let Some(end) = line.iter().position(|byte| b"[]/".contains(byte)) else { return line };
    let digits = line[..end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let logged = line[end] == b']' && digits > 0 && line[..end - digits].ends_with(b":");
    if logged { line[end + 1..].trim_ascii_start() } else { line }
}

/// `start-end: perms path (@offset) build-id`, where all but the range is optional. Also gives whether the mapping is
/// executable, and whether its file was deleted.
fn short(line: &[u8]) -> Option<(Mapping, bool, bool)> {
    let mut line = Scanner::new(line);
    let start = hex(line.take(|byte| byte.is_ascii_alphanumeric()))?;
    line.eat("-");
    let end = hex(line.take(|byte| byte.is_ascii_alphanumeric())).filter(|&end| end >= start)?;
    let colon = line.eat(":");
    let mut after = line;
    let permissions = Some(after.word())
        .filter(|word| matches!(word, [b'r' | b'-', b'w' | b'-', b'x' | b'-'] | [b'r' | b'-', _, _, b'p' | b's']));
    if permissions.is_some() {
        line = after;
    }
    // Without the colon, this may be a long line that is damaged or cut, and then its offset comes next.
    let next = { line }.word();
    if !colon && (next.first().is_some_and(u8::is_ascii_digit) || next.iter().all(|flag| b"rwx-".contains(flag))) {
        return None;
    }

    let mut path = line.rest();
    let is_id = |word: &[u8], before: &[u8]| {
        word.iter().all(u8::is_ascii_hexdigit) && (word.len() >= MIN_BUILD_ID || before.ends_with(b")"))
    };
    let build_id = take_last_word(&mut path, |word, before| is_id(word, before).then(|| word.to_ascii_lowercase()));
    let offset = take_last_word(&mut path, |word, _| hex(word.strip_prefix(b"(@")?.strip_suffix(b")")?));
    let deleted = take_last_word(&mut path, |word, _| (word == b"(deleted)").then_some(())).is_some();
    let mapping = Mapping::new(start..end, offset.unwrap_or(0), path_from_bytes(path));
    let mapping = mapping.with_build_id(String::from_utf8(build_id.unwrap_or_default()).ok()?);
    Some((mapping, permissions.is_none_or(|flags| flags.contains(&b'x')), deleted))
}

/// Takes the last of several words off `text`, if `parse` accepts it and the text before it.
fn take_last_word<T>(text: &mut &[u8], parse: impl Fn(&[u8], &[u8]) -> Option<T>) -> Option<T> {
    let space = text.iter().rposition(u8::is_ascii_whitespace)?;
    let before = text[..space].trim_ascii_end();
    parse(&text[space + 1..], before).inspect(|_| *text = before)
}
