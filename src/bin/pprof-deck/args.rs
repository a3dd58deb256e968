//! The command line.

use clap::{Args, Parser, Subcommand, ValueEnum};
use std::num::NonZero;
use std::path::PathBuf;

const OVERVIEW: &str = "\
Every command reads perf.data, and any of these gzipped or not, told apart by their content:
  pprof (profile.proto), gperftools CPU and heap profiles, jemalloc dumps,
  Go's debug=1 text, and the count, contention and thread formats.

Examples:
  pprof-deck top cpu.prof
  pprof-deck convert stacks.txt -o cpu.pb.gz
  pprof-deck convert goroutines.txt --binary ./server -o goroutines.svg
  pprof-deck merge host-*.pb.gz -o fleet.pb.gz --budget pyroscope
  pprof-deck diff before.heap after.heap -o growth.svg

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
    /// Name a profile's addresses, and write it as pprof, folded stacks, text or a flame graph
    #[command(after_help = OVERVIEW)]
    Convert {
        /// The profile, or - for standard input
        input: PathBuf,
        #[command(flatten)]
        writing: Writing,
        #[command(flatten)]
        reading: Reading,
    },
    /// List the functions that take the most
    Top {
        /// The profile, or - for standard input
        input: PathBuf,
        #[command(flatten)]
        table: Table,
        #[command(flatten)]
        reading: Reading,
    },
    /// Add up profiles that have the same sample types
    Merge {
        /// The profiles; one may be - for standard input
        #[arg(required = true)]
        inputs: Vec<PathBuf>,
        #[command(flatten)]
        writing: Writing,
        #[command(flatten)]
        reading: Reading,
    },
    /// Subtract BASE from NEW; what shrank is negative
    Diff {
        /// The earlier profile
        base: PathBuf,
        /// The later profile
        new: PathBuf,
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

#[derive(Args, Clone)]
#[command(next_help_heading = "Input")]
pub struct Reading {
    /// The program that was profiled, if the input has no memory map or the program has moved
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,
    /// What the addresses of raw stacks stand for [default: logical for text from Go, else physical]
    #[arg(long, value_name = "KIND")]
    pub stacks: Option<Stacks>,
    /// Keep only these processes of a perf.data; may be a list, or repeated
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// Keep the time of each sample of a recording, for otlp output
    #[arg(long)]
    pub timeline: bool,
    /// Keep addresses and build ids, to be named later on any machine
    #[arg(long)]
    pub no_symbolize: bool,
    /// In a pprof input, replace names from symbol tables where debug info has turned up since
    #[arg(long, conflicts_with = "no_symbolize")]
    pub resymbolize: bool,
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
    #[arg(short, long, required_unless_present = "format")]
    pub output: Option<PathBuf>,
    /// What to write; without -o it goes to standard output [default: by OUTPUT's ending, else pprof]
    #[arg(short, long)]
    pub format: Option<Format>,
    /// The values that folded and svg show, such as alloc_space [default: the profile's own, else its last]
    #[arg(short, long, value_name = "NAME")]
    pub sample_type: Option<String>,
    /// In folded and svg, count functions whose names contain this towards their callers; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub hide: Vec<String>,
    /// In folded stacks, end the names of inlined calls in _[i]
    #[arg(long)]
    pub mark_inlined: bool,
    /// Fold the lightest stacks into their callers until this backend takes the profile whole; totals stay
    #[arg(long, value_name = "BACKEND")]
    pub budget: Option<Backend>,
    /// Fold in the same way down to this many distinct samples
    #[arg(long, value_name = "N")]
    pub max_samples: Option<NonZero<usize>>,
    /// Fold in the same way down to this many bytes of pprof, before compression
    #[arg(long, value_name = "N")]
    pub max_bytes: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// Gzipped profile.proto
    Pprof,
    /// A line for each stack, for flame graph tools (.folded, .collapsed)
    Folded,
    /// Every sample with its labels, files and lines (.txt, .text)
    Text,
    /// A flame graph for a browser (.svg)
    Svg,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Backend {
    /// 16,000 samples, 4 MiB, 1,000 frames a stack, and no numeric labels
    Pyroscope,
}

#[derive(Args)]
#[command(next_help_heading = "Table")]
pub struct Table {
    /// How many functions to list, or 0 for all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    pub rows: usize,
    /// Sort by a function with all that it calls, not by the function alone
    #[arg(long)]
    pub cum: bool,
    /// The values to show, such as alloc_space [default: the profile's own, else its last]
    #[arg(short, long, value_name = "NAME")]
    pub sample_type: Option<String>,
    /// Count functions whose names contain this, such as an allocator's, towards their callers; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub hide: Vec<String>,
    /// Show whole numbers in the profile's own unit, not 1.25s or 3.50MiB
    #[arg(long)]
    pub exact: bool,
}
