//! jemalloc's dumps: `heap_v2/RATE`, the process's totals, then `@ 0x…` with a `t*:` line and one for each thread.

use super::addresses::StackParser;
use super::format::TextFormat;
use super::heap::{BlockSum, Usage, Weights};
use super::records::Records;
use super::scanner::Scanner;
use crate::profile::Header;
use crate::{Error, Result};

/// jemalloc's stacks start deep inside itself. Where it is linked into the program, only names tell its frames from
/// their callers, so viewers are told to drop these functions and all that they call.
const ENTRY_POINTS: &str = "malloc|calloc|realloc|posix_memalign|aligned_alloc|memalign|valloc|mallocx|rallocx|xallocx|\
    malloc_default|imalloc.*|je_malloc.*|je_calloc|je_realloc|je_posix_memalign|je_aligned_alloc|je_rallocx|je_prof_.*|\
    _rjem_.*|prof_backtrace.*|prof_tctx_create|operator new.*";

struct Jemalloc {
    weights: Weights,
    /// The live blocks that the header counts; 0 once a record has come. It shows a dump that was cut after its header.
    blocks_without_records: i64,
    /// Whether `stack` still waits for its `t*:` line.
    awaits_counts: bool,
    stack: StackParser,
}

/// The sampling rate, if this is the first line of a dump.
pub(super) fn rate(mut line: Scanner<'_>) -> Result<Option<i64>> {
    if !line.eat("heap_v2 /") {
        return Ok(None);
    }
    let rate = line.number("a sampling rate")?;
    line.expect_end().map(|()| Some(rate.max(1)))
}

/// Takes the second line, whose totals say which sample types the dump has.
pub(super) fn start(rate: i64, mut line: Scanner<'_>) -> Result<Box<dyn TextFormat>> {
    line.expect("t* :")?;
    let Usage { live, total } = Usage::parse(&mut line)?;
    let with_totals = total != BlockSum::default();
    // jeprof adds up fractions, and rounding to the nearest keeps our sums closest to its.
    Ok(Box::new(Jemalloc {
        weights: Weights { rate, with_totals, round: f64::round },
        blocks_without_records: live.objects,
        awaits_counts: false,
        stack: StackParser::default(),
    }))
}

impl Jemalloc {
    fn expect_counts(&self) -> Result<()> {
        if self.awaits_counts { Err(Error::malformed("the last stack has no \"t*:\" line")) } else { Ok(()) }
    }
}

impl TextFormat for Jemalloc {
    fn header(&self) -> Header {
        Header { drop_frames: ENTRY_POINTS.into(), ..self.weights.header() }
    }

    fn line(&mut self, line: &[u8], samples: &mut Records<'_>) -> Result<()> {
        let mut rest = Scanner::new(line);
        if rest.eat("@") {
            self.expect_counts()?;
            (self.awaits_counts, self.blocks_without_records) = (true, 0);
            self.stack.parse(line, rest)
        } else if rest.eat("t* :") {
            if !std::mem::take(&mut self.awaits_counts) {
                return Err(Error::malformed("this \"t*:\" line follows no stack"));
            }
            let usage = Usage::parse(&mut rest)?;
            rest.expect_end()?;
            samples.add(&self.stack.pcs, self.weights.columns(&self.weights.weigh(usage)?), None)
        } else if rest.eat("t") {
            // One thread's part of the `t*:` line, and perhaps its name.
            rest.number("a thread's number")?;
            rest.expect(":")?;
            Usage::parse(&mut rest).map(drop)
        } else {
            Err(rest.unexpected("\"@\" or a thread's counts"))
        }
    }

    fn finish(&mut self, at_end: bool, samples: &mut Records<'_>) -> Result<()> {
        if at_end && self.blocks_without_records > 0 {
            return Err(Error::malformed(format!(
                "the header counts {}, but no record follows",
                self.blocks_without_records
            )));
        }
        if at_end {
            samples.notes.push("the input may be cut short: jemalloc ends a dump with MAPPED_LIBRARIES".into());
        }
        self.expect_counts()
    }

    fn own_libraries(&self) -> &'static [&'static str] {
        &["libjemalloc."]
    }
}
