//! A continuous profiler's next interval: count, name, encode and compress, with warm symbolizers.

use super::add::{add_all, new_builder};
use super::{Figures, Line, Row, Setup, in_turn};
use crate::input::{Recording, Samples, space_of};
use crate::peer::{Counts, Pipeline, count};
use anyhow::Result;
use peers::measure::timed;
use pprof_deck::{AddressSpace, NativeSymbolizer, WriteOptions};

pub const ROW: Row = Row {
    name: "interval",
    inputs: ["python.txt", "rg.txt"],
    measure,
    lines: &[
        Line { work: "Next interval, 5% new", peer: "pipeline", unit: "ms", target: "2.5" },
        Line { work: "With 2 threads, wall", peer: "pipeline", unit: "ms", target: "2.5" },
    ],
};

/// Turns an interval's samples into a gzipped profile, and remembers what it can for the next.
type Profiler<'a> = Box<dyn FnMut(&Samples<u64>) -> Result<Vec<u8>> + 'a>;

fn measure(setup: &Setup) -> Result<Figures> {
    let recording = &Recording::read(&setup.input)?;
    let (space, earlier) = (&space_of(&recording.maps)?, &without_a_twentieth(&recording.samples));
    let next_interval = |mut profiler: Profiler<'_>| {
        profiler(earlier)?;
        let (profile, time) = timed(|| profiler(&recording.samples));
        profile.map(|_| time)
    };
    in_turn(
        || Ok([1e3 * next_interval(ours(space, 1)?)?.cpu, 1e3 * next_interval(ours(space, 2)?)?.wall]),
        || next_interval(peer(recording)).map(|time| [1e3 * time.cpu, 1e3 * time.wall]),
    )
}

fn ours(space: &AddressSpace, threads: usize) -> Result<Profiler<'_>> {
    let mut builder = new_builder()?;
    let (symbolizer, options) =
        (NativeSymbolizer::new().with_threads(threads), WriteOptions::new().with_threads(threads));
    Ok(Box::new(move |samples| {
        add_all(&mut builder, space, samples)?;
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
    let left_out = foldhash::HashSet::from_iter(samples.distinct_addresses().into_iter().step_by(20));
    let mut rest = Samples::default();
    for (stack, value) in samples.iter() {
        let kept: Vec<u64> = stack.iter().copied().filter(|address| !left_out.contains(address)).collect();
        rest.push(kept.into_iter(), value);
    }
    rest
}
