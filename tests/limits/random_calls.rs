//! Random sequences of public calls under random limits. `SEED=n` repeats one, and `SEEDS=n` runs more.

use crate::allocator::{Meter, held_by};
use crate::{KIB, Random, builder_of, compile, link};
use pprof_deck::heap::{Block, Tracker};
use pprof_deck::queue::{LabelsId, QueueOptions, QueuedSample, SampleQueue};
use pprof_deck::{AddressSpace, Counter, Frame, Labels, ProfileBuilder, Sample, Segment};
use std::collections::VecDeque;

/// The factors and the fixed parts that `docs/limits.md` states.
const BUILDER_FACTOR: usize = 4;
const BUILDER_FIXED: usize = 64 * KIB;
const QUEUE_FACTOR: usize = 12;
const TRACKER_FACTOR: usize = 2;
const TRACKER_FIXED: usize = 400 * KIB;
/// The address space's own 1,024 recent epochs, and the few blocks and label sets that the host has live.
const HOSTS_OWN: usize = 1024 * KIB;

const CALLS: u64 = 6000;
const METHODS: u64 = 16;
const LIVE_BLOCKS: u64 = 64;

/// How many distinct values each part of a sample has in a run.
struct Variety {
    stacks: u64,
    depths: u64,
    labels: u64,
    label_bytes: usize,
    names: u64,
    links: u64,
    /// One call in so many ends an epoch.
    calls_per_epoch: u64,
}

struct Run {
    random: Random,
    variety: Variety,
    space: AddressSpace,
    builder: ProfileBuilder,
    /// The highest limit that the builder has had since its last interval began.
    builder_limit: usize,
    next_builder_limit: usize,
    queue: SampleQueue,
    registered: VecDeque<LabelsId>,
    tracker: Tracker,
    /// What went in and has not come out: samples, their weight, samples with a time, and blocks.
    owed: [i64; 4],
}

impl Run {
    fn labels(&mut self) -> Option<Labels> {
        let labels = Labels::new([("query", "x".repeat(self.variety.label_bytes))]);
        let number = self.random.below(self.variety.labels);
        (number > 0).then(|| labels.with_number("request", number as i64, ""))
    }

    fn call(&mut self, number: u64) {
        let (random, variety) = (&mut self.random, &self.variety);
        if random.below(variety.calls_per_epoch) == 0 {
            compile(&self.space, random.below(METHODS));
        }
        let pcs = vec![0x10_0010 + random.below(variety.stacks); 1 + random.below(variety.depths) as usize];
        let name = random.below(variety.names).to_string().repeat(variety.names.min(20) as usize);
        let (values, time) = ([1, random.below(1 << 33) as i64], random.pick(&[0, number + 1]));
        let span = if variety.links > 1 { link(random.below(variety.links)) } else { Default::default() };
        let (choice, labels, space) = (random.below(1000), self.labels(), self.space.clone());
        let frames = [Frame::new(&name)];
        let segments = [Segment::new(&space, &pcs), Segment::named(&frames)];
        let sample = match self.variety.names {
            1 => Sample::new(&space, &pcs, &values),
            _ => Sample::from_segments(&segments, &values),
        };
        let sample = labels.as_ref().map_or(sample, |labels| sample.labels(labels)).time(time).link(span);
        match choice {
            0..500 => {
                self.builder.add(sample).unwrap();
                self.owe([1, values[1], (time > 0).into(), 0]);
            }
            500..750 => {
                let id = labels.as_ref().map_or(LabelsId::NONE, |labels| self.queue.register_labels(labels));
                self.queue.push(QueuedSample::new(&pcs, &values).labels(id).numbers(&[number as i64 % 3]).link(span));
                self.registered.push_back(id);
                if self.registered.len() > 8 {
                    self.queue.release_labels(self.registered.pop_front().unwrap());
                }
                self.owe([1, values[1], 0, 0]);
            }
            750..950 => {
                self.tracker.free(number % LIVE_BLOCKS);
                self.tracker.alloc(Block::new(number % LIVE_BLOCKS, 1), sample);
                self.owe([0, 0, 0, 1]);
            }
            950..995 => self.tracker.free(self.random.below(LIVE_BLOCKS)),
            995..997 => _ = self.queue.drain(&mut self.builder).unwrap(),
            997 => {
                self.next_builder_limit = limit(&mut self.random);
                self.builder.set_max_memory(self.next_builder_limit);
                self.builder_limit = self.builder_limit.max(self.next_builder_limit);
            }
            _ => {}
        }
    }

    fn owe(&mut self, amounts: [i64; 4]) {
        self.owed.iter_mut().zip(amounts).for_each(|(owed, amount)| *owed += amount);
    }

    fn end_interval(&mut self) {
        self.queue.drain(&mut self.builder).unwrap();
        let (profile, heap) = (self.builder.take().resolve(&()), self.tracker.take().resolve(&()));
        let occurrences = profile.samples().flat_map(|sample| sample.occurrences());
        let times = occurrences.filter(|each| each.time().is_some()).count() as u64;
        let (totals, times) = (profile.totals(), times + profile.diagnostics().count(Counter::DroppedTime));
        assert_eq!([totals[0], totals[1], times as i64, heap.totals()[0]], std::mem::take(&mut self.owed));
        self.builder_limit = self.next_builder_limit;
    }
}

fn limit(random: &mut Random) -> usize {
    random.pick(&[0, 4, 20, 64, 150, 256]) * KIB
}

fn run(seed: u64) {
    let (mut random, space, meter) = (Random(seed), AddressSpace::new(), Meter::start());
    let variety = Variety {
        stacks: random.pick(&[4, 200, 1 << 30]),
        depths: random.pick(&[1, 8, 400]),
        labels: random.pick(&[1, 5, 1 << 30]),
        label_bytes: random.pick(&[0, 30, 3000]),
        names: random.pick(&[1, 1, 10, 1 << 30]),
        links: random.pick(&[1, 20, 1 << 30]),
        calls_per_epoch: random.pick(&[2, 100, u64::MAX]),
    };
    let (builder_limit, tracker_limit) = (limit(&mut random), limit(&mut random));
    let queue_limit = limit(&mut random).max(4 * KIB);
    let options = QueueOptions::new().with_max_memory(queue_limit).with_number("cpu", "");
    let (queue, mut tracker) = (SampleQueue::new(&space, 2, &options).unwrap(), Tracker::new(0));
    tracker.set_max_memory(tracker_limit);
    let (builder, next_builder_limit) = (builder_of(builder_limit), builder_limit);
    let (registered, owed) = (VecDeque::new(), [0; 4]);
    let mut run =
        Run { random, variety, space, builder, builder_limit, next_builder_limit, queue, registered, tracker, owed };

    let builders_share = |run: &Run| BUILDER_FACTOR * run.builder_limit + BUILDER_FIXED;
    let (queues_share, trackers_share) = (QUEUE_FACTOR * queue_limit, TRACKER_FACTOR * tracker_limit + TRACKER_FIXED);
    for number in 0..CALLS {
        run.call(number);
        let allowed = builders_share(&run) + queues_share + trackers_share + HOSTS_OWN;
        assert!(meter.in_use() <= allowed, "{} bytes of {allowed} at call {number}", meter.in_use());
        if run.random.below(CALLS / 2) == 0 || number == CALLS / 4 {
            run.end_interval();
        }
    }
    // Half of the runs end by weighing each part alone, which is the closer check.
    if seed.is_multiple_of(2) {
        return run.end_interval();
    }
    let allowed = builders_share(&run);
    run.registered.into_iter().for_each(|id| run.queue.release_labels(id));
    for (part, held, allowed) in [
        ("builder", held_by(run.builder), allowed),
        ("queue", held_by(run.queue), queues_share + 16 * run.variety.label_bytes),
        ("tracker", held_by(run.tracker), trackers_share),
    ] {
        assert!(held <= allowed, "the {part} holds {held} bytes of {allowed}");
    }
}

#[test]
fn memory_stays_within_its_factor_of_the_limits_and_totals_are_kept() {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    for seed in setting("SEED").map_or(0..setting("SEEDS").unwrap_or(24), |seed| seed..seed + 1) {
        assert!(std::panic::catch_unwind(|| run(seed)).is_ok(), "SEED={seed} repeats this");
    }
}
