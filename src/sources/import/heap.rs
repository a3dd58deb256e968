//! The heap format of gperftools and Go: `heap profile: N: B [N: B] @ KIND/RATE`, then `N: B [N: B] @ 0x…`.

use super::addresses::StackParser;
use super::format::{StatedTotal, TextFormat};
use super::go;
use super::records::{self, Records};
use super::scanner::{Scanner, quoted};
use crate::profile::Header;
use crate::{Error, ErrorKind, Labels, Result};

const COLUMNS: [(&str, &str); 4] =
    [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")];

/// Where tcmalloc is linked into the program, only names tell its frames from their callers. Since gperftools 2.16,
/// each stack starts in its hooks.
const TCMALLOC: &str = "tcmalloc::.*|tc_(malloc|calloc|realloc|memalign|posix_memalign|p?valloc|new|newarray)(_[a-z_]+)?|\
    MallocHook::.*|(::)?do_(malloc|memalign|calloc).*|DoSampledAllocation|\
    (__libc_)?(malloc|calloc|realloc|memalign|valloc|pvalloc)|(__)?posix_memalign|aligned_alloc|malloc_zone_.*|\
    operator new(\\[\\])?";
/// What stands in for Go's comments where they are missing: the runtime's functions, but for those that call back into
/// the program.
const GO_RUNTIME: [&str; 2] =
    [r"runtime\..*|internal/runtime/.*", r"runtime\.(panic|gopanic|reflectcall|call[0-9]*|doInit.*|systemstack)"];

/// A number of blocks, and the sum of their sizes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct BlockSum {
    pub objects: i64,
    pub bytes: i64,
}

/// `live: bytes [total: bytes]`
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub live: BlockSum,
    pub total: BlockSum,
}

impl BlockSum {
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
        let live = BlockSum::parse(line)?;
        line.expect("[")?;
        let total = BlockSum::parse(line)?;
        line.expect("]")?;
        Ok(Self { live, total })
    }
}

/// How a file's records become values.
#[derive(Clone, Copy)]
pub(super) struct Weights {
    /// The mean number of bytes between samples; 1 if every block is counted.
    pub rate: i64,
    /// Whether the file counts freed blocks too, so that the profile has the `alloc_` columns.
    pub with_totals: bool,
    /// Makes a scaled value whole, as the format's own tool does.
    pub round: fn(f64) -> f64,
}

impl Weights {
    pub fn header(&self) -> Header {
        let header = records::header(&COLUMNS[if self.with_totals { 0 } else { 2 }..]);
        Header { period_type: Some(("space", "bytes").into()), period: self.rate, ..header }
    }

    /// The values of all four of [`COLUMNS`].
    pub fn weigh(&self, usage: Usage) -> Result<[i64; 4]> {
        let total = if self.with_totals { usage.total } else { BlockSum::default() };
        let ([a, b], [c, d]) = (total.weigh(self.rate, self.round)?, usage.live.weigh(self.rate, self.round)?);
        Ok([a, b, c, d])
    }

    /// Those of the four values that the profile has columns for.
    pub fn columns<'a>(&self, values: &'a [i64; 4]) -> &'a [i64] {
        &values[if self.with_totals { 0 } else { 2 }..]
    }
}

struct HeapFormat {
    from_go: bool,
    weights: Weights,
    total: StatedTotal,
    stack: StackParser,
    /// The last record's values and labels. It waits for the comments that Go prints under it.
    waiting: Option<([i64; 4], Option<Labels>)>,
    shown: go::ShownFrames,
}

pub(super) fn start(mut line: Scanner<'_>) -> Result<Option<Box<dyn TextFormat>>> {
    if line.eat("--- heapz") {
        let message = "this is a Java heap profile, which has no addresses; go tool pprof -proto converts it";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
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
    Ok(Some(Box::new(HeapFormat {
        from_go: kind.eq_ignore_ascii_case(b"heap"),
        weights,
        total: StatedTotal::new(live.objects),
        stack: StackParser::default(),
        waiting: None,
        shown: go::ShownFrames::default(),
    })))
}

impl HeapFormat {
    fn flush(&mut self, samples: &mut Records<'_>) -> Result<()> {
        let shown = std::mem::take(&mut self.shown);
        let Some((values, labels)) = self.waiting.take() else { return Ok(()) };
        if shown.has_any() {
            // The comments say exactly which frames are the runtime's, so the patterns are not needed.
            samples.header.drop_frames.clear();
            samples.header.keep_frames.clear();
        }
        let pcs = shown.without_allocator(shown.without_goexit(&self.stack.pcs));
        samples.add(pcs, self.weights.columns(&values), labels.as_ref())
    }
}

impl TextFormat for HeapFormat {
    fn header(&self) -> Header {
        let mut header = self.weights.header();
        if !self.weights.with_totals {
            header.sample_types = vec![("objects", "count").into(), ("space", "bytes").into()];
        }
        [header.drop_frames, header.keep_frames] =
            if self.from_go { GO_RUNTIME } else { [TCMALLOC, ""] }.map(String::from);
        header
    }

    fn line(&mut self, line: &[u8], samples: &mut Records<'_>) -> Result<()> {
        self.flush(samples)?;
        let mut rest = Scanner::new(line);
        let usage = Usage::parse(&mut rest)?;
        rest.expect("@")?;
        self.stack.parse(line, rest)?;
        self.total.add(usage.live.objects);
        let size = [usage.live, usage.total].iter().find_map(|blocks| blocks.bytes.checked_div(blocks.objects));
        let labels = size.map(|size| Labels::default().with_number("bytes", size, "bytes"));
        self.waiting = Some((self.weights.weigh(usage)?, labels));
        Ok(())
    }

    fn comment(&mut self, text: &[u8]) {
        self.shown.read(text);
    }

    fn finish(&mut self, at_end: bool, samples: &mut Records<'_>) -> Result<()> {
        self.flush(samples)?;
        self.total.check(at_end, samples)
    }

    fn own_libraries(&self) -> &'static [&'static str] {
        &["libtcmalloc.", "libtcmalloc_"]
    }
}
