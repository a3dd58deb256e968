//! Starting, stopping, forking, and what the handler leaves alone.

use crate::allocator::{ALLOCATOR_CALLS, HEAP};
use crate::host::*;
use pprof_deck::unwind::{Registers, Unwinder};
use pprof_deck::{AddressSpace, ErrorKind};
use pprof_deck_sampler::{CpuOptions, CpuProfiler, Scope};
use std::os::unix::process::CommandExt;
use std::time::Duration;

fn set_action(action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the tests' actions do nothing.
    unsafe { libc::signal(libc::SIGPROF, action) }
}

fn sampled_millis(cpu: &CpuProfiler) -> u128 {
    time_of(&cpu.take().resolve(&()), |sample| !is_lost(sample)).as_millis()
}

#[test]
fn bad_rate_and_other_owner_of_the_signal_are_errors() {
    extern "C" fn other_owner(_: libc::c_int) {}
    if !is_own_process(120) {
        return;
    }
    let refusal = |hertz| CpuProfiler::start(hertz).map_err(|error| (error.kind(), error.to_string())).unwrap_err();
    assert_eq!(refusal(0), (ErrorKind::InvalidArgument, "a profiler takes 1 to 10000 samples a second, not 0".into()));
    assert!(refusal(u32::MAX).1.contains("1 to 10000"));

    let other_owner = other_owner as *const () as libc::sighandler_t;
    set_action(other_owner);
    assert!(refusal(100).1.contains("handles SIGPROF"));
    assert_eq!(set_action(libc::SIG_DFL), other_owner);

    // A perf event has another signal, and would go on sampling.
    forbid_perf_events();
    let first = CpuProfiler::start(1000).unwrap();
    set_action(other_owner);
    assert!(refusal(100).1.contains("handles SIGPROF"));
    burn(200);
    let profile = first.take().resolve(&());
    assert!(losses(&profile)["something else took over SIGPROF"] > Duration::from_millis(100));
    assert!(profile.comments().any(|comment| comment.contains("took over SIGPROF")));
    drop(first);
    assert_eq!(set_action(libc::SIG_DFL), other_owner);
}

#[test]
fn stopping_leaves_no_timer_thread_descriptor_or_handler() {
    if !is_own_process(120) {
        return;
    }
    // The heap profiler opens the mapped files when it is first used, and keeps them.
    drop(HEAP.snapshot());
    let count = |folder| std::fs::read_dir(folder).unwrap().count();
    let (busy, descriptors) = (spawn("busy", 1 << 20, || burn(400)), count("/proc/self/fd"));
    let mut total = 0;
    for _ in 0..20 {
        let cpu = CpuProfiler::start(10_000).unwrap();
        burn(15);
        total += sampled_millis(&cpu);
    }
    busy.join().unwrap();
    // On a crowded machine, many of these short runs fall between two ticks.
    assert!(total >= 15, "{total}");
    std::thread::sleep(Duration::from_millis(50));
    let mut names = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("comm"));
    assert!(names.all(|name| std::fs::read(name).unwrap_or_default() != b"pprof-deck\n"));
    drop(names);
    assert_eq!((count("/proc/self/fd"), set_action(libc::SIG_DFL)), (descriptors, libc::SIG_DFL));
    // SAFETY: it is the default action.
    assert_eq!(unsafe { libc::signal(libc::SIGURG, libc::SIG_DFL) }, libc::SIG_DFL);
    assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("perf_event"));
    assert_eq!(std::fs::read_to_string("/proc/self/timers").unwrap_or_default(), "");
}

#[test]
fn handler_keeps_errno_and_allocates_nothing() {
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start(1000).unwrap();
    let work = || {
        let before = ALLOCATOR_CALLS.get();
        // SAFETY: each thread has an `errno`.
        unsafe { *libc::__errno_location() = 1234 };
        (1..=10).for_each(|depth| descend(depth, &|| burn(15)));
        assert_eq!((std::io::Error::last_os_error().raw_os_error(), ALLOCATOR_CALLS.get()), (Some(1234), before));
    };
    spawn("watched", 1 << 20, move || Scope::new().with_text("a", "b").run(work)).join().unwrap();
    assert!(sampled_millis(&cpu) >= 50);
}

#[test]
fn walk_of_a_copy_allocates_nothing_once_its_file_is_compiled() {
    let (unwinder, space, mut addresses) = (Unwinder::new(), AddressSpace::current_process().unwrap(), Vec::new());
    let (entry, caller) = (libc::getpid as *const () as u64, libc::getppid as *const () as u64 + 4);
    let registers = match cfg!(target_arch = "x86_64") {
        true => Registers::x86_64(entry, 0x1000, 0),
        false => Registers::aarch64(entry, 0x1000, 0, caller),
    };
    let calls = [(); 2].map(|()| {
        let before = ALLOCATOR_CALLS.get();
        addresses.clear();
        unwinder.unwind(&space, &registers, &caller.to_le_bytes(), &mut addresses);
        ALLOCATOR_CALLS.get() - before
    });
    assert!(calls[0] > 0 && calls[1] == 0 && addresses == [entry, caller], "{calls:?} {addresses:x?}");
}

#[test]
fn forked_child_starts_its_own_profiler_and_exec_is_not_signalled() {
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start(1000).unwrap();
    burn(50);
    // SAFETY: the child uses only the profiler and the allocator, and never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let (inherited, own) = (sampled_millis(&cpu), CpuProfiler::start(1000).unwrap());
        drop(cpu);
        burn(100);
        let is_right =
            inherited == 0 && time_of(&own.take().resolve(&()), |one| one.locations().len() > 5).as_millis() > 50;
        let script = format!("i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; exit {}", if is_right { 7 } else { 1 });
        panic!("{}", std::process::Command::new("sh").args(["-c", &script]).exec());
    }
    let mut status = 0;
    // SAFETY: it writes only `status`.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 7 << 8);
    burn(50);
    assert!(sampled_millis(&cpu) >= 50);
}

/// glibc tells each thread of a new group id with a signal of its own, which `sigfillset` leaves out.
#[test]
fn signals_of_the_c_library_do_not_disturb_the_handler() {
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start_with(&CpuOptions::new(1000).with_wall_clock(true)).unwrap();
    let deep = spawn("deep", 4 << 20, || descend(300, &|| burn(500)));
    while !deep.is_finished() {
        // SAFETY: it sets the group that the process has.
        assert_eq!(unsafe { libc::setgid(libc::getgid()) }, 0);
        std::thread::sleep(Duration::from_micros(300));
    }
    deep.join().unwrap();
    assert!(sampled_millis(&cpu) >= 400);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn stacks_that_stay_cut_do_not_wake_the_collector_for_each_sample() {
    #[unsafe(naked)]
    extern "C" fn without_rules(_work: extern "C" fn()) {
        std::arch::naked_asm!("push rbp", "xor ebp, ebp", "call rdi", "pop rbp", "ret")
    }
    extern "C" fn work() {
        burn(1000);
    }
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start(1000).unwrap();
    let start = std::time::Instant::now();
    without_rules(work);
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let mut statuses = tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    let status = statuses.find(|status| status.starts_with("Name:\tpprof-deck\n")).unwrap();
    let waits = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")).unwrap();
    // It wakes for each review, at most 20 times a second after the first few, and for one cut stack in each.
    let most = 100 + 40 * start.elapsed().as_millis() / 1000;
    assert!(waits.trim().parse::<u128>().unwrap() < most, "{waits} waits");
    let cut = time_of(&cpu.take().resolve(&()), |sample| count_frames(sample, "[truncated]") == 1);
    assert!(cut > Duration::from_millis(500), "{cut:?}");
}

#[test]
#[cfg(feature = "criterion")]
fn criterion_writes_a_profile_for_each_benchmark() {
    use pprof_deck_sampler::CriterionProfiler;
    if !is_own_process(120) {
        return;
    }
    let (folder, hook) = (tempfile::tempdir().unwrap(), CriterionProfiler::new(CpuOptions::new(1000)));
    let mut criterion = criterion::Criterion::default().output_directory(folder.path()).with_profiler(hook);
    criterion = criterion.profile_time(Some(Duration::from_secs(1)));
    criterion.bench_function("burning", |bencher| bencher.iter(|| burn(1)));
    let file = std::fs::File::open(folder.path().join("burning/profile/profile.pb.gz")).unwrap();
    let profile = pprof_deck::Profile::read(file).unwrap();
    assert!(time_of(&profile, |sample| count_frames(sample, "::burn") == 1) > Duration::from_millis(20));
}
