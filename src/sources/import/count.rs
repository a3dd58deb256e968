//! The count format: `TYPE profile: total N`, then `COUNT @ 0x… 0x…`.

use super::addresses::StackParser;
use super::format::{StatedTotal, TextFormat};
use super::go;
use super::records::{self, Records};
use super::scanner::Scanner;
use crate::profile::Header;
use crate::{Labels, Result, escape_bytes};

struct Count {
    name: String,
    total: StatedTotal,
    /// The last record's count. The record is added only at the next one, since Go prints its labels under it.
    count: Option<i64>,
    stack: StackParser,
    labels: Option<Labels>,
    shown: go::ShownFrames,
}

pub(super) fn start(mut line: Scanner<'_>) -> Result<Option<Box<dyn TextFormat>>> {
    let name = line.word();
    if !line.eat("profile : total") {
        return Ok(None);
    }
    let total = StatedTotal::new(line.number("a total")?);
    line.expect_end()?;
    Ok(Some(Box::new(Count {
        name: escape_bytes(name).into(),
        total,
        count: None,
        stack: StackParser::default(),
        labels: None,
        shown: go::ShownFrames::default(),
    })))
}

impl Count {
    #[inline]
    fn flush(&mut self, samples: &mut Records<'_>) -> Result<()> {
        let (labels, shown) = (self.labels.take(), std::mem::take(&mut self.shown));
        let Some(count) = self.count.take() else { return Ok(()) };
        // Go pads these stacks to a fixed depth.
        while self.stack.pcs.last() == Some(&0) && self.name == "threadcreate" {
            self.stack.pcs.pop();
        }
        self.total.add(count);
        samples.add(shown.without_goexit(&self.stack.pcs), &[count], labels.as_ref())
    }
}

impl TextFormat for Count {
    fn header(&self) -> Header {
        records::header(&[(&self.name, "count")])
    }

    fn line(&mut self, line: &[u8], samples: &mut Records<'_>) -> Result<()> {
        self.flush(samples)?;
        let mut rest = Scanner::new(line);
        self.count = Some(rest.number("a count")?);
        rest.expect("@")?;
        self.stack.parse(line, rest)
    }

    fn comment(&mut self, text: &[u8]) {
        self.shown.read(text);
        if let Some(labels) = go::labels(text) {
            self.labels = Some(labels);
        }
    }

    fn finish(&mut self, at_end: bool, samples: &mut Records<'_>) -> Result<()> {
        self.flush(samples)?;
        self.total.check(at_end, samples)
    }
}
