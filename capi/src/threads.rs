//! Thread dumps and their wait chains.

use crate::builder::{pprof_deck_sample, with_sample};
use crate::exclusive::Exclusive;
use crate::input::{Growable, known_flags, pprof_deck_str, read_options, read_struct};
use crate::output::pprof_deck_buffer;
use crate::profile::pprof_deck_raw_profile;
use crate::status::{create, free, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use crate::symbolizer::{or_none, pprof_deck_symbolizer};
use pprof_deck::Result;
use pprof_deck::threads::{Thread, ThreadDump};
use std::ffi::c_void;
use std::sync::MutexGuard;
use std::time::{Duration, SystemTime};

/// The threads of a process at one moment. It is for one call at a time, on any thread. Adding allocates, so do not
/// add while a thread is stopped where it may hold the allocator's lock.
#[derive(Debug)]
pub struct pprof_deck_thread_dump(Exclusive<ThreadDump>);

fn enter(dump: Option<&pprof_deck_thread_dump>) -> Result<MutexGuard<'_, ThreadDump>> {
    required(dump, "dump")?.0.enter("dump")
}

/// In `pprof_deck_thread.flags`: `waits_for` is known.
pub const PPROF_DECK_THREAD_WAITS_FOR: u32 = 1;

/// A thread. All but its id may be unknown.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_thread {
    /// The sizeof this struct.
    pub size: usize,
    /// Its name.
    pub name: pprof_deck_str,
    /// What it is doing, in the runtime's own words. In the profile, it is the label `state`.
    pub state: pprof_deck_str,
    /// `PPROF_DECK_THREAD_*`.
    pub flags: u32,
    /// The OS's id, or the runtime's own.
    pub id: u64,
    /// How long its present wait has lasted.
    pub waited_nanos: u64,
    /// With `PPROF_DECK_THREAD_WAITS_FOR`: the owner of the lock that it waits for, or the thread that it joins.
    pub waits_for: u64,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_thread {}

/// The settings of a dump. This version has none, so NULL will do.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_thread_dump_options {
    /// The sizeof this struct.
    pub size: usize,
}

// SAFETY: it is only its size.
unsafe impl Growable for pprof_deck_thread_dump_options {}

/// Makes a dump with no threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_thread_dump_new(
    options: *const pprof_deck_thread_dump_options,
    out: Option<&mut *mut pprof_deck_thread_dump>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        unsafe { read_options(options) }?;
        Ok(pprof_deck_thread_dump(Exclusive::new(ThreadDump::new())))
    })
}

/// Frees a dump.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_dump_free(dump: Option<Box<pprof_deck_thread_dump>>) {
    free(dump);
}

/// Adds a thread whose id is not there yet. `stack` gives its stack and labels; its values are not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_thread_dump_add(
    dump: Option<&pprof_deck_thread_dump>,
    thread: *const pprof_deck_thread,
    stack: *const pprof_deck_sample,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    guard(error, || unsafe {
        let given = read_struct(thread, "thread")?;
        let thread = Thread::new(given.id)
            .with_name(given.name.bytes("thread.name")?)
            .with_state(given.state.bytes("thread.state")?)
            .with_waited(Duration::from_nanos(given.waited_nanos));
        let thread = match (known_flags(given.flags, PPROF_DECK_THREAD_WAITS_FOR, "thread.flags")?, given.waits_for) {
            (0, 0) => thread,
            (0, _) => return Err(invalid("`thread.waits_for` is set without PPROF_DECK_THREAD_WAITS_FOR")),
            (_, id) => thread.with_waits_for(id),
        };
        with_sample(stack, |stack| enter(dump)?.add(thread, stack))
    })
}

/// Gives the time of the profile, in nanoseconds since 1970. Without it, that is when the first thread was added.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_dump_set_time(
    dump: Option<&pprof_deck_thread_dump>,
    nanos: u64,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || enter(dump).map(|mut dump| dump.set_time(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos))))
}

/// A profile with the columns `threads` and `waited`, in which threads with one stack and state are one sample.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_dump_snapshot(
    dump: Option<&pprof_deck_thread_dump>,
    out: Option<&mut *mut pprof_deck_raw_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(enter(dump)?.snapshot().into()))
}

/// The stacks as text for people: a tree in which shared frames are written once. `symbolizer` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_dump_stack_tree(
    dump: Option<&pprof_deck_thread_dump>,
    symbolizer: Option<&pprof_deck_symbolizer>,
    out: Option<&mut *mut pprof_deck_buffer>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(enter(dump)?.stack_tree(or_none(symbolizer)).into_bytes().into()))
}

/// The wait chains as text for people.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_thread_dump_wait_report(
    dump: Option<&pprof_deck_thread_dump>,
    out: Option<&mut *mut pprof_deck_buffer>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(enter(dump)?.wait_report().into_bytes().into()))
}

/// In `pprof_deck_wait_chain.flags`: the blockers wait for each other.
pub const PPROF_DECK_WAIT_DEADLOCK: u32 = 1;

/// The threads whose waits all end at one thread, or at one deadlock.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_wait_chain {
    /// The sizeof this struct.
    pub size: usize,
    /// `PPROF_DECK_WAIT_*`.
    pub flags: u32,
    /// The thread at the end; or in a deadlock the cycle, in which each waits for the next.
    pub blockers: *const u64,
    /// Their number.
    pub blockers_len: usize,
    /// The other threads that wait for the blockers, directly or not.
    pub waiters: *const u64,
    /// Their number.
    pub waiters_len: usize,
}

/// Looks at a chain, which lives until it returns.
pub type pprof_deck_wait_chain_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, chain: *const pprof_deck_wait_chain)>;

/// Calls `visit` for each wait chain: deadlocks first, and then whoever blocks the most threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_thread_dump_wait_chains(
    dump: Option<&pprof_deck_thread_dump>,
    visit: pprof_deck_wait_chain_fn,
    context: *mut c_void,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let (visit, chains) = (required(visit, "visit")?, enter(dump)?.wait_chains());
        for chain in chains {
            let view = pprof_deck_wait_chain {
                size: size_of::<pprof_deck_wait_chain>(),
                flags: if chain.is_deadlock() { PPROF_DECK_WAIT_DEADLOCK } else { 0 },
                blockers: chain.blockers().as_ptr(),
                blockers_len: chain.blockers().len(),
                waiters: chain.waiters().as_ptr(),
                waiters_len: chain.waiters().len(),
            };
            // SAFETY: the caller's contract.
            unsafe { visit(context, &view) };
        }
        Ok(())
    })
}
