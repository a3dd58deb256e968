//! The commands, and the options that each takes.

use crate::args::{Common, Reading};
use crate::choose::Choosing;
use crate::output::Writing;
use crate::top::TopOptions;
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;

const OVERVIEW: &str = "\
An input's format is told by its content. Every command reads:
  recordings   perf.data, and Windows' .etl
  profiles     pprof, OTLP, gperftools' CPU and heap profiles, jemalloc dumps, Go's debug=1 text
  text         folded stacks, perf script's output, and the count, contention and thread formats

Examples:
  pprof-deck top perf.data                                what takes the most
  pprof-deck top perf.data --callers malloc               who calls it
  pprof-deck top new.data --base old.data                 what changed
  pprof-deck convert perf.data -o cpu.svg                 a flame graph
  pprof-deck convert stacks.txt -o cpu.pb.gz              a profile for go tool pprof
  pprof-deck merge host-*.pb.gz -o fleet.pb.gz            one profile from many
  pprof-deck diff before.heap after.heap -o growth.svg    a flame graph of the change

Exit status: 0 on success, 1 for bad input or a failed write, 2 for bad usage.";

/// Turns raw stacks into pprof profiles with every inlined frame, and works with the profiles that you have.
#[derive(Parser)]
#[command(name = "pprof-deck", version, after_help = OVERVIEW)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Name a profile's addresses, and write it as pprof, OTLP, folded stacks, text or a flame graph
    #[command(after_help = OVERVIEW)]
    Convert {
        /// The profile, or - for standard input
        input: PathBuf,
        #[command(flatten)]
        writing: Writing,
        #[command(flatten)]
        source: SourceOptions,
    },
    /// List what takes the most, who calls it, or what changed
    Top {
        /// The profile, or - for standard input
        input: PathBuf,
        #[command(flatten)]
        options: TopOptions,
        #[command(flatten)]
        source: SourceOptions,
    },
    /// Add up profiles that have the same sample types
    Merge {
        /// The profiles; one may be - for standard input
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
        #[command(flatten)]
        writing: Writing,
        #[command(flatten)]
        source: SourceOptions,
    },
    /// Subtract BASE from NEW; what shrank is negative
    Diff {
        /// The earlier profile
        base: PathBuf,
        /// The later profile
        new: PathBuf,
        /// First scale NEW to BASE's total, to compare runs of different lengths
        #[arg(long)]
        normalize: bool,
        #[command(flatten)]
        writing: Writing,
        #[command(flatten)]
        source: SourceOptions,
    },
}

/// How inputs are read, and which of their samples count.
#[derive(Args)]
pub struct SourceOptions {
    #[command(flatten)]
    pub choosing: Choosing,
    #[command(flatten)]
    pub reading: Reading,
}

impl Command {
    pub fn paths(&self) -> Vec<&PathBuf> {
        match self {
            Self::Convert { input, .. } => vec![input],
            Self::Top { input, options, .. } => options.base.iter().chain([input]).collect(),
            Self::Merge { inputs, .. } => inputs.iter().collect(),
            Self::Diff { base, new, .. } => vec![base, new],
        }
    }

    pub fn source(&self) -> &SourceOptions {
        let (Self::Convert { source, .. }
        | Self::Top { source, .. }
        | Self::Merge { source, .. }
        | Self::Diff { source, .. }) = self;
        source
    }
}
