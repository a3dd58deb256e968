//! Work to profile, and ways to read its profile.

use pprof_deck::{LabelValue, Profile, SampleView};
use std::hint::black_box;
use std::process::Command;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Runs the calling test again in a process of its own, which gets `seconds`. Returns whether this is that process.
///
/// `PPROF_DECK_TEST_RUNNER` names an emulator, with its arguments, for a test program of another processor.
pub fn is_own_process(seconds: u64) -> bool {
    const MARK: &str = "PPROF_DECK_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", &seconds.to_string()]);
    command.args(std::env::var("PPROF_DECK_TEST_RUNNER").unwrap_or_default().split_whitespace());
    command.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output = command.args(["--exact", "--nocapture", "--include-ignored"]).env(MARK, "1").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{}\n{text}", output.status);
    println!("{text}");
    false
}

pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Uses so many milliseconds of CPU time.
#[inline(never)]
pub fn burn(millis: u64) {
    let end = cpu_time() + Duration::from_millis(millis);
    // On a crowded machine, reading the CPU clock is where the kernel preempts a thread. One that read it all the time
    // would never be running at a tick, and only ticks fire CPU timers.
    while let Some(left) = end.checked_sub(cpu_time()) {
        let start = Instant::now();
        while start.elapsed() <= left {
            black_box((0..2000u64).fold(0u64, |sum, step| black_box(sum ^ step)));
        }
    }
}

/// Runs `work` under so many frames of 4 KiB.
#[inline(never)]
pub fn descend(frames: usize, work: &dyn Fn()) {
    let mut room = [0u8; 4096];
    black_box(&mut room);
    if frames > 1 {
        descend(frames - 1, work)
    } else {
        work()
    }
    black_box(&room);
}

/// The thread returns the time on its CPU clock.
pub fn spawn(name: &str, stack_bytes: usize, work: impl FnOnce() + Send + 'static) -> JoinHandle<Duration> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(stack_bytes).spawn(|| {
        work();
        cpu_time()
    });
    thread.unwrap()
}

pub fn has_label(sample: &SampleView<'_>, key: &str, text: &str) -> bool {
    sample.label(key) == Some(LabelValue::Text(text))
}

pub fn count_frames(sample: &SampleView<'_>, name: &str) -> usize {
    sample.frames().filter(|frame| frame.name().ends_with(name)).count()
}

pub fn time_of(profile: &Profile, chosen: impl Fn(&SampleView<'_>) -> bool) -> Duration {
    Duration::from_nanos(profile.samples().filter(chosen).map(|sample| sample.values()[1] as u64).sum())
}

#[track_caller]
pub fn assert_near(what: &str, found: Duration, expected: Duration, percent: f64) {
    let error = 100.0 * (found.as_secs_f64() / expected.as_secs_f64() - 1.0);
    println!("{what}: {found:?} of {expected:?}, {error:+.2}%");
    assert!(error.abs() <= percent, "{what}: {found:?} is not within {percent}% of {expected:?}");
}

#[track_caller]
pub fn assert_mostly_whole(profile: &Profile) {
    let whole = time_of(profile, |sample| sample.label("tid").is_some() && count_frames(sample, "[truncated]") == 0);
    assert_near("whole stacks", whole, time_of(profile, |sample| sample.label("tid").is_some()), 1.0);
}
