//! Reads a text of raw stacks: a title, a header, records among comments, other sections, and the memory map.

use super::bind::RawStacks;
use super::format::{TextFormat, is_record};
use super::lines::Lines;
use super::records::{self, Records};
use super::scanner::{Scanner, quoted};
use super::{contention, count, go, heap, jemalloc, map, threads};
use crate::{Error, ErrorKind, Result};

/// The most text that may stand above the header.
pub(crate) const MAX_TITLE_BYTES: u64 = 64 << 10;

/// Gives `None` for a line that is not the format's header.
type Start = fn(Scanner<'_>) -> Result<Option<Box<dyn TextFormat>>>;

const FORMATS: [Start; 4] = [count::start, heap::start, contention::start, threads::start];

/// Whether only a text of raw stacks has such a line.
pub(crate) fn is_header_or_record(line: &[u8]) -> bool {
    let is_header = |start: &Start| matches!(start(Scanner::new(line)), Ok(Some(_)));
    is_record(line) || FORMATS.iter().any(is_header) || matches!(jemalloc::rate(Scanner::new(line)), Ok(Some(_)))
}

pub(super) fn read(lines: &mut Lines<'_>, threads: usize) -> Result<RawStacks> {
    let mut format = find_header(lines)?;
    let (mut comments, mut map) = (go::Comments::default(), map::MemoryMap::default());
    let (mut raw, space, header) = records::count(format.header(), format.kind(), threads, |samples| {
        Body { format: &mut *format, samples, comments: &mut comments, map: &mut map }.read(lines)
    })?;
    // Such a library seldom has names, so `drop_frames` would not find its frames.
    if let Some(library) = map.library(format.own_libraries()) {
        raw.drop_leaves(|pc| library.contains(&pc));
    }
    Ok(RawStacks { raw, header, space, map, comments: Some(comments) })
}

fn find_header(lines: &mut Lines<'_>) -> Result<Box<dyn TextFormat>> {
    let (mut first, mut skipped) = (None, 0);
    // The error and the number of the last line that started as a header does.
    let mut bad_header = None;
    // Whether the last line had no line feed.
    let mut unfinished = false;
    while let Some(line) = lines.next()? {
        if line.starts_with(b"#") {
            continue;
        }
        let rate = jemalloc::rate(Scanner::new(line));
        if let Ok(Some(rate)) = rate {
            return jemalloc::start(rate, Scanner::new(lines.next_uncommented()?.as_slice()));
        }
        skipped += line.len() as u64;
        first.get_or_insert_with(|| quoted(line));
        // A title is skipped, but a record would be lost.
        let is_record = is_record(line);
        let header = FORMATS.iter().find_map(|start| start(Scanner::new(line)).transpose());
        unfinished = lines.ended();
        match header.or(rate.err().map(Err)) {
            Some(Ok(format)) => return Ok(format),
            // A title may start as a header does.
            Some(Err(error)) => bad_header = Some((lines.explain(error), lines.number())),
            None if is_record => {
                let message = "a record comes before any header, such as \"samples profile: total 10\"";
                bad_header.get_or_insert((Error::malformed(message), lines.number()));
                break;
            }
            None if skipped > MAX_TITLE_BYTES => break,
            None => {}
        }
    }
    lines.blame(bad_header.as_ref().map(|&(_, line)| line));
    Err(match (bad_header, first) {
        (Some((error, _)), _) => error,
        (None, None) => Error::malformed("the input is empty, but for blank lines and comments"),
        (None, Some(first)) => {
            let known = "folded stacks, the output of perf script, a count, heap, contention or thread profile, \
                or a jemalloc dump";
            let cut = if unfinished { "; it may be cut short" } else { "" };
            Error::new(ErrorKind::Unsupported, format!("the text starts with {first}, and is none of: {known}{cut}"))
        }
    })
}

/// Reads what follows the header.
struct Body<'a, 'b> {
    format: &'a mut dyn TextFormat,
    samples: &'a mut Records<'b>,
    comments: &'a mut go::Comments,
    map: &'a mut map::MemoryMap,
}

impl Body<'_, '_> {
    fn read(&mut self, lines: &mut Lines<'_>) -> Result<()> {
        // The records end at a section's title. `closed` says that the title has its closing dashes.
        let (mut in_map, closed) = loop {
            let Some(line) = lines.next()? else { return self.format.finish(true, self.samples) };
            match line {
                [b'#', text @ ..] => {
                    self.comments.read(text);
                    self.format.comment(text);
                }
                [b'-' | b'M' | b'm', ..] if starts_section(line) && !self.format.owns(line) => {
                    break (self.section(line), line.len() > 3 && line.ends_with(b"---"));
                }
                _ => self.format.line(line, self.samples)?,
            }
        };
        if !in_map && lines.ended() && !closed {
            return Err(Error::malformed("the last line is half a title"));
        }
        self.format.finish(false, self.samples)?;
        while let Some(line) = lines.next()? {
            if is_record(line) || in_map && self.format.owns(line) {
                return Err(Error::malformed("a record comes after the records have ended; is this two profiles?"));
            } else if starts_section(line) {
                in_map = self.section(line);
            } else if in_map && !self.map.line(line)? {
                let line = quoted(line);
                self.map.note_unread(&line, lines.number(), lines.ended());
            }
        }
        Ok(())
    }

    /// Says whether the section is the memory map. Any other is skipped.
    fn section(&mut self, title: &[u8]) -> bool {
        const MAX_NOTES: usize = 8;
        let is_map = map::is_title(title);
        if !is_map && self.samples.notes.len() < MAX_NOTES {
            self.samples.notes.push(format!("skipped the section {}", quoted(title)));
        }
        is_map
    }
}

fn starts_section(line: &[u8]) -> bool {
    line.starts_with(b"---") || map::is_title(line)
}
