//! Edits that choose or change values.

use crate::profile::log::{clamp, saturate};
use crate::profile::{Profile, SampleView, ValueType};
use crate::{Error, Result};
use std::ops::Range;

impl Profile {
    /// Keeps the samples that `keep` accepts.
    ///
    /// ```
    /// # let mut profile = pprof_deck::ProfileBuilder::new([("samples", "count")])?.take().resolve(&());
    /// profile.retain_samples(|sample| sample.frames().any(|frame| frame.name() == "handle_request"));
    /// # Ok::<(), pprof_deck::Error>(())
    /// ```
    pub fn retain_samples(&mut self, mut keep: impl FnMut(SampleView<'_>) -> bool) {
        let kept: Vec<bool> = self.samples().map(&mut keep).collect();
        let (columns, samples) = (self.columns().max(1), &mut self.samples);
        let rows = samples.values.chunks_mut(columns).zip(&kept);
        rows.filter(|&(_, &kept)| !kept).for_each(|(values, _)| values.fill(0));
        let entries = samples.log.values.chunks_mut(columns).zip(&samples.log.entries);
        entries.filter(|(_, entry)| !kept[entry.sample as usize]).for_each(|(values, _)| values.fill(0));
        self.compact_in_place();
    }

    /// Keeps the [occurrences](SampleView::occurrences) whose time is in `window`, in nanoseconds since the Unix
    /// epoch, and narrows the profile's span to it. Those without a time go, and a
    /// [note](crate::Diagnostics::notes) says so.
    pub fn retain_time(&mut self, window: Range<u64>) {
        let untimed = self.samples().filter(|sample| sample.occurrences().any(|part| part.time().is_none())).count();
        if untimed > 0 {
            self.diagnostics.notes.push(format!("samples left out of the window because they have no time: {untimed}"));
        }
        let (columns, samples) = (self.columns(), &mut self.samples);
        let mut sums = vec![0i128; samples.values.len()];
        for (values, entry) in samples.log.values.chunks_mut(columns.max(1)).zip(&samples.log.entries) {
            if entry.time == 0 || !window.contains(&entry.time) {
                values.fill(0);
            }
            let row = &mut sums[entry.sample as usize * columns..];
            row.iter_mut().zip(values).for_each(|(sum, value)| *sum += i128::from(*value));
        }
        samples.values = sums.into_iter().map(clamp).collect();

        let header = &mut self.header;
        // A profile without a start time is taken to begin with its first sample.
        let first = || samples.log.entries.iter().map(|entry| clamp(entry.time.into())).filter(|&time| time != 0).min();
        let stated = Some(header.time_nanos).filter(|&time| time != 0);
        if let Some(from) = stated.or_else(first) {
            let span = from..from.saturating_add(header.duration_nanos.max(0));
            let [start, end] = [window.start, window.end].map(|time| clamp(time.into()).clamp(span.start, span.end));
            (header.time_nanos, header.duration_nanos) =
                (stated.map_or(0, |_| start), end.saturating_sub(start).max(0));
        }
        self.compact_in_place();
    }

    /// Multiplies the values by `factors`: one for each sample type, or one for all.
    ///
    /// What rounding takes from one value goes to the next, so each is within 1 of exact, and so is each total.
    /// Samples that come to zero go.
    ///
    /// # Errors
    ///
    /// If a factor is not finite, or their number is wrong. The profile is then unchanged.
    pub fn scale(&mut self, factors: &[f64]) -> Result<()> {
        let columns = self.columns();
        if factors.len() != 1 && factors.len() != columns || !factors.iter().all(|factor| factor.is_finite()) {
            return Err(Error::invalid(format!("{} cannot be scaled by {factors:?}", self.header.type_list())));
        }
        let samples = &mut self.samples;
        let ranges: Vec<_> = samples.log.ranges(samples.labels.len()).collect();
        for (column, &factor) in factors.iter().cycle().take(columns).enumerate() {
            let mut scaler = Scaler { factor, carried: 0.0 };
            for (sum, entries) in samples.values.iter_mut().skip(column).step_by(columns).zip(&ranges) {
                let mut total = if entries.is_empty() { scaler.scale(*sum) } else { 0 };
                for entry in entries.clone() {
                    let value = &mut samples.log.values[entry * columns + column];
                    let scaled = scaler.scale(*value);
                    (*value, total) = (clamp(scaled), total.saturating_add(scaled));
                }
                *sum = saturate(total, &mut self.diagnostics);
            }
        }
        self.compact_in_place();
        Ok(())
    }

    /// Keeps the sample types whose `(type, unit)` `keep` accepts. Samples that are then all zero go.
    ///
    /// If `cpu` goes and `samples` stays, the period stays only if the two multiply to the CPU time that went.
    ///
    /// # Errors
    ///
    /// If it accepts none. The profile is then unchanged.
    pub fn retain_sample_types(&mut self, keep: impl FnMut((&str, &str)) -> bool) -> Result<()> {
        let kept: Vec<bool> = self.sample_types().map(keep).collect();
        if !kept.contains(&true) {
            return Err(Error::invalid(format!("none of the sample types {} would be left", self.header.type_list())));
        }
        if let (Some(counts), Some(cpu)) = (self.header.counts_column(), self.header.cpu_column())
            && kept[counts]
            && !kept[cpu]
            && self.period_misstates_cpu_time()
        {
            self.header.set_period_to_one_sample();
        }
        for values in [&mut self.samples.values, &mut self.samples.log.values] {
            let mut flags = kept.iter().cycle();
            values.retain(|_| flags.next() == Some(&true));
        }
        let types = self.header.sample_types.iter().zip(kept).filter(|&(_, kept)| kept);
        let types: Vec<ValueType> = types.map(|(own, _)| own.clone()).collect();
        self.header.set_sample_types(types);
        self.compact_in_place();
        Ok(())
    }

    /// Whether `samples` times the period is over 1% away from `cpu`, as when it also counts another event, or comes
    /// from runs at several rates.
    pub(crate) fn period_misstates_cpu_time(&self) -> bool {
        let (Some(counts), Some(cpu)) = (self.header.counts_column(), self.header.cpu_column()) else { return false };
        let (mut total, mut error) = (0.0, 0.0);
        for values in self.samples.values.chunks(self.columns()) {
            total += (values[cpu] as f64).abs();
            error += (values[counts] as f64 * self.header.period as f64 - values[cpu] as f64).abs();
        }
        error > total / 100.0
    }
}

struct Scaler {
    factor: f64,
    /// What rounding has left out so far.
    carried: f64,
}

impl Scaler {
    fn scale(&mut self, value: i64) -> i128 {
        // An `f64` cannot hold every `i64`, so a whole factor is applied as an integer.
        if value == 0 || self.factor.fract() == 0.0 {
            return i128::from(value).saturating_mul(self.factor as i128);
        }
        let exact = value as f64 * self.factor + self.carried;
        self.carried = exact - exact.round();
        exact.round() as i128
    }
}
