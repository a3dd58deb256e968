//! The command line.

use clap::{Args, Parser, Subcommand, ValueEnum};
use std::num::NonZero;
use std::path::PathBuf;

/// Turns raw stacks into pprof profiles with every inlined frame, and works with the profiles that you have.
#[derive(Parser)]
#[command(name = "pprof-deck", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Name the addresses of a profile, and write it in another format
    Convert {
        /// The profile, or - for standard input
        input: PathBuf,
        #[command(flatten)]
        writing: Writing,
        #[command(flatten)]
        reading: Reading,
    },
}

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Common {
    /// Threads for reading, symbols and gzip [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Say for every module where its names came from
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Print nothing but errors on standard error
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
}

impl Common {
    pub fn threads(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct Reading {
    /// The program that was profiled, if the input has no memory map or the program has moved
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,
    /// What the addresses of raw stacks stand for [default: logical for text from Go, else physical]
    #[arg(long, value_name = "KIND")]
    pub stacks: Option<Stacks>,
    /// Keep addresses and build ids, to be named later on any machine
    #[arg(long)]
    pub no_symbolize: bool,
    /// Also look for debug files here: by build id, by name, or as in a symbol store; may be repeated
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    /// Look for the input's files under this folder, such as a container's root
    #[arg(long, value_name = "DIR")]
    pub sysroot: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Stacks {
    /// One for each machine frame, as from frame pointers or libunwind
    Physical,
    /// One for each source-level call, inlined or not, as from Go's runtime.Callers
    Logical,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Writing {
    /// The file to write, or - for standard output; it is replaced only with a complete file
    #[arg(short, long)]
    pub output: PathBuf,
}
