//! Every source of samples works on a thread of 64 KiB, with input that is as deep as it can be.

use crate::{KIB, builder_of, compile, link};
use pprof_deck::heap::{Block, ObjectGraph, RootKind, Tracker};
use pprof_deck::queue::{QueueOptions, QueuedSample, SampleQueue};
use pprof_deck::threads::{Thread, ThreadDump};
use pprof_deck::trace::{Event, Recorder, RecorderOptions};
use pprof_deck::{AddressSpace, Frame, Labels, Sample, Segment, StackKind};

const DEEP: u64 = 5000;

/// An overflow aborts the program. An unoptimized build has larger frames, so it is the harder test.
fn on_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(64 * KIB).spawn(work).unwrap().join().unwrap();
}

#[test]
fn address_space_builder_and_queue() {
    on_small_stack(|| {
        let space = AddressSpace::current_process().unwrap_or_default();
        // In the order of addresses, which is the worst for a tree that does not balance itself.
        let pcs: Vec<_> = (0..DEEP).map(|method| compile(&space, method)).collect();
        let frames = vec![Frame::new("inlined").with_inlined(true); DEEP as usize];
        let segments = [Segment::new(&space, &pcs).kind(StackKind::Logical), Segment::named(&frames)];
        let queue = SampleQueue::new(&space, 2, &QueueOptions::new().with_number("tid", "")).unwrap();
        let mut builder = builder_of(512 * KIB);
        builder.add(Sample::from_segments(&segments, &[1, 1])).unwrap();
        for number in 0..DEEP {
            let id = queue.register_labels(&Labels::default().with_number("request", number as i64, ""));
            let sample = QueuedSample::new(&pcs[number as usize..][..1], &[1, 1]).labels(id).numbers(&[7]);
            queue.push(sample.time(number).link(link(number)));
            queue.release_labels(id);
        }
        queue.drain(&mut builder).unwrap();
        assert!(space.mappings().len() >= DEEP as usize);
        space.unmap(0..pcs[pcs.len() / 2]);
        space.refresh().unwrap();
        assert_eq!(builder.take().resolve(&()).symbolize(&()).totals()[0], 1 + DEEP as i64);
    });
}

#[test]
fn heap_tracker_and_object_graph() {
    on_small_stack(|| {
        let (tracker, space) = (Tracker::new(0), AddressSpace::current_process().unwrap_or_default());
        tracker.alloc(Block::new(8, 8), Sample::new(&space, &[7; DEEP as usize], &[]));
        assert_eq!(tracker.take().resolve(&()).totals(), [1, 8, 1, 8]);

        let mut graph = ObjectGraph::new();
        (1..=DEEP).for_each(|id| graph.add_object(id, format!("Type{id}"), 8, [id + 1]).unwrap());
        graph.add_root(1, RootKind::Static, "head");
        assert_eq!(graph.take().resolve(&()).totals()[0], DEEP as i64);
    });
}

#[test]
fn flight_recorder() {
    on_small_stack(|| {
        let recorder = Recorder::new(&RecorderOptions::new().with_buffer_bytes(64 * KIB)).unwrap();
        let mut thread = recorder.thread(1, "worker");
        (0..DEEP).for_each(|function| thread.record(Event::enter(function)));
        let snapshot = recorder.snapshot().with_profile_max_frames(1000);
        assert_eq!(snapshot.profile().resolve(&()).totals()[0], DEEP as i64);
        snapshot.write_timeline(std::io::sink(), &()).unwrap();
    });
}

#[test]
fn thread_dump() {
    on_small_stack(|| {
        let (space, mut dump, pcs) = (AddressSpace::new(), ThreadDump::new(), Vec::from_iter(1..=DEEP));
        for id in 0..DEEP {
            let stack = Sample::new(&space, &pcs[pcs.len() - if id < 300 { 1 + id as usize } else { 1 }..], &[]);
            dump.add(Thread::new(id).with_waits_for(id + 1), stack).unwrap();
        }
        assert_eq!(dump.wait_chains()[0].waiters().len(), DEEP as usize);
        assert_eq!(dump.snapshot().resolve(&()).totals()[0], DEEP as i64);
        assert!(dump.stack_tree(&()).len() + dump.wait_report().len() > DEEP as usize);
    });
}
