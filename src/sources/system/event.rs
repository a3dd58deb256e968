//! What a host tells the profiler.

use super::sample::{StackPart, ThreadSample};
use crate::{Error, Mapping, Result};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

pub(super) type TaskName = Arc<[u8]>;

/// Something that happened on the machine, for [`SystemProfiler::add`](super::SystemProfiler::add).
///
/// A *start* begins a new process or thread, and ends any other that had its id. A *rundown* tells of one that is
/// there already, so it also holds for earlier samples. An event about an unknown id counts as its rundown.
#[derive(Clone, Debug)]
pub struct Event<'a>(pub(super) EventKind<'a>);

#[derive(Clone, Debug)]
pub(super) enum EventKind<'a> {
    MachineChange(MachineChange),
    Sample(ThreadSample<'a>),
    Stack(StackPart<'a>),
    Key(u64, Cow<'a, [u64]>),
    LostSamples(Cow<'a, [i64]>),
    LostEvents(u64),
}

/// An event about a process, a thread or an image.
#[derive(Clone, Debug)]
pub(super) enum MachineChange {
    ProcessStart { pid: u32, name: TaskName },
    ProcessName { pid: u32, name: TaskName },
    ProcessEnd { pid: u32 },
    Fork { parent_pid: u32, parent_tid: u32, pid: u32, tid: u32 },
    Exec { pid: u32, name: TaskName },
    ThreadStart { pid: u32, tid: u32 },
    ThreadRundown { pid: u32, tid: u32 },
    ThreadName { pid: u32, tid: u32, name: TaskName },
    ThreadEnd { pid: u32, tid: u32 },
    Image { pid: u32, mapping: Box<Mapping>, rundown: bool },
    ImageUnload { pid: u32, range: Range<u64> },
}

impl<'a> Event<'a> {
    fn change(change: MachineChange) -> Self {
        Self(EventKind::MachineChange(change))
    }

    /// A process starts, with no images. An empty name is an unknown one.
    pub fn process_start(pid: u32, name: impl AsRef<[u8]>) -> Self {
        Self::change(MachineChange::ProcessStart { pid, name: name.as_ref().into() })
    }

    /// A process is running, and has this name from now on. This is also its rundown: if it had no name so far, its
    /// samples that have not been taken yet get this one.
    #[doc(alias = "process_rundown")]
    pub fn process_name(pid: u32, name: impl AsRef<[u8]>) -> Self {
        Self::change(MachineChange::ProcessName { pid, name: name.as_ref().into() })
    }

    /// A process ends, with its threads. Linux needs none: a process also ends when the thread whose id is the pid
    /// and all its other known threads have.
    pub fn process_end(pid: u32) -> Self {
        Self::change(MachineChange::ProcessEnd { pid })
    }

    /// A thread makes the thread `tid`, which gets its name. If the pids differ, a process starts too, with that name
    /// and the parent's images.
    pub fn fork(parent_pid: u32, parent_tid: u32, pid: u32, tid: u32) -> Self {
        Self::change(MachineChange::Fork { parent_pid, parent_tid, pid, tid })
    }

    /// A process runs another program. Its images go, and its one thread has the pid for an id, and this name.
    pub fn exec(pid: u32, name: impl AsRef<[u8]>) -> Self {
        Self::change(MachineChange::Exec { pid, name: name.as_ref().into() })
    }

    /// A thread starts.
    pub fn thread_start(pid: u32, tid: u32) -> Self {
        Self::change(MachineChange::ThreadStart { pid, tid })
    }

    /// A thread is running.
    pub fn thread_rundown(pid: u32, tid: u32) -> Self {
        Self::change(MachineChange::ThreadRundown { pid, tid })
    }

    /// A thread is running, and has this name from now on. Its earlier samples do not get it.
    pub fn thread_name(pid: u32, tid: u32, name: impl AsRef<[u8]>) -> Self {
        Self::change(MachineChange::ThreadName { pid, tid, name: name.as_ref().into() })
    }

    /// A thread ends. Without this event, it is kept until
    /// [memory is short](super::SystemProfiler::set_max_tracking_memory).
    pub fn thread_end(pid: u32, tid: u32) -> Self {
        Self::change(MachineChange::ThreadEnd { pid, tid })
    }

    /// Code is mapped, and replaces what it covers. It is the kernel's, and so in every process, if it is at a
    /// [kernel address](super::SystemProfiler::set_kernel_start) or `pid` is `u32::MAX`.
    pub fn image_load(pid: u32, mapping: Mapping) -> Self {
        Self::change(MachineChange::Image { pid, mapping: Box::new(mapping), rundown: false })
    }

    /// Code has been mapped for some time. It also names earlier samples, unless their profile is resolved already.
    pub fn image_rundown(pid: u32, mapping: Mapping) -> Self {
        Self::change(MachineChange::Image { pid, mapping: Box::new(mapping), rundown: true })
    }

    /// The code in `range` is unmapped.
    pub fn image_unload(pid: u32, range: Range<u64>) -> Self {
        Self::change(MachineChange::ImageUnload { pid, range })
    }

    /// Gives the addresses, leaf first, that `key` has stood for since it was last defined. The last address tells
    /// whether it is the kernel key or the user key of that number.
    pub fn key_definition(key: u64, pcs: &'a [u64]) -> Self {
        Self(EventKind::Key(key, pcs.into()))
    }

    /// Samples were lost. `values` are their sums, so the first is their number. They go under `[lost samples]`.
    pub fn lost_samples(values: &'a [i64]) -> Self {
        Self(EventKind::LostSamples(values.into()))
    }

    /// Events of unknown kinds were lost. A user part may be among them, so a kernel part that waits now takes only the
    /// user part of its own sample. A key's definition may be too, so a sample that waits for a key takes the next
    /// definition only if that starts with the sampled address.
    pub fn lost_events(count: u64) -> Self {
        Self(EventKind::LostEvents(count))
    }

    pub(super) fn check(&self, columns: usize) -> Result<()> {
        match &self.0 {
            EventKind::Sample(ThreadSample { values, .. }) | EventKind::LostSamples(values) => match values.len() {
                len if len != columns => {
                    Err(Error::invalid(format!("a sample has {len} values, but there are {columns} sample types")))
                }
                _ if values[0] < 0 => Err(Error::invalid(format!("a count of samples is {}", values[0]))),
                _ => Ok(()),
            },
            EventKind::MachineChange(MachineChange::Image { mapping, .. }) if mapping.range().is_empty() => {
                Err(Error::invalid(format!("the range {:#x?} is empty", mapping.range())).at(mapping.path().display()))
            }
            _ => Ok(()),
        }
    }
}

impl<'a> From<ThreadSample<'a>> for Event<'a> {
    #[inline]
    fn from(sample: ThreadSample<'a>) -> Self {
        Self(EventKind::Sample(sample))
    }
}

impl<'a> From<StackPart<'a>> for Event<'a> {
    #[inline]
    fn from(part: StackPart<'a>) -> Self {
        Self(EventKind::Stack(part))
    }
}
