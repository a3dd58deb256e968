//! Rewrites what Pyroscope would refuse, drop or misread.

use crate::placeholder::Placeholder;
use crate::profile::sample_type::pyroscope_spelling;
use crate::profile::{Header, LOGICAL_KEY, LabelRow};
use crate::util::intern::Strings;
use crate::{Error, ErrorKind, Frame, Profile, Result};
use foldhash::HashMap;
use smallvec::SmallVec;

/// A series may have 30 labels. The others are left to the upload and the server.
const MAX_LABELS: usize = 20;
const MAX_KEY_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 2048;

pub(super) fn adapt(profile: &mut Profile) -> Result<()> {
    if profile.samples.values.iter().chain(&profile.samples.log.values).any(|&value| value < 0) {
        return Err(Error::new(ErrorKind::Unsupported, "Pyroscope drops negative values, such as those of a diff"));
    }
    adapt_header(&mut profile.header);
    adapt_labels(profile);
    // It files a whole profile under one time, and refuses an OTLP sample that has a value for each of several.
    profile.samples.log.entries.iter_mut().for_each(|entry| entry.time = 0);

    let null = profile.lines.push([profile.symbols.line(&Frame::new("0x0"))]);
    for row in profile.locations.iter_mut().filter(|row| row.address == 0 && profile.lines[row.lines].is_empty()) {
        row.lines = null;
    }
    let no_stack = [profile.push_placeholder(Placeholder::NoStack.name())];
    for stack in std::mem::take(&mut profile.samples.stacks).iter() {
        profile.samples.stacks.push(if stack.is_empty() { &no_stack } else { stack }.iter().copied());
    }
    Ok(())
}

/// It names an OTLP profile after its period type, and refuses one without that or without a period.
fn adapt_header(header: &mut Header) {
    // A made-up period of CPU time would be multiplied by the counts.
    let would_be_multiplied = header.period <= 0 && header.has_cpu_time_only_as_counts();
    if would_be_multiplied || header.period_type.as_ref().is_none_or(|own| own.name.is_empty()) {
        header.period_type = header.sample_types.last().cloned();
    }
    header.period = header.period.max(1);
    header.is_for_pyroscope = true;
    for own in header.sample_types.iter_mut().chain(&mut header.period_type) {
        (own.name, own.unit) = (plain_name(&own.name, &[]), pyroscope_spelling(&own.unit));
    }
    if !header.default_sample_type.is_empty() {
        header.default_sample_type = plain_name(&header.default_sample_type, &[]);
    }
}

/// It takes text labels only, one for each key, and makes a series of each combination of values.
fn adapt_labels(profile: &mut Profile) {
    let mut has_too_many = false;
    // For each key, the one that is written, and the one that the server makes of that: it reads a `.` as `_`.
    let mut new_keys = HashMap::<u32, [u32; 2]>::default();
    profile.change_label_sets(|profile, set| {
        let (strings, mut seen) = (&mut profile.symbols.strings, SmallVec::<[u32; MAX_LABELS]>::new());
        set.retain(|label| !is_measurement(label, strings) && &strings[label.key] != LOGICAL_KEY);
        // The service's name must not be the one that is left out.
        if set.len() > MAX_LABELS {
            set.sort_by_key(|label| !matches!(&strings[label.key], "service.name" | "service_name"));
        }
        set.retain_mut(|label| {
            let [key, series_key] = *new_keys.entry(label.key).or_insert_with(|| {
                [&['.'][..], &[]].map(|also| plain_name(&strings[label.key], also)).map(|name| strings.intern(&name))
            });
            if seen.len() == MAX_LABELS || seen.contains(&series_key) {
                has_too_many = true;
                return false;
            }
            seen.push(series_key);
            *label = LabelRow { key, text: text_value(label, strings), ..LabelRow::default() };
            true
        });
    });
    if has_too_many {
        let note = format!("labels were left out: Pyroscope takes one for each key, and {MAX_LABELS} for each sample");
        profile.diagnostics.notes.push(note);
    }
}

fn text_value(label: &LabelRow, strings: &mut Strings) -> u32 {
    let text = match &strings[label.text] {
        _ if label.is_number() => label.number.to_string(),
        text if text.len() <= MAX_VALUE_BYTES => return label.text,
        text => text[..(0..=MAX_VALUE_BYTES).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0)].to_owned(),
    };
    strings.intern(&text)
}

/// Whether a label is a size or a duration, and not an id. Go's heap profiles give their sizes no unit.
fn is_measurement(label: &LabelRow, strings: &Strings) -> bool {
    let is_size_key = matches!(&strings[label.key], "bytes" | "request" | "alignment");
    label.is_number() && (!matches!(&strings[label.unit], "" | "count") || is_size_key && label.unit == 0)
}

/// A name of ASCII letters, digits, `_` and `also`, which does not start with a digit.
fn plain_name(name: &str, also: &[char]) -> String {
    let start = name.chars().next().is_none_or(|first| first.is_ascii_digit()).then_some('_');
    let rest = name.chars().map(|own| if own.is_ascii_alphanumeric() || also.contains(&own) { own } else { '_' });
    start.into_iter().chain(rest).take(MAX_KEY_BYTES).collect()
}
