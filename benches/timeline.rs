//! `cargo bench --bench timeline [-- STACKS.txt]`: what a time, a trace link and a label add to a sample.
//!
//! The stacks are a recording's, from lines of the form `1 @ 0x… 0x…`, or else made up. The contenders take turns, and
//! each figure is a median of CPU time. The peer is a foldhash map from stacks to sums.

#[path = "measure/allocator.rs"]
mod allocator;
mod measure;

use allocator::IN_USE;
use measure::{Contender, timed};
use pprof_deck::{AddressSpace, Labels, ProfileBuilder, Sample, TraceLink};
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const ROUNDS: usize = 15;
const VALUES: [i64; 2] = [1, 10_000_000];
const START_NANOS: u64 = 1_700_000_000_000_000_000;

fn random(seed: u64) -> u64 {
    let product = u128::from(seed ^ 0x2545_f491_4f6c_dd1d) * u128::from(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (product >> 64) as u64 ^ product as u64
}

/// The samples' stacks, back to back.
#[derive(Default)]
struct Stacks {
    pcs: Vec<u64>,
    ends: Vec<usize>,
}

impl Stacks {
    fn push(&mut self, stack: impl Iterator<Item = u64>) {
        self.pcs.extend(stack);
        self.ends.push(self.pcs.len());
    }

    fn recorded(path: &str) -> Self {
        let (text, mut stacks) = (std::fs::read_to_string(path).unwrap(), Self::default());
        for (_, pcs) in text.lines().filter_map(|line| line.split_once(" @ ")) {
            stacks.push(pcs.split_whitespace().map(|pc| u64::from_str_radix(pc.trim_start_matches("0x"), 16).unwrap()));
        }
        stacks
    }

    /// As in a real recording, a few stacks are hot and about a quarter of the samples are new ones.
    fn made_up() -> Self {
        let mut stacks = Self::default();
        for sample in 0..250_000 {
            let stack = random(sample) % (1 << (2 + random(!sample) % 20));
            stacks.push((0..2 + random(stack) % 26).map(|depth| 0x40_0000 + random(stack << 8 | depth) % 50_000));
        }
        stacks
    }

    fn numbered(&self, count: usize) -> impl Iterator<Item = (u64, &[u64])> {
        (1..).zip(self.ends[..count].iter().scan(0, |start, &end| Some(&self.pcs[std::mem::replace(start, end)..end])))
    }
}

/// What each sample has besides its stack.
#[derive(Clone, Copy)]
enum Extra {
    Nothing,
    Time,
    /// A new link after so many samples.
    TimeAndLink(u64),
    NewLabel,
}

#[inline(never)]
fn fill(builder: &mut ProfileBuilder, space: &AddressSpace, stacks: &Stacks, count: usize, extra: Extra) {
    let samples = stacks.numbered(count).map(|(number, pcs)| (number, Sample::new(space, pcs, black_box(&VALUES))));
    let time = |number| START_NANOS + number * 100_000;
    let link = |span: u64| TraceLink::new((u128::from(span) << 64 | 1).to_be_bytes(), span.to_be_bytes());
    let thread = Labels::new([("thread", "worker")]);
    match extra {
        Extra::Nothing => samples.for_each(|(_, sample)| builder.add(sample).unwrap()),
        Extra::Time => samples.for_each(|(number, sample)| builder.add(sample.time(time(number))).unwrap()),
        Extra::TimeAndLink(run) => {
            let shift = run.ilog2();
            samples.for_each(|(number, sample)| {
                builder.add(sample.time(time(number)).link(link(number >> shift))).unwrap()
            })
        }
        Extra::NewLabel => samples.for_each(|(number, sample)| {
            builder.add(sample.labels(&thread.with_number("span", number as i64, ""))).unwrap()
        }),
    }
}

type Map = foldhash::HashMap<Vec<u64>, [i64; 2]>;

/// With `labelled`, the map has its labels as bare numbers at the end of the key.
#[inline(never)]
fn fill_map(map: &mut Map, stacks: &Stacks, labelled: bool) {
    let mut buffer = Vec::new();
    for (number, mut key) in stacks.numbered(stacks.ends.len()) {
        if labelled {
            buffer.clear();
            buffer.extend(key.iter().chain(&[0, number]));
            key = &buffer;
        }
        match map.get_mut(key) {
            Some(sums) => {
                sums.iter_mut().zip(black_box(VALUES)).for_each(|(sum, value)| *sum = sum.saturating_add(value))
            }
            None => _ = map.insert(key.to_vec(), VALUES),
        }
    }
}

const EXTRAS: [(&str, Extra); 4] = [
    ("plain", Extra::Nothing),
    ("time", Extra::Time),
    ("time, a new link every 16 samples", Extra::TimeAndLink(16)),
    ("time, a new link on each", Extra::TimeAndLink(1)),
];

fn main() {
    let path = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let (stacks, space) = (&path.map_or_else(Stacks::made_up, |path| Stacks::recorded(&path)), &AddressSpace::new());
    let (count, new_builder) = (stacks.ends.len(), || ProfileBuilder::cpu(Duration::from_millis(10)));
    let each = move |work: &mut dyn FnMut()| [1e9 * timed(work).1.cpu / count as f64];
    let compare = |title: &str, contenders| {
        println!("{title}");
        measure::compare(ROUNDS, ["ns"], contenders);
    };

    // Neither side's time includes freeing what it has counted.
    for (title, is_kept) in [("the first interval", false), ("later intervals", true)] {
        let ours = |(name, extra)| -> Contender<'_, 1> {
            let mut kept = new_builder();
            let run = move || {
                drop(kept.take());
                let builder = if is_kept { &mut kept } else { &mut new_builder() };
                each(&mut || fill(builder, space, stacks, count, extra))
            };
            (name, Box::new(run))
        };
        let peer = |name, labelled| -> Contender<'_, 1> {
            let mut kept = Map::default();
            let run = move || {
                kept.clear();
                let map = if is_kept { &mut kept } else { &mut Map::default() };
                each(&mut || fill_map(map, stacks, labelled))
            };
            (name, Box::new(run))
        };
        compare(title, EXTRAS.into_iter().map(ours).chain([peer("foldhash map", false)]).collect());
        let labelled = vec![ours(("ours", Extra::NewLabel)), peer("foldhash map, labels as numbers", true)];
        compare("  with a new label on every sample", labelled);
    }

    let whole_job = |name, count| -> Contender<'_, 1> {
        let mut job = move || {
            let mut builder = new_builder();
            fill(&mut builder, space, stacks, count, Extra::NewLabel);
            black_box(builder.take().resolve(&()));
        };
        (name, Box::new(move || each(&mut job)))
    };
    compare("new labels, added and resolved", vec![whole_job("a tenth", count / 10), whole_job("all", count)]);

    let mut builder = new_builder();
    let resolve = move || {
        fill(&mut builder, space, stacks, count, Extra::Nothing);
        each(&mut || drop(builder.take().resolve(&())))
    };
    compare("resolving, without names", vec![("plain", Box::new(resolve))]);

    let bytes = EXTRAS.map(|(_, extra)| {
        let (before, mut builder) = (IN_USE.load(Relaxed), new_builder());
        fill(&mut builder, space, stacks, count, extra);
        IN_USE.load(Relaxed) - before
    });
    println!("memory beyond a plain sample's");
    for ((name, _), with) in EXTRAS.iter().zip(bytes).skip(1) {
        println!("  {name:40} {:7.1} bytes", (with - bytes[0]) as f64 / count as f64);
    }
}
