//! The heap profiler, as this test program's own global allocator.
#![cfg(supported)]

mod hosts;
mod plugins;
mod readers;

use pprof_deck_sampler::pprof_deck::{Counter, LabelValue, NativeSymbolizer, Profile};
use pprof_deck_sampler::{HeapProfiler, Scope};
use std::alloc::System;
use std::hint::black_box;
use std::process::Command;
use std::sync::LazyLock;

#[global_allocator]
static HEAP: HeapProfiler<System> = HeapProfiler::new(System, 8 << 10);
static SYMBOLS: LazyLock<NativeSymbolizer> = LazyLock::new(NativeSymbolizer::new);

fn snapshot() -> Profile {
    HEAP.snapshot().resolve(&*SYMBOLS)
}

/// Runs the calling test again in a process of its own, and says whether this is that process.
fn is_alone() -> bool {
    if std::env::var_os("HEAP_TEST_ALONE").is_some() {
        // SAFETY: it has no preconditions. It ends a test that hangs.
        unsafe { libc::alarm(200) };
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([std::thread::current().name().unwrap(), "--exact", "--include-ignored"])
        .arg("--nocapture")
        .env("HEAP_TEST_ALONE", "1");
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{}: {said}", output.status);
    false
}

/// Runs `work` in a forked child, and fails if it does.
#[cfg(not(target_feature = "crt-static"))]
fn in_child(work: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child ends without returning.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(100);
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err().into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
}

/// The four sums of the stacks that go through a function of this program, or of a plugin.
fn under(profile: &Profile, function: &str) -> [i64; 4] {
    let name = if function.starts_with("plug_") { function.into() } else { format!("heap::{function}") };
    let samples = || profile.samples().filter(|sample| sample.frames().any(|frame| frame.name() == name));
    [0, 1, 2, 3].map(|column| samples().map(|sample| sample.values()[column]).sum())
}

#[track_caller]
fn assert_near(found: i64, truth: i64) {
    assert!((found - truth).abs() * 20 <= truth, "{found} is not within 5% of {truth}");
}

#[inline(never)]
fn leak(blocks: usize) {
    (0..blocks).for_each(|_| std::mem::forget(black_box(Vec::<u8>::with_capacity(1000))));
}

#[inline(never)]
fn churn(blocks: usize) {
    (0..blocks).for_each(|_| drop(black_box(vec![0u8; 1000])));
}

/// 100 MB at this interval are 12,000 samples, so 5% is more than five standard deviations.
#[test]
fn a_planted_leak_is_found_within_5_percent_among_blocks_that_are_freed() {
    std::thread::scope(|threads| {
        threads.spawn(|| churn(100_000));
        leak(100_000);
    });
    let profile = snapshot();
    let ([.., leaked_objects, leaked], [_, churned, _, left]) = (under(&profile, "leak"), under(&profile, "churn"));
    assert_near(leaked, 100_000_000);
    assert_near(leaked_objects, 100_000);
    assert_near(churned, 100_000_000);
    assert_eq!((left, profile.diagnostics().count(Counter::Truncated)), (0, 0));
    let types: Vec<_> = profile.sample_types().map(|(name, _)| name).collect();
    assert_eq!(types, ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]);

    for frame in profile.samples().flat_map(|sample| sample.frames()) {
        let is_own = |part| frame.name().contains(part);
        assert!(
            !["HeapProfiler", "__rust_alloc", "__rust_realloc", "alloc::alloc::alloc"].into_iter().any(is_own),
            "{frame:?}"
        );
    }
}

#[inline(never)]
fn grow(block: &mut Vec<u8>, bytes: usize) {
    block.reserve_exact(bytes);
}

#[test]
fn a_delta_shows_a_reallocation_under_its_labels() {
    let (mut block, scope) = (Vec::new(), Scope::new().with_text("job", "grow"));
    scope.run(|| grow(&mut block, 1 << 20));
    let before = snapshot();
    scope.run(|| grow(&mut block, 3 << 20));
    let after = snapshot();
    assert_eq!(under(&after, "grow"), [2, 4 << 20, 1, 3 << 20]);
    let delta = Profile::delta(&before, &after, &["alloc_objects", "alloc_space"]).unwrap();
    assert_eq!(under(&delta, "grow"), [1, 3 << 20, 1, 3 << 20]);
    let labelled = after.samples().filter(|sample| sample.label("job") == Some(LabelValue::Text("grow")));
    assert_eq!(labelled.map(|sample| sample.values()[3]).sum::<i64>(), 3 << 20);
}

#[test]
fn a_forked_child_of_busy_threads_allocates_and_has_a_profile_of_its_own() {
    let inherited = black_box(vec![0u8; 1 << 20]);
    let done = std::sync::atomic::AtomicBool::new(false);
    let statuses: Vec<_> = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(std::sync::atomic::Ordering::Relaxed) {
                drop(black_box(vec![0u8; 64 << 10]));
            }
        });
        // SAFETY: the child only allocates, and ends without returning.
        let children = (0..20).map(|_| unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(60);
                drop(std::ptr::read(&inherited));
                let _own = black_box(vec![0u8; 2 << 20]);
                libc::_exit(i32::from(HEAP.snapshot().resolve(&()).totals()[3] >> 20 != 2));
            }
            let mut status = 0;
            libc::waitpid(child, &mut status, 0);
            status
        });
        let statuses = children.collect();
        done.store(true, std::sync::atomic::Ordering::Relaxed);
        statuses
    });
    assert_eq!(statuses, [0; 20]);
}

/// A child inherits the loader's lock as it is, and nothing there ever releases it.
#[test]
fn a_child_allocates_although_another_thread_was_in_the_loader_at_the_fork() {
    use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
    static STEP: AtomicU8 = AtomicU8::new(0);
    extern "C" fn hold(_: *mut libc::dl_phdr_info, _: usize, _: *mut std::ffi::c_void) -> libc::c_int {
        STEP.store(1, SeqCst);
        for _ in (0..2000).take_while(|_| STEP.load(SeqCst) == 1) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        1
    }
    // SAFETY: `hold` uses none of its arguments.
    let holder = std::thread::spawn(|| unsafe { libc::dl_iterate_phdr(Some(hold), std::ptr::null_mut()) });
    while STEP.load(SeqCst) == 0 {
        std::thread::yield_now();
    }
    let mut status = 0;
    // SAFETY: the child only allocates, and ends without returning.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            let _own = black_box(vec![0u8; 2 << 20]);
            libc::_exit(i32::from(HEAP.snapshot().resolve(&()).totals()[3] >> 20 != 2));
        }
        STEP.store(2, SeqCst);
        libc::waitpid(child, &mut status, 0);
    }
    holder.join().unwrap();
    assert_eq!(status, 0);
}
