//! The `pprof-deck` command: a thin layer over the library's public API.

mod args;
mod destination;
mod failure;
mod flame;
mod input;
mod memory;
mod output;
mod perf;
mod progress;
mod quantity;
mod top;

use args::{Arguments, Command, Common, Reading};
use clap::Parser;
use failure::{Failure, Result};
use input::Loader;
use output::Output;
use pprof_deck::{Error, ErrorKind, Profile};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

fn main() -> ExitCode {
    memory::tune();
    run(&Arguments::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(Arguments { command, common }: &Arguments) -> Result<()> {
    let load = |reading, paths: &[&PathBuf]| load(paths, reading, common);
    match command {
        Command::Convert { input, reading, writing } => {
            Output::new(writing, &[input], common)?.write(load(reading, &[input])?.remove(0))
        }
        Command::Merge { inputs, reading, writing } => {
            let inputs: Vec<_> = inputs.iter().collect();
            Output::new(writing, &inputs, common)?.write(Profile::merge(&load(reading, &inputs)?)?)
        }
        Command::Diff { base, new, reading, writing } => {
            let output = Output::new(writing, &[base, new], common)?;
            let profiles = load(reading, &[base, new])?;
            output.write(Profile::diff(&profiles[0], &profiles[1])?)
        }
        Command::Top { input, reading, table } => {
            let profile = load(reading, &[input])?.remove(0);
            let report = output::report_of(&profile, table.sample_type.as_deref(), &table.hide, true)?;
            let written = top::write(&report, table, &mut std::io::stdout().lock());
            written.map_err(|error| Failure::at(Path::new("standard output"), error))?;
            output::summarize(&profile, common);
            Ok(())
        }
    }
}

/// A profile for each path. All have the same sample types.
fn load(paths: &[&PathBuf], reading: &Reading, common: &Common) -> Result<Vec<Profile>> {
    if paths.iter().filter(|path| path.as_os_str() == "-").count() > 1 {
        return Err(Failure::Usage("standard input (-) can be read only once".into()));
    }
    let mut folders = reading.debug_dir.iter().chain(&reading.sysroot);
    if let Some(folder) = folders.find(|folder| !folder.is_dir()) {
        return Err(Failure::at(folder, Error::new(ErrorKind::NotFound, "there is no such folder")));
    }
    // The process ends soon after, which frees the symbolizer's memory faster than its destructor does.
    let loader = ManuallyDrop::new(Loader::new(reading, common));
    let mut profiles: Vec<Profile> = Vec::new();
    for path in paths {
        let profile = loader.load(path)?;
        if let Some(first) = profiles.first().filter(|first| !first.sample_types().eq(profile.sample_types())) {
            // The library says how they differ, but it does not know the files.
            let both = format!("{} and {}", paths[0].display(), path.display());
            Profile::merge([first, &profile]).map_err(|error| Failure::at(Path::new(&both), error))?;
        }
        profiles.push(profile);
    }
    Ok(profiles)
}
