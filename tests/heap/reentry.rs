//! The tracker as an allocator hook meets it. This program's allocator calls a hook on the threads that set one.

use pprof_deck::heap::{Block, Sampler, Tracker};
use pprof_deck::{AddressSpace, Sample};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

thread_local!(static HOOK: Cell<Option<fn()>> = const { Cell::new(None) });

struct Hooked;

#[global_allocator]
static ALLOCATOR: Hooked = Hooked;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Hooked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HOOK.get().inspect(|hook| hook());
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HOOK.get().inspect(|hook| hook());
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn sampling_and_freeing_never_call_the_allocator() {
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    let (tracker, space, mut sampler) = (Tracker::new(0), AddressSpace::new(), Sampler::new(100));
    (0..1000).for_each(|n| tracker.alloc(Block::new(n, 8), Sample::new(&space, &[n], &[])));
    HOOK.set(Some(|| CALLS.set(CALLS.get() + 1)));
    for address in 0..2000 {
        sampler.sample(64);
        tracker.free(address);
    }
    let calls = CALLS.get();
    drop(std::hint::black_box(Box::new(1)));
    HOOK.set(None);
    assert_eq!((calls, CALLS.get()), (0, 2));
}

#[test]
fn free_may_be_called_from_inside_every_allocation_of_the_tracker() {
    const BLOCKS: u64 = 2000;
    static TRACKER: LazyLock<Tracker> = LazyLock::new(|| Tracker::new(0));
    thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });

    let (done, finished) = mpsc::channel();
    std::thread::spawn(move || {
        let (tracker, space) = (&*TRACKER, AddressSpace::new());
        let alloc = |address| tracker.alloc(Block::new(address, 8), Sample::new(&space, &[address % 7], &[]));
        // It frees a recorded block each time, so sooner or later one whose lock the interrupted call has taken.
        HOOK.set(Some(|| TRACKER.free(NEXT.replace(NEXT.get() + 1))));
        for round in 1..=10 {
            (NEXT.get().max((round - 1) * BLOCKS)..round * BLOCKS).for_each(alloc);
            drop(tracker.take());
        }
        HOOK.set(None);
        (0..10 * BLOCKS).for_each(|address| tracker.free(address));
        done.send((NEXT.get(), tracker.snapshot().resolve(&()).totals())).unwrap();
    });
    let (calls, totals) = finished.recv_timeout(Duration::from_secs(120)).expect("the tracker waits for itself");
    assert!(calls > 500);
    assert_eq!(totals, [20_000, 160_000, 0, 0]);
}
