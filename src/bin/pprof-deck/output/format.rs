//! The output formats: each has a variant, a row in `Format::traits` and an arm in `Format::write`.

use super::destination::Destination;
use crate::args::Common;
use crate::choose::Choosing;
use crate::failure::{Failure, Result};
use crate::view::{View, sample_index};
use clap::ValueEnum;
use pprof_deck::report::{self, FlameGraphOptions, Grouping};
use pprof_deck::{OtlpRevision, Profile, WriteOptions};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// Gzipped profile.proto
    Pprof,
    /// OpenTelemetry's profiles 1.10, as the body of an export request (.otlp, .otlp.gz)
    Otlp,
    /// A line for each stack, for flame graph tools (.folded, .collapsed)
    Folded,
    /// Every sample with its labels, files and lines (.txt, .text)
    Text,
    /// A flame graph for a browser (.svg)
    Svg,
}

pub struct FormatTraits {
    /// The endings of an output's name that choose it.
    endings: &'static [&'static str],
    /// Whether it is a whole profile in protobuf. Such output may be gzipped, may replace an input that is a profile,
    /// and does not go to a terminal.
    pub is_protobuf: bool,
    pub sample_types: SampleTypes,
}

/// Which of a profile's sample types a format holds.
#[derive(Clone, Copy, PartialEq)]
pub enum SampleTypes {
    All,
    /// All, unless `--sample-type` names one.
    AllOrChosen,
    /// One. Such a format is a view, and hides frames by itself.
    One,
}

/// What the formats need to know of the command line.
pub struct FormatSettings<'a> {
    pub choosing: &'a Choosing,
    pub common: &'a Common,
    pub sample_type: Option<&'a str>,
    pub full_names: bool,
    pub all_frames: bool,
    pub mark_inlined: bool,
    /// Whether the output's name ends in `.gz`.
    pub is_gzipped: bool,
    /// Whether the profile is a diff, even if nothing in it shrank.
    pub is_difference: bool,
    /// The names of the inputs.
    pub title: String,
}

impl Format {
    pub fn traits(self) -> FormatTraits {
        let (endings, is_protobuf, sample_types): (&[&str], _, _) = match self {
            Self::Pprof => (&[], true, SampleTypes::All),
            Self::Otlp => (&["otlp"], true, SampleTypes::AllOrChosen),
            Self::Folded => (&["folded", "collapsed"], false, SampleTypes::One),
            Self::Text => (&["txt", "text"], false, SampleTypes::All),
            Self::Svg => (&["svg"], false, SampleTypes::One),
        };
        FormatTraits { endings, is_protobuf, sample_types }
    }

    pub fn write(self, profile: &Profile, settings: &FormatSettings<'_>, destination: &Destination) -> Result<()> {
        let options = WriteOptions::new().with_threads(settings.common.threads());
        match self {
            Self::Pprof => destination.write(|out| profile.write_with(out, &options)),
            Self::Otlp => {
                let options = if settings.is_gzipped { options } else { options.with_gzip_level(None) };
                destination.write(|out| profile.write_otlp(out, OtlpRevision::V1_10, &options))
            }
            Self::Folded => {
                let FormatSettings { sample_type, mark_inlined, .. } = *settings;
                let view = View { sample_type, grouping: Grouping::Address, inline_marks: mark_inlined };
                let report = view.report(profile, settings.choosing, settings.common)?;
                destination.write(|out| report.write_folded(out))
            }
            Self::Text => destination.write(|out| report::write_text(profile, out)),
            Self::Svg => {
                // It is drawn first, since a profile that cannot be drawn is no fault of the output file.
                let svg = flame_graph(profile, settings)?;
                destination.write(|out| Ok(out.write_all(&svg)?))
            }
        }
    }

    /// The format that an output's name asks for. Any unknown ending means pprof.
    pub fn of_name(path: &Path) -> Result<Self> {
        let plain = if is_gzipped(path) { Path::new(path.file_stem().unwrap_or_default()) } else { path };
        let has_ending = |format: &&Self| format.traits().endings.iter().any(|ending| ends_in(plain, ending));
        let format = *Self::value_variants().iter().find(has_ending).unwrap_or(&Self::Pprof);
        if is_gzipped(path) && !format.traits().is_protobuf {
            return Err(Failure::Usage("only pprof and OTLP are written gzipped; pipe the others through gzip".into()));
        }
        Ok(format)
    }
}

pub fn is_gzipped(path: &Path) -> bool {
    ends_in(path, "gz")
}

fn ends_in(path: &Path, ending: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.rsplit_once('.').is_some_and(|(_, own)| own.eq_ignore_ascii_case(ending))
}

fn flame_graph(profile: &Profile, settings: &FormatSettings<'_>) -> Result<Vec<u8>> {
    let options = FlameGraphOptions::new().with_title(&settings.title).with_difference(settings.is_difference);
    let options = options.with_full_names(settings.full_names).with_all_frames(settings.all_frames);
    let mut options = settings.choosing.hide.iter().fold(options, FlameGraphOptions::with_hidden);
    if let Some(name) = settings.sample_type {
        sample_index(profile, name)?;
        options = options.with_sample_type(name);
    }
    let mut svg = Vec::new();
    report::write_flame_graph(profile, &mut svg, &options)?;
    Ok(svg)
}
