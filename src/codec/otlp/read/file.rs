//! Reads a file, which is one message or the output of the collector's file exporter.
//!
//! The exporter writes each message behind its length, as 4 big-endian bytes. Each has a dictionary of its own, and may
//! have other sample types than the one before.

use super::headers::widen_span;
use super::message;
use super::period::PeriodChoice;
use super::samples::LinkForm;
use crate::codec::allowance::Allowance;
use crate::codec::length_prefix::{LENGTH_PREFIX_BYTES, ZSTD_MAGIC, has_length_prefix};
use crate::profile::{Header, ValueType};
use crate::util::intern::Interner;
use crate::{Error, ErrorKind, Merger, Profile, Result};
use std::io::Read;

pub(in crate::codec) fn read(input: &mut dyn Read, allowance: &Allowance, link_form: LinkForm) -> Result<Profile> {
    let mut head = Vec::new();
    input.take(2 * LENGTH_PREFIX_BYTES as u64).read_to_end(&mut head)?;
    let mut input = head.as_slice().chain(input);
    let unsupported = |what| Error::new(ErrorKind::Unsupported, format!("this is {what}"));
    match head.get(LENGTH_PREFIX_BYTES..).filter(|_| has_length_prefix(&head)) {
        None if head.starts_with(b"{") => Err(unsupported("OTLP as JSON; give the file exporter `format: proto`")),
        None => message::read(&mut input, allowance, link_form),
        Some(ZSTD_MAGIC) => Err(unsupported("compressed by the collector's file exporter; turn its `compression` off")),
        Some(_) => read_prefixed(&mut input, allowance, link_form),
    }
}

fn read_prefixed(input: &mut dyn Read, allowance: &Allowance, link_form: LinkForm) -> Result<Profile> {
    let mut sum = MessageSum::default();
    for number in 0u64.. {
        let place = |error: Error| error.at(format_args!("message {number}"));
        let cut_short = || place(Error::malformed("the file is cut short"));
        let mut prefix = Vec::new();
        if input.take(LENGTH_PREFIX_BYTES as u64).read_to_end(&mut prefix)? == 0 {
            break;
        }
        let len = u32::from_be_bytes(prefix.try_into().map_err(|_| cut_short())?);
        if len > 0 {
            let mut body = input.take(len.into());
            let profile = message::read(&mut body, allowance, link_form).map_err(place)?;
            if body.limit() > 0 {
                return Err(cut_short());
            }
            sum.add(&profile)?;
        }
    }
    sum.finish(allowance)
}

/// The messages so far. Those with the same sample types are merged at once, so memory follows the result.
#[derive(Default)]
struct MessageSum {
    /// Only its time and duration are used.
    span: Header,
    period: PeriodChoice,
    /// The distinct lists of sample types.
    type_lists: Interner<Vec<(String, String)>>,
    /// One for each of `type_lists`.
    mergers: Vec<Merger>,
}

impl MessageSum {
    fn add(&mut self, profile: &Profile) -> Result<()> {
        let own = &profile.header;
        self.period.offer(own.period_type.as_ref().map(ValueType::pair), own.period);
        widen_span(&mut self.span, own.time_nanos, own.duration_nanos);
        let list = self.type_lists.intern(profile.sample_types().map(|(a, b)| (a.into(), b.into())).collect()) as usize;
        self.mergers.resize_with(self.type_lists.len(), Merger::new);
        self.mergers[list].add(profile)
    }

    fn finish(self, allowance: &Allowance) -> Result<Profile> {
        // A column is a sample type, and how many earlier columns of the same message have that type.
        let mut columns = Interner::default();
        let mut places = Vec::new();
        for list in self.type_lists.iter() {
            let mut earlier = foldhash::HashMap::<_, u32>::default();
            let place = |own| columns.intern((own, *earlier.entry(own).and_modify(|count| *count += 1).or_default()));
            places.push(Vec::from_iter(list.iter().map(place)));
        }
        let types = Vec::from_iter(columns.iter().map(|((name, unit), _)| ValueType::from((&**name, &**unit))));
        let mut all = Merger::new();
        for (merger, places) in self.mergers.into_iter().zip(places) {
            let mut part = merger.finish()?;
            // A merger's values take 16 bytes.
            let rows = 1 + part.samples.labels.len() + part.samples.log.entries.len();
            allowance.take(rows.saturating_mul(24 * types.len()))?;
            for values in [&mut part.samples.values, &mut part.samples.log.values] {
                *values = spread(values, &places, types.len());
            }
            part.header.sample_types.clone_from(&types);
            // Viewers show the first type, and pprof would show the last.
            if part.header.default_sample_type.is_empty() && places.len() < types.len() {
                part.header.default_sample_type.clone_from(&types[0].name);
            }
            all.add(&part)?;
        }
        let mut profile = all.finish()?;
        (profile.header.time_nanos, profile.header.duration_nanos) = (self.span.time_nanos, self.span.duration_nanos);
        self.period.apply(&mut profile.header);
        Ok(profile)
    }
}

/// Widens rows of values to `columns`. The values of a row go to `places`, and the other columns get 0.
fn spread(values: &[i64], places: &[u32], columns: usize) -> Vec<i64> {
    let mut wide = Vec::new();
    for row in values.chunks(places.len().max(1)) {
        let start = wide.len();
        wide.resize(start + columns, 0);
        row.iter().zip(places).for_each(|(&value, &place)| wide[start + place as usize] = value);
    }
    wide
}
