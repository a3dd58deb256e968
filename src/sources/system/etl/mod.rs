//! Reads the CPU samples of an `.etl` trace, as `wpr`, `xperf` and PerfView write it. It works on any host.
//!
//! ```
//! use pprof_deck::system::etl::{self, EtlOptions};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/system/small.etl");
//! let (raw, summary) = etl::read(std::fs::File::open(path)?, &EtlOptions::new())?;
//! let profile = raw.resolve(&());
//! assert_eq!(profile.sample_types().last(), Some(("cpu", "nanoseconds")));
//! assert_eq!(summary.processes()[0].name(), Some("app.exe"));
//! # Ok::<(), pprof_deck::Error>(())
//! ```
//!
//! A file is a run of buffers, each with the records of one processor. They are merged by time, and their payloads
//! become the events of a [`SystemProfiler`](super::SystemProfiler).

mod buffer;
mod clr;
mod columns;
mod convert;
mod damage;
mod header;
mod images;
mod merge;
mod options;
mod payload;
mod reader;
mod record;
mod survey;
mod xpress;

pub use header::is_trace;
pub use options::EtlOptions;
pub use reader::read;
