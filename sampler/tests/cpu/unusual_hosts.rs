//! Daemons, sandboxes, coroutines and small stacks: the host stays whole, and so do its profiles.

use crate::host::*;
use pprof_deck::NativeSymbolizer;
use pprof_deck_sampler::{CpuOptions, CpuProfiler};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::sync::Barrier;
use std::time::Duration;

/// Checks that a thread's work has its stack and names, by both clocks, and that no wall time is lost.
fn check_both_clocks() {
    let start = |wall_clock| CpuProfiler::start_with(&CpuOptions::new(1000).with_wall_clock(wall_clock)).unwrap();
    let cpu = start(false);
    // With several busy threads, each needs a timer of its own. A `take` finds them, on any kernel.
    let found = Barrier::new(3);
    std::thread::scope(|threads| {
        (0..2).for_each(|_| _ = threads.spawn(|| (found.wait(), burn(300))));
        drop(cpu.take());
        found.wait();
    });
    let of_cpu = cpu.take();
    drop(cpu);
    let wall = start(true);
    burn(300);
    let symbols = NativeSymbolizer::new();
    for raw in [of_cpu, wall.take()] {
        let profile = raw.resolve(&symbols);
        let is_right = |sample: &pprof_deck::SampleView<'_>| {
            count_frames(sample, "::burn") == 1 && count_frames(sample, "[truncated]") == 0
        };
        let (right, lost) = (time_of(&profile, is_right), time_of(&profile, is_lost));
        assert!(right > Duration::from_millis(150) && lost < right / 2, "{right:?}; {:?}", losses(&profile));
    }
}

/// Runs `work` in a forked child, and returns its exit code.
fn exit_code_of_child(work: impl FnOnce()) -> Option<i32> {
    let mut status = 0;
    // SAFETY: the child uses only the profiler and the allocator, and never returns.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            libc::_exit(1);
        }
        libc::waitpid(child, &mut status, 0);
    }
    libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status))
}

#[test]
fn process_whose_main_thread_has_ended_is_sampled() {
    if !is_own_process(120) {
        return;
    }
    let end_main_thread = || {
        std::thread::spawn(|| {
            while !std::fs::read_to_string("/proc/self/status").unwrap().contains("State:\tZ") {
                std::thread::yield_now();
            }
            std::process::exit(std::panic::catch_unwind(check_both_clocks).is_err().into());
        });
        // SAFETY: the other thread uses nothing on this one's stack.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    };
    assert_eq!(exit_code_of_child(end_main_thread), Some(0));
}

#[test]
#[ignore = "needs unshare, and the right to use it"]
fn pid_namespace_with_the_outer_proc_is_sampled() {
    if is_own_process_under(&["unshare", "--map-root-user", "--pid", "--fork"], 120) {
        assert_eq!(std::process::id(), 1);
        check_both_clocks();
    }
}

/// The new program takes long to load, so that timers expire while `exec` runs.
fn check_exec_under_both_clocks() {
    for _ in 0..10 {
        let exec = || {
            let start = |wall| CpuProfiler::start_with(&CpuOptions::new(10_000).with_wall_clock(wall)).unwrap();
            let _profilers = [start(false), start(true)];
            burn(40);
            let arguments = std::iter::repeat_n("argument", 50_000);
            panic!("{}", std::process::Command::new("true").args(arguments).exec());
        };
        assert_eq!(exit_code_of_child(exec), Some(0));
    }
}

#[test]
fn no_signal_reaches_the_program_after_exec() {
    if is_own_process(120) {
        // The children inherit the compiled unwind rules.
        drop(CpuProfiler::start(1).unwrap());
        check_exec_under_both_clocks();
    }
}

#[test]
#[ignore = "needs gVisor's runsc, and the right to use it"]
fn process_under_gvisor_is_sampled_and_survives_exec() {
    let state = tempfile::tempdir().unwrap();
    let root = format!("--root={}", state.path().display());
    if is_own_process_under(&["runsc", &root, "--network=none", "--ignore-cgroups", "do"], 300) {
        check_both_clocks();
        check_exec_under_both_clocks();
    }
}

#[test]
fn daemon_that_closes_all_descriptors_keeps_its_own_files_and_is_still_sampled() {
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start(1000).unwrap();
    burn(100);
    // In a wait of the collector's, it has no file open.
    let mut files = {
        drop(cpu.take());
        // SAFETY: this test owns none of them.
        (3..1024).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
        [(); 32].map(|()| tempfile::tempfile().unwrap())
    };
    burn(300);
    let raw = cpu.take();
    drop(cpu);
    let profile = raw.resolve(&NativeSymbolizer::new());
    assert!(files.iter_mut().all(|file| file.write_all(b"still open").is_ok()));
    let named = time_of(&profile, |sample| count_frames(sample, "::burn") == 1);
    assert_sampled("burn", &profile, named, Duration::from_millis(300));
}

#[test]
fn handler_needs_no_more_of_the_signal_stack_than_the_kernel_does() {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    const BELOW_BYTES: usize = 16 << 10;
    if !is_own_process(120) {
        return;
    }
    // SAFETY: it only returns a number, which is 0 on older kernels.
    let bytes = match unsafe { libc::getauxval(AT_MINSIGSTKSZ) } {
        0 => libc::SIGSTKSZ,
        least => (least as usize).max(libc::MINSIGSTKSZ),
    };
    let memory = vec![0xa5u8; BELOW_BYTES + bytes].leak().as_mut_ptr();
    let stack = libc::stack_t { ss_sp: memory.wrapping_add(BELOW_BYTES).cast(), ss_flags: 0, ss_size: bytes };
    // SAFETY: the memory is never freed.
    assert_eq!(unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) }, 0);
    let cpu = CpuProfiler::start(1000).unwrap();
    burn(100);
    assert!(time_of(&cpu.take().resolve(&()), |sample| !is_lost(sample)) > Duration::ZERO);
    drop(cpu);
    // SAFETY: no signal comes any more.
    let (below, stack) = unsafe { std::slice::from_raw_parts(memory, BELOW_BYTES + bytes) }.split_at(BELOW_BYTES);
    assert!(below.iter().all(|&byte| byte == 0xa5) && stack.iter().any(|&byte| byte != 0xa5));
}

#[test]
#[ignore = "needs g++"]
fn library_that_is_loaded_late_and_runs_only_on_a_coroutine_has_its_callers() {
    extern "C" fn work() {
        burn(400);
    }
    if !is_own_process(120) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (source, path) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cpu/coroutine.cc"), folder.path().join("a.so"));
    let mut compiler = std::process::Command::new("g++");
    assert!(compiler.args(["-O2", "-shared", "-fPIC", source, "-o"]).arg(&path).status().expect("g++").success());
    let path = std::ffi::CString::new(path.to_str().unwrap()).unwrap();

    let cpu = CpuProfiler::start(1000).unwrap();
    // SAFETY: the library has that function, and stays loaded.
    unsafe {
        let function = libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), c"run_on_coroutine".as_ptr());
        std::mem::transmute::<*mut libc::c_void, extern "C" fn(extern "C" fn())>(function)(work);
    }
    let profile = cpu.take().resolve(&NativeSymbolizer::new());
    let with_callers = time_of(&profile, |sample| count_frames(sample, "coroutine_outer") == 1);
    assert_sampled("coroutine_outer", &profile, with_callers, Duration::from_millis(400));
}
