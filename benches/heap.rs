//! `cargo bench --bench heap [-- OBJECTS...]`: retention for 1 and 10 million objects, and the allocator hooks.
//!
//! The peer for retention is the usual way: a hash map of objects, and a breadth-first search that notes each one's
//! holder. It stops there, and makes no paths or profile. Memory is the peak of what the allocator has handed out.
//! `growth` is the time for each object over that of the smallest graph, so 1 is linear.

#[path = "measure/allocator.rs"]
mod allocator;
mod measure;

use allocator::{IN_USE, PEAK};
use measure::{cpu_seconds, median};
use pprof_deck::heap::{Block, ObjectGraph, RootKind, Sampler, Tracker};
use pprof_deck::{AddressSpace, Sample};
use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::{HashMap, VecDeque};
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Beyond this, the peer would take most of the run.
const MAX_PEER_OBJECTS: u64 = 2_000_000;

/// Nanoseconds and peak bytes, for each of `count` items.
fn measure(count: u64, work: impl FnOnce()) -> (f64, f64) {
    let (before, start) = (IN_USE.load(Relaxed), cpu_seconds());
    PEAK.store(before, Relaxed);
    work();
    (1e9 * (cpu_seconds() - start) / count as f64, (PEAK.load(Relaxed) - before) as f64 / count as f64)
}

fn address(object: u64) -> u64 {
    0x7f00_0000_0000 + 48 * object
}

fn random(seed: u64) -> u64 {
    let product = u128::from(seed ^ 0x2545_f491_4f6c_dd1d) * u128::from(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (product >> 64) as u64 ^ product as u64
}

/// An object's type, of 500, and the objects that it refers to. Object 0 is the root.
type Shape = fn(object: u64, count: u64, references: &mut Vec<u64>) -> u64;

const SHAPES: [(&str, Shape); 3] = [
    // A tree of arrays over records. Each record has two fields, and each object refers to some shared string.
    ("records", |object, count, references| {
        let (arrays, strings) = (count / 64, count / 4);
        let first_string = count - strings;
        match object {
            _ if object < arrays => {
                references.extend((1..=16).map(|slot| 16 * object + slot).filter(|&to| to < count / 4))
            }
            _ if object < count / 4 => references.extend([count / 4 + 2 * object, count / 4 + 2 * object + 1]),
            _ if object < first_string => references.push((object - count / 4) / 2),
            _ => return 1,
        }
        references.push(first_string + random(object) % strings);
        if object < arrays { 0 } else { 2 + (object / 1000) % 498 }
    }),
    ("linked list", |object, count, references| {
        references.extend([(object + 1) % count, object.saturating_sub(1)]);
        0
    }),
    // The worst case: no locality, and nearly every object has a path of its own.
    ("random", |object, count, references| {
        references.extend((0..3).map(|field| random(4 * object + field) % count));
        random(4 * object + 3) % 500
    }),
];

fn for_each_object(shape: Shape, count: u64, mut visit: impl FnMut(u64, usize, &[u64])) {
    let mut references = Vec::new();
    for object in 0..count {
        references.clear();
        let kind = shape(object, count, &mut references);
        references.iter_mut().for_each(|to| *to = address(*to));
        visit(address(object), kind as usize, &references);
    }
}

fn ours(shape: Shape, count: u64, types: &[String]) {
    let mut graph = ObjectGraph::new();
    for_each_object(shape, count, |id, kind, to| graph.add_object(id, &types[kind], 48, to.iter().copied()).unwrap());
    graph.add_root(address(0), RootKind::Static, "");
    let profile = graph.take().resolve(&());
    profile.write_gzip(std::io::sink()).unwrap();
    assert_eq!(profile.totals()[0], count as i64);
}

fn plain(shape: Shape, count: u64) {
    let mut objects = foldhash::HashMap::<u64, (usize, u64, Box<[u64]>, u64)>::default();
    for_each_object(shape, count, |id, kind, to| _ = objects.insert(id, (kind, 48, to.into(), 0)));
    let mut queue = VecDeque::from([(address(0), 1)]);
    while let Some((id, from)) = queue.pop_front() {
        if let Some((.., references, holder @ 0)) = objects.get_mut(&id) {
            *holder = from;
            queue.extend(references.iter().map(|&to| (to, id)));
        }
    }
    black_box(&objects);
}

fn retention(counts: &[u64]) {
    let types: Vec<_> = (0..500).map(|kind| format!("Shop.Orders.Model.Type{kind}")).collect();
    println!("for each object     objects      ns   bytes   growth   peer ns   peer bytes   peer/ours");
    for (name, shape) in SHAPES {
        let mut first = None;
        for &count in counts {
            let (time, bytes) = measure(count, || ours(shape, count, &types));
            let growth = time / *first.get_or_insert(time);
            print!("{name:16} {count:10} {time:7.0} {bytes:7.1} {growth:8.2}");
            if count <= MAX_PEER_OBJECTS {
                let (peer_time, peer_bytes) = measure(count, || plain(shape, count));
                print!(" {peer_time:9.0} {peer_bytes:12.1} {:11.2}", peer_time / time);
            }
            println!();
        }
    }
}

/// The hooks on a heap of 1 GiB, sampled every 512 KiB.
fn hooks() {
    const CALLS: u64 = 10_000_000;
    let (tracker, space, mut sampler) = (Tracker::new(512 << 10), AddressSpace::new(), Sampler::new(512 << 10));
    let stacks: Vec<Vec<u64>> = (0..200).map(|stack| (0..24).map(|at| random(stack * 24 + at)).collect()).collect();
    let record =
        |address, n: u64| tracker.alloc(Block::new(address, 48), Sample::new(&space, &stacks[n as usize % 200], &[]));
    let locked = Mutex::new(HashMap::new());
    for (address, n) in (0..2048).map(|n| (address(CALLS + random(n) % (1 << 24)), n)) {
        record(address, n);
        locked.lock().unwrap().insert(address, n);
    }

    let time = |calls, call: &mut dyn FnMut(u64)| measure(calls, || (0..calls).for_each(call)).0;
    let layout = Layout::new::<[u64; 6]>();
    // SAFETY: the layout is not empty, and the block is freed with it.
    let malloc = time(CALLS, &mut |_| unsafe { System.dealloc(black_box(System.alloc(layout)), layout) });
    let sample = time(CALLS, &mut |_| _ = black_box(sampler.sample(48)));
    let free = time(CALLS, &mut |n| tracker.free(address(n)));
    let peer_free = time(CALLS, &mut |n| _ = locked.lock().unwrap().remove(&address(n)));
    let recorded = time(CALLS / 10, &mut |n| {
        record(address(n), n);
        tracker.free(address(n));
    });
    println!("\nfor each call                             ns   of a malloc and free");
    for (name, time) in [
        ("the system's malloc and free", malloc),
        ("sample", sample),
        ("free, not recorded", free),
        ("the same in a locked hash map (peer)", peer_free),
        ("alloc and free, recorded, 24 frames", recorded),
    ] {
        println!("{name:36} {time:7.1} {:22.2}", time / malloc);
    }
}

/// The same free in a service, whose own work leaves little of the tracker in the caches.
///
/// Each request reads 24 random lines of 64 MiB, and then frees a block whose address depends on them.
fn frees_in_a_service() {
    const CALLS: u64 = 2000;
    const ROUNDS: u64 = 201;
    let data: Vec<u64> = (0..8 << 20).map(random).collect();
    let serve = |seed: u64, free: &dyn Fn(u64)| {
        let mut state = seed;
        let request = |call: u64| {
            let lines = (0..24u64).map(|line| data[random(state ^ (call << 5 | line)) as usize % data.len()]);
            state = lines.fold(state, u64::wrapping_add);
            free(address((1 << 20) + state % (1 << 24)));
        };
        measure(CALLS, || (0..CALLS).for_each(request)).0
    };
    // The peer is a filter that is too large to stay in the cache, with a count for each of 2^18 hashes.
    let (space, counts) = (AddressSpace::new(), black_box(vec![1u8; 1 << 18]));
    let peer = |block: u64| assert!(counts[(block.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 46) as usize] != 0);
    println!("\nfree, not recorded, among cache misses    ns   a filter of 256 KiB (peer)");
    for (name, recorded) in [("128 MiB in use", 256), ("1 GiB in use", 2048), ("8 GiB in use", 16_384)] {
        let tracker = Tracker::new(512 << 10);
        (0..recorded).for_each(|n| tracker.alloc(Block::new(address(n), 48), Sample::new(&space, &[1], &[])));
        let frees: [&dyn Fn(u64); 2] = [&|block| tracker.free(block), &peer];
        let [ours, peer] = frees.map(|free| {
            // Each free waits for its load, as it does before the allocator takes a lock.
            let waited = |free: &dyn Fn(u64), block| {
                free(block);
                std::sync::atomic::fence(SeqCst);
            };
            let beyond = |round| {
                let with = serve(random(2 * round), &|block| waited(black_box(free), block));
                with - serve(random(2 * round + 1), &|block| waited(black_box(&|_| {}), block))
            };
            median((0..ROUNDS).map(beyond))
        });
        println!("{name:36} {ours:7.1} {peer:28.1}");
    }
}

fn main() {
    let counts: Vec<u64> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    retention(if counts.is_empty() { &[1_000_000, 10_000_000] } else { &counts });
    hooks();
    frees_in_a_service();
}
