//! Writes the result in the format that was asked for, and sums it up.

use crate::args::{Backend, Common, Format, Writing};
use crate::destination::Destination;
use crate::failure::{Failure, Result, tell};
use crate::flame;
use crate::progress::Progress;
use crate::quantity::quantity;
use pprof_deck::report::{self, Report, ReportOptions};
use pprof_deck::{Budget, ErrorKind, Profile, WriteOptions};
use std::path::{Path, PathBuf};

pub struct Output<'a> {
    writing: &'a Writing,
    common: &'a Common,
    path: &'a Path,
    format: Format,
    destination: Destination,
}

impl<'a> Output<'a> {
    /// Checks the arguments, before any input is read.
    pub fn new(writing: &'a Writing, inputs: &[&PathBuf], common: &'a Common) -> Result<Self> {
        let path = writing.output.as_deref().unwrap_or(Path::new("-"));
        let format = writing.format.map_or_else(|| guess_format(path), Ok)?;
        let narrowed = writing.sample_type.is_some() || !writing.hide.is_empty();
        if narrowed && matches!(format, Format::Pprof | Format::Text) {
            let message = "--sample-type and --hide are for folded and svg; pprof and text hold everything";
            return Err(Failure::Usage(message.into()));
        }
        let destination = Destination::new(path).map_err(|error| Failure::at(path, error))?;
        if format == Format::Pprof && destination.is_terminal() {
            let message = "pprof is binary, and the output is a terminal; name a file with -o, or pass --format text";
            return Err(Failure::Usage(message.into()));
        }
        if format != Format::Pprof && inputs.iter().any(|input| destination.replaces(input)) {
            let message = format!("{path:?} is also an input, and only pprof could be read again; name another file");
            return Err(Failure::Usage(message));
        }
        let path = if path == Path::new("-") { Path::new("standard output") } else { path };
        Ok(Self { writing, common, path, format, destination })
    }

    pub fn write(&self, mut profile: Profile) -> Result<()> {
        // A bar would run into output on the same terminal.
        let progress = (!self.destination.is_terminal()).then(|| Progress::new(self.common));
        progress.iter().for_each(|progress| progress.step("writing"));
        if let Some(budget) = self.budget() {
            profile = profile.fit(&budget)?;
        }
        let report = |marks| report_of(&profile, self.writing.sample_type.as_deref(), &self.writing.hide, marks);
        let written = match self.format {
            Format::Pprof => {
                let options = WriteOptions::new().with_threads(self.common.threads());
                self.destination.write(|out| profile.write_with(out, &options))
            }
            Format::Text => self.destination.write(|out| report::write_text(&profile, out)),
            Format::Folded => {
                let report = report(self.writing.mark_inlined)?;
                self.destination.write(|out| report.write_folded(out))
            }
            Format::Svg => {
                let report = report(true)?;
                self.destination.write(|out| Ok(flame::write(&report, out)?))
            }
        };
        drop(progress);
        written.map_err(|error| Failure::at(self.path, error))?;
        summarize(&profile, self.common);
        // The process is about to end, which frees memory faster than destructors do.
        std::mem::forget(profile);
        Ok(())
    }

    fn budget(&self) -> Option<Budget> {
        let Writing { budget, max_samples, max_bytes, .. } = *self.writing;
        let mut limits = budget.map(|Backend::Pyroscope| Budget::pyroscope());
        if let Some(samples) = max_samples {
            limits = Some(limits.unwrap_or_default().with_max_samples(samples.get()));
        }
        if let Some(bytes) = max_bytes {
            limits = Some(limits.unwrap_or_default().with_max_bytes(bytes.get()));
        }
        limits
    }
}

fn guess_format(path: &Path) -> Result<Format> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let plain = name.strip_suffix(".gz");
    let format = match plain.unwrap_or(&name).rsplit_once('.') {
        Some((_, "svg")) => Format::Svg,
        Some((_, "folded" | "collapsed")) => Format::Folded,
        Some((_, "txt" | "text")) => Format::Text,
        _ => return Ok(Format::Pprof),
    };
    let only_pprof = || Failure::Usage("only pprof is written gzipped; pipe the others through gzip".into());
    plain.is_none().then_some(format).ok_or_else(only_pprof)
}

pub fn report_of(profile: &Profile, sample_type: Option<&str>, hide: &[String], inline_marks: bool) -> Result<Report> {
    let options = hide.iter().fold(ReportOptions::new().with_inline_marks(inline_marks), ReportOptions::with_hidden);
    let options = sample_type.into_iter().fold(options, ReportOptions::with_sample_type);
    Report::new(profile, &options).map_err(|error| match error.kind() {
        ErrorKind::InvalidArgument if sample_type.is_some() => Failure::Usage(format!("--sample-type: {error}")),
        _ => error.into(),
    })
}

/// Says on standard error what the profile holds, and what stayed without a name.
pub fn summarize(profile: &Profile, common: &Common) {
    const MAX_TOTALS: usize = 8;
    if common.quiet {
        return;
    }
    let totals = profile.sample_types().zip(profile.totals()).take(MAX_TOTALS);
    let totals =
        totals.map(|((name, unit), total)| format!("{} {}", quantity(total.into(), unit), name.escape_debug()));
    let stacks = profile.samples().len();
    let plural = if stacks == 1 { "" } else { "s" };
    tell(format_args!("{} in {stacks} distinct stack{plural}", totals.collect::<Vec<_>>().join(", ")));
    match common.verbose {
        true => tell(format_args!("{:#}", profile.diagnostics())),
        false => profile.diagnostics().to_string().lines().for_each(|line| match line.split_once("; looked for ") {
            Some((what, _)) => tell(format_args!("{what}; --verbose says where it looked")),
            None => tell(line),
        }),
    }
}
