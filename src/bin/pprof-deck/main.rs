//! The `pprof-deck` command: a thin layer over the library's public API.

mod args;
mod destination;
mod failure;
mod input;
mod output;
mod progress;

use args::{Arguments, Command};
use clap::Parser;
use failure::{Failure, Result};
use input::Loader;
use output::Output;
use std::process::ExitCode;

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    let Command::Convert { input, reading, writing } = &arguments.command;
    let output = Output::new(writing, &arguments.common)?;
    let loader = Loader::new(reading, &arguments.common);
    let profile = loader.load(input)?;
    output.write(&profile)?;
    // The process is about to end, which frees memory faster than destructors do.
    std::mem::forget((loader, profile));
    Ok(())
}
