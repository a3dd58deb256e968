//! The add path allocates nothing for a stack that it has seen.

use pprof_deck::{AddressSpace, Frame, Labels, ProfileBuilder, Sample, Segment, StackKind};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes on to the system's allocator. The default `realloc` calls `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's guarantees are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn repeated_stack_allocates_nothing() {
    let (space, kernel) = (AddressSpace::new(), AddressSpace::new());
    let labels = [(); 2].map(|()| Labels::new([("thread", "worker")]).with_number("tid", 7, ""));
    let frames = [Frame::new("handle").with_file("app.py").with_line(3)];
    let segments = [Segment::new(&kernel, &[9, 8]), Segment::named(&frames), Segment::new(&space, &[7])].repeat(10);
    let pcs: Vec<u64> = (1..200).collect();
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();

    // The second round has equal labels in another object.
    let allocations = labels.map(|labels| {
        let before = ALLOCATIONS.get();
        for depth in 0..pcs.len() {
            let sample = Sample::new(&space, &pcs[..depth], &[1]);
            let mixed = Sample::from_segments(&segments[..depth % 30], &[1]);
            for sample in [sample, sample.kind(StackKind::Logical), sample.truncated(), mixed, Sample::lost(1, &[1])] {
                builder.add(sample).unwrap();
                builder.add(sample.labels(&labels)).unwrap();
            }
        }
        ALLOCATIONS.get() - before
    });
    assert!(allocations[0] > 0);
    assert_eq!(allocations[1], 0);
}

#[test]
fn push_never_allocates_and_draining_a_repeated_sample_does_not() {
    use pprof_deck::queue::{QueueOptions, QueuedSample, SampleQueue};

    let options = QueueOptions::new().with_max_memory(64 << 10).with_number("tid", "");
    let queue = SampleQueue::new(&AddressSpace::new(), 1, &options).unwrap();
    let labels = queue.register_labels(&Labels::new([("thread", "worker")]));
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    let allocations = [(); 2].map(|()| {
        let start = ALLOCATIONS.get();
        // More than fit.
        for tid in 0..2_000 {
            let (sample, numbers) = (QueuedSample::new(&[1, 2, 3], &[1]), [tid % 20]);
            for sample in [sample, sample.labels(labels), sample.labels(labels).numbers(&numbers)] {
                queue.push(sample);
            }
        }
        let pushed = ALLOCATIONS.get();
        assert!((100..6_000).contains(&queue.drain(&mut builder).unwrap()));
        (pushed - start, ALLOCATIONS.get() > pushed)
    });
    assert_eq!(allocations, [(0, true), (0, false)]);
}

#[test]
fn recording_a_call_allocates_nothing() {
    use pprof_deck::trace::{Event, Recorder, RecorderOptions};

    let space = AddressSpace::new();
    let options = RecorderOptions::new().with_buffer_bytes(2048).with_max_open_calls(128).with_address_space(&space);
    let mut thread = Recorder::new(&options).unwrap().thread(1, "worker");
    let before = ALLOCATIONS.get();
    // Deeper than there is room for, with ends that are missing and ends that match nothing.
    for _ in 0..20 {
        (0..300).for_each(|function| thread.record(Event::enter(function)));
        (0..900).rev().step_by(3).for_each(|function| thread.record(Event::leave(function)));
    }
    assert_eq!(ALLOCATIONS.get(), before);
}
