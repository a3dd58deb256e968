//! The system-wide profiler: its settings, its samples and its profiles.

use crate::builder::{builder_of, pprof_deck_builder_options};
use crate::exclusive::Exclusive;
use crate::input::{Growable, known_flags, pprof_deck_str, read_options, read_struct, read_structs, slice};
use crate::labels::pprof_deck_labels;
use crate::link::pprof_deck_trace_link;
use crate::output::pprof_deck_buffer;
use crate::profile::pprof_deck_raw_profile;
use crate::stack::{EscapedNames, pprof_deck_frame};
use crate::status::{create, free, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use crate::unwind::{pprof_deck_registers, pprof_deck_unwinder};
use pprof_deck::Result;
use pprof_deck::system::{SystemProfiler, ThreadSample};
use std::time::{Duration, SystemTime};

/// Gives each sample of a whole machine to the process, thread and files that it was taken in. It is for one call at
/// a time, on any thread. See docs/system.md.
#[derive(Debug)]
pub struct pprof_deck_system(Exclusive<Option<SystemProfiler>>);

/// Runs `body` with the profiler of the argument `system`.
#[inline]
pub(crate) fn with_system<R>(
    system: Option<&pprof_deck_system>,
    body: impl FnOnce(&mut SystemProfiler) -> Result<R>,
) -> Result<R> {
    body(required(system, "system")?.0.enter("system")?.as_mut().ok_or_else(finished)?)
}

/// The error for a profiler that is used after its last take.
fn finished() -> pprof_deck::Error {
    invalid("`system` has been finished; it can only be freed")
}

/// In `pprof_deck_system_options.flags`: events come in the order of time, so there is no window and none is copied.
pub const PPROF_DECK_SYSTEM_IN_ORDER: u32 = 1;
/// In `pprof_deck_system_options.flags`: keep the time of each sample.
pub const PPROF_DECK_SYSTEM_TIMELINE: u32 = 2;
/// In `pprof_deck_system_options.flags`: keep the samples of thread 0 in the profile.
pub const PPROF_DECK_SYSTEM_KEEP_IDLE: u32 = 4;

/// The settings of a system-wide profiler. docs/system.md and docs/limits.md have their defaults.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_system_options {
    /// The sizeof this struct.
    pub size: usize,
    /// The sample types, the period and the limits of the profiles. The first type must be `samples/count`.
    pub builder: *const pprof_deck_builder_options,
    /// The unwinder for stack copies. The profiler shares its rules.
    pub unwinder: *const pprof_deck_unwinder,
    /// The labels that samples get, from `pid`, `tid`, `process`, `thread` and `interrupt`; NULL for all five.
    pub labels: *const pprof_deck_str,
    /// Their number.
    pub labels_len: usize,
    /// The processes to put into profiles; NULL for all.
    pub pids: *const u32,
    /// Their number.
    pub pids_len: usize,
    /// The processes that never run in user mode: 0 and 4 on Windows.
    pub kernel_pids: *const u32,
    /// Their number.
    pub kernel_pids_len: usize,
    /// The bytes of all events and samples that wait.
    pub max_waiting_memory: usize,
    /// The bytes of what is known of processes, threads and images.
    pub max_tracking_memory: usize,
    /// `PPROF_DECK_SYSTEM_*`.
    pub flags: u32,
    /// Must be 0.
    pub reserved: u32,
    /// How much older than the newest one an event may be.
    pub window_nanos: u64,
    /// How long a sample waits for its stack or its owner.
    pub max_stack_delay_nanos: u64,
    /// The lowest kernel address.
    pub kernel_start: u64,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_system_options {}

/// In a thread sample's `flags`: the stack went on beyond its last entry.
pub const PPROF_DECK_THREAD_SAMPLE_TRUNCATED: u32 = 1;
/// In a thread sample's `flags`: its stack comes later, as `PPROF_DECK_EVENT_STACK_*`, and it has none of its own.
pub const PPROF_DECK_THREAD_SAMPLE_STACK_FOLLOWS: u32 = 2;
/// In a thread sample's `flags`: the thread was interrupted by a deferred procedure call. It is not idle.
pub const PPROF_DECK_THREAD_SAMPLE_IN_DPC: u32 = 4;
/// In a thread sample's `flags`: the thread was interrupted by an interrupt's handler. It is not idle.
pub const PPROF_DECK_THREAD_SAMPLE_IN_ISR: u32 = 8;

/// A sample of a thread. Its stack is the kernel part, the user part and the frames, each leaf first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_thread_sample {
    /// The sizeof this struct.
    pub size: usize,
    /// One value for each sample type. The first is the number of samples.
    pub values: *const i64,
    /// Their number.
    pub values_len: usize,
    /// The kernel part. Its first address is exact.
    pub kernel: *const u64,
    /// Their number.
    pub kernel_len: usize,
    /// The user part. Its first address is exact.
    pub user: *const u64,
    /// Their number.
    pub user_len: usize,
    /// If not NULL, the user part is unwound from these and `stack`.
    pub registers: *const pprof_deck_registers,
    /// The bytes from the stack pointer up.
    pub stack: *const u8,
    /// Their number.
    pub stack_len: usize,
    /// An interpreter's frames, which are the callers of the addresses.
    pub frames: *const pprof_deck_frame,
    /// Their number.
    pub frames_len: usize,
    /// Labels of your own, or NULL.
    pub labels: *const pprof_deck_labels,
    /// The span of a distributed trace that it was taken in.
    pub link: pprof_deck_trace_link,
    /// The process; `UINT32_MAX` if unknown.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The processor. It tells apart the samples of thread 0 whose stacks follow.
    pub cpu: u32,
    /// `PPROF_DECK_THREAD_SAMPLE_*`.
    pub flags: u32,
    /// The sampled address. It is used where the stack has no addresses, or follows.
    pub ip: u64,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_thread_sample {}

unsafe fn profiler_of(options: pprof_deck_system_options) -> Result<SystemProfiler> {
    let known = PPROF_DECK_SYSTEM_IN_ORDER | PPROF_DECK_SYSTEM_TIMELINE | PPROF_DECK_SYSTEM_KEEP_IDLE;
    let flags = known_flags(options.flags, known, "options.flags")?;
    known_flags(options.reserved, 0, "options.reserved")?;
    // SAFETY: the caller's contract.
    let mut profiler = unsafe {
        let mut profiler = SystemProfiler::new(builder_of(options.builder)?)?;
        let labels = slice(options.labels, options.labels_len, "options.labels")?;
        let labels = labels.iter().map(|key| key.text("options.labels[i]")).collect::<Result<Vec<_>>>()?;
        if !options.labels.is_null() {
            profiler.set_labels(labels.iter().map(|key| &**key))?;
        }
        let pids = slice(options.pids, options.pids_len, "options.pids")?;
        if !options.pids.is_null() {
            profiler.set_pids(pids.iter().copied());
        }
        profiler.set_kernel_pids(
            slice(options.kernel_pids, options.kernel_pids_len, "options.kernel_pids")?.iter().copied(),
        );
        #[cfg(feature = "unwind")]
        if let Some(unwinder) = options.unwinder.as_ref() {
            profiler.set_unwinder(unwinder.0.clone());
        }
        profiler
    };
    profiler.set_timeline(flags & PPROF_DECK_SYSTEM_TIMELINE != 0);
    profiler.set_keep_idle(flags & PPROF_DECK_SYSTEM_KEEP_IDLE != 0);
    match (flags & PPROF_DECK_SYSTEM_IN_ORDER != 0, options.window_nanos) {
        (false, 0) => {}
        (true, 1..) => return Err(invalid("`options` has both PPROF_DECK_SYSTEM_IN_ORDER and `window_nanos`")),
        (_, window) => profiler.set_window(Duration::from_nanos(window)),
    }
    if options.max_stack_delay_nanos != 0 {
        profiler.set_max_stack_delay(Duration::from_nanos(options.max_stack_delay_nanos));
    }
    if options.max_waiting_memory != 0 {
        profiler.set_max_waiting_memory(options.max_waiting_memory);
    }
    if options.max_tracking_memory != 0 {
        profiler.set_max_tracking_memory(options.max_tracking_memory);
    }
    if options.kernel_start != 0 {
        profiler.set_kernel_start(options.kernel_start);
    }
    Ok(profiler)
}

/// Makes a system-wide profiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_system_new(
    options: *const pprof_deck_system_options,
    out: Option<&mut *mut pprof_deck_system>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || Ok(pprof_deck_system(Exclusive::new(Some(unsafe { profiler_of(read_options(options)?) }?)))))
}

/// Frees a system-wide profiler, with the samples that were not taken.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_system_free(system: Option<Box<pprof_deck_system>>) {
    free(system);
}

/// Says that the events' clock read `event_time` at `wall_nanos` since 1970. Without it, the newest event is taken to
/// be of the moment when the first profile is taken.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_system_set_clock(
    system: Option<&pprof_deck_system>,
    event_time: u64,
    wall_nanos: u64,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    let wall = SystemTime::UNIX_EPOCH + Duration::from_nanos(wall_nanos);
    guard(error, || {
        with_system(system, |profiler| {
            profiler.set_clock(event_time, wall);
            Ok(())
        })
    })
}

/// Takes a sample. `time` is in nanoseconds, on the one clock of all events. On failure, nothing is added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_system_add_sample(
    system: Option<&pprof_deck_system>,
    time: u64,
    sample: *const pprof_deck_thread_sample,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract, and `escaped` outlives `frames`.
    guard(error, || unsafe {
        let given = read_struct(sample, "sample")?;
        let mut escaped = EscapedNames::default();
        let frames = read_structs(given.frames, given.frames_len, "sample.frames").map(|frame| escaped.frame(&frame?));
        let frames = frames.collect::<Result<smallvec::SmallVec<[_; 16]>>>()?;
        let sample = thread_sample(&given, &frames)?;
        with_system(system, |profiler| profiler.add(time, sample))
    })
}

unsafe fn thread_sample<'a>(
    given: &pprof_deck_thread_sample,
    frames: &'a [pprof_deck::Frame<'a>],
) -> Result<ThreadSample<'a>> {
    let interrupts = PPROF_DECK_THREAD_SAMPLE_IN_DPC | PPROF_DECK_THREAD_SAMPLE_IN_ISR;
    let known = PPROF_DECK_THREAD_SAMPLE_TRUNCATED | PPROF_DECK_THREAD_SAMPLE_STACK_FOLLOWS | interrupts;
    let flags = known_flags(given.flags, known, "sample.flags")?;
    // SAFETY: the caller's contract.
    let (values, kernel, user, labels) = unsafe {
        let values = slice(given.values, given.values_len, "sample.values")?;
        let kernel = slice(given.kernel, given.kernel_len, "sample.kernel")?;
        (values, kernel, slice(given.user, given.user_len, "sample.user")?, given.labels.as_ref())
    };
    let mut sample = ThreadSample::new(given.tid, given.ip, values).with_pid(given.pid).with_cpu(given.cpu);
    sample = sample.with_link(given.link.into()).with_truncated(flags & PPROF_DECK_THREAD_SAMPLE_TRUNCATED != 0);
    if let Some(labels) = labels {
        sample = sample.with_labels(&labels.0);
    }
    if flags & interrupts != 0 {
        sample = sample.with_interrupt(if flags & PPROF_DECK_THREAD_SAMPLE_IN_ISR != 0 { "isr" } else { "dpc" });
    }
    let has_copy = !given.registers.is_null() || given.stack_len != 0;
    if flags & PPROF_DECK_THREAD_SAMPLE_STACK_FOLLOWS != 0 {
        let has_stack = has_copy || !(kernel.is_empty() && user.is_empty() && frames.is_empty());
        return if has_stack {
            Err(invalid("a sample has a stack, and says that its stack follows"))
        } else {
            Ok(sample)
        };
    }
    sample = sample.with_stack(kernel, user).with_frames(frames);
    match (has_copy, user) {
        (false, _) => Ok(sample),
        #[cfg(feature = "unwind")]
        // SAFETY: the caller's contract.
        (true, []) => unsafe {
            let stack = slice(given.stack, given.stack_len, "sample.stack")?;
            Ok(sample.with_stack_copy(&crate::unwind::registers_of(given.registers)?, stack))
        },
        #[cfg(not(feature = "unwind"))]
        (true, []) => {
            Err(pprof_deck::Error::new(pprof_deck::ErrorKind::Unsupported, "a stack copy needs the feature `unwind`"))
        }
        (true, _) => Err(invalid("a sample has both `user` and a stack copy")),
    }
}

/// Says that it is `time` now, although no event does. Call it before a take on a quiet machine.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_system_advance(
    system: Option<&pprof_deck_system>,
    time: u64,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        with_system(system, |profiler| {
            profiler.advance(time);
            Ok(())
        })
    })
}

/// In the `flags` of `pprof_deck_system_take`: the trace has ended. Samples that still wait come out marked, and the
/// profiler can then only be freed.
pub const PPROF_DECK_TAKE_FINISH: u32 = 1;

/// Hands over the samples that are complete. Those in the window, or that wait for a stack or a key, stay for a later
/// profile. If `summary` is not NULL, `*summary` becomes a table of the samples by process, as text that you free.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_system_take(
    system: Option<&pprof_deck_system>,
    flags: u32,
    out: Option<&mut *mut pprof_deck_raw_profile>,
    mut summary: Option<&mut *mut pprof_deck_buffer>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    if let Some(summary) = &mut summary {
        **summary = std::ptr::null_mut();
    }
    create(out, error, || {
        let (raw, table) = match known_flags(flags, PPROF_DECK_TAKE_FINISH, "flags")? {
            0 => with_system(system, |profiler| Ok(profiler.take()))?,
            _ => required(system, "system")?.0.enter("system")?.take().ok_or_else(finished)?.finish(),
        };
        if let Some(summary) = summary {
            *summary = Box::into_raw(Box::new(format!("{table:#}").into_bytes().into()));
        }
        Ok(raw.into())
    })
}
