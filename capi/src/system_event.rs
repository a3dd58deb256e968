//! What a host tells the system-wide profiler, apart from samples.

use crate::input::{Growable, pprof_deck_str, read_struct, slice};
use crate::space::{pprof_deck_mapping, pprof_deck_space};
use crate::status::{guard, invalid, pprof_deck_error, pprof_deck_status, required};
use crate::system::{pprof_deck_system, with_system};
use pprof_deck::Result;
use pprof_deck::system::{Event, StackPart};

/// What happened: one of `PPROF_DECK_EVENT_*`. Each names the fields that it uses.
///
/// A start begins a new process or thread, and ends any other that had its id. A rundown tells of one that is there
/// already, so it also holds for earlier samples.
pub type pprof_deck_event_kind = u32;

/// Process `pid` starts with `name`, and with no images.
pub const PPROF_DECK_EVENT_PROCESS_START: pprof_deck_event_kind = 1;
/// Process `pid` has `name` from now on. This is also its rundown.
pub const PPROF_DECK_EVENT_PROCESS_NAME: pprof_deck_event_kind = 2;
/// Process `pid` ends, with its threads.
pub const PPROF_DECK_EVENT_PROCESS_END: pprof_deck_event_kind = 3;
/// Thread `parent_tid` of `parent_pid` makes thread `tid` of `pid`. A new process gets its parent's name and images.
pub const PPROF_DECK_EVENT_FORK: pprof_deck_event_kind = 4;
/// Process `pid` runs the program `name`. Its images go.
pub const PPROF_DECK_EVENT_EXEC: pprof_deck_event_kind = 5;
/// Thread `tid` of `pid` starts.
pub const PPROF_DECK_EVENT_THREAD_START: pprof_deck_event_kind = 6;
/// Thread `tid` of `pid` is running.
pub const PPROF_DECK_EVENT_THREAD_RUNDOWN: pprof_deck_event_kind = 7;
/// Thread `tid` of `pid` has `name` from now on.
pub const PPROF_DECK_EVENT_THREAD_NAME: pprof_deck_event_kind = 8;
/// Thread `tid` of `pid` ends.
pub const PPROF_DECK_EVENT_THREAD_END: pprof_deck_event_kind = 9;
/// `mapping` is loaded in `pid`. It is the kernel's if it is at a kernel address, or `pid` is `UINT32_MAX`.
pub const PPROF_DECK_EVENT_IMAGE_LOAD: pprof_deck_event_kind = 10;
/// `mapping` has been in `pid` for some time.
pub const PPROF_DECK_EVENT_IMAGE_RUNDOWN: pprof_deck_event_kind = 11;
/// All that `space` has mapped now has been in `pid` for some time.
pub const PPROF_DECK_EVENT_SPACE_RUNDOWN: pprof_deck_event_kind = 12;
/// What `pid` has from `start` up to `end` is unmapped.
pub const PPROF_DECK_EVENT_IMAGE_UNLOAD: pprof_deck_event_kind = 13;
/// `pcs` are a part of the stack of the sample that thread `tid` of `pid` had on `cpu` at `sample_time`.
pub const PPROF_DECK_EVENT_STACK_PART: pprof_deck_event_kind = 14;
/// The same, with a `key` in place of a kernel part's addresses.
pub const PPROF_DECK_EVENT_STACK_KERNEL_KEY: pprof_deck_event_kind = 15;
/// The same, with a `key` in place of a user part's addresses.
pub const PPROF_DECK_EVENT_STACK_USER_KEY: pprof_deck_event_kind = 16;
/// `key` has stood for `pcs` since it was last defined.
pub const PPROF_DECK_EVENT_KEY_DEFINITION: pprof_deck_event_kind = 17;
/// Samples were lost, whose sums are `values`.
pub const PPROF_DECK_EVENT_LOST_SAMPLES: pprof_deck_event_kind = 18;
/// `count` events of unknown kinds were lost.
pub const PPROF_DECK_EVENT_LOST_EVENTS: pprof_deck_event_kind = 19;

/// Something that happened on the machine.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_system_event {
    /// The sizeof this struct.
    pub size: usize,
    /// A process's or a thread's name.
    pub name: pprof_deck_str,
    /// An image.
    pub mapping: *const pprof_deck_mapping,
    /// The images of a live process, or of the kernel.
    pub space: *const pprof_deck_space,
    /// Addresses, leaf first.
    pub pcs: *const u64,
    /// Their number.
    pub pcs_len: usize,
    /// One value for each sample type. The first is the number of samples.
    pub values: *const i64,
    /// Their number.
    pub values_len: usize,
    /// What happened. There is no default.
    pub kind: pprof_deck_event_kind,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The process that forks.
    pub parent_pid: u32,
    /// The thread that forks.
    pub parent_tid: u32,
    /// The processor.
    pub cpu: u32,
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// The time of the sample that a stack is for.
    pub sample_time: u64,
    /// A stack's key.
    pub key: u64,
    /// A number of events.
    pub count: u64,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_system_event {}

unsafe fn event_of<'a>(given: &pprof_deck_system_event) -> Result<Event<'a>> {
    let pprof_deck_system_event { pid, tid, cpu, sample_time, key, .. } = *given;
    // SAFETY: the caller's contract.
    unsafe {
        let (name, pcs) = (given.name.bytes("event.name")?, slice(given.pcs, given.pcs_len, "event.pcs")?);
        let mapping = || read_struct(given.mapping, "event.mapping")?.to_mapping();
        Ok(match given.kind {
            PPROF_DECK_EVENT_PROCESS_START => Event::process_start(pid, name),
            PPROF_DECK_EVENT_PROCESS_NAME => Event::process_name(pid, name),
            PPROF_DECK_EVENT_PROCESS_END => Event::process_end(pid),
            PPROF_DECK_EVENT_FORK => Event::fork(given.parent_pid, given.parent_tid, pid, tid),
            PPROF_DECK_EVENT_EXEC => Event::exec(pid, name),
            PPROF_DECK_EVENT_THREAD_START => Event::thread_start(pid, tid),
            PPROF_DECK_EVENT_THREAD_RUNDOWN => Event::thread_rundown(pid, tid),
            PPROF_DECK_EVENT_THREAD_NAME => Event::thread_name(pid, tid, name),
            PPROF_DECK_EVENT_THREAD_END => Event::thread_end(pid, tid),
            PPROF_DECK_EVENT_IMAGE_LOAD => Event::image_load(pid, mapping()?),
            PPROF_DECK_EVENT_IMAGE_RUNDOWN => Event::image_rundown(pid, mapping()?),
            PPROF_DECK_EVENT_IMAGE_UNLOAD => Event::image_unload(pid, given.start..given.end),
            PPROF_DECK_EVENT_STACK_PART => StackPart::new(pid, tid, sample_time, pcs).with_cpu(cpu).into(),
            PPROF_DECK_EVENT_STACK_KERNEL_KEY => StackPart::kernel_key(pid, tid, sample_time, key).with_cpu(cpu).into(),
            PPROF_DECK_EVENT_STACK_USER_KEY => StackPart::user_key(pid, tid, sample_time, key).with_cpu(cpu).into(),
            PPROF_DECK_EVENT_KEY_DEFINITION => Event::key_definition(key, pcs),
            PPROF_DECK_EVENT_LOST_SAMPLES => {
                Event::lost_samples(slice(given.values, given.values_len, "event.values")?)
            }
            PPROF_DECK_EVENT_LOST_EVENTS => Event::lost_events(given.count),
            other => return Err(invalid(format!("`event.kind` is {other}; set it to a PPROF_DECK_EVENT_ constant"))),
        })
    }
}

/// Takes an event. `time` is when it was logged, in nanoseconds on one clock. Events of one time keep their order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_system_add_event(
    system: Option<&pprof_deck_system>,
    time: u64,
    event: *const pprof_deck_system_event,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    guard(error, || unsafe {
        let given = read_struct(event, "event")?;
        with_system(system, |profiler| match given.kind {
            PPROF_DECK_EVENT_SPACE_RUNDOWN => {
                let mut mappings = required(given.space.as_ref(), "event.space")?.0.mappings().into_iter();
                mappings.try_for_each(|mapping| profiler.add(time, Event::image_rundown(given.pid, mapping)))
            }
            _ => profiler.add(time, event_of(&given)?),
        })
    })
}
