//! Work to profile, and ways to read its profile.

use pprof_deck::{LabelValue, Profile, SampleView};
use pprof_deck_sampler::Scope;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::process::Command;
use std::sync::Mutex;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Runs the calling test again in a process of its own, which gets `seconds`. Returns whether this is that process.
///
/// `PPROF_DECK_TEST_RUNNER` names an emulator, with its arguments, for a test program of another processor.
pub fn is_own_process(seconds: u64) -> bool {
    is_own_process_under(&[], seconds)
}

/// The same, under a command such as a sandbox.
pub fn is_own_process_under(wrapper: &[&str], seconds: u64) -> bool {
    const MARK: &str = "PPROF_DECK_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", &seconds.to_string()]).args(wrapper);
    command.args(std::env::var("PPROF_DECK_TEST_RUNNER").unwrap_or_default().split_whitespace());
    command.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output = command.args(["--exact", "--nocapture", "--include-ignored"]).env(MARK, "1").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{}\n{text}", output.status);
    println!("{text}");
    false
}

pub fn clock(id: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    assert_eq!(unsafe { libc::clock_gettime(id, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn cpu_time() -> Duration {
    clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The true CPU time of some work, by the kernel's two clocks. On a crowded machine they differ, since threads are
/// switched in step with the tick. A profile follows one or the other.
#[derive(Default)]
pub struct Truth(Mutex<[Duration; 2]>);

impl Truth {
    /// Runs `work` with the label `phase`, and adds its time.
    pub fn run(&self, phase: &str, work: impl FnOnce()) {
        const TICKS_OF_CALLING_THREAD: libc::clockid_t = !0 << 3 | 4;
        let read = || [cpu_time(), clock(TICKS_OF_CALLING_THREAD)];
        let [before, after] = Scope::new().with_text("phase", phase).run(|| [read(), (work(), read()).1]);
        let mut sums = self.0.lock().unwrap();
        *sums = [0, 1].map(|index| sums[index] + after[index] - before[index]);
    }

    pub fn exact(&self) -> Duration {
        self.0.lock().unwrap()[0]
    }

    /// Checks the time with this label.
    #[track_caller]
    pub fn check(&self, profile: &Profile, phase: &str) {
        let [exact, ticked] = *self.0.lock().unwrap();
        let found = time_of(profile, |sample| has_label(sample, "phase", phase));
        println!("{phase}: {found:?} of {exact:?}, of which ticks saw {ticked:?}");
        assert_sampled(phase, profile, found, found.clamp(exact.min(ticked), exact.max(ticked)));
    }
}

/// Five standard deviations of `time`, if its samples were drawn independently. Timers are more regular than that.
pub fn sampling_error(profile: &Profile, time: Duration) -> Duration {
    let mut tick = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `tick`.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut tick) };
    let sample = profile.period().unwrap().1.max(tick.tv_nsec) as f64 / 1e9;
    Duration::from_secs_f64(5.0 * (time.as_secs_f64().max(sample) * sample).sqrt())
}

#[track_caller]
pub fn assert_sampled(what: &str, profile: &Profile, found: Duration, truth: Duration) {
    let error = sampling_error(profile, truth);
    assert!(found.abs_diff(truth) <= error, "{what}: {found:?} is not {truth:?} ± {error:?}; {:?}", losses(profile));
}

pub fn is_lost(sample: &SampleView<'_>) -> bool {
    count_frames(sample, "[lost samples]") == 1
}

/// The lost time, by its reason.
pub fn losses(profile: &Profile) -> BTreeMap<String, Duration> {
    let mut losses = BTreeMap::new();
    for sample in profile.samples().filter(is_lost) {
        let Some(LabelValue::Text(reason)) = sample.label("reason") else { panic!("lost time without a reason") };
        *losses.entry(reason.into()).or_default() += Duration::from_nanos(sample.values()[1] as u64);
    }
    losses
}

/// Makes the kernel end the process if any of its threads opens a perf event, as a sandbox may.
pub fn forbid_perf_events() {
    let step = |code: u32, skip_if_false, k| libc::sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_perf_event_open as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_KILL_PROCESS),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the program is whole, and the kernel copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, flags, &program), 0);
    }
}

pub fn set_signal_mask(how: libc::c_int) {
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGPROF);
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
    }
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
    let whole = time_of(profile, |sample| !is_lost(sample) && count_frames(sample, "[truncated]") == 0);
    assert_near("whole stacks", whole, time_of(profile, |sample| !is_lost(sample)), 2.0);
}
