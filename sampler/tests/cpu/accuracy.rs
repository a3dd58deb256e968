//! The profile's times against the threads' own clocks.

use crate::host::*;
use pprof_deck::{Counter, NativeSymbolizer};
use pprof_deck_sampler::{CpuOptions, CpuProfiler};
use std::time::{Duration, Instant};

#[test]
fn each_thread_has_its_cpu_time_and_whole_stacks() {
    if !is_own_process(120) {
        return;
    }
    let cpu = CpuProfiler::start(100).unwrap();
    let threads = [
        ("flat", spawn("flat", 1 << 20, || burn(400))),
        ("deep", spawn("deep", 4 << 20, || descend(300, &|| burn(400)))),
        ("small", spawn("small", 16 << 10, || burn(300))),
    ];
    let asleep = spawn("asleep", 1 << 20, || std::thread::sleep(Duration::from_millis(300)));
    let clocks = threads.map(|(name, thread)| (name, thread.join().unwrap()));
    asleep.join().unwrap();
    let brief: Duration = (0..10).map(|_| spawn("brief", 1 << 20, || burn(45)).join().unwrap()).sum();
    let raw = cpu.take();
    drop(cpu);

    let profile = raw.resolve(&NativeSymbolizer::new());
    for (name, clock) in clocks {
        assert_near(name, time_of(&profile, |sample| has_label(sample, "thread", name)), clock, 3.0);
    }
    // On a crowded machine a brief thread can end before a tick finds it running. Its time is then lost, in whole periods.
    let sampled = time_of(&profile, |sample| has_label(sample, "thread", "brief"));
    let lost = time_of(&profile, |sample| sample.label("tid").is_none()) + Duration::from_millis(10);
    assert!(sampled > brief / 4 && sampled < brief.mul_f64(1.03), "{sampled:?} of {brief:?}");
    assert!(sampled + lost > brief.mul_f64(0.97), "{sampled:?} and {lost:?} of {brief:?}");
    let is_deep = |sample: &pprof_deck::SampleView<'_>| count_frames(sample, "::descend") == 300;
    assert_near("300 frames", time_of(&profile, is_deep), Duration::from_millis(400), 5.0);
    assert!(time_of(&profile, |sample| has_label(sample, "thread", "asleep")) < Duration::from_millis(5));
    assert_mostly_whole(&profile);
    assert_eq!(profile.period(), Some((("cpu", "nanoseconds"), 10_000_000)));
}

#[test]
fn wall_clock_counts_waiting_threads_and_keeps_times() {
    if !is_own_process(120) {
        return;
    }
    let (stop, stopped) = std::sync::mpsc::channel::<()>();
    let waiting = spawn("waiting", 1 << 20, move || _ = stopped.recv());
    std::thread::sleep(Duration::from_millis(50));
    let (before_start, since) = (Instant::now(), std::time::UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(1));
    let cpu = CpuProfiler::start_with(&CpuOptions::new(200).with_wall_clock(true).with_timeline(true)).unwrap();
    let start = Instant::now();
    std::thread::sleep(Duration::from_millis(1000));
    let (least, raw, most) = (start.elapsed().mul_f64(0.9), cpu.take(), before_start.elapsed());
    drop((cpu, stop));
    waiting.join().unwrap();

    let profile = raw.resolve(&());
    let waited = time_of(&profile, |sample| has_label(sample, "thread", "waiting"));
    assert!((least..most).contains(&waited), "{waited:?} is not from {least:?} to {most:?}");
    assert_eq!(profile.period(), Some((("wall", "nanoseconds"), 5_000_000)));
    let taken = profile.samples().filter(|sample| sample.label("tid").is_some());
    let mut times = taken.flat_map(|sample| sample.occurrences()).map(|taken| taken.time());
    assert!(times.all(|time| time > Some(since.as_nanos() as u64)));
    assert_mostly_whole(&profile);
}

#[test]
fn time_of_a_thread_that_blocks_the_signal_is_counted_as_lost() {
    if !is_own_process(120) {
        return;
    }
    let mask = |how| {
        // SAFETY: zeros are an empty set.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGPROF);
            libc::pthread_sigmask(how, &set, std::ptr::null_mut());
        }
    };
    let cpu = CpuProfiler::start(1000).unwrap();
    mask(libc::SIG_BLOCK);
    burn(300);
    let blocked = cpu.take();
    mask(libc::SIG_UNBLOCK);
    burn(300);
    let (after, blocked) = (cpu.take().resolve(&()), blocked.resolve(&()));

    assert!(blocked.diagnostics().count(Counter::Lost) >= 290, "{}", blocked.diagnostics());
    let own = time_of(&after, |sample| sample.label("tid").is_some() && !has_label(sample, "thread", "pprof-deck"));
    assert_near("after it", own, Duration::from_millis(300), 10.0);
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
    assert_near("across two stacks", across, Duration::from_millis(400), 15.0);
}
