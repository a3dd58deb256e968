//! Runs the queue's lock-free parts through their interleavings, under the C11 memory model.
#![cfg(test)]

#[path = "../../src/sources/queue/blocks.rs"]
mod blocks;
#[path = "../../src/sources/queue/loss.rs"]
mod loss;

/// Stands in for `src/sources/queue/sync.rs`. Loom reports any two accesses to a word that are not ordered.
mod sync {
    use loom::cell::Cell;
    pub use loom::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};

    pub struct Words(Vec<Cell<u64>>);

    impl Words {
        pub fn new(len: usize) -> Self {
            Self((0..len).map(|_| Cell::new(0)).collect())
        }

        pub unsafe fn write(&self, at: usize, words: &[u64]) {
            self.0[at..][..words.len()].iter().zip(words).for_each(|(cell, &word)| cell.set(word));
        }

        pub unsafe fn read(&self, range: std::ops::Range<usize>, reader: impl FnOnce(&[u64])) {
            reader(&self.0[range].iter().map(Cell::get).collect::<Vec<_>>());
        }
    }
}

use blocks::Blocks;
use loom::thread::spawn;
use loss::Loss;
use std::rc::Rc;

/// Three preemptions are enough for a drain and two producers each to be stopped halfway.
fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(body);
}

/// Pushes the record `[id, id]`, and returns the id if it was kept.
fn push(blocks: &Blocks, id: u64) -> Option<u64> {
    let mut writer = blocks.reserve(0, 2)?;
    writer.write(&[id, id]);
    writer.commit();
    Some(id)
}

fn drain(blocks: &Blocks, ids: &mut Vec<u64>) {
    let check = |record: &[u64]| {
        assert_eq!(record, [record[0]; 2]);
        record[0]
    };
    // SAFETY: a model has one drain at a time.
    unsafe { blocks.drain(|words| ids.extend(words.chunks(2).map(check))) };
}

/// Drains on a thread that starts after the producers. Loom finds a race from the later access back to the last one
/// before it, so a drain that came first would be hidden behind a producer's own load, and never moved.
fn racing_drain(blocks: &Rc<Blocks>) -> Vec<u64> {
    let blocks = blocks.clone();
    let thread = spawn(move || {
        let mut ids = Vec::new();
        drain(&blocks, &mut ids);
        ids
    });
    thread.join().unwrap()
}

#[test]
fn each_kept_record_is_read_once_and_whole() {
    // Blocks, their words, and each producer's records.
    let cases: [(_, _, &[&[u64]]); 4] =
        [(1, 4, &[&[1, 2, 3]]), (1, 4, &[&[1], &[2]]), (2, 2, &[&[1], &[2]]), (1, 2, &[&[1, 2], &[3]])];
    for (count, words, producers) in cases {
        model(move || {
            let blocks = Rc::new(Blocks::new(count, words));
            let start = |ids: &'static [u64]| {
                let blocks = blocks.clone();
                spawn(move || ids.iter().filter_map(|&id| push(&blocks, id)).collect::<Vec<_>>())
            };
            let producers: Vec<_> = producers.iter().copied().map(start).collect();
            let mut read = racing_drain(&blocks);
            let kept: Vec<_> = producers.into_iter().flat_map(|producer| producer.join().unwrap()).collect();
            drain(&blocks, &mut read);
            read.sort();
            assert!(!kept.is_empty());
            assert_eq!(read, kept);
        });
    }
}

#[test]
fn peek_sees_whole_records_and_leaves_them_for_the_drain() {
    model(|| {
        let blocks = Rc::new(Blocks::new(1, 4));
        push(&blocks, 1).unwrap();
        let (pusher, peeker) = (blocks.clone(), blocks.clone());
        let producer = spawn(move || push(&pusher, 2).unwrap());
        // SAFETY: the drain comes afterwards.
        let peek = move || unsafe { peeker.peek(|words| assert!(words == [1, 1] || words == [1, 1, 2, 2])) };
        spawn(peek).join().unwrap();
        producer.join().unwrap();
        let mut read = Vec::new();
        drain(&blocks, &mut read);
        assert_eq!(read, [1, 2]);
    });
}

#[test]
fn handler_that_interrupts_a_push_is_kept_and_earlier_records_are_not_held_up() {
    model(|| {
        let blocks = Rc::new(Blocks::new(2, 4));
        push(&blocks, 1).unwrap();
        let shared = blocks.clone();
        let producer = spawn(move || {
            let mut interrupted = shared.reserve(0, 2).unwrap();
            interrupted.write(&[2]);
            push(&shared, 3).unwrap();
            interrupted.write(&[2]);
            interrupted.commit();
        });
        let mut read = racing_drain(&blocks);
        assert!(read.contains(&1));
        producer.join().unwrap();
        drain(&blocks, &mut read);
        read.sort();
        assert_eq!(read, [1, 2, 3]);
    });
}

/// If a take could get a count before its values, they would be left behind with no count to bring them out.
///
/// Loom never reorders the updates of the sums, so that alone would not show. But it reports a race on plain memory
/// unless all that comes before the add is ordered before all that follows the take, which is what the sums need.
#[test]
fn take_that_gets_a_count_gets_its_values() {
    model(|| {
        let shared = Rc::new((Loss::new(1), loom::cell::Cell::new(0)));
        let adder = shared.clone();
        let producer = spawn(move || {
            adder.1.set(10);
            adder.0.add(1, &[10]);
        });
        let taker = spawn(move || {
            let mut values = [0];
            if shared.0.take(&mut values).lost > 0 {
                assert_eq!(values[0], shared.1.get());
            }
        });
        taker.join().unwrap();
        producer.join().unwrap();
    });
}

#[test]
fn losses_add_up_over_takes() {
    model(|| {
        let loss = Rc::new(Loss::new(1));
        let producers = [10, 200].map(|value| {
            let loss = loss.clone();
            spawn(move || loss.add(1, &[value]))
        });
        let (shared, mut early, mut late) = (loss.clone(), [0], [0]);
        let (first, early) = spawn(move || (shared.take(&mut early), early)).join().unwrap();
        producers.into_iter().for_each(|producer| producer.join().unwrap());
        loss.refuse();
        let second = loss.take(&mut late);
        assert_eq!((first.lost + second.lost, early[0] + late[0], second.refused, second.saturated), (2, 210, 1, 0));
    });
}
