//! The memory map that ends a file: lines of Linux's and FreeBSD's `/proc`, short lines, and `name=value` definitions.

use super::scanner::{Scanner, after_0x, hex};
use crate::files::Inode;
use crate::space::proc_maps::ProcMapsLine;
use crate::util::text::{file_name, path_from_bytes, path_text};
use crate::{Error, Mapping, Result};
use foldhash::HashMap;
use std::borrow::Cow;
use std::ops::Range;

/// The most that `$name` may add to a map. Each use repeats its value, so a small file could ask for any amount.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// Real build ids have 16 to 40 digits. A shorter number after a space is part of the path.
const MIN_BUILD_ID: usize = 8;
/// Four times what Linux allows a process by default, executable or not.
const MAX_MAPPINGS: usize = 1 << 18;
const MAX_NOTES: u64 = 4;

/// An executable line of the map.
#[derive(Clone)]
pub(super) struct MapEntry {
    pub mapping: Mapping,
    /// The device is 0 if unknown, as in gperftools' maps.
    pub inode: Option<Inode>,
    pub deleted: bool,
    /// FreeBSD gives no file offsets. The mapping then has its distance from the file's first page in memory.
    pub lacks_offset: bool,
}

impl From<Mapping> for MapEntry {
    fn from(mapping: Mapping) -> Self {
        Self { mapping, inode: None, deleted: false, lacks_offset: false }
    }
}

#[derive(Default)]
pub(super) struct MemoryMap {
    /// In the file's order.
    pub entries: Vec<MapEntry>,
    pub notes: Vec<String>,
    unread_lines: u64,
    /// The last two lines, executable or not.
    last_lines: [Option<MapEntry>; 2],
    variables: HashMap<Vec<u8>, Vec<u8>>,
    expanded_bytes: usize,
    /// The last file of FreeBSD's lines, and the address of its first page.
    freebsd_file: (Vec<u8>, u64),
}

pub(super) fn is_title(line: &[u8]) -> bool {
    let mut line = Scanner::new(line);
    line.eat("--- Memory map") || line.eat("MAPPED_LIBRARIES")
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl MemoryMap {
    /// The code of the first library whose file's name starts with one of `names`.
    pub fn library(&self, names: &[&str]) -> Option<Range<u64>> {
        let is_wanted = |path: &str| names.iter().any(|name| file_name(path).starts_with(name));
        let mut mappings = self.entries.iter().map(|entry| &entry.mapping);
        mappings.find(|mapping| is_wanted(&path_text(mapping.path()))).map(Mapping::range)
    }

    /// Takes a line of the map. Returns false if it is of no known form.
    pub fn line(&mut self, line: &[u8]) -> Result<bool> {
        if line.starts_with(b"#") {
            return Ok(true);
        }
        let line = &*self.expand(without_log_prefix(line))?;
        let mut definition = Scanner::new(line);
        let name = definition.take(is_name_byte);
        let entries = self.entries.len() + self.variables.len();
        if entries == MAX_MAPPINGS {
            return Err(Error::limit(format!("the map has more than {MAX_MAPPINGS} executable mappings")));
        }
        if !name.is_empty() && definition.eat("=") {
            self.variables.insert(name.into(), definition.rest().into());
            return Ok(true);
        }
        let Some((entry, executable)) = linux(line).or_else(|| self.freebsd(line)).or_else(|| short(line)) else {
            return Ok(false);
        };
        self.adopt_moved_code(&entry);
        if executable && !entry.mapping.range().is_empty() {
            self.entries.push(entry.clone());
        }
        self.last_lines = [self.last_lines[1].take(), Some(entry)];
        Ok(true)
    }

    /// Code that was moved to huge pages is an anonymous mapping between two parts of its file. If the last line is
    /// such a one, this gives it that file.
    fn adopt_moved_code(&mut self, next: &MapEntry) {
        let [before, Some(last)] = &self.last_lines else { return };
        let Some(gap) = self.entries.last_mut().filter(|entry| entry.mapping.range() == last.mapping.range()) else {
            return;
        };
        let before_module = before.as_ref().map(|before| before.mapping.module());
        if let Some((part, offset)) = gap.mapping.module().moved_from(before_module, Some(next.mapping.module())) {
            let mapping = Mapping::new(gap.mapping.range(), offset, &part.path).with_build_id(&part.build_id);
            *gap = MapEntry { mapping, ..next.clone() };
        }
    }

    /// Tells the user of a line that could not be read. `is_cut` says that it is the last, and has no line ending.
    pub fn note_unread(&mut self, quoted_line: &str, number: u64, is_cut: bool) {
        self.unread_lines += 1;
        let cut = if is_cut { "; the input may be cut short" } else { "" };
        self.notes.truncate(MAX_NOTES as usize);
        self.notes.push(match self.unread_lines.checked_sub(MAX_NOTES + 1) {
            None => format!("skipped line {number}: {quoted_line} is no line of a memory map{cut}"),
            Some(more) => format!("skipped {} more such lines{cut}", more + 1),
        });
    }

    /// `0xSTART 0xEND RESIDENT PRIVATE OBJECT r-x REFS SHADOWS 0xFLAGS COW NC vnode PATH NCH UID`. Also gives whether
    /// the mapping is executable.
    fn freebsd(&mut self, line: &[u8]) -> Option<(MapEntry, bool)> {
        let mut line = Scanner::new(line);
        let [start, end, _, _, _, permissions, _, _, _, cow, _, object] = [(); 12].map(|()| line.word());
        let (start, end) = (hex(after_0x(start)?)?, hex(after_0x(end)?)?);
        (start <= end && permissions.len() == 3 && cow.ends_with(b"COW")).then_some(())?;
        let mut path = line.rest();
        take_last_word(&mut path, |_, before| before.ends_with(b"CH").then_some(()))
            .and_then(|()| take_last_word(&mut path, |_, _| Some(())));
        let path = if object == b"vnode" && path != b"-" { path } else { b"" };
        if path.is_empty() {
            return Some((Mapping::new(start..end, 0, "").into(), permissions[2] == b'x'));
        }
        if self.freebsd_file.0 != path || start < self.freebsd_file.1 {
            self.freebsd_file = (path.into(), start);
        }
        let mapping = Mapping::new(start..end, start - self.freebsd_file.1, path_from_bytes(path));
        Some((MapEntry { lacks_offset: start != self.freebsd_file.1, ..mapping.into() }, permissions[2] == b'x'))
    }

    /// Replaces each `$name` that an earlier line has defined.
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

/// A line of `/proc/PID/maps`. Also gives whether the mapping is executable.
fn linux(line: &[u8]) -> Option<(MapEntry, bool)> {
    let line = ProcMapsLine::parse(line)?;
    let inode = (line.inode != 0).then(|| Inode::from_parts(line.device, line.inode));
    Some((MapEntry { inode, deleted: line.deleted, ..line.mapping().into() }, line.executable))
}

/// `start-end: perms path (@offset) build-id`, where all but the range is optional. Also gives whether the mapping is
/// executable.
fn short(line: &[u8]) -> Option<(MapEntry, bool)> {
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
    Some((MapEntry { deleted, ..mapping.into() }, permissions.is_none_or(|flags| flags.contains(&b'x'))))
}

/// Takes the last of several words off `text`, if `parse` accepts it and the text before it.
fn take_last_word<T>(text: &mut &[u8], parse: impl Fn(&[u8], &[u8]) -> Option<T>) -> Option<T> {
    let space = text.iter().rposition(u8::is_ascii_whitespace)?;
    let before = text[..space].trim_ascii_end();
    parse(&text[space + 1..], before).inspect(|_| *text = before)
}
