//! A continuous profiler's next interval: count, name, encode and compress, with warm symbolizers.

use crate::ROUNDS;
use crate::input::{Recording, Samples};
use crate::peer::{Counts, Pipeline, count};
use anyhow::Result;
use peers::measure::{self, Contender, timed};
use pprof_deck::{AddressSpace, NativeSymbolizer, ProfileBuilder, Sample, StackKind, WriteOptions};

/// Turns an interval's samples into a gzipped profile, and remembers what it can for the next.
type Profiler<'a> = Box<dyn FnMut(&Samples<u64>) -> Result<Vec<u8>> + 'a>;

pub fn compare(recording: &Recording) -> Result<()> {
    let (space, earlier) = (&recording.space()?, &without_a_twentieth(&recording.samples));
    // Each round warms a new profiler with the earlier interval, and then measures the whole recording twice.
    let round = |mut profiler: Profiler<'_>| {
        profiler(earlier).unwrap();
        let [(_, next), (_, again)] = [(); 2].map(|()| timed(|| profiler(&recording.samples).unwrap()));
        [next.wall * 1e3, next.cpu * 1e3, again.wall * 1e3]
    };
    let contenders: Vec<Contender<'_, 3>> = vec![
        ("pprof-deck, 2 threads", Box::new(|| round(ours(space, 2).unwrap()))),
        ("pprof-deck", Box::new(|| round(ours(space, 1).unwrap()))),
        ("peer", Box::new(|| round(peer(recording)))),
    ];
    measure::compare(ROUNDS, ["ms with 5% new addresses", "ms CPU", "ms with none"], contenders);
    Ok(())
}

fn ours(space: &AddressSpace, threads: usize) -> Result<Profiler<'_>> {
    let mut builder = ProfileBuilder::new([("samples", "count")])?;
    let (symbolizer, options) =
        (NativeSymbolizer::new().with_threads(threads), WriteOptions::new().with_threads(threads));
    Ok(Box::new(move |samples| {
        for (stack, value) in samples.iter() {
            builder.add(Sample::new(space, stack, &[value]).kind(StackKind::Adjusted))?;
        }
        let mut bytes = Vec::new();
        builder.take().resolve(&symbolizer).write_with(&mut bytes, &options)?;
        Ok(bytes)
    }))
}

fn peer(recording: &Recording) -> Profiler<'_> {
    let mut pipeline = Pipeline::default();
    Box::new(move |samples| {
        let mut counts = Counts::default();
        samples.iter().for_each(|(stack, value)| count(&mut counts, stack, value));
        pipeline.finish(&recording.maps, counts)
    })
}

/// The same samples, with every twentieth of the distinct addresses left out of their stacks.
fn without_a_twentieth(samples: &Samples<u64>) -> Samples<u64> {
    let mut addresses = samples.frames.clone();
    addresses.sort_unstable();
    addresses.dedup();
    let (left_out, mut rest): (foldhash::HashSet<u64>, _) =
        (addresses.into_iter().step_by(20).collect(), Samples::default());
    for (stack, value) in samples.iter() {
        let kept: Vec<u64> = stack.iter().copied().filter(|address| !left_out.contains(address)).collect();
        rest.push(kept.into_iter(), value);
    }
    rest
}
