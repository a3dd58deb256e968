//! A sampling profiler of its own workload: `cargo run --release --example self_profile`.
//!
//! A CPU timer raises SIGPROF. The handler unwinds the stack and pushes it into a queue, which the main thread drains
//! into a builder. At the end, the addresses get their names and the profile goes to `self_profile.pb.gz`.

use pprof_deck::queue::{QueueOptions, SampleQueue};
use pprof_deck::report::{Report, ReportOptions};
use pprof_deck::{AddressSpace, Labels, NativeSymbolizer, Profile, ProfileBuilder};
use std::error::Error;
use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Linux checks CPU timers on its tick, which may be this slow. With a shorter period, samples would weigh too little.
const PERIOD: Duration = Duration::from_millis(10);
const SAMPLES: usize = 200;
const OUTPUT: &str = "self_profile.pb.gz";

/// It is never dropped, because a signal may still be on its way when the timer has stopped.
static QUEUE: OnceLock<SampleQueue> = OnceLock::new();

pub(crate) fn main() -> Result<(), Box<dyn Error>> {
    let process = AddressSpace::current_process()?;
    let mut builder = ProfileBuilder::cpu(PERIOD);
    let queue = SampleQueue::new(&process, 2, &QueueOptions::new().with_number("tid", ""))?;
    let queue = QUEUE.get_or_init(|| queue);

    sampler::start()?;
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for (name, job) in [("primes", workload::count_primes as fn() -> u64), ("collatz", workload::longest_collatz)] {
            let (done, labels) = (&done, queue.register_labels(&Labels::new([("job", name)])));
            scope.spawn(move || {
                sampler::LABELS.with(|current| current.store(labels.to_bits(), Ordering::Relaxed));
                while !done.load(Ordering::Relaxed) {
                    std::hint::black_box(job());
                }
            });
        }
        let drained = drain_for_a_while(queue, &mut builder);
        done.store(true, Ordering::Relaxed);
        drained
    })?;
    sampler::stop()?;
    queue.drain(&mut builder)?;

    // A profiler that goes on would keep the symbolizer, and do this at the end of each interval.
    let profile = builder.take().resolve(&NativeSymbolizer::new());
    profile.write_gzip(File::create(OUTPUT)?)?;
    print_hottest(&profile)?;
    println!("\n{}\nWrote {OUTPUT}. To explore it: go tool pprof -http=: {OUTPUT}", profile.diagnostics());
    Ok(())
}

fn drain_for_a_while(queue: &SampleQueue, builder: &mut ProfileBuilder) -> pprof_deck::Result<()> {
    let mut samples = 0;
    // The rounds are limited, in case a debugger or a sandbox keeps the signals from us.
    for _ in 0..600 {
        std::thread::sleep(Duration::from_millis(100));
        samples += queue.drain(builder)?;
        if samples >= SAMPLES {
            break;
        }
    }
    Ok(())
}

fn print_hottest(profile: &Profile) -> pprof_deck::Result<()> {
    let report = Report::new(profile, &ReportOptions::new().with_sample_type("samples").with_inline_marks(true))?;
    let samples = profile.totals()[0];
    let percent = |count: i64| 100.0 * count as f64 / samples as f64;
    println!("{samples} samples, one for every {PERIOD:?} of CPU time\n\n  self   total  function");
    for function in report.functions().iter().take(10).filter(|function| function.flat() > 0) {
        let mark = match (function.has_inlined_calls(), function.has_real_calls()) {
            (false, _) => "",
            (true, false) => " (inlined)",
            (true, true) => " (partly inlined)",
        };
        let (own, total) = (percent(function.flat()), percent(function.cumulative()));
        println!("{own:5.1}%  {total:5.1}%  {}{mark}", function.name());
    }
    Ok(())
}

/// The host's half of a profiler: the timer and the unwinder. 32-bit Arm has another unwinding interface.
#[cfg(all(target_os = "linux", not(target_arch = "arm")))]
mod sampler {
    use super::{PERIOD, QUEUE};
    use pprof_deck::queue::{LabelsId, QueuedSample};
    use std::ffi::{c_int, c_void};
    use std::io;
    use std::ptr::null_mut;
    use std::sync::atomic::{AtomicU64, Ordering};
    use std::time::Duration;

    thread_local! {
        /// The labels of what this thread is doing. A handler may read a thread-local that is `const`, has no
        /// destructor and is in the executable. In a library loaded with `dlopen`, its first use may allocate.
        pub static LABELS: AtomicU64 = const { AtomicU64::new(0) };
    }

    // The unwinder that Rust's panics use. It reads `.eh_frame`, so it needs no frame pointers.
    //
    // POSIX does not promise that it is safe in a signal handler. With glibc 2.35 and GCC 12's libgcc, or later ones,
    // it takes no lock, unless a JIT has registered frames. Older ones take the loader's lock, and can deadlock when
    // the signal interrupts `dlopen`, a panic or an exception. Where that can happen, walk frame pointers instead.
    // On musl, which has no `.eh_frame`, it cannot leave the handler at all: use `pprof_deck::unwind` there.
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut Stack) -> c_int, stack: &mut Stack) -> c_int;
        fn _Unwind_GetIPInfo(frame: *mut c_void, interrupted: &mut c_int) -> usize;
    }

    #[repr(C)]
    struct Stack {
        pcs: [u64; 256],
        len: usize,
        truncated: bool,
    }

    fn unwind() -> Stack {
        extern "C" fn visit(frame: *mut c_void, stack: &mut Stack) -> c_int {
            let mut interrupted = 0;
            // SAFETY: `frame` is the unwinder's own, for this call.
            let pc = unsafe { _Unwind_GetIPInfo(frame, &mut interrupted) };
            // The frames before the interrupted one are the handler's. Its address is exact, and the rest are return
            // addresses: the default kind of stack. The outermost frame returns to 0.
            if (stack.len > 0 || interrupted != 0) && pc != 0 {
                let Some(slot) = stack.pcs.get_mut(stack.len) else {
                    stack.truncated = true;
                    return 4; // _URC_NORMAL_STOP
                };
                *slot = pc as u64;
                stack.len += 1;
            }
            0 // _URC_NO_REASON
        }
        let mut stack = Stack { pcs: [0; 256], len: 0, truncated: false };
        // SAFETY: `visit` gets the argument that it expects.
        unsafe { _Unwind_Backtrace(visit, &mut stack) };
        stack
    }

    /// This may have interrupted `malloc`, or the holder of any lock. So it must not allocate, lock, print or panic,
    /// and of pprof-deck it may use only `SampleQueue::push`, `push_lost` and `AddressSpace::epoch`.
    extern "C" fn on_sigprof(_: c_int) {
        let Some(queue) = QUEUE.get() else { return };
        // SAFETY: errno is this thread's, and `gettid` has no arguments.
        let (errno, tid) = unsafe { (*libc::__errno_location(), libc::syscall(libc::SYS_gettid) as libc::pid_t) };
        let (stack, values, numbers) = (unwind(), [1, PERIOD.as_nanos() as i64], [tid.into()]);
        let labels = LabelsId::from_bits(LABELS.with(|current| current.load(Ordering::Relaxed)));
        let sample = QueuedSample::new(&stack.pcs[..stack.len], &values).labels(labels).numbers(&numbers);
        queue.push(if stack.truncated { sample.truncated() } else { sample });
        // SAFETY: as above. The interrupted code may be about to read it.
        unsafe { *libc::__errno_location() = errno };
    }

    pub fn start() -> io::Result<()> {
        // The unwinder sets itself up on first use, which must not be in the handler.
        unwind();
        // SAFETY: all zeros are an action with an empty mask, and the handler has the signature for these flags.
        check(unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_sigprof as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(libc::SIGPROF, &action, null_mut())
        })?;
        set_timer(PERIOD)
    }

    /// The handler stays: without one, a late SIGPROF would end the process.
    pub fn stop() -> io::Result<()> {
        set_timer(Duration::ZERO)
    }

    fn set_timer(period: Duration) -> io::Result<()> {
        let period = libc::timeval { tv_sec: period.as_secs() as _, tv_usec: period.subsec_micros() as _ };
        let timer = libc::itimerval { it_interval: period, it_value: period };
        // SAFETY: `timer` is valid, and the old value is not asked for.
        check(unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, null_mut()) })
    }

    fn check(result: c_int) -> io::Result<()> {
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(all(target_os = "linux", not(target_arch = "arm"))))]
mod sampler {
    use std::io;
    use std::sync::atomic::AtomicU64;

    thread_local!(pub static LABELS: AtomicU64 = const { AtomicU64::new(0) });

    pub fn start() -> io::Result<()> {
        Err(io::Error::other("this example's timer and unwinder are for Linux; the library itself runs here too"))
    }

    pub fn stop() -> io::Result<()> {
        Ok(())
    }
}

/// Something to profile. In the machine code, each job is one function.
mod workload {
    use std::hint::black_box;

    #[inline(never)]
    pub fn count_primes() -> u64 {
        let (mut count, mut number, end) = (0, 2, black_box(50_000));
        while number < end {
            count += is_prime(number) as u64;
            number += 1;
        }
        count
    }

    #[inline(always)]
    fn is_prime(number: u64) -> bool {
        let mut divisor = 2;
        while divisor * divisor <= number && !divides(divisor, number) {
            divisor += 1;
        }
        divisor * divisor > number
    }

    #[inline(always)]
    fn divides(divisor: u64, number: u64) -> bool {
        number / divisor * divisor == number
    }

    #[inline(never)]
    pub fn longest_collatz() -> u64 {
        (1..black_box(20_000)).map(collatz_length).max().unwrap_or(0)
    }

    #[inline(always)]
    fn collatz_length(mut number: u64) -> u64 {
        let mut length = 1;
        while number != 1 {
            number = collatz_step(number);
            length += 1;
        }
        length
    }

    #[inline(always)]
    fn collatz_step(number: u64) -> u64 {
        if number & 1 == 0 { number / 2 } else { 3 * number + 1 }
    }
}
