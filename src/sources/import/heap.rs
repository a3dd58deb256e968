//! The heap format of gperftools and Go: `heap profile: N: B [N: B] @ KIND/RATE`, then `N: B [N: B] @ 0x…`.

use super::addresses::Stack;
use super::samples::{self, Samples};
use super::scanner::{Scanner, quoted};
use super::text::{Format, Total};
use crate::profile::Header;
use crate::{Error, ErrorKind, Labels, Result};

const COLUMNS: [(&str, &str); 4] =
    [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")];

/// Go's text keeps the allocator's frames, which its own profile.proto hides. Viewers are told to drop them.
const GO_ALLOCATOR: &str = concat!(
    r"runtime\.mallocgc.*|runtime\.newobject|runtime\.newarray|runtime\.makeslice.*|runtime\.growslice.*|",
    r"runtime\.makemap.*|runtime\.mapassign.*|runtime\.makechan|runtime\.convT.*|runtime\.concatstring.*|",
    r"runtime\.rawstring.*|runtime\.rawbyteslice|runtime\.slicebytetostring|runtime\.stringtoslice.*"
);

/// Some blocks, and their size together.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Blocks {
    pub objects: i64,
    pub bytes: i64,
}

/// `live: bytes [total: bytes]`
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub live: Blocks,
    pub total: Blocks,
}

impl Blocks {
    fn parse(line: &mut Scanner<'_>) -> Result<Self> {
        let objects = line.signed_number("a number of objects")?;
        line.expect(":")?;
        Ok(Self { objects, bytes: line.signed_number("a number of bytes")? })
    }

    /// What sampled blocks stand for: one of `s` bytes is sampled with probability `1 - exp(-s / rate)`.
    fn weigh(self, rate: i64, round: fn(f64) -> f64) -> Result<[i64; 2]> {
        let Self { objects, bytes } = self;
        if bytes != 0 && objects.signum() != bytes.signum() {
            return Err(Error::malformed(format!("{objects} objects cannot take {bytes} bytes")));
        }
        if rate <= 1 || bytes == 0 {
            return Ok([objects, bytes]);
        }
        let scale = -1.0 / (-(bytes as f64 / objects as f64) / rate as f64).exp_m1();
        // The cast stops at the limits.
        Ok([objects, bytes].map(|value| round(value as f64 * scale) as i64))
    }
}

impl Usage {
    pub fn parse(line: &mut Scanner<'_>) -> Result<Self> {
        let live = Blocks::parse(line)?;
        line.expect("[")?;
        let total = Blocks::parse(line)?;
        line.expect("]")?;
        Ok(Self { live, total })
    }
}

/// How a file's records become values.
#[derive(Clone, Copy)]
pub(super) struct Weights {
    /// The mean number of bytes between samples; 1 if every block is counted.
    pub rate: i64,
    pub with_totals: bool,
    pub round: fn(f64) -> f64,
}

impl Weights {
    pub fn header(&self) -> Header {
        let header = samples::header(&COLUMNS[if self.with_totals { 0 } else { 2 }..]);
        Header { period_type: Some(("space", "bytes").into()), period: self.rate, ..header }
    }

    pub fn add(&self, usage: Usage, pcs: &[u64], labels: Option<&Labels>, samples: &mut Samples<'_>) -> Result<()> {
        let live = usage.live.weigh(self.rate, self.round)?;
        match self.with_totals {
            true => samples.add(pcs, [usage.total.weigh(self.rate, self.round)?, live].as_flattened(), labels),
            false => samples.add(pcs, &live, labels),
        }
    }
}

struct Heap {
    from_go: bool,
    weights: Weights,
    total: Total,
    stack: Stack,
}

pub(super) fn start(mut line: Scanner<'_>) -> Result<Option<Box<dyn Format>>> {
    if !line.eat("heap profile :") {
        return Ok(None);
    }
    let Usage { live, total } = Usage::parse(&mut line)?;
    line.expect("@")?;
    let kind = line.take(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let stated_rate = if line.eat("/") { Some(line.number("a sampling rate")?) } else { None };
    line.expect_end()?;
    let rate = match (&kind.to_ascii_lowercase()[..], stated_rate) {
        (b"heap_v2" | b"heapz_v2", Some(rate)) => rate,
        (b"heap", Some(rate)) => rate / 2,
        (b"heap" | b"heap_v2" | b"heapz_v2", None) => 1,
        (b"heapprofile" | b"growth" | b"growthz" | b"fragmentation" | b"fragmentationz", _) => 1,
        _ => return Err(Error::new(ErrorKind::Unsupported, format!("{} is no known kind of heap", quoted(kind)))),
    };
    let differs = |total: i64, live: i64| total != live && total != 0;
    let with_totals = differs(total.objects, live.objects) || differs(total.bytes, live.bytes);
    // pprof rounds towards zero.
    let weights = Weights { rate: rate.max(1), with_totals, round: f64::trunc };
    Ok(Some(Box::new(Heap {
        from_go: kind.eq_ignore_ascii_case(b"heap"),
        weights,
        total: Total::new(live.objects),
        stack: Stack::default(),
    })))
}

impl Format for Heap {
    fn header(&self) -> Header {
        let mut header = self.weights.header();
        if !self.weights.with_totals {
            header.sample_types = vec![("objects", "count").into(), ("space", "bytes").into()];
        }
        if self.from_go {
            header.drop_frames = GO_ALLOCATOR.into();
        }
        header
    }

    fn line(&mut self, line: &[u8], samples: &mut Samples<'_>) -> Result<()> {
        let mut rest = Scanner::new(line);
        let usage = Usage::parse(&mut rest)?;
        rest.expect("@")?;
        self.stack.parse(line, rest)?;
        self.total.add(usage.live.objects);
        let size = [usage.live, usage.total].iter().find_map(|blocks| blocks.bytes.checked_div(blocks.objects));
        let labels = size.map(|size| Labels::default().with_number("bytes", size, "bytes"));
        self.weights.add(usage, &self.stack.pcs, labels.as_ref(), samples)
    }

    fn finish(&mut self, at_end: bool, samples: &mut Samples<'_>) -> Result<()> {
        self.total.check(at_end, samples)
    }
}
