//! A continuous profiler's next interval: count, name, encode and compress, with every PC looked up before.

use crate::input::Recording;
use crate::measure::{self, Contender, timed};
use crate::peer::{Counts, Pipeline, count};
use anyhow::Result;
use pprof_deck::{NativeSymbolizer, ProfileBuilder, Sample, StackKind, WriteOptions};

pub fn compare(recording: &Recording) -> Result<()> {
    let (space, symbolizer) = (&recording.space()?, &NativeSymbolizer::new());
    let ours = |threads: usize| {
        let mut builder = ProfileBuilder::new([("samples", "count")])?;
        anyhow::Ok(move || {
            for (stack, value) in recording.samples.iter() {
                builder.add(Sample::new(space, stack, &[value]).kind(StackKind::Adjusted))?;
            }
            let mut bytes = Vec::new();
            builder.take().resolve(symbolizer).write_with(&mut bytes, &WriteOptions::new().with_threads(threads))?;
            Ok(bytes)
        })
    };
    let mut pipeline = Pipeline::default();
    let peer = move || {
        let mut counts = Counts::default();
        recording.samples.iter().for_each(|(stack, value)| count(&mut counts, stack, value));
        pipeline.finish(&recording.maps, counts)
    };
    let contenders =
        vec![warmed("pprof-deck", ours(1)?)?, warmed("pprof-deck, 2 threads", ours(2)?)?, warmed("peer", peer)?];
    measure::compare(["ms", "ms CPU", "KiB"], contenders)
}

fn warmed<'a>(name: &'a str, mut interval: impl FnMut() -> Result<Vec<u8>> + 'a) -> Result<Contender<'a, 3>> {
    interval()?;
    let run = move || {
        let (bytes, wall, cpu) = timed(&mut interval);
        Ok([wall * 1e3, cpu * 1e3, bytes?.len() as f64 / 1024.0])
    };
    Ok((name, Box::new(run)))
}
