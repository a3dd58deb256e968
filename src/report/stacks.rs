//! Sums one sample type for each distinct stack.

use super::entries::{EntryCall, EntryMaker, ReportEntries};
use super::options::{Grouping, ReportOptions};
use crate::util::intern::ListInterner;
use crate::util::text::Printable;
use crate::{Error, Frame, LabelValue, Profile, Result};
use std::borrow::Cow;

/// A small file can put a long inline chain into a deep stack, and so stand for their product.
const MAX_FRAMES: u64 = 1 << 28;

/// One sample type of a profile, summed for each distinct stack of function names, or by another [`Grouping`].
///
/// Its names are safe to print: control characters are escaped.
///
/// As in pprof, a function that matches the profile's `drop_frames` and not its `keep_frames`, such as an allocator's,
/// counts towards its caller, with all that it calls.
#[derive(Clone)]
pub struct Report {
    sample_type: (String, String),
    notes: Vec<String>,
    pub(super) entries: ReportEntries,
    /// The distinct stacks, each root first.
    pub(super) paths: ListInterner<EntryCall>,
    /// The number of each path and its sum, which is not 0, sorted by the paths' names.
    pub(super) rows: Vec<(u32, i64)>,
}

impl Report {
    /// Sums the profile. Sums stop at the limits of an `i64`.
    ///
    /// # Errors
    ///
    /// If the profile has no such sample type, or more than 2²⁸ frames in all its samples together.
    pub fn new(profile: &Profile, options: &ReportOptions) -> Result<Self> {
        let mut report = Self::unsorted(profile, options, None)?;
        let Self { rows, paths, entries, .. } = &mut report;
        rows.sort_unstable_by(|a, b| {
            let (a, b): (&[EntryCall], &[EntryCall]) = (&paths[a.0], &paths[b.0]);
            let key = |call: &EntryCall| {
                let frame = entries.frame(*call);
                (frame.name(), frame.file(), frame.line(), frame.is_inlined())
            };
            a.iter().zip(b).find(|(a, b)| a != b).map_or(a.len().cmp(&b.len()), |(a, b)| key(a).cmp(&key(b)))
        });
        Ok(report)
    }

    /// A report whose rows are in no order. The value of the label with the key `root_label` is at the root of each
    /// stack that has such a label.
    pub(super) fn unsorted(profile: &Profile, options: &ReportOptions, root_label: Option<&str>) -> Result<Self> {
        let column = match &options.sample_type {
            Some(name) => profile.sample_index(name)?,
            None => profile.default_sample_index(),
        };
        let (name, unit) =
            profile.sample_types().nth(column).ok_or_else(|| Error::invalid("the profile has no sample types"))?;
        let sample_type = (Printable(name).to_string(), Printable(unit).to_string());
        check_size(profile)?;
        let mut notes = Vec::new();
        let profile = profile.without_dropped_frames().unwrap_or_else(|error| {
            notes.push(format!("no frames are dropped: {}", Printable(&error.to_string())));
            Cow::Borrowed(profile)
        });

        let (mut maker, mut paths) = (EntryMaker::new(&profile, options), ListInterner::default());
        let (mut path, mut sums) = (Vec::new(), Vec::<i128>::new());
        let samples = profile.samples().zip(profile.samples.stacks.iter());
        for (sample, stack) in samples.filter(|(sample, _)| sample.values()[column] != 0) {
            path.clear();
            if let Grouping::Label(key) = &options.grouping {
                path.push(maker.label_call(sample.label(key).unwrap_or(LabelValue::Text("[none]"))));
            } else {
                let root = root_label.and_then(|key| sample.label(key)).filter(|&value| value != LabelValue::Text(""));
                path.extend(root.map(|value| maker.label_call(value)));
                maker.add_stack(stack, &mut path);
            }
            let number = paths.intern(&path) as usize;
            sums.resize(sums.len().max(number + 1), 0);
            sums[number] += i128::from(sample.values()[column]);
        }

        let entries = maker.entries;
        let rows = (0..).zip(sums.into_iter().map(saturate)).filter(|&(_, sum)| sum != 0).collect();
        Ok(Self { sample_type, notes, entries, paths, rows })
    }

    /// The `(type, unit)` of its values.
    pub fn sample_type(&self) -> (&str, &str) {
        (&self.sample_type.0, &self.sample_type.1)
    }

    /// Each stack, root first, with its sum; sorted by name. A frame has only its name, its inline mark, and what the
    /// [`Grouping`] adds. No stack is empty, and no sum is 0.
    pub fn stacks(&self) -> impl ExactSizeIterator<Item = (impl ExactSizeIterator<Item = Frame<'_>>, i64)> {
        self.rows.iter().map(|&(path, sum)| (self.paths[path].iter().map(|&call| self.entries.frame(call)), sum))
    }

    /// What its reader should know, such as that the profile's `drop_frames` is no regular expression.
    pub fn notes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }
}

impl std::fmt::Debug for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut debug = f.debug_struct("Report");
        debug.field("sample_type", &self.sample_type).field("stacks", &self.rows.len()).finish_non_exhaustive()
    }
}

pub(super) fn check_size(profile: &Profile) -> Result<()> {
    let sizes: Vec<u64> = profile.locations.iter().map(|row| profile.lines[row.lines].len().max(1) as u64).collect();
    match profile.samples.stacks.items().iter().map(|&id| sizes[id as usize]).fold(0, u64::saturating_add) {
        ..=MAX_FRAMES => Ok(()),
        frames => Err(Error::limit(format!("the samples have {frames} frames, and a report at most {MAX_FRAMES}"))),
    }
}

pub(super) fn saturate(sum: i128) -> i64 {
    sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
