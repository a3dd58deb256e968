//! Compiling rules fits a small thread, and a walk fits a signal handler.

use super::recording::Recording;
use pprof_deck::AddressSpace;
use pprof_deck::unwind::{Registers, Unwinder};
use std::hint::black_box;

#[test]
fn rules_are_compiled_on_64_kib() {
    let work = || {
        let (entry, caller) = (libc::getpid as *const () as u64, libc::getppid as *const () as u64 + 1);
        let (space, mut addresses) = (AddressSpace::current_process().unwrap(), Vec::new());
        Unwinder::new().unwind(&space, &Registers::x86_64(entry, 0x1000, 0), &caller.to_le_bytes(), &mut addresses);
        assert_eq!(addresses, [entry, caller]);
    };
    let bytes = if cfg!(debug_assertions) { 1 << 20 } else { 64 << 10 };
    std::thread::Builder::new().stack_size(bytes).spawn(work).unwrap().join().unwrap();
}

const PAINT: u8 = 0xa5;
const PAINTED_BYTES: usize = 64 << 10;

/// Returns where the paint starts, below the caller's frame.
#[inline(never)]
fn paint() -> usize {
    black_box(&[black_box(PAINT); PAINTED_BYTES]).as_ptr() as usize
}

#[test]
#[ignore = "needs gcc"]
fn walk_needs_little_stack() {
    let recording = Recording::of("gcc -O2", "");
    let table = Unwinder::new().table(&recording.space());
    let painted = paint();
    recording.steps.iter().for_each(|step| _ = black_box(step.walk_by(&table, &mut [0; 64])));
    // SAFETY: it is this thread's stack, which `paint` has touched.
    let unused = (0..PAINTED_BYTES).position(|at| unsafe { ((painted + at) as *const u8).read_volatile() } != PAINT);
    let used = PAINTED_BYTES - unused.unwrap();
    assert!((512..if cfg!(debug_assertions) { 10 << 10 } else { 4 << 10 }).contains(&used), "{used}");
}
