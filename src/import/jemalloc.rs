//! jemalloc's dumps: `heap_v2/RATE`, the process's totals, then `@ 0x…` with a `t*:` line and one for each thread.

use super::addresses;
use super::heap::{Blocks, Usage, Weights};
use super::samples::Samples;
use super::scanner::Scanner;
use super::text::Format;
use crate::profile::Header;
use crate::{Error, Result};

struct Jemalloc {
    weights: Weights,
    /// Whether `pcs` still waits for its `t*:` line.
    open: bool,
    pcs: Vec<u64>,
}

/// The first line. The sample types depend on the second.
pub(super) fn rate(mut line: Scanner<'_>) -> Result<Option<i64>> {
    if !line.eat("heap_v2 /") {
        return Ok(None);
    }
    let rate = line.number("a sampling rate")?;
    line.expect_end().map(|()| Some(rate.max(1)))
}

/// Takes the second line.
pub(super) fn start(rate: i64, mut line: Scanner<'_>) -> Result<Box<dyn Format>> {
    line.expect("t* :")?;
    let with_totals = Usage::parse(&mut line)?.total != Blocks::default();
    // jeprof adds up fractions, and rounding to the nearest keeps our sums closest to its.
    Ok(Box::new(Jemalloc { weights: Weights { rate, with_totals, round: f64::round }, open: false, pcs: Vec::new() }))
}

impl Jemalloc {
    fn expect_closed(&self) -> Result<()> {
        if self.open { Err(Error::malformed("the last stack has no \"t*:\" line")) } else { Ok(()) }
    }
}

impl Format for Jemalloc {
    fn header(&self) -> Header {
        self.weights.header()
    }

    fn line(&mut self, line: &[u8], samples: &mut Samples<'_>) -> Result<()> {
        let mut rest = Scanner::new(line);
        if rest.eat("@") {
            self.expect_closed()?;
            self.open = true;
            addresses::parse(line, rest, &mut self.pcs)
        } else if rest.eat("t* :") {
            if !std::mem::take(&mut self.open) {
                return Err(Error::malformed("this \"t*:\" line follows no stack"));
            }
            let usage = Usage::parse(&mut rest)?;
            rest.expect_end()?;
            self.weights.add(usage, &self.pcs, None, samples)
        } else if rest.eat("t") {
            // One thread's part of the `t*:` line, and perhaps its name.
            rest.number("a thread's number")?;
            rest.expect(":")?;
            Usage::parse(&mut rest).map(drop)
        } else {
            Err(rest.unexpected("\"@\" or a thread's counts"))
        }
    }

    fn finish(&mut self, at_end: bool, samples: &mut Samples<'_>) -> Result<()> {
        if at_end {
            samples.notes.push("the input may be cut short: jemalloc ends a dump with MAPPED_LIBRARIES".into());
        }
        self.expect_closed()
    }
}
