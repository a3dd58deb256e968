//! Streams the lines of a text without copying them.

use crate::{Error, ErrorKind, Result};
use std::io::{self, Read};

/// Small enough to stay in a core's cache between the read and the parse.
const BUFFER_BYTES: usize = 128 << 10;
/// Room for the deepest stack that a builder keeps whole, with 16 digits in each address.
const MAX_LINE_BYTES: usize = 32 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Lines<'a> {
    input: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// `buffer[start..end]` has not been handed out, and `buffer[start..searched]` has no line ending.
    start: usize,
    searched: usize,
    end: usize,
    /// The number of the last line handed out.
    number: u64,
    /// The input has ended, so a line handed out now had no line feed.
    ended: bool,
    /// The last line ended in a carriage return, so a line feed right after it belongs to that line.
    after_return: bool,
    /// Set if an error is not in the last line handed out: to an earlier line, or to `None` for the input as a whole.
    blamed: Option<Option<u64>>,
}

impl<'a> Lines<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        Self {
            input,
            buffer: vec![0; BUFFER_BYTES],
            start: 0,
            searched: 0,
            end: 0,
            number: 0,
            ended: false,
            after_return: false,
            blamed: None,
        }
    }

    /// Runs `parser`. If it fails in a line, `bad_line` gets that line's number.
    pub fn parse<T>(mut self, bad_line: &mut Option<u64>, parser: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        parser(&mut self).map_err(|error| {
            *bad_line = self.blamed.unwrap_or(Some(self.number)).filter(|_| error.io_kind().is_none());
            if self.blamed.is_some() { error } else { self.explain(error) }
        })
    }

    /// Says that the error which is about to be returned is in an earlier line, or in none.
    pub fn blame(&mut self, line: Option<u64>) {
        self.blamed = Some(line);
    }

    /// The next line that is not blank, without the space around it. It ends in LF, CRLF or CR.
    #[inline]
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.next_numbered()?.map(|(_, line)| line))
    }

    /// The [next](Self::next) line, with its number.
    #[inline]
    pub fn next_numbered(&mut self) -> Result<Option<(u64, &[u8])>> {
        loop {
            let end = match memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..self.end]) {
                Some(offset) => self.searched + offset,
                None if self.fill()? => continue,
                None if self.start == self.end => return Ok(None),
                None => self.end,
            };
            let mut start = self.start;
            self.start = self.end.min(end + 1);
            self.searched = self.start;
            let ending = self.buffer[end..self.end].first();
            self.number += u64::from(!(self.after_return && start == end && ending == Some(&b'\n')));
            self.after_return = ending == Some(&b'\r');
            // Files that were joined have a byte order mark in the middle, and one that was re-encoded may have two.
            while self.buffer[start..end].starts_with(BOM) {
                start += BOM.len();
            }
            let end = start + self.buffer[start..end].trim_ascii_end().len();
            if start < end {
                return Ok(Some((self.number, self.buffer[start..end].trim_ascii_start())));
            }
        }
    }

    /// The next line that does not start with `#`; nothing at the end of the input.
    pub fn next_uncommented(&mut self) -> Result<Vec<u8>> {
        loop {
            match self.next()? {
                Some([b'#', ..]) => {}
                line => return Ok(line.unwrap_or_default().to_vec()),
            }
        }
    }

    /// Reads more input into the buffer. Returns false at its end.
    #[cold]
    fn fill(&mut self) -> Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.searched = self.end;
        if self.end == MAX_LINE_BYTES {
            self.number += 1;
            return Err(Error::limit(format!("the line is longer than {} MiB", MAX_LINE_BYTES >> 20)));
        }
        if self.end == self.buffer.len() {
            self.buffer.resize(2 * self.end, 0);
        }
        while !self.ended {
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.ended = true,
                Ok(count) => {
                    self.end += count;
                    return Ok(true);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(false)
    }

    /// The number of the last line handed out, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the last line handed out had no line feed, or there was none left.
    pub fn ended(&self) -> bool {
        self.ended
    }

    /// Adds the likely cause to an error about a last line that has no line feed.
    pub fn explain(&self, error: Error) -> Error {
        if self.ended && error.kind() == ErrorKind::Malformed { error.at("the input is cut short") } else { error }
    }
}

/// The bytes after the last line that was handed out.
impl Read for Lines<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end {
            return self.input.read(buffer);
        }
        let count = (&self.buffer[self.start..self.end]).read(buffer)?;
        self.start += count;
        self.searched = self.searched.max(self.start);
        Ok(count)
    }
}
