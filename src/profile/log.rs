//! When, and in which span of a trace, the values of each sample were taken.
//!
//! Times and links are not part of a sample's identity, so stacks add up as they do without them. The log says how
//! each sum came about. While a profile is being made, its entries are in any order and may cover only a part of a
//! sample's values. In a finished profile they are ordered by sample, time and link, no two have the same three, and
//! a sample has either no entries or entries that add up to it.

use crate::{Counter, Diagnostics, TraceLink};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LogEntry {
    pub sample: u32,
    /// Nanoseconds since the Unix epoch; 0 if unknown.
    pub time: u64,
    /// All zeros outside any span.
    pub link: TraceLink,
}

#[derive(Clone, Default)]
pub(crate) struct Log {
    pub entries: Vec<LogEntry>,
    /// One for each sample type of each entry.
    pub values: Vec<i64>,
}

impl Log {
    /// Says that `values`, which `sample` already includes, were taken at this time and in this span.
    #[inline]
    pub fn push(&mut self, sample: u32, time: u64, link: TraceLink, values: impl IntoIterator<Item = i64>) {
        self.entries.push(LogEntry { sample, time, link });
        self.values.extend(values);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_links(&self) -> bool {
        self.entries.iter().any(|entry| !entry.link.is_none())
    }

    #[inline]
    pub fn values(&self, entry: usize, columns: usize) -> &[i64] {
        &self.values[entry * columns..][..columns]
    }

    /// The entries of a sample of a finished profile.
    pub fn of(&self, sample: u32) -> Range<usize> {
        let start = self.entries.partition_point(|entry| entry.sample < sample);
        start..start + self.entries[start..].iter().take_while(|entry| entry.sample == sample).count()
    }

    /// The entries of each of the first `samples` samples of a finished profile; an empty range where it has none.
    pub fn ranges(&self, samples: usize) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        (0..samples as u32).map(move |sample| {
            let start = end;
            end += self.entries[start..].iter().take_while(|entry| entry.sample == sample).count();
            start..end
        })
    }

    /// Groups some entries by link. Each group keeps its order, and the one without a link is first.
    pub fn by_link<'a>(&self, entries: Range<usize>, order: &'a mut Vec<usize>) -> impl Iterator<Item = &'a [usize]> {
        order.clear();
        order.extend(entries);
        order.sort_unstable_by_key(|&entry| (self.entries[entry].link.numbers(), entry));
        order.chunk_by(|&a, &b| self.entries[a].link == self.entries[b].link)
    }

    /// The sum of one sample type over some entries.
    #[inline]
    pub fn sum(&self, entries: &[usize], column: usize, columns: usize) -> i128 {
        entries.iter().map(|&entry| i128::from(self.values[entry * columns + column])).sum()
    }

    fn truncate(&mut self, entries: usize, columns: usize) {
        self.entries.truncate(entries);
        self.values.truncate(entries * columns);
    }
}

/// The nearest `i64`.
#[inline]
pub(crate) fn clamp(sum: i128) -> i64 {
    sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// The nearest `i64`. It counts a sum that does not fit.
#[inline]
pub(crate) fn saturate(sum: i128, diagnostics: &mut Diagnostics) -> i64 {
    sum.try_into().unwrap_or_else(|_| {
        diagnostics.add(Counter::Saturated, 1);
        clamp(sum)
    })
}

/// Makes a finished log of an unfinished one, a sample at a time.
pub(super) struct LogJoiner<'a> {
    old: &'a Log,
    columns: usize,
    /// The old entries of old sample `i` are `by_sample[starts[i]..starts[i + 1]]`.
    by_sample: Vec<usize>,
    starts: Vec<usize>,
    chosen: Vec<usize>,
    pub new: Log,
}

impl<'a> LogJoiner<'a> {
    pub fn new(old: &'a Log, samples: usize, columns: usize) -> Self {
        let mut starts = vec![0; samples + 2];
        old.entries.iter().for_each(|entry| starts[entry.sample as usize + 2] += 1);
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut by_sample = vec![0; old.entries.len()];
        for (at, entry) in old.entries.iter().enumerate() {
            let next = &mut starts[entry.sample as usize + 1];
            by_sample[*next] = at;
            *next += 1;
        }
        let new = Log { entries: Vec::with_capacity(old.entries.len()), values: Vec::with_capacity(old.values.len()) };
        Self { old, columns, by_sample, starts, chosen: Vec::new(), new }
    }

    /// Gives the new `sample`, whose values are `sums`, the entries of the old samples that it is made of. Returns
    /// whether it has any.
    ///
    /// A sample whose values are all zero gets none, unless the values of one of its links are not.
    pub fn join(&mut self, sample: u32, parts: impl Iterator<Item = u32>, sums: &[i64]) -> bool {
        let Self { old, columns, by_sample, starts, chosen, new } = self;
        let (columns, first) = (*columns, new.entries.len());
        chosen.clear();
        parts.for_each(|part| chosen.extend_from_slice(&by_sample[starts[part as usize]..starts[part as usize + 1]]));
        chosen.retain(|&entry| old.entries[entry].time != 0 || !old.entries[entry].link.is_none());
        if chosen.is_empty() {
            return false;
        }
        let key = |entry: usize| (old.entries[entry].time, old.entries[entry].link.numbers());
        chosen.sort_unstable_by_key(|&entry| key(entry));

        let mut push = |time, link, value: &dyn Fn(usize) -> i64| {
            new.push(sample, time, link, (0..columns).map(value));
            if new.values(new.entries.len() - 1, columns).iter().all(|&value| value == 0) {
                new.truncate(new.entries.len() - 1, columns);
            }
        };
        // The part of the sample that came with neither a time nor a link.
        push(0, TraceLink::default(), &|column| match sums[column] {
            // A saturated sum is less than its entries, but the difference is no negative sample.
            sum @ (i64::MIN | i64::MAX) if old.sum(chosen, column, columns).abs() > i128::from(sum).abs() => 0,
            sum => clamp(i128::from(sum) - old.sum(chosen, column, columns)),
        });
        for same in chosen.chunk_by(|&a, &b| key(a) == key(b)) {
            let LogEntry { time, link, .. } = old.entries[same[0]];
            push(time, link, &|column| clamp(old.sum(same, column, columns)));
        }

        let has_no_time_or_link = |entry: &LogEntry| entry.time == 0 && entry.link.is_none();
        let cancels = |group: &[usize]| (0..columns).all(|column| new.sum(group, column, columns) == 0);
        if new.entries[first..].iter().all(has_no_time_or_link)
            || sums.iter().all(|&sum| sum == 0) && new.by_link(first..new.entries.len(), chosen).all(cancels)
        {
            new.truncate(first, columns);
        }
        new.entries.len() > first
    }
}
