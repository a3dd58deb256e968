//! The CPU time of adding a sample, over a whole recording in its own order.

use super::{Figures, Line, Row, Setup, in_turn};
use crate::input::{Recording, Samples, space_of};
use crate::peer::{Counts, count};
use anyhow::Result;
use peers::measure::timed;
use pprof_deck::{AddressSpace, ProfileBuilder, Sample};

pub const ROW: Row = Row {
    name: "add",
    inputs: ["python.txt", "rg.txt"],
    measure,
    lines: &[
        Line { work: "Adding, first interval", peer: "foldhash map", unit: "ns", target: "1.5" },
        Line { work: "Adding, later intervals", peer: "foldhash map", unit: "ns", target: "" },
    ],
};

pub fn new_builder() -> Result<ProfileBuilder> {
    Ok(ProfileBuilder::new([("samples", "count")])?)
}

#[inline(never)]
pub fn add_all(builder: &mut ProfileBuilder, space: &AddressSpace, samples: &Samples<u64>) -> Result<()> {
    let add = |(stack, value)| builder.add(Sample::new(space, stack, &[value]).kind(pprof_deck::StackKind::Adjusted));
    Ok(samples.iter().try_for_each(add)?)
}

/// The nanoseconds for each sample, of a job that adds them all.
pub fn time_each(samples: &Samples<u64>, job: impl FnOnce() -> Result<()>) -> Result<f64> {
    let (result, time) = timed(job);
    result.map(|()| time.cpu * 1e9 / samples.rows.len() as f64)
}

/// A first interval gets its memory from the kernel, and not from the round before.
fn release_free_memory() {
    // SAFETY: it only gives free memory back.
    unsafe { libc::malloc_trim(0) };
}

fn measure(setup: &Setup) -> Result<Figures> {
    let Recording { maps, samples } = &Recording::read(&setup.input)?;
    let space = space_of(maps)?;
    let ours = || {
        release_free_memory();
        let mut builder = new_builder()?;
        let first = time_each(samples, || add_all(&mut builder, &space, samples))?;
        drop(builder.take());
        Ok([first, time_each(samples, || add_all(&mut builder, &space, samples))?])
    };
    let peer = || {
        release_free_memory();
        let mut counts = Counts::default();
        let mut interval = || {
            counts.clear();
            time_each(samples, || {
                samples.iter().for_each(|(stack, value)| count(&mut counts, stack, value));
                Ok(())
            })
        };
        Ok([interval()?, interval()?])
    };
    in_turn(ours, peer)
}
