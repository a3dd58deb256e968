//! What the text formats share: a title, a header, records among comments, other sections, and the memory map.

use super::lines::Lines;
use super::program::Stacks;
use super::samples::{self, Samples};
use super::scanner::{Scanner, quoted};
use super::{HEAD_BYTES, contention, count, go, heap, jemalloc, map, threads};
use crate::profile::Header;
use crate::{AddressSpace, Error, ErrorKind, Mapping, RawProfile, Result, StackKind};
use std::io::Read;

/// Reads the lines between a format's header and its next section.
pub(super) trait Format {
    fn header(&self) -> Header;

    fn kind(&self) -> StackKind {
        StackKind::ReturnAddresses
    }

    /// Whether a line that starts with `---` is the format's own, and no new section.
    fn owns(&self, _dashed: &[u8]) -> bool {
        false
    }

    fn line(&mut self, line: &[u8], samples: &mut Samples<'_>) -> Result<()>;

    /// Takes what follows a `#`.
    fn comment(&mut self, _text: &[u8]) {}

    /// `at_end` says that nothing follows the records, so that some of them may be missing.
    fn finish(&mut self, at_end: bool, samples: &mut Samples<'_>) -> Result<()>;

    /// Does what had to wait for the memory map.
    fn refine(&self, _raw: &mut RawProfile, _space: &AddressSpace, _mappings: &[Mapping]) -> Result<()> {
        Ok(())
    }
}

/// Gives `None` for a line that is not the format's header.
type Start = fn(Scanner<'_>) -> Result<Option<Box<dyn Format>>>;

const FORMATS: [Start; 4] = [count::start, heap::start, contention::start, threads::start];

/// Sets `bad_line` if the error is in a line.
pub(super) fn read(input: &mut dyn Read, threads: usize, bad_line: &mut Option<u64>) -> Result<Stacks> {
    let mut lines = Lines::new(input);
    let mut format = find_header(&mut lines, bad_line)?;
    let (mut comments, mut map) = (go::Comments::default(), map::Map::default());
    let (mut raw, space) = samples::count(format.header(), format.kind(), threads, |samples| {
        let mut body = Body { format: &mut *format, samples, comments: &mut comments, map: &mut map };
        body.read(&mut lines).map_err(|error| locate(error, &lines, bad_line))
    })?;
    format.refine(&mut raw, &space, &map.mappings)?;
    Ok(Stacks { raw, space, map, comments: Some(comments) })
}

fn locate(error: Error, lines: &Lines<'_>, bad_line: &mut Option<u64>) -> Error {
    *bad_line = Some(lines.number()).filter(|_| error.io_kind().is_none());
    lines.explain(error)
}

fn find_header(lines: &mut Lines<'_>, bad_line: &mut Option<u64>) -> Result<Box<dyn Format>> {
    let (mut first, mut skipped, mut near_miss) = (None, 0, None);
    let mut unfinished = false;
    while let Some(line) = lines.next()? {
        if line.starts_with(b"#") {
            continue;
        }
        let rate = jemalloc::rate(Scanner::new(line));
        if let Ok(Some(rate)) = rate {
            let format = jemalloc::start(rate, Scanner::new(next_uncommented(lines)?.as_slice()));
            return format.map_err(|error| locate(error, lines, bad_line));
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
            Some(Err(error)) => near_miss = Some((lines.explain(error), lines.number())),
            None if is_record => {
                let message = "a record comes before any header, such as \"samples profile: total 10\"";
                near_miss.get_or_insert((Error::malformed(message), lines.number()));
                break;
            }
            None if skipped > HEAD_BYTES => break,
            None => {}
        }
    }
    *bad_line = near_miss.as_ref().map(|&(_, line)| line);
    Err(match (near_miss, first) {
        (Some((error, _)), _) => error,
        (None, None) => Error::malformed("the input is empty, but for blank lines and comments"),
        (None, Some(first)) => {
            let known = "a count, heap, contention or thread profile or a jemalloc dump (from Go, ask for debug=1)";
            let cut = if unfinished { "; it may be cut short" } else { "" };
            let message = format!("the text starts with {first}, and has no header of {known}{cut}");
            Error::new(ErrorKind::Unsupported, message)
        }
    })
}

/// Empty at the end of the input.
fn next_uncommented(lines: &mut Lines<'_>) -> Result<Vec<u8>> {
    loop {
        match lines.next()? {
            Some([b'#', ..]) => {}
            line => return Ok(line.unwrap_or_default().to_vec()),
        }
    }
}

/// Whether the line has the shape `NUMBERS @ 0x…`.
pub(super) fn is_record(line: &[u8]) -> bool {
    let mut scanner = Scanner::new(line);
    scanner.take(|byte| byte.is_ascii_digit() || b" \t:[]".contains(&byte));
    scanner.eat("@ 0x")
}

struct Body<'a, 'b> {
    format: &'a mut dyn Format,
    samples: &'a mut Samples<'b>,
    comments: &'a mut go::Comments,
    map: &'a mut map::Map,
}

impl Body<'_, '_> {
    fn read(&mut self, lines: &mut Lines<'_>) -> Result<()> {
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
            } else if in_map {
                self.map.line(line)?;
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

/// Holds the sum of a file's records to the total in its header, which is only a hint.
pub(super) struct Total {
    stated: i64,
    sum: Option<i64>,
}

impl Total {
    pub fn new(stated: i64) -> Self {
        Self { stated, sum: None }
    }

    #[inline]
    pub fn add(&mut self, value: i64) {
        self.sum = Some(self.sum.unwrap_or(0).saturating_add(value));
    }

    pub fn check(&self, at_end: bool, samples: &mut Samples<'_>) -> Result<()> {
        let stated = self.stated;
        match self.sum {
            None if at_end && stated > 0 => {
                return Err(Error::malformed(format!("the header counts {stated}, but no record follows")));
            }
            Some(sum) if at_end && sum < stated => samples
                .notes
                .push(format!("the input may be cut short: its header counts {stated}, and its records only {sum}")),
            _ => {}
        }
        Ok(())
    }
}
