//! Applies the output options to the result, writes it, and sums it up.

use super::destination::Destination;
use super::format::{Format, FormatSettings, SampleTypes, is_gzipped};
use super::options::{Backend, Writing};
use super::replace::check_nothing_is_lost;
use crate::args::Common;
use crate::choose::Choosing;
use crate::failure::{Failure, Result};
use crate::input::input_name;
use crate::progress::Progress;
use crate::summary::{note, summarize};
use crate::view::sample_index;
use pprof_deck::{Budget, Profile};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Pyroscope refuses a profile whose time is further back.
const PYROSCOPE_MAX_AGE: Duration = Duration::from_secs(3600);

pub struct Output<'a> {
    writing: &'a Writing,
    choosing: &'a Choosing,
    common: &'a Common,
    inputs: &'a [&'a PathBuf],
    is_difference: bool,
    format: Format,
    destination: Destination,
}

impl<'a> Output<'a> {
    /// Checks the arguments, before any input is read. `binary` is the file that `--binary` names.
    pub fn new(
        writing: &'a Writing,
        choosing: &'a Choosing,
        inputs: &'a [&PathBuf],
        binary: Option<&Path>,
        common: &'a Common,
    ) -> Result<Self> {
        let path = writing.output.as_deref().unwrap_or(Path::new("-"));
        let format = writing.format.map_or_else(|| Format::of_name(path), Ok)?;
        let traits = format.traits();
        if writing.sample_type.is_some() && traits.sample_types == SampleTypes::All {
            return Err(Failure::Usage("--sample-type is not for this format, which holds every type".into()));
        }
        let destination = Destination::new(path)?;
        if traits.is_protobuf && destination.is_terminal() {
            let message =
                "the format is binary, and the output is a terminal; name a file with -o, or pass --format text";
            return Err(Failure::Usage(message.into()));
        }
        check_nothing_is_lost(path, traits.is_protobuf, inputs.iter().map(|input| input.as_path()).chain(binary))?;
        Ok(Self { writing, choosing, common, inputs, is_difference: false, format, destination })
    }

    /// Says that the profile is a diff, even if nothing in it shrank.
    pub fn of_difference(self) -> Self {
        Self { is_difference: true, ..self }
    }

    pub fn write(&self, profile: Profile) -> Result<()> {
        // A bar would run into output on the same terminal.
        let progress = (!self.destination.is_terminal()).then(|| Progress::new(self.common));
        progress.iter().for_each(|progress| progress.step("writing"));
        let profile = self.edit(profile)?;
        self.format.write(&profile, &self.settings(), &self.destination)?;
        drop(progress);
        let age = profile.start_time().and_then(|start| start.elapsed().ok());
        if self.writing.budget.is_some() && age.is_some_and(|age| age > PYROSCOPE_MAX_AGE) {
            note("by default Pyroscope refuses a profile that is over an hour old; pass --time now", self.common);
        }
        summarize(&profile, self.common);
        // The process is about to end, which frees memory faster than destructors do.
        std::mem::forget(profile);
        Ok(())
    }

    fn edit(&self, mut profile: Profile) -> Result<Profile> {
        let (writing, sample_types) = (self.writing, self.format.traits().sample_types);
        if let Some(time) = writing.time {
            // Pyroscope's budget takes the samples' times away.
            let keeps_times = self.format == Format::Otlp && writing.budget.is_none();
            if keeps_times && profile.samples().flat_map(|sample| sample.occurrences()).any(|one| one.time().is_some())
            {
                return Err(Failure::Usage("--time would contradict the samples' own times, which OTLP keeps".into()));
            }
            profile.set_time(time, profile.duration());
        }
        if let Some(name) = writing.sample_type.as_deref().filter(|_| sample_types == SampleTypes::AllOrChosen) {
            let (wanted, mut columns) = (sample_index(&profile, name)?, 0..);
            profile.retain_sample_types(|_| columns.next() == Some(wanted))?;
        }
        if !writing.add_label.is_empty() {
            let added = writing.add_label.iter();
            profile
                .map_labels(|own| added.clone().fold(own.clone(), |labels, (key, text)| labels.with_text(key, text)));
        }
        if sample_types != SampleTypes::One {
            self.choosing.hide_frames(&mut profile);
        }
        match self.budget() {
            Some(budget) => Ok(profile.fit(&budget)?),
            None => Ok(profile),
        }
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
        limits.map(if self.format == Format::Otlp { Budget::for_otlp } else { Budget::for_pprof })
    }

    fn settings(&self) -> FormatSettings<'a> {
        let name = |path: &Path| input_name(path).file_name().unwrap_or(path.as_os_str()).display().to_string();
        FormatSettings {
            choosing: self.choosing,
            common: self.common,
            sample_type: self.writing.sample_type.as_deref(),
            full_names: self.writing.full_names,
            all_frames: self.writing.all_frames,
            mark_inlined: self.writing.mark_inlined,
            is_gzipped: self.writing.output.as_deref().is_some_and(is_gzipped),
            is_difference: self.is_difference,
            title: match self.inputs {
                [only] => name(only),
                [base, new] if self.is_difference => format!("{} to {}", name(base), name(new)),
                all => format!("{} profiles", all.len()),
            },
        }
    }
}
