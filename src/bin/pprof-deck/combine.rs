//! From the paths on the command line to the chosen samples: of one input, of two to compare, or of a sum.

use crate::args::{Common, Reading};
use crate::choose::Choosing;
use crate::failure::{Failure, Result};
use crate::input::{Loader, input_name};
use crate::summary::note;
use pprof_deck::{Error, ErrorKind, Merger, Profile, TextKind};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

pub struct Inputs<'a> {
    /// The process ends soon after, which frees the symbolizer's memory faster than its destructor does.
    loader: ManuallyDrop<Loader<'a>>,
    pub choosing: &'a Choosing,
    pub common: &'a Common,
}

impl<'a> Inputs<'a> {
    /// Checks the arguments, and reads nothing yet.
    pub fn new(paths: &[&PathBuf], reading: &'a Reading, choosing: &'a Choosing, common: &'a Common) -> Result<Self> {
        choosing.check()?;
        if paths.iter().filter(|path| path.as_os_str() == "-").count() > 1 {
            return Err(Failure::Usage("standard input (-) can be read only once".into()));
        }
        let mut folders = reading.debug_dir.iter().chain(&reading.sysroot);
        if let Some(folder) = folders.find(|folder| !folder.is_dir()) {
            return Err(Failure::at(folder, Error::new(ErrorKind::NotFound, "there is no such folder")));
        }
        if reading.no_symbolize && choosing.needs_names() {
            note(
                "with --no-symbolize, --focus, --ignore, --hide and --no-inline see only the input's own names",
                common,
            );
        }
        Ok(Self { loader: ManuallyDrop::new(Loader::new(reading, common, paths.len())?), choosing, common })
    }

    pub fn one(&self, path: &Path) -> Result<Profile> {
        Ok(self.shape(self.load(path)?, path))
    }

    /// Holds one input at a time.
    pub fn merge(&self, paths: &[&PathBuf]) -> Result<Profile> {
        let mut merger = Merger::new();
        for path in paths {
            merger.add(&self.one(path)?).map_err(|error| about_both(paths[0], path, error))?;
        }
        Ok(merger.finish()?)
    }

    /// As in pprof, `normalize` comes before `--focus`, so that a function's change is that of its share of the whole.
    pub fn pair(&self, base_path: &Path, new_path: &Path, normalize: bool) -> Result<[Profile; 2]> {
        let (mut base, mut new) = (self.load(base_path)?, self.load(new_path)?);
        adopt_heap_names(&mut base, &new);
        adopt_heap_names(&mut new, &base);
        base.match_units(&new);
        new.match_units(&base);
        if normalize {
            let factors = factors_to_match(&new, &base);
            new.scale(&factors)?;
            if let Some(factor) = factors.get(new.default_sample_index()) {
                note(format_args!("{} is scaled by {factor:.4}", input_name(new_path).display()), self.common);
            }
        }
        Ok([self.shape(base, base_path), self.shape(new, new_path)])
    }

    fn load(&self, path: &Path) -> Result<Profile> {
        let mut profile = self.loader.load(path)?;
        if let Some((name, _)) = profile.sample_types().find(|(name, _)| name.contains(':')) {
            self.note(path, &format!("in the sample type {name:?}, each colon becomes \"_\", for backends"));
        }
        profile.replace_colons_in_sample_types();
        self.choosing.choose_samples(&mut profile, input_name(path))?.iter().for_each(|text| self.note(path, text));
        Ok(profile)
    }

    fn shape(&self, mut profile: Profile, path: &Path) -> Profile {
        self.choosing.shape_stacks(&mut profile).iter().for_each(|text| self.note(path, text));
        profile
    }

    fn note(&self, path: &Path, text: &str) {
        note(format_args!("{}: {text}", input_name(path).display()), self.common);
    }
}

/// The library says how two profiles differ, but it does not know their files.
pub fn about_both(first: &Path, second: &Path, error: Error) -> Failure {
    Failure::at(Path::new(&format!("{} and {}", input_name(first).display(), input_name(second).display())), error)
}

/// A heap dump from before the program's first `free` has `space` where later ones have `inuse_space`.
fn adopt_heap_names(profile: &mut Profile, other: &Profile) {
    let longer = |name: &str| Some(format!("inuse_{name}")).filter(|long| other.sample_types().any(|t| t.0 == long));
    if profile.sample_types().all(|(name, _)| longer(name).is_some()) {
        profile.rewrite(|kind, name| longer(name).filter(|_| kind == TextKind::SampleType));
    }
}

/// What gives each of a profile's sample types the total that it has in `target`. 1 where either has none.
fn factors_to_match(profile: &Profile, target: &Profile) -> Vec<f64> {
    let targets: Vec<_> = target.sample_types().zip(target.totals()).collect();
    let factors = profile.sample_types().zip(profile.totals()).map(|(column, total)| {
        let wanted = targets.iter().find(|&&(other, wanted)| other == column && wanted != 0 && total != 0);
        wanted.map_or(1.0, |&(_, wanted)| wanted as f64 / total as f64)
    });
    factors.collect()
}
