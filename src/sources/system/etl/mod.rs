//! Reads the CPU samples of an `.etl` trace, as `wpr`, `xperf` and PerfView write it. It works on any host.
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
mod payload;
mod reader;
mod record;
mod survey;
mod xpress;

pub(crate) use reader::read;
