//! The readers of other tools' profiles, but for recordings. [`crate::import`] chooses among them.

mod addresses;
pub(crate) mod bind;
mod contention;
mod count;
pub(crate) mod cpu;
pub(crate) mod folded;
mod format;
mod go;
mod heap;
mod jemalloc;
#[cfg(feature = "native")]
mod layout;
pub(crate) mod lines;
mod local_file;
mod map;
pub(crate) mod perf_script;
mod records;
mod scanner;
pub(crate) mod symbol_list;
pub(crate) mod text;
mod threads;

use crate::sources::shared::options::ImportOptions;
use crate::{RawProfile, Result};
use lines::Lines;
use std::io::Read;

pub(crate) fn read_cpu_profile(input: &mut dyn Read, word: cpu::Word, options: &ImportOptions) -> Result<RawProfile> {
    bind::raw_stacks(cpu::read(input, word, cpu::CpuProducer::Profiler)?, options)
}

/// Sets `bad_line` if the error is in a line.
pub(crate) fn read_raw_text(
    input: &mut dyn Read,
    options: &ImportOptions,
    bad_line: &mut Option<u64>,
) -> Result<RawProfile> {
    bind::raw_stacks(Lines::new(input).parse(bad_line, |lines| text::read(lines, options.threads))?, options)
}
