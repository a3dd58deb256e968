//! The cost of adding a sample, over a whole recording in its own order.

use crate::ROUNDS;
use crate::input::Recording;
use crate::peer::{Counts, count};
use anyhow::Result;
use peers::measure::{self, Contender, Time, timed};
use pprof_deck::{Labels, ProfileBuilder, Sample};
use std::hash::BuildHasher;
use std::hint::black_box;

pub fn compare(recording: &Recording) -> Result<()> {
    let (samples, space) = (&recording.samples, recording.space()?);
    let each = |time: Time| [time.cpu * 1e9 / samples.rows.len() as f64];
    let new_builder = || ProfileBuilder::new([("samples", "count")]);
    let fill = |builder: &mut ProfileBuilder| {
        samples.iter().try_for_each(|(stack, value)| builder.add(Sample::new(&space, stack, &[value])))
    };
    let fill_map = |counts: &mut Counts| samples.iter().for_each(|(stack, value)| count(counts, stack, value));
    let (mut kept_builder, mut kept_map) = (new_builder()?, Counts::default());

    println!("the first interval");
    let first: Vec<Contender<'_, 1>> = vec![
        ("pprof-deck", Box::new(|| each(timed(|| new_builder().map(|mut builder| (fill(&mut builder), builder))).1))),
        (
            "foldhash map",
            Box::new(|| {
                let mut counts = Counts::default();
                each(timed(|| fill_map(&mut counts)).1)
            }),
        ),
        (
            "hashing alone",
            Box::new(|| {
                let hasher = foldhash::fast::RandomState::default();
                each(timed(|| samples.iter().for_each(|(stack, _)| _ = black_box(hasher.hash_one(stack)))).1)
            }),
        ),
    ];
    measure::compare(ROUNDS, ["ns"], first);

    println!("later intervals, with room for the last one's stacks");
    let later: Vec<Contender<'_, 1>> = vec![
        (
            "pprof-deck",
            Box::new(|| {
                drop(kept_builder.take());
                each(timed(|| fill(&mut kept_builder)).1)
            }),
        ),
        (
            "foldhash map",
            Box::new(|| {
                kept_map.clear();
                each(timed(|| fill_map(&mut kept_map)).1)
            }),
        ),
    ];
    measure::compare(ROUNDS, ["ns"], later);

    println!("a new span id on every sample");
    let labelled: Vec<Contender<'_, 1>> = vec![
        (
            "pprof-deck",
            Box::new(|| {
                let (mut builder, thread) = (new_builder().unwrap(), Labels::new([("thread", "worker")]));
                let add = |((stack, value), span)| {
                    builder.add(Sample::new(&space, stack, &[value]).labels(&thread.with_number("span", span, "")))
                };
                each(timed(|| samples.iter().zip(0..).try_for_each(add)).1)
            }),
        ),
        (
            "foldhash map, labels as numbers",
            Box::new(|| {
                let (mut counts, mut key) = (Counts::default(), Vec::new());
                let add = |((stack, value), span): ((&[u64], i64), u64)| {
                    key.clear();
                    key.extend(stack.iter().chain(&[0, span]));
                    count(&mut counts, &key, value);
                };
                each(timed(|| samples.iter().zip(0..).for_each(add)).1)
            }),
        ),
    ];
    measure::compare(ROUNDS, ["ns"], labelled);
    Ok(())
}
