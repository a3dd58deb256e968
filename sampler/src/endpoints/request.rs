//! Which profile a request asks for, and in which format.

use pprof_deck::{Error, ErrorKind, Result};
use std::ops::RangeInclusive;
use std::time::Duration;

const SECONDS: RangeInclusive<f64> = 0.001..=600.0;
const HERTZ: RangeInclusive<u32> = 1..=1000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProfileKind {
    Cpu,
    Wall,
    #[cfg(feature = "tracing")]
    Wait,
    Heap,
    Allocs,
}

/// Each profile's name in a path, and what it shows.
pub(super) const PROFILES: &[(&str, ProfileKind, &str)] = &[
    ("profile", ProfileKind::Cpu, "CPU time"),
    ("wall", ProfileKind::Wall, "The time of every thread, running or blocked"),
    #[cfg(feature = "tracing")]
    ("wait", ProfileKind::Wait, "The time that spans wait between polls"),
    ("heap", ProfileKind::Heap, "Memory in use"),
    ("allocs", ProfileKind::Allocs, "All memory that was allocated"),
];

#[derive(Clone, Copy)]
pub(super) enum Format {
    Pprof,
    Text,
    #[cfg(feature = "flamegraph")]
    Svg,
    #[cfg(feature = "otlp")]
    Otlp,
}

pub(super) const FORMATS: &[(&str, Format)] = &[
    #[cfg(feature = "flamegraph")]
    ("svg", Format::Svg),
    ("pprof", Format::Pprof),
    #[cfg(feature = "otlp")]
    ("otlp", Format::Otlp),
    ("text", Format::Text),
];

pub(super) struct ProfileRequest {
    pub kind: ProfileKind,
    pub duration: Option<Duration>,
    pub hertz: u32,
    pub format: Format,
}

impl ProfileRequest {
    /// `name` is the last part of the path.
    pub fn parse(name: &str, query: &str) -> Result<Self> {
        let &(_, kind, _) = PROFILES.iter().find(|profile| profile.0 == name).ok_or_else(|| {
            let known = list(PROFILES.iter().map(|profile| profile.0));
            Error::new(ErrorKind::NotFound, format!("there is no profile {name:?}; there are {known}"))
        })?;
        let mut request = Self { kind, duration: None, hertz: 100, format: Format::Pprof };
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            request
                .set(key, value)
                .map_err(|why| Error::new(ErrorKind::InvalidArgument, format!("{parameter:?}: {why}")))?;
        }
        Ok(request)
    }

    fn set(&mut self, key: &str, value: &str) -> std::result::Result<(), String> {
        match key {
            "seconds" => self.duration = Some(Duration::from_secs_f64(number(value, SECONDS)?)),
            "hz" if matches!(self.kind, ProfileKind::Cpu | ProfileKind::Wall) => self.hertz = number(value, HERTZ)?,
            "format" => {
                let format = FORMATS.iter().find(|format| format.0 == value);
                self.format = format.ok_or_else(|| format!("this build has {}", list(FORMATS.iter().map(|f| f.0))))?.1;
            }
            // Go's way to ask for text.
            "debug" => {
                if number(value, 0..=2)? > 0 {
                    self.format = Format::Text;
                }
            }
            // Go collects its garbage first, and we have none.
            "gc" => _ = number(value, 0..=1)?,
            _ => return Err("the parameters are seconds, format, and for profile and wall, hz".into()),
        }
        Ok(())
    }
}

fn number<T>(text: &str, range: RangeInclusive<T>) -> std::result::Result<T, String>
where
    T: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("it must be a number from {} to {}", range.start(), range.end()))
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.collect::<Vec<_>>().join(", ")
}
