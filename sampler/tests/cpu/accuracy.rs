//! CPU profiles against the threads' own clocks, within the error of sampling.

use crate::host::*;
use pprof_deck::{NativeSymbolizer, Profile, SampleView};
use pprof_deck_sampler::{CpuOptions, CpuProfiler, Scope};
use std::hint::black_box;
use std::sync::Barrier;
use std::time::Duration;

/// Profiles `work` at 1,000 Hz, and checks that the profile adds up to the process's CPU time.
fn profile_of(work: impl FnOnce()) -> Profile {
    const TICKS_OF_PROCESS: libc::clockid_t = !0 << 3;
    let read = || [libc::CLOCK_PROCESS_CPUTIME_ID, TICKS_OF_PROCESS].map(clock);
    let cpu = CpuProfiler::start(1000).unwrap();
    let before = read();
    work();
    let (raw, after) = (cpu.take(), read());
    drop(cpu);
    let (profile, [exact, ticked]) = (raw.resolve(&()), [0, 1].map(|index| after[index] - before[index]));
    let total = time_of(&profile, |_| true);
    // Ticks may charge more than was used, but what they miss is in the profile as lost.
    assert_sampled("the total", &profile, total, total.clamp(exact, exact.max(ticked)));
    println!("{total:?} of {exact:?}; lost: {:?}", losses(&profile));
    profile
}

fn has_process_timer() -> bool {
    let release = String::from_utf8(std::process::Command::new("uname").arg("-r").output().unwrap().stdout).unwrap();
    release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()).ge([6, 4])
}

#[test]
fn each_thread_has_its_cpu_time_and_whole_stacks() {
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start(1000).unwrap();
    let threads = [
        ("flat", spawn("flat", 1 << 20, || burn(400))),
        ("deep", spawn("deep", 4 << 20, || descend(300, &|| burn(400)))),
        ("small", spawn("small", 16 << 10, || burn(400))),
    ];
    let asleep = spawn("asleep", 1 << 20, || std::thread::sleep(Duration::from_millis(300)));
    let clocks = threads.map(|(name, thread)| (name, thread.join().unwrap()));
    asleep.join().unwrap();
    let raw = cpu.take();
    drop(cpu);

    let profile = raw.resolve(&NativeSymbolizer::new());
    for (name, clock) in clocks {
        let time = time_of(&profile, |sample| has_label(sample, "thread", name) && !is_lost(sample));
        assert_sampled(name, &profile, time, clock);
    }
    let deep = time_of(&profile, |sample| count_frames(sample, "::descend") == 300);
    assert_sampled("300 frames", &profile, deep, Duration::from_millis(400));
    assert_sampled("asleep", &profile, time_of(&profile, |one| has_label(one, "thread", "asleep")), Duration::ZERO);
    assert_mostly_whole(&profile);
    assert_eq!(profile.period(), Some((("cpu", "nanoseconds"), 1_000_000)));
    assert!(profile.samples().all(|sample| sample.values()[1] == sample.values()[0] * 1_000_000));
}

#[test]
fn time_in_the_c_library_is_under_its_caller() {
    /// Calls `work` for 400 ms of CPU time.
    fn repeat(mut work: impl FnMut()) {
        let end = cpu_time() + Duration::from_millis(400);
        while cpu_time() < end {
            (0..1000).for_each(|_| work());
        }
    }
    #[inline(never)]
    fn allocates() {
        // SAFETY: the block is freed once.
        repeat(|| unsafe { libc::free(libc::realloc(black_box(libc::malloc(100)), 5000)) });
    }
    #[inline(never)]
    fn copies() {
        let (from, mut to) = (vec![1u8; 64 << 10], vec![0; 64 << 10]);
        repeat(|| black_box(&mut to).copy_from_slice(&from));
    }
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start(1000).unwrap();
    let functions = [("allocates", allocates as fn()), ("copies", copies)];
    for (name, function) in functions {
        Scope::new().with_text("phase", name).run(function);
    }
    let profile = cpu.take().resolve(&NativeSymbolizer::new());
    for (name, _) in functions {
        let is_in_phase = |sample: &SampleView<'_>| has_label(sample, "phase", name);
        let is_right = |sample: &SampleView<'_>| [name, "[truncated]"].map(|end| count_frames(sample, end)) == [1, 0];
        let under_caller = time_of(&profile, |sample| is_in_phase(sample) && is_right(sample));
        assert!(under_caller > Duration::ZERO, "{name}");
        assert_near(name, under_caller, time_of(&profile, is_in_phase), 5.0);
    }
}

#[test]
fn pooled_threads_that_work_less_than_a_tick_have_their_time() {
    const THREADS: usize = 200;
    if !is_own_process(120) {
        return;
    }
    let (gate, first, second) = (Barrier::new(THREADS + 1), Truth::default(), Truth::default());
    let profile = std::thread::scope(|threads| {
        for _ in 0..THREADS {
            threads.spawn(|| {
                gate.wait();
                first.run("first", || burn(3));
                second.run("second", || burn(3));
                gate.wait();
            });
        }
        profile_of(|| (0..2).for_each(|_| _ = gate.wait()))
    });
    first.check(&profile, "first");
    second.check(&profile, "second");
}

#[test]
fn new_threads_have_their_time_from_the_first_instruction() {
    if is_own_process(120) {
        check_new_threads();
    }
}

#[test]
#[ignore = "needs setarch"]
fn without_a_process_timer_the_start_of_new_threads_is_lost_with_that_reason() {
    // This makes the kernel claim an old version.
    if is_own_process_under(&["setarch", "--uname-2.6"], 120) {
        assert!(!has_process_timer());
        check_new_threads();
    }
}

fn check_new_threads() {
    // The threads at a time, the rounds of them, and the milliseconds of their two phases.
    for (threads, rounds, millis) in [(1, 50, [10, 15]), (2, 300, [1, 1])] {
        let (parse, render) = (Truth::default(), Truth::default());
        let request = || {
            parse.run("parse", || burn(millis[0]));
            render.run("render", || burn(millis[1]));
        };
        let round = |_| std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(request)));
        let profile = profile_of(|| (0..rounds).for_each(round));
        if has_process_timer() {
            parse.check(&profile, "parse");
            render.check(&profile, "render");
        } else {
            assert!(losses(&profile).contains_key("a new thread ran before it had a timer"));
            let rendering = time_of(&profile, |sample| has_label(sample, "phase", "render"));
            assert!(rendering < render.exact() + sampling_error(&profile, render.exact()), "{rendering:?}");
        }
    }
}

/// A 50 Hz loop of two phases, which begins `offset` after a tick.
fn profile_loop(offset: Duration) -> (Profile, [Truth; 2]) {
    let truths = [Truth::default(), Truth::default()];
    let run = || {
        let mut next = clock(libc::CLOCK_MONOTONIC_COARSE) + offset;
        for _ in 0..100 {
            next += Duration::from_millis(20);
            std::thread::sleep(next.saturating_sub(clock(libc::CLOCK_MONOTONIC)));
            truths[0].run("first", || burn(1));
            truths[1].run("second", || burn(1));
        }
    };
    (profile_of(run), truths)
}

#[test]
#[ignore = "needs the right to open perf events"]
fn loop_in_step_with_the_tick_has_both_its_phases() {
    if !is_own_process(120) {
        return;
    }
    let (profile, truths) = profile_loop(Duration::from_micros(500));
    for (phase, truth) in ["first", "second"].into_iter().zip(truths) {
        // Ticks alone give one phase nothing. The first few rounds go by before the thread has a fine timer.
        assert_near(phase, time_of(&profile, |sample| has_label(sample, "phase", phase)), truth.exact(), 60.0);
    }
}

#[test]
fn sandbox_that_forbids_perf_events_survives_and_has_the_time_between_ticks_as_lost() {
    if !is_own_process(120) {
        return;
    }
    // The filter comes after the first profiler has started.
    let _earlier = CpuProfiler::start(1).unwrap();
    forbid_perf_events();
    let (profile, truths) = profile_loop(Duration::from_micros(500));
    let sampled = time_of(&profile, |sample| !is_lost(sample));
    let between_ticks = losses(&profile).get("it ran between the kernel's ticks").copied().unwrap_or_default();
    assert!(sampled + between_ticks > truths[0].exact(), "{sampled:?} and {:?}", losses(&profile));
}

#[test]
fn time_of_a_thread_that_blocks_the_signal_is_lost_with_that_reason() {
    if !is_own_process(120) {
        return;
    }
    let (before, after) = (Truth::default(), Truth::default());
    let profile = profile_of(|| {
        before.run("before", || burn(300));
        set_signal_mask(libc::SIG_BLOCK);
        burn(400);
        after.run("after", || {
            set_signal_mask(libc::SIG_UNBLOCK);
            burn(300);
        });
    });
    before.check(&profile, "before");
    after.check(&profile, "after");
    assert_sampled("blocked", &profile, losses(&profile)["the thread blocked SIGPROF"], Duration::from_millis(400));
}

#[test]
fn profilers_at_once_each_have_their_own_span_and_rate() {
    if !is_own_process(120) {
        return;
    }
    let phases = ["first", "second", "third"].map(|name| (name, Truth::default()));
    let run = |index: usize| phases[index].1.run(phases[index].0, || burn(400));
    let continuous = CpuProfiler::start(250).unwrap();
    run(0);
    let fast = CpuProfiler::start(1000).unwrap();
    let wall = CpuProfiler::start_with(&CpuOptions::new(250).with_wall_clock(true)).unwrap();
    run(1);
    let ended = [fast, wall].map(|profiler| profiler.take());
    let first_take = continuous.take();
    run(2);

    let [fast, wall] = ended;
    let [continuous, later, fast, wall] = [first_take, continuous.take(), fast, wall].map(|raw| raw.resolve(&()));
    for (profile, has_phases) in [(&continuous, 0..2), (&later, 2..3), (&fast, 1..2)] {
        for (index, (name, truth)) in phases.iter().enumerate() {
            match has_phases.contains(&index) {
                true => truth.check(profile, name),
                false => assert!(!profile.samples().any(|sample| has_label(&sample, "phase", name)), "{name}"),
            }
        }
    }
    assert!(time_of(&wall, |sample| has_label(sample, "phase", "second")) > Duration::from_millis(200));
    assert_eq!([&continuous, &fast].map(|profile| profile.period().unwrap().1), [4_000_000, 1_000_000]);
}

#[test]
fn handler_on_another_stack_leads_back_to_the_thread() {
    extern "C" fn on_signal(_: libc::c_int) {
        burn(400);
    }
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start(1000).unwrap();
    let stack = vec![0u8; 256 << 10].leak();
    // SAFETY: the stack is never freed, and the handler only reads a clock.
    unsafe {
        let stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
        libc::sigaltstack(&stack, std::ptr::null_mut());
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_signal as *const () as usize, libc::SA_ONSTACK);
        libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
    }
    // SAFETY: the signal has a handler.
    descend(3, &|| _ = unsafe { libc::raise(libc::SIGUSR1) });
    let profile = cpu.take().resolve(&NativeSymbolizer::new());
    let across =
        time_of(&profile, |sample| count_frames(sample, "::on_signal") * count_frames(sample, "::descend") == 3);
    assert_sampled("across two stacks", &profile, across, Duration::from_millis(400));
}
