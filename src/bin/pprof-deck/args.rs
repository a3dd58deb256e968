//! The options for reading and writing, which the commands share.

use crate::download::DownloadFlags;
use clap::{Args, ValueEnum};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::SystemTime;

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
    /// One of the profiled binaries, if the input has no memory map or the file has moved
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,
    /// What the addresses of raw stacks stand for [default: logical for text from Go, else physical]
    #[arg(long, value_name = "KIND")]
    pub stacks: Option<Stacks>,
    /// Keep only these processes of a perf.data or .etl file; may be a list, or repeated
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// Keep the time of each sample of a recording, for otlp output
    #[arg(long)]
    pub timeline: bool,
    /// Keep addresses and build ids, to be named later on any machine
    #[arg(long)]
    pub no_symbolize: bool,
    /// In a pprof or OTLP input, replace names from symbol tables where debug info has turned up since
    #[arg(long, conflicts_with = "no_symbolize")]
    pub resymbolize: bool,
    /// Also look for debug files here: by build id, by name, or as in a symbol store; may be repeated
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    /// Look for the input's files under this folder, such as a container's root
    #[arg(long, value_name = "DIR")]
    pub sysroot: Option<PathBuf>,
    #[command(flatten)]
    pub download: DownloadFlags,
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
    /// The values that folded, svg or otlp gets, such as alloc_space [default: the profile's own; for otlp, all]
    #[arg(short, long, value_name = "NAME")]
    pub sample_type: Option<String>,
    /// In svg, show names with their return types, template arguments and parameters
    #[arg(long)]
    pub full_names: bool,
    /// In folded stacks, end the names of inlined calls in _[i]
    #[arg(long)]
    pub mark_inlined: bool,
    /// When the profile began: 2026-03-01T14:30:00Z, Unix seconds, or now [default: the input's, else its file's]
    #[arg(long, value_name = "TIME", value_parser = crate::time::parse)]
    pub time: Option<SystemTime>,
    /// Fold the lightest stacks into their callers until this backend takes the profile whole; totals stay
    #[arg(long, value_name = "BACKEND")]
    pub budget: Option<Backend>,
    /// Fold the lightest stacks into their callers, down to this many distinct samples
    #[arg(long, value_name = "N")]
    pub max_samples: Option<NonZero<usize>>,
    /// Fold the lightest stacks into their callers, down to this many bytes of pprof, before compression
    #[arg(long, value_name = "N")]
    pub max_bytes: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// Gzipped profile.proto
    Pprof,
    /// OpenTelemetry's profiles 1.10, as the body of an export request; gzipped if OUTPUT ends in .gz
    Otlp,
    /// A line for each stack, for flame graph tools (.folded, .collapsed)
    Folded,
    /// Every sample with its labels, files and lines (.txt, .text)
    Text,
    /// A flame graph for a browser (.svg)
    Svg,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Backend {
    /// The sizes, names and labels that a Pyroscope server takes by default
    Pyroscope,
}
