//! Writes the result in the format that was asked for, and sums it up.

use crate::args::{Backend, Common, Format, Writing};
use crate::choose::Choosing;
use crate::destination::Destination;
use crate::failure::{Failure, Result};
use crate::input::input_name;
use crate::progress::Progress;
use crate::summary::{note, summarize};
use crate::view::{View, sample_index};
use pprof_deck::report::{self, FlameGraphOptions, Grouping};
use pprof_deck::{Budget, OtlpRevision, Profile, WriteOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Endings that promise something other than the pprof that they get.
const MISLEADING_ENDINGS: &str = "html htm xhtml json jsonl xml yaml yml csv tsv md log png jpg jpeg gif webp pdf ps \
    dot gv svgz speedscope cpuprofile jfr otlp fold stacks flame flamegraph zip zst xz";

pub struct Output<'a> {
    writing: &'a Writing,
    choosing: &'a Choosing,
    common: &'a Common,
    inputs: &'a [&'a PathBuf],
    is_difference: bool,
    path: &'a Path,
    format: Format,
    destination: Destination,
}

impl<'a> Output<'a> {
    /// Checks the arguments, before any input is read.
    pub fn new(
        writing: &'a Writing,
        choosing: &'a Choosing,
        inputs: &'a [&PathBuf],
        common: &'a Common,
    ) -> Result<Self> {
        let path = writing.output.as_deref().unwrap_or(Path::new("-"));
        let format = writing.format.map_or_else(|| guess_format(path, common), Ok)?;
        let is_binary = matches!(format, Format::Pprof | Format::Otlp);
        if writing.sample_type.is_some() && matches!(format, Format::Pprof | Format::Text) {
            let message = "--sample-type is for folded, svg and otlp; other formats hold every type";
            return Err(Failure::Usage(message.into()));
        }
        let destination = Destination::new(path).map_err(|error| Failure::at(path, error))?;
        if is_binary && destination.is_terminal() {
            let message =
                "the format is binary, and the output is a terminal; name a file with -o, or pass --format text";
            return Err(Failure::Usage(message.into()));
        }
        if !is_binary && inputs.iter().any(|input| destination.replaces(input)) {
            let message = format!("{path:?} is also an input, and this format holds less than it; name another file");
            return Err(Failure::Usage(message));
        }
        let path = if path == Path::new("-") { Path::new("standard output") } else { path };
        Ok(Self { writing, choosing, common, inputs, is_difference: false, path, format, destination })
    }

    /// Says that the profile is a diff, even if nothing in it shrank.
    pub fn of_difference(self) -> Self {
        Self { is_difference: true, ..self }
    }

    pub fn write(&self, mut profile: Profile) -> Result<()> {
        if let Some(time) = self.writing.time {
            let occurrences = || profile.samples().flat_map(|sample| sample.occurrences());
            if self.format == Format::Otlp && occurrences().any(|one| one.time().is_some()) {
                return Err(Failure::Usage("--time would contradict the samples' own times, which OTLP keeps".into()));
            }
            profile.set_time(time, profile.duration());
        }
        if let Some(name) = self.writing.sample_type.as_deref().filter(|_| self.format == Format::Otlp) {
            keep_sample_type(&mut profile, name)?;
        }
        // A bar would run into output on the same terminal.
        let progress = (!self.destination.is_terminal()).then(|| Progress::new(self.common));
        progress.iter().for_each(|progress| progress.step("writing"));
        if !matches!(self.format, Format::Folded | Format::Svg) {
            self.choosing.hide_frames(&mut profile);
        }
        if let Some(budget) = self.budget() {
            profile = profile.fit(&budget)?;
        }
        let options = WriteOptions::new().with_threads(self.common.threads());
        match self.format {
            Format::Pprof => self.send(|out| profile.write_with(out, &options))?,
            Format::Otlp => {
                let gzipped = self.path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz"));
                let options = if gzipped { options } else { options.with_gzip_level(None) };
                self.send(|out| profile.write_otlp(out, OtlpRevision::V1_10, &options))?;
            }
            Format::Text => self.send(|out| report::write_text(&profile, out))?,
            Format::Folded => {
                let Writing { sample_type, mark_inlined, .. } = self.writing;
                let view = View {
                    sample_type: sample_type.as_deref(),
                    grouping: Grouping::Address,
                    inline_marks: *mark_inlined,
                };
                let report = view.report(&profile, self.choosing, self.common)?;
                self.send(|out| report.write_folded(out))?;
            }
            Format::Svg => self.draw(&profile)?,
        }
        drop(progress);
        summarize(&profile, self.common);
        // The process is about to end, which frees memory faster than destructors do.
        std::mem::forget(profile);
        Ok(())
    }

    fn draw(&self, profile: &Profile) -> Result<()> {
        let name = |path: &Path| input_name(path).file_name().unwrap_or(path.as_os_str()).display().to_string();
        let title = match self.inputs {
            [only] => name(only),
            [base, new] if self.is_difference => format!("{} to {}", name(base), name(new)),
            all => format!("{} profiles", all.len()),
        };
        let options = FlameGraphOptions::new().with_title(title).with_difference(self.is_difference);
        let options = options.with_full_names(self.writing.full_names);
        let mut options = self.choosing.hide.iter().fold(options, FlameGraphOptions::with_hidden);
        if let Some(name) = &self.writing.sample_type {
            sample_index(profile, name)?;
            options = options.with_sample_type(name);
        }
        // A profile that cannot be drawn is no fault of the output file.
        let mut svg = Vec::new();
        report::write_flame_graph(profile, &mut svg, &options)?;
        self.send(|out| Ok(out.write_all(&svg)?))
    }

    fn send(&self, write: impl FnOnce(&mut dyn Write) -> pprof_deck::Result<()>) -> Result<()> {
        self.destination.write(write).map_err(|error| Failure::at(self.path, error))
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

/// Some backends would count a CPU profile twice, as samples and as time.
fn keep_sample_type(profile: &mut Profile, wanted: &str) -> Result<()> {
    let wanted = sample_index(profile, wanted)?;
    let mut columns = 0..;
    Ok(profile.retain_sample_types(|_| columns.next() == Some(wanted))?)
}

fn guess_format(path: &Path, common: &Common) -> Result<Format> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let plain = name.strip_suffix(".gz");
    let format = match plain.unwrap_or(&name).rsplit_once('.') {
        Some((_, "svg")) => Format::Svg,
        Some((_, "folded" | "collapsed")) => Format::Folded,
        Some((_, "txt" | "text")) => Format::Text,
        Some((_, ending)) if MISLEADING_ENDINGS.split(' ').any(|known| known == ending) => {
            let hint = match ending {
                "otlp" => "pass --format otlp for OTLP",
                _ => "name it .svg for a flame graph, or .txt for text",
            };
            note(format_args!("{} holds gzipped pprof, not {ending}; {hint}", path.display()), common);
            return Ok(Format::Pprof);
        }
        _ => return Ok(Format::Pprof),
    };
    let only_pprof = || Failure::Usage("only pprof is written gzipped; pipe the others through gzip".into());
    plain.is_none().then_some(format).ok_or_else(only_pprof)
}
