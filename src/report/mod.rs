//! A profile as people read it: folded stacks, totals by function, and plain text.
//!
//! ```
//! use pprof_deck::report::{Report, ReportOptions};
//! use pprof_deck::{Frame, ProfileBuilder, Sample, Segment};
//!
//! let mut builder = ProfileBuilder::new([("calls", "count")])?;
//! let frames = [Frame::new("peek").with_inlined(true), Frame::new("parse"), Frame::new("main")];
//! builder.add(Sample::from_segments(&[Segment::named(&frames)], &[3]))?;
//! builder.add(Sample::from_segments(&[Segment::named(&frames[1..])], &[1]))?;
//! let report = Report::new(&builder.take().resolve(&()), &ReportOptions::new())?;
//!
//! let mut folded = Vec::new();
//! report.write_folded(&mut folded)?;
//! assert_eq!(folded, b"main;parse 1\nmain;parse;peek 3\n");
//! let hottest = report.functions()[0];
//! assert_eq!((hottest.name(), hottest.flat()), ("peek", 3));
//! # Ok::<(), pprof_deck::Error>(())
//! ```

mod dropped;
mod folded;
mod functions;
mod names;
mod text;

pub use functions::FunctionTotal;
pub use text::write_text;

use crate::util::intern::ListInterner;
use crate::{Error, Frame, Profile, Result};
use dropped::{Dropped, Hidden};
use names::Names;

/// A small file can put a long inline chain into a deep stack, and so stand for their product.
const MAX_FRAMES: u64 = 1 << 28;

/// What a [`Report`] shows.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    sample_type: Option<String>,
    inline_marks: bool,
    hidden: Vec<String>,
}

impl ReportOptions {
    /// The profile's default sample type, with inlined calls shown as any others.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the sample type, such as `alloc_space`.
    #[must_use]
    pub fn with_sample_type(mut self, name: impl Into<String>) -> Self {
        self.sample_type = Some(name.into());
        self
    }

    /// Marks inlined calls, which keeps them apart from real calls of the same function.
    #[must_use]
    pub fn with_inline_marks(mut self, marks: bool) -> Self {
        self.inline_marks = marks;
        self
    }

    /// Leaves out the functions whose names contain `text`, such as an allocator's, so that they count towards their
    /// callers. What they call stays, and so does the root of a stack that has nothing else. Each call adds a text.
    #[must_use]
    pub fn with_hidden(mut self, text: impl Into<String>) -> Self {
        self.hidden.push(text.into());
        self
    }
}

/// One sample type of a profile, summed for each distinct stack of function names.
///
/// Its names are safe to print: control characters are escaped. An address without a name is `file+0xoffset`, or
/// else itself.
///
/// As in pprof, the functions in the profile's `drop_frames`, such as an allocator's, count towards their callers. That
/// holds where it is a plain list, as `malloc|je_.*` is, and there is no `keep_frames`; other patterns drop nothing.
#[derive(Clone)]
pub struct Report {
    sample_type: (String, String),
    names: Vec<String>,
    /// Root first. An entry is twice a name's number, plus 1 if the call is inlined.
    paths: ListInterner<u32>,
    /// A path and its sum, which is not 0, in the order of the names.
    rows: Vec<(u32, i64)>,
}

impl Report {
    /// Sums the profile. Sums stop at the limits of an `i64`.
    ///
    /// # Errors
    ///
    /// If the profile has no such sample type, or more than 2²⁸ frames in all its samples together.
    pub fn new(profile: &Profile, options: &ReportOptions) -> Result<Self> {
        let wanted = options.sample_type.as_deref();
        let mut types = profile.sample_types().enumerate();
        let found = match wanted {
            Some(wanted) => types.find(|&(_, (name, _))| name == wanted),
            None => types.nth(profile.default_sample_index()),
        };
        let Some((column, (name, unit))) = found else {
            let (wanted, types) = (wanted.unwrap_or_default(), profile.header.type_list());
            return Err(Error::invalid(format!("\"{wanted}\" is none of the sample types {types}")));
        };
        check_size(profile)?;

        let (mut names, mut paths) = (Names::default(), ListInterner::default());
        let (mut path, mut sums) = (Vec::new(), Vec::<i128>::new());
        let mut dropped = Dropped::new(&profile.header);
        let mut hidden = Hidden::new(&options.hidden);
        for sample in profile.samples().filter(|sample| sample.values()[column] != 0) {
            path.clear();
            names.of_stack(&sample, |name, inlined| path.push(2 * name + u32::from(inlined && options.inline_marks)));
            path.truncate(dropped.kept(path.iter().map(|entry| entry / 2), &names));
            hidden.remove(&mut path, |entry| entry / 2, &names);
            let number = paths.intern(&path) as usize;
            sums.resize(sums.len().max(number + 1), 0);
            sums[number] += i128::from(sample.values()[column]);
        }

        let names = names.list;
        let mut rows: Vec<_> = (0..).zip(sums.into_iter().map(saturate)).filter(|&(_, sum)| sum != 0).collect();
        rows.sort_unstable_by(|a, b| {
            let (a, b): (&[u32], &[u32]) = (&paths[a.0], &paths[b.0]);
            let key = |entry: &u32| (&names[*entry as usize / 2], entry % 2);
            a.iter().zip(b).find(|(a, b)| a != b).map_or(a.len().cmp(&b.len()), |(a, b)| key(a).cmp(&key(b)))
        });
        Ok(Self { sample_type: (names::printable(name), names::printable(unit)), names, paths, rows })
    }

    /// The `(type, unit)` of its values.
    pub fn sample_type(&self) -> (&str, &str) {
        (&self.sample_type.0, &self.sample_type.1)
    }

    /// Each stack, root first, with its sum; sorted by name. A frame has only its name and its inline mark. No stack
    /// is empty, and no sum is 0.
    pub fn stacks(&self) -> impl ExactSizeIterator<Item = (impl ExactSizeIterator<Item = Frame<'_>>, i64)> {
        let frame = |&entry: &u32| Frame::new(&self.names[entry as usize / 2]).with_inlined(entry % 2 == 1);
        self.rows.iter().map(move |&(path, sum)| (self.paths[path].iter().map(frame), sum))
    }
}

impl std::fmt::Debug for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut debug = f.debug_struct("Report");
        debug.field("sample_type", &self.sample_type).field("stacks", &self.rows.len()).finish_non_exhaustive()
    }
}

fn check_size(profile: &Profile) -> Result<()> {
    let locations = profile.samples().flat_map(|sample| sample.locations());
    match locations.map(|location| location.frames().len().max(1) as u64).fold(0, u64::saturating_add) {
        ..=MAX_FRAMES => Ok(()),
        frames => Err(Error::limit(format!("the samples have {frames} frames, and a report at most {MAX_FRAMES}"))),
    }
}

fn saturate(sum: i128) -> i64 {
    sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
