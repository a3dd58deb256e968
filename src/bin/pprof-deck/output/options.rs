//! The options for writing.

use super::format::Format;
use clap::{Args, ValueEnum};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::SystemTime;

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
    /// In a tall svg, draw each call inside the standard library or an async runtime, and not a chain of them as one
    #[arg(long)]
    pub all_frames: bool,
    /// In folded stacks, end the names of inlined calls in _[i]
    #[arg(long)]
    pub mark_inlined: bool,
    /// When the profile began: 2026-03-01T14:30:00Z, Unix seconds, or now [default: the input's, else its file's]
    #[arg(long, value_name = "TIME", value_parser = crate::time::parse)]
    pub time: Option<SystemTime>,
    /// Give every sample this label, such as service.name=checkout; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::choose::parse_label)]
    pub add_label: Vec<(String, String)>,
    /// Fold the lightest stacks into their callers until this backend takes the profile whole; totals stay
    #[arg(long, value_name = "BACKEND")]
    pub budget: Option<Backend>,
    /// Fold the lightest stacks into their callers, down to this many distinct samples
    #[arg(long, value_name = "N")]
    pub max_samples: Option<NonZero<usize>>,
    /// Fold the lightest stacks into their callers, down to this many bytes of pprof or OTLP, before compression
    #[arg(long, value_name = "N")]
    pub max_bytes: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Backend {
    /// The sizes, names and labels that a Pyroscope server takes by default
    Pyroscope,
}
