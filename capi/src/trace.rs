//! The flight recorder for calls.

use crate::input::{Growable, pprof_deck_str, read_options, with_limit};
use crate::output::{Callback, pprof_deck_write_fn, write_file};
use crate::profile::pprof_deck_raw_profile;
use crate::space::pprof_deck_space;
use crate::status::{
    PPROF_DECK_INTERNAL, PPROF_DECK_INVALID_ARGUMENT, PPROF_DECK_OK, create, free, guard, pprof_deck_error,
    pprof_deck_status, required,
};
use crate::symbolizer::{or_none, pprof_deck_symbolizer};
use pprof_deck::trace::{Event, Recorder, RecorderOptions, Snapshot, ThreadRecorder};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// A buffer of call events that overwrites itself. Any threads may use it at once.
#[derive(Debug)]
pub struct pprof_deck_recorder(Recorder);

/// Records the calls of one thread. It is for one call at a time; to save a lock, that is not checked.
#[derive(Debug)]
pub struct pprof_deck_thread_recorder(ThreadRecorder);

/// What a recorder held at one moment. It never changes, so any threads may use it at once.
#[derive(Debug)]
pub struct pprof_deck_trace(Snapshot);

/// The sizes that fix a recorder's memory.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_recorder_options {
    /// The sizeof this struct.
    pub size: usize,
    /// The buffer that all threads share. An event takes about 3 bytes. The default is 64 MiB.
    pub buffer_bytes: usize,
    /// How many threads can be recorded at the same time. The default is 4,096.
    pub max_threads: usize,
    /// How many calls can be open on all threads together, beyond 64 for each. The default is 1,048,576.
    pub max_open_calls: usize,
    /// If set, a function with no name is its address here, for a symbolizer to name.
    pub space: *const pprof_deck_space,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_recorder_options {}

/// The start or the end of a call: one of `PPROF_DECK_CALL_*`.
pub type pprof_deck_call_event = u32;

/// The function was called.
pub const PPROF_DECK_CALL_ENTER: pprof_deck_call_event = 0;
/// The function returned.
pub const PPROF_DECK_CALL_LEAVE: pprof_deck_call_event = 1;
/// The function ended by jumping to another. It takes the place of its leave.
pub const PPROF_DECK_CALL_TAIL: pprof_deck_call_event = 2;
/// An exception removed the function's frame.
pub const PPROF_DECK_CALL_UNWIND: pprof_deck_call_event = 3;

/// Makes a recorder, with all the memory that recording will use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_recorder_new(
    options: *const pprof_deck_recorder_options,
    out: Option<&mut *mut pprof_deck_recorder>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        let (given, space) = unsafe { read_options(options).map(|given| (given, given.space.as_ref())) }?;
        let mut options = RecorderOptions::new();
        options = with_limit(options, RecorderOptions::with_buffer_bytes, given.buffer_bytes);
        options = with_limit(options, RecorderOptions::with_max_threads, given.max_threads);
        options = with_limit(options, RecorderOptions::with_max_open_calls, given.max_open_calls);
        if let Some(space) = space {
            options = options.with_address_space(&space.0);
        }
        Recorder::new(&options).map(pprof_deck_recorder)
    })
}

/// Frees a recorder. Its memory goes with the last of its thread recorders.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_recorder_free(recorder: Option<Box<pprof_deck_recorder>>) {
    free(recorder);
}

/// Names a function, before or after its calls. A second name replaces the first for all calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_recorder_name_function(
    recorder: Option<&pprof_deck_recorder>,
    function: u64,
    name: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        // SAFETY: the caller's contract.
        required(recorder, "recorder")?.0.name_function(function, unsafe { name.bytes("name") }?);
        Ok(())
    })
}

/// Renames the threads with this id that have not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_recorder_name_thread(
    recorder: Option<&pprof_deck_recorder>,
    id: u64,
    name: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        // SAFETY: the caller's contract.
        required(recorder, "recorder")?.0.name_thread(id, unsafe { name.bytes("name") }?);
        Ok(())
    })
}

/// The clock that times events, in nanoseconds: `CLOCK_MONOTONIC` on Linux. 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_recorder_now(recorder: Option<&pprof_deck_recorder>) -> u64 {
    recorder.map_or(0, |recorder| recorder.0.now())
}

/// The most memory that recording can touch, apart from names. 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_recorder_memory_bytes(recorder: Option<&pprof_deck_recorder>) -> usize {
    recorder.map_or(0, |recorder| recorder.0.memory_bytes())
}

/// How many bytes of the buffer have been filled so far, overwritten ones included. 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_recorder_recorded_bytes(recorder: Option<&pprof_deck_recorder>) -> u64 {
    recorder.map_or(0, |recorder| recorder.0.recorded_bytes())
}

/// Starts to record a thread. `id` and `name` become the labels `tid` and `thread`. While `max_threads` others are
/// recorded, the result only counts its calls, as `PPROF_DECK_COUNTER_UNRECORDED_CALL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_thread_recorder_new(
    recorder: Option<&pprof_deck_recorder>,
    id: u64,
    name: pprof_deck_str,
    out: Option<&mut *mut pprof_deck_thread_recorder>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        Ok(pprof_deck_thread_recorder(required(recorder, "recorder")?.0.thread(id, unsafe { name.bytes("name") }?)))
    })
}

/// Ends a thread. Its place is free again, its events stay until they are overwritten, and its open calls end at the
/// time of its last event.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_recorder_free(thread: Option<Box<pprof_deck_thread_recorder>>) {
    free(thread);
}

/// Records an event at the time of now, with no lock or allocation. It fails only for NULL or an unknown `event`.
///
/// An end closes the innermost open call of `function`, and the calls inside it. `token` tells recursive calls apart:
/// it is the same at a call's start and end, such as the stack pointer at its entry; or 0, which matches any.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_recorder_record(
    thread: Option<&mut pprof_deck_thread_recorder>,
    event: pprof_deck_call_event,
    function: u64,
    token: u64,
) -> pprof_deck_status {
    record(thread, event, function, |event| event.with_token(token))
}

/// Like `pprof_deck_thread_recorder_record`, with a time in nanoseconds of your own.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_recorder_record_at(
    thread: Option<&mut pprof_deck_thread_recorder>,
    event: pprof_deck_call_event,
    function: u64,
    token: u64,
    time_nanos: u64,
) -> pprof_deck_status {
    record(thread, event, function, |event| event.with_token(token).with_time(time_nanos))
}

#[inline(always)]
fn record(
    thread: Option<&mut pprof_deck_thread_recorder>,
    event: pprof_deck_call_event,
    function: u64,
    complete: impl FnOnce(Event) -> Event,
) -> pprof_deck_status {
    let event = match event {
        PPROF_DECK_CALL_ENTER => Event::enter(function),
        PPROF_DECK_CALL_LEAVE => Event::leave(function),
        PPROF_DECK_CALL_TAIL => Event::tail_call(function),
        PPROF_DECK_CALL_UNWIND => Event::unwind(function),
        _ => return PPROF_DECK_INVALID_ARGUMENT,
    };
    let Some(thread) = thread else { return PPROF_DECK_INVALID_ARGUMENT };
    catch_unwind(AssertUnwindSafe(|| thread.0.record(complete(event)))).map_or(PPROF_DECK_INTERNAL, |()| PPROF_DECK_OK)
}

/// How many calls are open. 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_recorder_depth(thread: Option<&pprof_deck_thread_recorder>) -> u64 {
    thread.map_or(0, |thread| thread.0.depth())
}

/// Copies everything that is kept, while threads go on recording.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_recorder_snapshot(
    recorder: Option<&pprof_deck_recorder>,
    out: Option<&mut *mut pprof_deck_trace>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(pprof_deck_trace(required(recorder, "recorder")?.0.snapshot())))
}

/// Like `pprof_deck_recorder_snapshot`, for events with times of your own. Later events than `now_nanos` are left out,
/// and the profile takes the times to be since 1970.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_recorder_snapshot_at(
    recorder: Option<&pprof_deck_recorder>,
    now_nanos: u64,
    out: Option<&mut *mut pprof_deck_trace>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(pprof_deck_trace(required(recorder, "recorder")?.0.snapshot_at(now_nanos))))
}

/// Frees a trace.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_trace_free(trace: Option<Box<pprof_deck_trace>>) {
    free(trace);
}

/// The part of a trace to use, and how much of it. Times are nanoseconds on the events' clock.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_trace_options {
    /// The sizeof this struct.
    pub size: usize,
    /// In a profile: the frames of all stacks together. Past it, deep stacks lose their middle. The default is 2^26.
    pub profile_max_frames: usize,
    /// The start of a window.
    pub start_nanos: u64,
    /// The time after the window. The default is none.
    pub end_nanos: u64,
    /// Keeps only this much at the end of the window. The default is all.
    pub last_nanos: u64,
    /// In a timeline: leaves shorter calls out.
    pub timeline_min_duration_nanos: u64,
}

// SAFETY: it starts with its size, and holds only numbers.
unsafe impl Growable for pprof_deck_trace_options {}

unsafe fn view(
    trace: Option<&pprof_deck_trace>,
    options: *const pprof_deck_trace_options,
) -> pprof_deck::Result<Snapshot> {
    // SAFETY: the caller's contract.
    let given = unsafe { read_options(options) }?;
    let end = if given.end_nanos == 0 { u64::MAX } else { given.end_nanos };
    let mut snapshot = required(trace, "trace")?.0.clone().with_window(given.start_nanos..end);
    if given.last_nanos != 0 {
        snapshot = snapshot.with_last(Duration::from_nanos(given.last_nanos));
    }
    snapshot = with_limit(snapshot, Snapshot::with_profile_max_frames, given.profile_max_frames);
    Ok(snapshot.with_timeline_min_duration(Duration::from_nanos(given.timeline_min_duration_nanos)))
}

/// Gives the time that a profile or a timeline with these options covers: from the oldest event kept to the moment of
/// the snapshot, or the part of that which is in the window.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_trace_span(
    trace: Option<&pprof_deck_trace>,
    options: *const pprof_deck_trace_options,
    start_nanos: Option<&mut u64>,
    end_nanos: Option<&mut u64>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let (start_nanos, end_nanos) = (required(start_nanos, "start_nanos")?, required(end_nanos, "end_nanos")?);
        // SAFETY: the caller's contract.
        let span = unsafe { view(trace, options) }?.span();
        (*start_nanos, *end_nanos) = (span.start, span.end);
        Ok(())
    })
}

/// Gives the time in that span after which nothing of any thread is overwritten.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_trace_complete_since(
    trace: Option<&pprof_deck_trace>,
    options: *const pprof_deck_trace_options,
    nanos: Option<&mut u64>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        // SAFETY: the caller's contract.
        *required(nanos, "nanos")? = unsafe { view(trace, options) }?.complete_since();
        Ok(())
    })
}

/// Sums a trace up by stack, with the values `calls/count` and `wall/nanoseconds` (self time).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_trace_profile(
    trace: Option<&pprof_deck_trace>,
    options: *const pprof_deck_trace_options,
    out: Option<&mut *mut pprof_deck_raw_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || Ok(unsafe { view(trace, options) }?.profile().into()))
}

/// Writes each call in Chrome's trace-event JSON, through a callback. `symbolizer` names addresses, and may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_trace_write_timeline(
    trace: Option<&pprof_deck_trace>,
    options: *const pprof_deck_trace_options,
    symbolizer: Option<&pprof_deck_symbolizer>,
    write: pprof_deck_write_fn,
    context: *mut c_void,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    guard(error, || unsafe {
        let write = required(write, "write")?;
        let out = Callback(|bytes: &[u8]| write(context, bytes.as_ptr(), bytes.len()));
        view(trace, options)?.write_timeline(out, or_none(symbolizer))
    })
}

/// Like `pprof_deck_trace_write_timeline`, to a file, which is replaced only by a complete one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_trace_write_timeline_file(
    trace: Option<&pprof_deck_trace>,
    options: *const pprof_deck_trace_options,
    symbolizer: Option<&pprof_deck_symbolizer>,
    path: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    guard(error, || unsafe {
        let snapshot = view(trace, options)?;
        write_file(path, |file| snapshot.write_timeline(file, or_none(symbolizer)))
    })
}
