//! An allocator hook runs inside every allocation and free of the library, and calls the library from there.

use crate::allocator::{HOOK, Hook};
use crate::{KIB, builder_of, compile};
use pprof_deck::heap::{Block, Tracker};
use pprof_deck::queue::{QueueOptions, QueuedSample, SampleQueue};
use pprof_deck::trace::{Event, Recorder, RecorderOptions};
use pprof_deck::{AddressSpace, Labels, ProfileBuilder, Sample};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::Duration;

/// What a host's hook and its profiler share.
struct Host {
    space: AddressSpace,
    tracker: Tracker,
    builder: Mutex<ProfileBuilder>,
    queue: SampleQueue,
    recorder: Recorder,
    hook_calls: AtomicU64,
}

impl Host {
    fn new() -> Self {
        let space = AddressSpace::current_process().unwrap_or_default();
        let options = RecorderOptions::new().with_buffer_bytes(8 * KIB).with_max_threads(64).with_max_open_calls(4096);
        Self {
            tracker: Tracker::new(0),
            builder: Mutex::new(builder_of(64 * KIB)),
            queue: SampleQueue::new(&space, 2, &QueueOptions::new().with_max_memory(4 * KIB)).unwrap(),
            recorder: Recorder::new(&options.with_address_space(&space)).unwrap(),
            hook_calls: AtomicU64::new(0),
            space,
        }
    }

    /// Goes through every call that takes a lock.
    fn profile(&self, recompilations: u64) {
        let mut builder = builder_of(64 * KIB);
        for round in 0..recompilations {
            builder.add(Sample::new(&self.space, &[compile(&self.space, 0)], &[1, 1]).time(round)).unwrap();
        }
        let mut threads: Vec<_> = (0..20).map(|id| self.recorder.thread(id, "worker")).collect();
        (0..1100).for_each(|function| threads[0].record(Event::enter(function)));
        for round in 0..3 {
            for request in 0..40 {
                let id = self.queue.register_labels(&Labels::default().with_number("request", request, ""));
                self.queue.push(QueuedSample::new(&[1], &[1, 1]).labels(id));
                self.queue.release_labels(id);
                self.recorder.name_function(request as u64, "function");
            }
            self.recorder.name_thread(round, "renamed");
            drop(self.recorder.snapshot());
            self.queue.drain(&mut builder).unwrap();
            self.space.refresh().unwrap();
            self.space.unmap(0..0x20_0000);
            builder.take().resolve(&());
            let taken = self.builder.lock().unwrap().take();
            drop((taken, self.tracker.take()));
        }
    }

    /// Reports a block under one of a few stacks, of which half are in no mapping.
    fn track(&self, address: u64, is_new: bool) -> u64 {
        let call = self.hook_calls.fetch_add(1, Relaxed);
        let pcs = [if call.is_multiple_of(2) { Self::new as fn() -> Self as usize as u64 } else { call % 8 }];
        match is_new {
            true => self.tracker.alloc(Block::new(address, 8), Sample::new(&self.space, &pcs, &[])),
            false => self.tracker.free(address),
        }
        call
    }
}

/// Runs `work` on so many threads with the hook set.
fn finishes(threads: usize, hook: Hook, work: fn()) {
    let (done, finished) = mpsc::channel();
    for done in vec![done; threads] {
        std::thread::spawn(move || {
            HOOK.set(Some(hook));
            work();
            HOOK.set(None);
            done.send(()).unwrap();
        });
    }
    (0..threads).for_each(|_| finished.recv_timeout(Duration::from_secs(120)).expect("a thread waits for a lock"));
}

#[test]
fn tracker_needs_no_guard_from_its_hook() {
    static HOST: LazyLock<Host> = LazyLock::new(Host::new);
    LazyLock::force(&HOST);
    finishes(2, |address, is_new| _ = HOST.track(address, is_new), || HOST.profile(20));
    assert!(HOST.hook_calls.load(Relaxed) > 5000);

    finishes(
        1,
        |address, is_new| _ = HOST.track(address, is_new),
        || {
            let hook = HOOK.replace(None);
            drop(HOST.tracker.take());
            HOOK.set(hook);
            (0..100).for_each(|byte| drop(std::hint::black_box(Box::new(byte))));
            HOOK.set(None);
        },
    );
    // The tracker's own blocks, for its new stacks, are not among them.
    assert_eq!(HOST.tracker.take().resolve(&()).totals()[..2], [100, 800]);
}

#[test]
fn nothing_is_allocated_or_freed_under_a_lock_that_a_hook_needs() {
    static HOST: LazyLock<Host> = LazyLock::new(Host::new);
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    // The flag only ends the hook's own recursion. The profiler's calls run without it.
    fn hook(address: u64, is_new: bool) {
        if IS_INSIDE.replace(true) {
            return;
        }
        let call = HOST.track(address, is_new);
        if let Ok(mut builder) = HOST.builder.try_lock() {
            builder.add(Sample::new(&HOST.space, &[call % 5], &[1, 1]).time(call)).unwrap();
        }
        HOST.queue.release_labels(HOST.queue.register_labels(&Labels::default()));
        drop(HOST.recorder.thread(99, "allocator"));
        HOST.recorder.name_function(0, "malloc");
        if call.is_multiple_of(64) {
            HOST.space.refresh().unwrap();
        }
        IS_INSIDE.set(false);
    }
    LazyLock::force(&HOST);
    // More epochs than are kept unasked, so that the history grows and is swept.
    finishes(1, hook, || HOST.profile(1100));
    assert!(HOST.hook_calls.load(Relaxed) > 5000);
}
