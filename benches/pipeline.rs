//! The three steps of an interval, on made-up stacks through this program's own code.
//!
//! `benches/peers` compares the same steps with other libraries, on real recordings.

use criterion::{BatchSize, Criterion, Throughput};
use pprof_deck::{AddressSpace, NativeSymbolizer, ProfileBuilder, Sample};
use std::ops::Range;

const STACKS: usize = 20_000;
const SAMPLES: usize = 4 * STACKS;
const PCS: usize = 8_000;

/// Each new stack has the callers of an earlier one, as in a real call tree.
fn samples(code: Range<u64>) -> Vec<Vec<u64>> {
    let mut state = 1u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let pcs: Vec<u64> = (0..PCS).map(|_| code.start + 1 + below((code.end - code.start) as usize) as u64).collect();
    let mut stacks = vec![pcs[..16].to_vec()];
    while stacks.len() < STACKS {
        let callers = &stacks[below(stacks.len())];
        let kept = &callers[below(4).min(callers.len())..];
        stacks.push((0..1 + below(2)).map(|_| pcs[below(PCS)]).chain(kept.iter().copied()).collect());
    }
    (0..SAMPLES).map(|_| stacks[below(STACKS)].clone()).collect()
}

fn pipeline(criterion: &mut Criterion) {
    let space = AddressSpace::current_process().unwrap();
    let own = space.mappings().into_iter().find(|mapping| mapping.range().contains(&(pipeline as *const () as u64)));
    let samples = samples(own.unwrap().range());
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    let mut interval = || {
        samples.iter().for_each(|stack| builder.add(Sample::new(&space, stack, &[1])).unwrap());
        builder.take()
    };

    let mut group = criterion.benchmark_group("pipeline");
    group.sample_size(20).throughput(Throughput::Elements(SAMPLES as u64));
    group.bench_function("add", |bencher| bencher.iter(&mut interval));
    group.bench_function("resolve, cold", |bencher| {
        bencher.iter_batched(&mut interval, |raw| raw.resolve(&NativeSymbolizer::new()), BatchSize::PerIteration);
    });
    let symbolizer = NativeSymbolizer::new();
    group.bench_function("resolve, warm", |bencher| {
        bencher.iter_batched(&mut interval, |raw| raw.resolve(&symbolizer), BatchSize::PerIteration);
    });
    let profile = interval().resolve(&symbolizer);
    group.bench_function("write", |bencher| bencher.iter(|| profile.write_gzip(std::io::sink()).unwrap()));
}

fn main() {
    pipeline(&mut Criterion::default().configure_from_args());
}
