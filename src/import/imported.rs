//! An input that has been read, and whose addresses have no names yet.

use crate::sources::shared::named_binary::NamedBinary;
#[cfg(feature = "system")]
use crate::system::Summary;
use crate::{FrameSink, Lookups, Mapping, Profile, RawProfile, Result, Symbolizer};

/// What [`open`](super::open) or [`read`](super::read) found.
#[derive(Debug)]
#[must_use = "dropping it loses its samples"]
pub struct Imported {
    samples: ImportedSamples,
    #[cfg(feature = "system")]
    summary: Option<Summary>,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each file")]
enum ImportedSamples {
    Raw(RawProfile),
    /// A stored profile, or a text that has names; and the binary that the user gave for it.
    Finished(Profile, Option<NamedBinary>),
}

impl Imported {
    pub(super) fn raw(raw: RawProfile) -> Self {
        Self::new(ImportedSamples::Raw(raw))
    }

    pub(super) fn finished(profile: Profile, binary: Option<NamedBinary>) -> Self {
        #[cfg(feature = "native")]
        let profile = super::demangle::with_readable_names(profile);
        Self::new(ImportedSamples::Finished(profile, binary))
    }

    #[cfg(any(feature = "perf", feature = "etl"))]
    pub(super) fn recording(raw: RawProfile, summary: Summary) -> Self {
        Self { summary: Some(summary), ..Self::raw(raw) }
    }

    fn new(samples: ImportedSamples) -> Self {
        Self {
            samples,
            #[cfg(feature = "system")]
            summary: None,
        }
    }

    /// Which processes the samples of perf.data or an `.etl` trace went to. `None` for any other input.
    #[cfg(feature = "system")]
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    /// Names the addresses. An input that has a name for each of them stays as it is.
    pub fn resolve(self, symbolizer: &(impl Symbolizer + ?Sized)) -> Profile {
        match self.samples {
            ImportedSamples::Raw(raw) => raw.resolve(symbolizer),
            ImportedSamples::Finished(profile, _) if has_all_names(&profile) => profile,
            ImportedSamples::Finished(profile, binary) => profile.symbolize(&(GiveBinary(binary), symbolizer)),
        }
    }

    /// Like [`resolve`](Self::resolve), and in a stored profile also replaces names as [`Profile::resymbolize`] does.
    pub fn resymbolize(self, symbolizer: &(impl Symbolizer + ?Sized)) -> Profile {
        match self.samples {
            ImportedSamples::Raw(raw) => raw.resolve(symbolizer),
            ImportedSamples::Finished(profile, binary) => profile.resymbolize(&(GiveBinary(binary), symbolizer)),
        }
    }

    /// The profile with only the names that the input has. It can be [symbolized](Profile::symbolize) later.
    pub fn without_symbolizing(self) -> Profile {
        match self.samples {
            ImportedSamples::Raw(raw) => raw.resolve(&()),
            ImportedSamples::Finished(profile, _) => profile,
        }
    }
}

fn has_all_names(profile: &Profile) -> bool {
    profile.locations.iter().all(|row| !profile.lines[row.lines].is_empty())
}

/// A stored profile's mappings hold no open files. This symbolizer names nothing, but gives the user's binary to the
/// mappings that have its path, for the symbolizer that comes after it.
struct GiveBinary(Option<NamedBinary>);

impl Symbolizer for GiveBinary {
    fn symbolize(&self, _: &Mapping, _: &[u64], _: &mut FrameSink<'_>) -> Result<()> {
        Ok(())
    }

    fn symbolize_all(&self, lookups: &mut Lookups<'_>) {
        let Some(binary) = &self.0 else { return };
        for module in lookups.modules_mut().filter(|module| module.path() == binary.path) {
            *module = binary.give_to(Mapping::clone(module)).into();
        }
    }
}
