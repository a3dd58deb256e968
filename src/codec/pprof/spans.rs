//! pprof has no links, so a sample is written once for each of its spans, with the ids as hex labels.

use crate::Profile;
use crate::link::{SPAN_ID_KEY, TRACE_ID_KEY};
use crate::profile::LabelRow;
use crate::profile::log::clamp;
use crate::util::intern::Strings;

/// The part of one sample that was taken in one span.
pub(super) struct SpanRow {
    pub sample: u32,
    /// The strings of the trace's id and the span's; 0 for an id that is all zeros.
    ids: [u32; 2],
}

/// The samples as pprof has them.
pub(super) struct SpanRows {
    pub rows: Vec<SpanRow>,
    /// One for each sample type of each row.
    pub values: Vec<i64>,
    /// The strings to append to the profile's string table: the ids, and the two label keys if it lacks them.
    /// Entry 0 is empty, and is not appended.
    pub strings: Strings,
    /// The string numbers of `trace_id` and `span_id`.
    keys: [u32; 2],
}

impl SpanRows {
    /// `None` if the profile has no links.
    pub fn of(profile: &Profile) -> Option<Self> {
        let (log, known, columns) = (&profile.samples.log, &profile.symbols.strings, profile.columns());
        if !log.has_links() {
            return None;
        }
        let (mut rows, mut values, mut strings, mut order) = (Vec::new(), Vec::new(), Strings::default(), Vec::new());
        let mut text = |text: &str| known.len() as u32 - 1 + strings.intern(text);
        let keys = [TRACE_ID_KEY, SPAN_ID_KEY].map(|key| profile.label_key(key).unwrap_or_else(|| text(key)));
        let mut id =
            |bytes: &[u8]| if bytes.iter().all(|&byte| byte == 0) { 0 } else { text(hex(bytes, &mut [0; 32])) };
        for (entries, sample) in log.ranges(profile.samples.labels.len()).zip(0..) {
            if entries.is_empty() {
                rows.push(SpanRow { sample, ids: [0; 2] });
                values.extend_from_slice(profile.values(sample));
            }
            for group in log.by_link(entries, &mut order) {
                let (link, start) = (log.entries[group[0]].link, values.len());
                values.extend((0..columns).map(|column| clamp(log.sum(group, column, columns))));
                match values[start..].iter().all(|&value| value == 0) {
                    true => values.truncate(start),
                    false => rows.push(SpanRow { sample, ids: [id(&link.trace_id()), id(&link.span_id())] }),
                }
            }
        }
        Some(Self { rows, values, strings, keys })
    }

    /// The labels of a row whose sample has the labels `own`. A link replaces those that have its keys.
    pub fn labels(&self, row: &SpanRow, own: impl Iterator<Item = LabelRow>) -> impl Iterator<Item = LabelRow> {
        let ids = self.keys.into_iter().zip(row.ids).filter(|&(_, text)| text != 0);
        let replaced = ids.clone();
        own.filter(move |label| replaced.clone().all(|(key, _)| key != label.key))
            .chain(ids.map(|(key, text)| LabelRow { key, text, ..LabelRow::default() }))
    }
}

fn hex<'a>(bytes: &[u8], digits: &'a mut [u8; 32]) -> &'a str {
    for (pair, byte) in digits.chunks_exact_mut(2).zip(bytes) {
        pair.copy_from_slice(&[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
    }
    std::str::from_utf8(&digits[..2 * bytes.len()]).unwrap_or_default()
}
