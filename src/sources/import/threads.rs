//! The thread format: `--- Thread ID (name: NAME/TID) stack: ---`, then addresses among other text.

use super::format::{TextFormat, is_record};
use super::records::{self, Records};
use super::scanner::{Scanner, after_0x};
use super::{addresses, cpu};
use crate::profile::Header;
use crate::{Error, Result, StackKind};

#[derive(Default)]
struct ThreadStack {
    pcs: Vec<u64>,
    /// Whether it says `same as previous thread`.
    repeats: bool,
}

#[derive(Default)]
struct ThreadList {
    /// The thread that is being read; `None` before the first.
    current: Option<ThreadStack>,
    /// The last stack, and how many threads have had it. A repeat costs nothing, however deep it is.
    previous: Option<(Vec<u64>, i64)>,
}

pub(super) fn start(mut line: Scanner<'_>) -> Result<Option<Box<dyn TextFormat>>> {
    let current = starts_thread(line.rest()).then(ThreadStack::default);
    // Everything before the first thread is skipped, so a title that merely starts in this way would hide any records.
    let is_header = line.eat("--- threadz") && (line.number("a number").is_ok() || line.eat("---"));
    Ok((current.is_some() || is_header).then(|| Box::new(ThreadList { current, previous: None }) as _))
}

fn starts_thread(line: &[u8]) -> bool {
    let mut line = Scanner::new(line);
    line.eat("---") && line.word().eq_ignore_ascii_case(b"thread") && !line.word().is_empty() && line.eat("(")
}

impl ThreadList {
    fn end_thread(&mut self, samples: &mut Records<'_>) -> Result<()> {
        match (self.current.take(), &mut self.previous) {
            (None, _) => {}
            (Some(ThreadStack { repeats: true, .. }), Some((_, count))) => *count += 1,
            (Some(ThreadStack { pcs, .. }), _) => {
                self.flush(samples)?;
                self.previous = Some((pcs, 1));
            }
        }
        Ok(())
    }

    fn flush(&mut self, samples: &mut Records<'_>) -> Result<()> {
        let Some((pcs, count)) = self.previous.take() else { return Ok(()) };
        samples.add(cpu::without_repeated_leaf(&pcs), &[count], None)
    }
}

impl TextFormat for ThreadList {
    fn header(&self) -> Header {
        records::header(&[("thread", "count")])
    }

    fn kind(&self) -> StackKind {
        StackKind::ExactLeaf
    }

    fn owns(&self, dashed: &[u8]) -> bool {
        let mut line = Scanner::new(dashed);
        line.eat("--- thread")
    }

    fn line(&mut self, line: &[u8], samples: &mut Records<'_>) -> Result<()> {
        if line.starts_with(b"---") {
            if !starts_thread(line) || !line.ends_with(b"---") {
                return Err(Error::malformed("the line is not \"--- Thread ID (name: NAME/TID) stack: ---\""));
            }
            self.end_thread(samples)?;
            self.current = Some(ThreadStack::default());
            return Ok(());
        }
        // Text before the first thread describes the process.
        let Some(ThreadStack { pcs, repeats }) = &mut self.current else {
            return if is_record(line) { Err(Error::malformed("a record comes before any thread")) } else { Ok(()) };
        };
        let mut words = Scanner::new(line);
        words.take(|byte| !byte.is_ascii_alphanumeric());
        if words.eat("same as previous thread") {
            *repeats = true;
            return self.previous.as_ref().map(drop).ok_or_else(|| Error::malformed("there is no previous thread"));
        }
        // `name+0x1c` is one word, and no address.
        let words = line.split(|&byte| !byte.is_ascii_alphanumeric() && !b"+_".contains(&byte));
        for word in words.filter(|word| after_0x(word).is_some()) {
            pcs.push(addresses::address(word)?);
        }
        Ok(())
    }

    fn finish(&mut self, at_end: bool, samples: &mut Records<'_>) -> Result<()> {
        if at_end && self.current.as_ref().is_none_or(|last| last.pcs.is_empty() && !last.repeats) {
            return Err(Error::malformed("no stack follows the last header"));
        }
        self.end_thread(samples)?;
        self.flush(samples)
    }
}
