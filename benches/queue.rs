//! `cargo bench --bench queue`: a push, beside a fixed 128-frame array through crossbeam's `ArrayQueue`.
//!
//! Both carry the same fields. The peer's array is filled beforehand, as if the unwinder wrote straight into it.
//! Each figure is the median of many short rounds, with a drain between them that is not timed.

mod measure;

use crossbeam_queue::ArrayQueue;
use measure::{medians, timed};
use pprof_deck::queue::{Pushed, QueueOptions, QueuedSample, SampleQueue};
use pprof_deck::{AddressSpace, Labels, ProfileBuilder};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

const PUSHES: usize = 1_000;
const ROUNDS: usize = 501;

#[derive(Clone, Copy)]
struct Fixed {
    pcs: [u64; 128],
    len: usize,
    _epoch: u64,
    _labels: u64,
    values: [i64; 2],
    tid: [i64; 1],
}

/// Nanoseconds for each push, when `threads` push at once.
fn round(threads: usize, push: impl Fn() -> bool + Sync) -> f64 {
    let ready = AtomicUsize::new(0);
    let run = || {
        // A barrier would wake one thread after the other had finished.
        ready.fetch_add(1, SeqCst);
        while ready.load(SeqCst) < threads {
            std::thread::yield_now();
        }
        1e9 * timed(|| assert!((0..PUSHES).all(|_| push()))).1.wall / PUSHES as f64
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(run)).collect();
        (run() + others.into_iter().map(|other| other.join().unwrap()).sum::<f64>()) / threads as f64
    })
}

fn main() {
    let space = AddressSpace::new();
    let ours = SampleQueue::new(&space, 2, &QueueOptions::new().with_number("tid", "")).unwrap();
    let peer = ArrayQueue::new((4 << 20) / size_of::<Fixed>());
    let labels = ours.register_labels(&Labels::new([("job", "bench")]));
    let mut builder = ProfileBuilder::cpu(Duration::from_millis(10));

    println!("threads  frames  ours, ns  ArrayQueue, ns  ours / ArrayQueue");
    for (threads, len) in [(1, 8), (1, 32), (1, 64), (1, 128), (2, 32), (2, 128)] {
        let pcs = std::array::from_fn(|depth| 0x40_0000 + 64 * depth as u64);
        let fixed = Fixed { pcs, len, _epoch: 1, _labels: 1, values: [1, 10_000_000], tid: [7] };
        let both = (0..ROUNDS).map(|_| {
            let own = round(threads, || {
                let Fixed { pcs, len, values, tid, .. } = black_box(&fixed);
                ours.push(QueuedSample::new(&pcs[..*len], values).labels(labels).numbers(tid)) == Pushed::Kept
            });
            assert_eq!(ours.drain(&mut builder).unwrap(), threads * PUSHES);
            let other = round(threads, || peer.push(*black_box(&fixed)).is_ok());
            assert_eq!(std::iter::from_fn(|| black_box(peer.pop())).count(), threads * PUSHES);
            [own, other]
        });
        let [own, other] = medians(both);
        println!("{threads:7}  {len:6}  {own:8.1}  {other:14.1}  {:17.2}", own / other);
    }
}
