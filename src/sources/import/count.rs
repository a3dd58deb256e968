//! The count format: `TYPE profile: total N`, then `COUNT @ 0x… 0x…`.

use super::addresses::Stack;
use super::go;
use super::samples::{self, Samples};
use super::scanner::Scanner;
use super::text::{Format, Total};
use crate::profile::Header;
use crate::{Labels, Result, escape_bytes};

struct Count {
    name: String,
    total: Total,
    /// The last record waits, since Go prints its labels after it.
    count: Option<i64>,
    stack: Stack,
    labels: Option<Labels>,
}

pub(super) fn start(mut line: Scanner<'_>) -> Result<Option<Box<dyn Format>>> {
    let name = line.word();
    if !line.eat("profile : total") {
        return Ok(None);
    }
    let total = Total::new(line.number("a total")?);
    line.expect_end()?;
    Ok(Some(Box::new(Count {
        name: escape_bytes(name).into(),
        total,
        count: None,
        stack: Stack::default(),
        labels: None,
    })))
}

impl Count {
    #[inline]
    fn flush(&mut self, samples: &mut Samples<'_>) -> Result<()> {
        let labels = self.labels.take();
        let Some(count) = self.count.take() else { return Ok(()) };
        // Go pads these stacks to a fixed depth.
        while self.stack.pcs.last() == Some(&0) && self.name == "threadcreate" {
            self.stack.pcs.pop();
        }
        self.total.add(count);
        samples.add(&self.stack.pcs, &[count], labels.as_ref())
    }
}

impl Format for Count {
    fn header(&self) -> Header {
        samples::header(&[(&self.name, "count")])
    }

    fn line(&mut self, line: &[u8], samples: &mut Samples<'_>) -> Result<()> {
        self.flush(samples)?;
        let mut rest = Scanner::new(line);
        self.count = Some(rest.number("a count")?);
        rest.expect("@")?;
        self.stack.parse(line, rest)
    }

    fn comment(&mut self, text: &[u8]) {
        if let Some(labels) = go::labels(text) {
            self.labels = Some(labels);
        }
    }

    fn finish(&mut self, at_end: bool, samples: &mut Samples<'_>) -> Result<()> {
        self.flush(samples)?;
        self.total.check(at_end, samples)
    }
}
