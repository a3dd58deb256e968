//! Hosts with unusual stacks and signals are not harmed.

use crate::{is_alone, snapshot, under};
use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

const PAINT: u8 = 0xa5;

#[inline(never)]
extern "C" fn allocate() {
    for _ in 0..20 {
        drop(black_box(Vec::<u8>::with_capacity(1 << 20)));
    }
}

/// How many bytes from the end of painted memory have been written.
fn used_bytes(memory: &[u8]) -> usize {
    memory.len() - memory.iter().position(|&byte| byte != PAINT).unwrap()
}

#[test]
fn thread_without_a_guard_page_keeps_to_its_small_stack() {
    extern "C" fn start(_: *mut c_void) -> *mut c_void {
        allocate();
        null_mut()
    }
    // Alone, this thread is the one that reads the C library's rules.
    if !is_alone() {
        return;
    }
    let mut memory = vec![PAINT; 2 << 20];
    // SAFETY: the thread ends before its stack, which is the upper end of `memory`, is freed.
    unsafe {
        let (mut attributes, mut thread, bytes) =
            (std::mem::zeroed(), std::mem::zeroed(), libc::PTHREAD_STACK_MIN.max(16 << 10));
        libc::pthread_attr_init(&mut attributes);
        assert_eq!(
            libc::pthread_attr_setstack(&mut attributes, memory.as_mut_ptr().add((2 << 20) - bytes).cast(), bytes),
            0
        );
        assert_eq!(libc::pthread_create(&mut thread, &attributes, start, null_mut()), 0);
        libc::pthread_join(thread, null_mut());
    }
    assert!(used_bytes(&memory) < 12 << 10, "{}", used_bytes(&memory));
    let profile = snapshot();
    assert_eq!(under(&profile, "hosts::allocate"), [20, 20 << 20, 0, 0]);
    assert!(profile.samples().flat_map(|sample| sample.frames()).all(|frame| frame.name() != "[truncated]"));
}

#[inline(never)]
extern "C" fn fiber() {
    for _ in 0..20 {
        drop(black_box(Vec::<u8>::with_capacity(1 << 20)));
    }
}

/// Runs [`fiber`] on `stack`, under a frame that returns to `garbage`.
#[cfg(target_arch = "x86_64")]
fn run_fiber(stack: &mut [u8], garbage: u64) {
    #[unsafe(naked)]
    unsafe extern "C" fn first_frame(top: *mut u8, garbage: u64) {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rbx",
            "mov rbx, rsp",
            "lea rsp, [rdi - 16]",
            "mov [rsp], rsi",
            "call {fiber}",
            "mov rsp, rbx",
            "pop rbx",
            "ret",
            ".cfi_endproc",
            fiber = sym fiber,
        );
    }
    // SAFETY: the stack is unused, and the function restores what it changes.
    unsafe { first_frame(stack.as_mut_ptr_range().end.map_addr(|top| top & !15), garbage) }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn coroutine_with_a_dummy_return_address_needs_little_room_and_gets_no_false_frame() {
    if !is_alone() {
        return;
    }
    let data = Box::new(0u64);
    for garbage in [0, 1, 0xdead_beef, 0xdead_dead_dead_dead, &raw const *data as u64] {
        // The second lies within the thread's own stack, which has much room below.
        for stack in [&mut vec![PAINT; 64 << 10][..], &mut [PAINT; 64 << 10]] {
            run_fiber(stack, garbage);
            assert!(used_bytes(stack) < 4 << 10, "{}", used_bytes(stack));
        }
    }
    let profile = snapshot();
    assert_eq!(under(&profile, "hosts::fiber"), [200, 200 << 20, 0, 0]);
    for sample in profile.samples() {
        let names: Vec<_> = sample.frames().map(|frame| frame.name()).collect();
        assert!(names[0] != "heap::hosts::fiber" || names[2..] == ["[truncated]"], "{names:?}");
    }
}

#[test]
fn signal_handler_can_fork_in_the_middle_of_a_sample() {
    static FORKS: AtomicU32 = AtomicU32::new(0);
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    extern "C" fn on_signal(_: libc::c_int) {
        // SAFETY: the child ends at once. Neither thread calls `malloc` in a way that a signal can interrupt.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::_exit(0);
            }
            libc::waitpid(child, null_mut(), 0);
        }
        FORKS.fetch_add(1, Relaxed);
    }
    /// glibc's `fork` takes `malloc`'s locks, so these blocks come from nowhere.
    struct Addresses;
    // SAFETY: it is never used as memory.
    unsafe impl std::alloc::GlobalAlloc for Addresses {
        unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
            std::ptr::without_provenance_mut(layout.size())
        }
        unsafe fn dealloc(&self, _: *mut u8, _: std::alloc::Layout) {}
    }
    static PROFILER: pprof_deck_sampler::HeapProfiler<Addresses> = pprof_deck_sampler::HeapProfiler::new(Addresses, 0);
    static ROUNDS: AtomicU32 = AtomicU32::new(0);
    fn sample_until_done() {
        use std::alloc::{GlobalAlloc, Layout};
        while !IS_DONE.load(Relaxed) {
            // SAFETY: the block is not used.
            unsafe { PROFILER.dealloc(PROFILER.alloc(Layout::new::<u64>()), Layout::new::<u64>()) };
            ROUNDS.fetch_add(1, Relaxed);
        }
    }
    if !is_alone() {
        return;
    }
    // SAFETY: the handler is safe.
    unsafe { libc::signal(libc::SIGUSR1, on_signal as *const () as usize) };
    let worker = std::thread::spawn(sample_until_done);
    let pause = || std::thread::sleep(std::time::Duration::from_micros(200));
    for forks in 1..=30 {
        // After the first rounds, a sample allocates nothing.
        let rounds = ROUNDS.load(Relaxed);
        while ROUNDS.load(Relaxed) < rounds + 100 {
            pause();
        }
        // SAFETY: the thread is running.
        unsafe { libc::pthread_kill(std::os::unix::thread::JoinHandleExt::as_pthread_t(&worker) as _, libc::SIGUSR1) };
        while FORKS.load(Relaxed) < forks {
            pause();
        }
    }
    IS_DONE.store(true, Relaxed);
    worker.join().unwrap();
    assert_eq!(PROFILER.snapshot().resolve(&()).totals()[0], i64::from(ROUNDS.load(Relaxed)));
}
