//! The options for reading, which the commands share.

use crate::download::DownloadFlags;
use clap::{Args, ValueEnum};
use std::num::NonZero;
use std::path::PathBuf;

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Common {
    /// Threads for reading, symbols and gzip [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Say for every module where its names came from
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Print nothing but errors, and the warning of unverified names, on standard error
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
    /// Read no DWARF: names come from symbol tables, without lines or inlined calls
    #[arg(long, conflicts_with_all = ["no_symbolize", "resymbolize"])]
    pub names_only: bool,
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
