//! What must hold for any binaries and any stacks.

use crate::binary::Binary;
use crate::oracle;
use crate::runner::Verdict;
use crate::stacks::{Process, Stack, StackPlan, plans, stored};
use pprof_deck::{NativeSymbolizer, Profile};
use proptest::prelude::*;

/// How a host uses the symbolizer. None of it may change a frame.
#[derive(Clone, Debug)]
pub struct Usage {
    stacks: Vec<StackPlan>,
    /// The seed of the order in which the stacks are added.
    order: u64,
    intervals: usize,
    threads: usize,
    max_debug_memory: Option<usize>,
    max_answer_memory: Option<usize>,
    max_open_files: Option<usize>,
}

pub fn usages() -> impl Strategy<Value = Usage> {
    let bytes = || prop::option::weighted(0.7, (0..22u32).prop_map(|bits| 2usize.pow(bits) - 1));
    (plans(), any::<u64>().no_shrink(), 1..6usize, 1..5usize, bytes(), bytes(), prop::option::of(0..3usize)).prop_map(
        |(stacks, order, intervals, threads, max_debug_memory, max_answer_memory, max_open_files)| Usage {
            stacks,
            order,
            intervals,
            threads,
            max_debug_memory,
            max_answer_memory,
            max_open_files,
        },
    )
}

impl Usage {
    fn symbolizer(&self) -> NativeSymbolizer {
        let mut symbolizer = NativeSymbolizer::new().with_threads(self.threads);
        if let Some(bytes) = self.max_debug_memory {
            symbolizer = symbolizer.with_max_debug_memory(bytes);
        }
        if let Some(bytes) = self.max_answer_memory {
            symbolizer = symbolizer.with_max_answer_memory(bytes);
        }
        if let Some(files) = self.max_open_files {
            symbolizer = symbolizer.with_max_open_files(files);
        }
        symbolizer
    }

    fn shuffled(&self, stacks: &[Stack]) -> Vec<Stack> {
        let mut numbered: Vec<_> = (1u64..).zip(stacks).collect();
        numbered.sort_by_key(|(number, _)| number.wrapping_mul(self.order));
        numbered.into_iter().map(|(_, stack)| stack.clone()).collect()
    }
}

/// Checks every law. The stacks are the random ones, and some for each of up to about 300 instructions.
pub fn hold(binaries: &[Binary], usage: &Usage) -> Verdict {
    binaries.iter().filter(|binary| binary.has_dwarf).try_for_each(oracle::agrees)?;
    let (process, instructions) = (Process::new(binaries), binaries.iter().map(|file| file.instructions.len()));
    let stacks = [process.stacks(&usage.stacks), process.sweep(1 + instructions.sum::<usize>() / 300)].concat();
    let verify = |how: &str, profile: &Profile, stacks: &[Stack]| {
        process.verify(profile, stacks).map_err(|difference| format!("{how}, {difference}"))
    };
    verify("at once, with the defaults", &process.record(&stacks).resolve(&NativeSymbolizer::new()), &stacks)?;

    let (symbolizer, shuffled, mut profiles) = (usage.symbolizer(), usage.shuffled(&stacks), Vec::new());
    for (number, interval) in shuffled.chunks(shuffled.len().div_ceil(usage.intervals)).enumerate() {
        profiles.push(process.record(interval).resolve(&symbolizer));
        verify(&format!("in interval {number}"), &profiles[number], interval)?;
    }
    verify("with the intervals merged", &Profile::merge(&profiles).unwrap(), &stacks)?;

    process.verify_single_addresses(&usage.symbolizer())?;

    let unnamed = stored(&process.record(&shuffled).resolve(&()));
    verify("symbolized later", &unnamed.symbolize(&usage.symbolizer()), &stacks)
}
