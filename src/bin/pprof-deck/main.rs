//! The `pprof-deck` command: a thin layer over the library's public API.

mod args;
mod choose;
mod combine;
mod commands;
mod download;
mod failure;
mod input;
mod memory;
mod output;
mod progress;
mod summary;
mod time;
mod top;
mod view;

use clap::Parser;
use combine::{Inputs, about_both};
use commands::{Arguments, Command};
use failure::{Failure, Result};
use output::Output;
use pprof_deck::Profile;
use std::process::ExitCode;

fn main() -> ExitCode {
    memory::tune();
    run(Arguments::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(Arguments { command, common }: Arguments) -> Result<()> {
    let (paths, source) = (command.paths(), command.source());
    let mut reading = source.reading.clone();
    reading.timeline |= source.choosing.needs_times();
    let inputs = Inputs::new(&paths, &reading, &source.choosing, &common)?;
    let output = |writing| Output::new(writing, &source.choosing, &paths, reading.binary.as_deref(), &common);
    match &command {
        Command::Convert { input, writing, .. } => output(writing)?.write(inputs.one(input)?),
        Command::Merge { writing, .. } => output(writing)?.write(inputs.merge(&paths)?),
        Command::Diff { base, new, normalize, writing, .. } => {
            let output = output(writing)?.of_difference();
            let [before, after] = inputs.pair(base, new, *normalize)?;
            output.write(Profile::diff(&before, &after).map_err(|error| about_both(base, new, error))?)
        }
        Command::Top { input, options, .. } => top::run(input, options, &inputs),
    }
}
