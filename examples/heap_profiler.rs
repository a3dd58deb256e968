//! Wraps Rust's global allocator in a sampling heap profiler, and finds a planted leak.
//!
//! ```sh
//! cargo run --release --example heap_profiler [FOLDER]
//! ```
//!
//! With a folder, it writes `before.pb.gz`, `after.pb.gz` and their diff `growth.pb.gz` there.

use pprof_deck::heap::{Block, Sampler, Tracker};
use pprof_deck::{AddressSpace, NativeSymbolizer, Profile, Result, Sample, StackKind};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::hint::black_box;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

/// A leak of n intervals is measured to about 1/√n. This one is small; for a real service, take 512 KiB.
const INTERVAL: u64 = 4 << 10;
const MAX_DEPTH: usize = 128;

#[global_allocator]
static ALLOCATOR: Profiled = Profiled;
static PROFILER: OnceLock<(Tracker, AddressSpace)> = OnceLock::new();

// Constant and without destructors, so they work while a thread starts and ends.
thread_local! {
    static SAMPLER: RefCell<Sampler> = const { RefCell::new(Sampler::new(INTERVAL)) };
    static IN_PROFILER: Cell<bool> = const { Cell::new(false) };
}

/// Runs the profiler's own work. What that allocates is not recorded, so that it does not show as growth.
fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    let outer = IN_PROFILER.replace(true);
    let result = work();
    IN_PROFILER.set(outer);
    result
}

struct Profiled;

// SAFETY: every call goes to `System` unchanged, and its result comes back unchanged.
unsafe impl GlobalAlloc for Profiled {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones that `System` needs.
        allocated(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        allocated(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // First, while no other thread can have this address. A free needs no guard.
        if let Some((tracker, _)) = PROFILER.get() {
            tracker.free(block.addr() as u64);
        }
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        let resize = || NonNull::new(unsafe { System.realloc(block, layout, size) });
        let resized = match PROFILER.get() {
            Some((tracker, _)) => tracker.realloc(block.addr() as u64, resize),
            None => resize(),
        };
        allocated(resized.map_or(ptr::null_mut(), NonNull::as_ptr), size)
    }
}

#[inline(always)]
fn allocated(block: *mut u8, size: usize) -> *mut u8 {
    if SAMPLER.with_borrow_mut(|sampler| sampler.sample(size as u64)) && !block.is_null() {
        record(Block::new(block.addr() as u64, size as u64));
    }
    block
}

#[inline(never)]
fn record(block: Block) {
    let Some((tracker, space)) = PROFILER.get().filter(|_| !IN_PROFILER.get()) else { return };
    IN_PROFILER.set(true);
    let mut frames = [ptr::null_mut(); MAX_DEPTH];
    let depth = backtrace(&mut frames);
    let pcs = frames.map(|frame| frame.addr() as u64);
    // The first frame is this function.
    let stack = Sample::new(space, &pcs[depth.min(1)..depth], &[]).kind(StackKind::ReturnAddresses);
    tracker.alloc(block, if depth == MAX_DEPTH { stack.truncated() } else { stack });
    IN_PROFILER.set(false);
}

#[cfg(unix)]
#[inline(always)]
fn backtrace(frames: &mut [*mut std::ffi::c_void; MAX_DEPTH]) -> usize {
    // SAFETY: there is room for that many frames.
    unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_DEPTH as _) as usize }
}

#[cfg(windows)]
#[inline(always)]
fn backtrace(frames: &mut [*mut std::ffi::c_void; MAX_DEPTH]) -> usize {
    unsafe extern "system" {
        fn RtlCaptureStackBackTrace(skip: u32, count: u32, frames: *mut *mut std::ffi::c_void, hash: *mut u32) -> u16;
    }
    // SAFETY: there is room for that many frames, and the hash is optional.
    unsafe { RtlCaptureStackBackTrace(0, MAX_DEPTH as u32, frames.as_mut_ptr(), ptr::null_mut()).into() }
}

/// The program under test. It frees most of what it allocates.
mod service {
    use super::black_box;

    /// Returns the number of bytes that it leaked.
    pub fn serve(requests: usize) -> usize {
        let worker = || (0..requests / 4).map(handle).sum::<usize>();
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(worker)).map(|done| done.join().unwrap()).iter().sum())
    }

    fn handle(request: usize) -> usize {
        black_box(render(request));
        remember_session(request)
    }

    #[inline(never)]
    fn render(request: usize) -> String {
        let mut page = String::new();
        (0..8).for_each(|_| page += &"<p>".repeat(10 + request % 40));
        page
    }

    #[inline(never)]
    fn remember_session(request: usize) -> usize {
        black_box(vec![0u8; 200 + request % 1600].leak()).len()
    }
}

struct Hunt {
    /// Before, after, and the growth between them.
    profiles: [Profile; 3],
    leaked: usize,
}

fn hunt() -> Result<Hunt> {
    let space = AddressSpace::current_process()?;
    let (tracker, _) = PROFILER.get_or_init(|| (Tracker::new(INTERVAL), space));
    let symbols = NativeSymbolizer::new();
    let snapshot = || unrecorded(|| tracker.snapshot().resolve(&symbols));

    service::serve(10_000);
    let before = snapshot();
    let leaked = service::serve(80_000);
    let after = snapshot();
    let growth = unrecorded(|| Profile::diff(&before, &after))?;
    Ok(Hunt { profiles: [before, after, growth], leaked })
}

/// The growth of `inuse_space` by the innermost function of the service, largest first.
fn suspects(growth: &Profile) -> Vec<(&str, i64)> {
    let mut sums = BTreeMap::<_, i64>::new();
    for sample in growth.samples() {
        let own = sample.frames().map(|frame| frame.name()).find(|name| name.starts_with("heap_profiler::service::"));
        *sums.entry(own.unwrap_or("elsewhere")).or_default() += sample.values()[3];
    }
    let mut suspects: Vec<_> = sums.into_iter().filter(|&(_, bytes)| bytes != 0).collect();
    suspects.sort_by_key(|&(_, bytes)| -bytes);
    suspects
}

fn main() -> Result<()> {
    let Hunt { profiles, leaked } = hunt()?;
    println!("leaked {leaked} bytes; the profile says:");
    for (function, bytes) in suspects(&profiles[2]) {
        println!("{bytes:>12} {:6.1}%  {function}", 100.0 * bytes as f64 / leaked as f64);
    }
    if let Some(folder) = std::env::args_os().nth(1) {
        for (profile, name) in profiles.iter().zip(["before.pb.gz", "after.pb.gz", "growth.pb.gz"]) {
            profile.write_gzip(File::create(Path::new(&folder).join(name))?)?;
        }
    }
    Ok(())
}

/// The leak is 19,500 intervals, so 5% is over seven standard deviations.
#[test]
fn planted_leak_is_found_within_five_percent() {
    let Hunt { profiles: [.., growth], leaked } = hunt().unwrap();
    let suspects = suspects(&growth);
    assert_eq!(suspects[0].0, "heap_profiler::service::remember_session");
    assert!((suspects[0].1 as f64 / leaked as f64 - 1.0).abs() < 0.05, "{suspects:?} for {leaked}");
    assert!(suspects.iter().all(|(function, _)| !function.contains("render")), "{suspects:?}");
    assert!(growth.totals()[1] > 2 * leaked as i64, "what was freed again must count as allocated");
}
