//! The options that choose samples and reshape their stacks.

use crate::failure::{Failure, Result};
use clap::Args;
use pprof_deck::{Error, ErrorKind, LabelValue, Profile, SampleView};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

#[derive(Args)]
#[command(next_help_heading = "Choosing")]
pub struct Choosing {
    /// Keep samples with this label, such as process=nginx; repeat it for other values, or for more keys
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Keep stacks that have a function whose name contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    focus: Vec<String>,
    /// Leave out stacks that have a function whose name contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    ignore: Vec<String>,
    /// Keep samples from this long after the start of a recording
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    from: Option<Duration>,
    /// Keep samples until this long after the start of a recording
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    to: Option<Duration>,
    /// Count functions whose names contain this, such as an allocator's, towards their callers; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub hide: Vec<String>,
    /// Count inlined calls towards the function that they were inlined into
    #[arg(long)]
    no_inline: bool,
    /// Put these labels' values at the root of each stack, the first outermost
    #[arg(long, value_name = "KEY,…", value_delimiter = ',')]
    root_label: Vec<String>,
    /// Remove this label, so that samples that differ only in it add up; may be a list, or repeated
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    pub drop_label: Vec<String>,
}

impl Choosing {
    pub fn check(&self) -> Result<()> {
        match self.to.is_some_and(|to| to <= self.from.unwrap_or_default()) {
            true => Err(Failure::Usage("--to must be later than --from, which is 0 unless given".into())),
            false => Ok(()),
        }
    }

    pub fn needs_times(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn needs_names(&self) -> bool {
        !(self.focus.is_empty() && self.ignore.is_empty() && self.hide.is_empty()) || self.no_inline
    }

    /// Applies `--from`, `--to` and `--label` to the input called `name`. Returns what the user should be told.
    pub fn choose_samples(&self, profile: &mut Profile, name: &Path) -> Result<Vec<String>> {
        let had_samples = profile.samples().len() > 0;
        let mut notes = Vec::new();
        if had_samples {
            let keys = self.root_label.iter().chain(&self.drop_label).map(|key| missing_label(profile, key, None));
            let values = self.label.iter().map(|(key, value)| missing_label(profile, key, Some(value)));
            notes.extend(keys.chain(values).flatten());
        }
        if had_samples && self.needs_times() {
            let length = self.keep_window(profile).map_err(|error| Failure::at(name, error))?;
            if profile.samples().len() == 0 {
                notes.push(format!("no sample is between --from and --to; the last is at {length:.3?}"));
            }
        }
        if !self.label.is_empty() {
            profile.retain_samples(|sample| {
                let has_a_wanted_value = |key: &str| {
                    let mut wanted = self.label.iter().filter(|(other, _)| other == key);
                    wanted.any(|(_, value)| has_label(&sample, key, Some(value)))
                };
                self.label.iter().all(|(key, _)| has_a_wanted_value(key))
            });
        }
        Ok(notes)
    }

    /// Returns how long after the start the last sample was.
    fn keep_window(&self, profile: &mut Profile) -> pprof_deck::Result<Duration> {
        let times = || profile.samples().flat_map(|sample| sample.occurrences()).filter_map(|one| one.time());
        let Some((first, last)) = times().min().zip(times().max()) else {
            let message =
                "its samples have no times; --from and --to need a recording, its `perf script` text, or OTLP";
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let stated = profile.start_time().and_then(|start| start.duration_since(UNIX_EPOCH).ok());
        let start = stated.map_or(first, |stated| nanos(stated).min(first));
        let at = |offset: Duration| start.saturating_add(nanos(offset));
        profile.retain_time(self.from.map_or(start, at)..self.to.map_or(u64::MAX, at));
        Ok(Duration::from_nanos(last - start))
    }

    /// Applies the other options, but for `--hide`. Returns what the user should be told.
    pub fn shape_stacks(&self, profile: &mut Profile) -> Option<String> {
        let had_samples = profile.samples().len() > 0;
        if !self.focus.is_empty() {
            profile.focus(&self.focus);
        }
        if !self.ignore.is_empty() {
            profile.ignore(&self.ignore);
        }
        if self.no_inline {
            profile.retain_frames(|frame| !frame.is_inlined());
        }
        if !self.root_label.is_empty() {
            profile.labels_to_frames(&self.root_label);
        }
        // The frame of a label is known by its key, so a root's label stays until `--hide` has been applied.
        drop_labels(profile, self.drop_label.iter().filter(|key| !self.root_label.contains(key)));
        (had_samples && profile.samples().len() == 0).then(|| "--focus and --ignore leave no sample".into())
    }

    /// Applies `--hide` to a profile that is written whole. A report hides frames by itself.
    pub fn hide_frames(&self, profile: &mut Profile) {
        if !self.hide.is_empty() {
            profile.hide(&self.hide);
        }
        drop_labels(profile, self.drop_label.iter().filter(|key| self.root_label.contains(key)));
    }
}

fn drop_labels<'a>(profile: &mut Profile, keys: impl Iterator<Item = &'a String>) {
    let keys: Vec<_> = keys.collect();
    if !keys.is_empty() {
        profile.map_labels(|labels| keys.iter().fold(labels.clone(), |rest, key| rest.without(key)));
    }
}

pub fn parse_label(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn parse_seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("it must be a number of seconds, such as 2.5")
}

/// Whether the sample has this label. Without `value`, any value will do.
fn has_label(sample: &SampleView<'_>, key: &str, value: Option<&str>) -> bool {
    sample.labels().filter(|(own, _)| *own == key).any(|(_, own)| match (own, value) {
        (_, None) => true,
        (LabelValue::Text(text), Some(value)) => text == value,
        (LabelValue::Number(number, _), Some(value)) => value.parse() == Ok(number),
        _ => false,
    })
}

/// Says so if no sample has this label, since it is then likely to be mistyped.
pub fn missing_label(profile: &Profile, key: &str, value: Option<&str>) -> Option<String> {
    const KEYS_SHOWN: usize = 12;
    let is_there = |value| profile.samples().any(|sample| has_label(&sample, key, value));
    if is_there(value) {
        return None;
    }
    if let Some(value) = value.filter(|_| is_there(None)) {
        return Some(format!("no sample has the label {key}={value}; `top --by label:{key}` lists the values"));
    }
    let keys = profile.samples().flat_map(|sample| sample.labels()).map(|(key, _)| key);
    let keys: std::collections::BTreeSet<_> = keys.filter(|key| !key.starts_with("pprof_deck::")).collect();
    let keys: Vec<_> = keys.iter().take(KEYS_SHOWN).map(|key| key.escape_debug().to_string()).collect();
    let known = if keys.is_empty() { "there are no labels".into() } else { format!("there are {}", keys.join(", ")) };
    Some(format!("no sample has the label {key}; {known}"))
}
