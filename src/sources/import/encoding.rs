//! Tells text from binary, and turns text as editors and shells save it into UTF-8 with line feeds.

use crate::Error;
use std::io::{self, Read};

/// A binary format has a control byte among this many.
const PROBE_BYTES: usize = 64;
/// Or before its first line feed, if that comes after this many.
const MIN_FIRST_LINE: usize = 16;
const CHUNK_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub(super) struct Encoding {
    utf16: Option<fn([u8; 2]) -> u16>,
    /// Lines end in a carriage return alone.
    bare_returns: bool,
}

impl Encoding {
    /// `None` if `head` is not the start of a text.
    pub fn of(head: &[u8]) -> Option<Self> {
        let utf16: Option<fn([u8; 2]) -> u16> = match *head {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => Some(u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => Some(u16::from_be_bytes),
            _ => None,
        };
        // Tab to carriage return, and the escape of a coloured title.
        let is_text = |unit: u16| matches!(unit, 9..=13 | 0x1b | 0x20..);
        let probe = &head[..head.len().min(PROBE_BYTES)];
        let text = match utf16 {
            Some(unit) => probe.as_chunks().0.iter().all(|&pair| is_text(unit(pair))),
            // Damage just under a header is then reported with its line.
            None => (probe.iter().enumerate())
                .take_while(|&(at, &byte)| at < MIN_FIRST_LINE || byte != b'\n')
                .all(|(_, &byte)| is_text(byte.into())),
        };
        let bare_returns = head.contains(&b'\r') && !head[..head.len().saturating_sub(2)].contains(&b'\n');
        text.then_some(Self { utf16, bare_returns: bare_returns && !ends_only_line(head) })
    }

    pub fn decode(self, input: &mut dyn Read) -> Decoded<'_> {
        Decoded { encoding: self, input, undecoded: Vec::new(), ready: io::Cursor::default() }
    }
}

/// Whether the only carriage return is that of a CRLF at the very end.
fn ends_only_line(head: &[u8]) -> bool {
    head.contains(&b'\n') && memchr::memchr_iter(b'\r', head).count() == 1
}

pub(super) struct Decoded<'a> {
    encoding: Encoding,
    input: &'a mut dyn Read,
    /// UTF-16 that is not a whole character yet.
    undecoded: Vec<u8>,
    ready: io::Cursor<Vec<u8>>,
}

impl Decoded<'_> {
    fn refill(&mut self, unit: fn([u8; 2]) -> u16) -> io::Result<()> {
        let ended = (self.input.take(CHUNK_BYTES).read_to_end(&mut self.undecoded)? as u64) < CHUNK_BYTES;
        let (mut pairs, odd) = self.undecoded.as_chunks();
        if ended && !odd.is_empty() {
            return Err(io::Error::other(Error::malformed("the UTF-16 text is cut short in a character")));
        }
        if let [before @ .., last] = pairs
            && !ended
            && (0xd800..0xdc00).contains(&unit(*last))
        {
            pairs = before;
        }
        let characters = char::decode_utf16(pairs.iter().map(|&pair| unit(pair)));
        let text: String = characters.map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
        self.undecoded.drain(..2 * pairs.len());
        self.ready = io::Cursor::new(text.into_bytes());
        Ok(())
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.encoding.utf16 {
            None => self.input.read(buffer)?,
            Some(unit) => {
                if self.ready.position() == self.ready.get_ref().len() as u64 {
                    self.refill(unit)?;
                }
                self.ready.read(buffer)?
            }
        };
        if self.encoding.bare_returns {
            buffer[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(count)
    }
}
