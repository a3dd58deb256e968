//! What a host tells the profiler.

use crate::{Error, Labels, Mapping, Result};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// The id that ETW and perf give when they do not know it.
pub(super) const NO_ID: u32 = u32::MAX;

pub(super) type Name = Arc<[u8]>;

/// Something that happened on the machine, for [`SystemProfiler::add`](super::SystemProfiler::add).
///
/// A *start* begins a new process or thread, and ends any other that had its id. A *rundown* tells of one that is
/// there already, so it also holds for earlier samples. An event about an unknown id counts as its rundown.
#[derive(Clone, Debug)]
pub struct Event<'a>(pub(super) Kind<'a>);

#[derive(Clone, Debug)]
pub(super) enum Kind<'a> {
    Change(Change),
    Sample(ThreadSample<'a>),
    Stack(StackPart<'a>),
    Key(u64, Cow<'a, [u64]>),
    LostSamples(Cow<'a, [i64]>),
    LostEvents(u64),
}

/// An event about a process, a thread or an image.
#[derive(Clone, Debug)]
pub(super) enum Change {
    ProcessStart { pid: u32, name: Name },
    ProcessName { pid: u32, name: Name },
    ProcessEnd { pid: u32 },
    Fork { parent_pid: u32, parent_tid: u32, pid: u32, tid: u32 },
    Exec { pid: u32, name: Name },
    ThreadStart { pid: u32, tid: u32 },
    ThreadRundown { pid: u32, tid: u32 },
    ThreadName { pid: u32, tid: u32, name: Name },
    ThreadEnd { pid: u32, tid: u32 },
    Image { pid: u32, mapping: Box<Mapping>, rundown: bool },
    ImageUnload { pid: u32, range: Range<u64> },
}

impl<'a> Event<'a> {
    fn change(change: Change) -> Self {
        Self(Kind::Change(change))
    }

    /// A process starts, with no images. An empty name is an unknown one.
    pub fn process_start(pid: u32, name: impl AsRef<[u8]>) -> Self {
        Self::change(Change::ProcessStart { pid, name: name.as_ref().into() })
    }

    /// A process is running, and has this name from now on. This is also its rundown: its first name goes to the
    /// samples that have not been taken yet.
    #[doc(alias = "process_rundown")]
    pub fn process_name(pid: u32, name: impl AsRef<[u8]>) -> Self {
        Self::change(Change::ProcessName { pid, name: name.as_ref().into() })
    }

    /// A process ends, with its threads. Linux needs none: a process also ends when the thread whose id is the pid
    /// and all its other known threads have.
    pub fn process_end(pid: u32) -> Self {
        Self::change(Change::ProcessEnd { pid })
    }

    /// A thread makes the thread `tid`, which gets its name. If the pids differ, a process starts too, with that name
    /// and the parent's images.
    pub fn fork(parent_pid: u32, parent_tid: u32, pid: u32, tid: u32) -> Self {
        Self::change(Change::Fork { parent_pid, parent_tid, pid, tid })
    }

    /// A process runs another program. Its images go, and its one thread has the pid for an id, and this name.
    pub fn exec(pid: u32, name: impl AsRef<[u8]>) -> Self {
        Self::change(Change::Exec { pid, name: name.as_ref().into() })
    }

    /// A thread starts.
    pub fn thread_start(pid: u32, tid: u32) -> Self {
        Self::change(Change::ThreadStart { pid, tid })
    }

    /// A thread is running.
    pub fn thread_rundown(pid: u32, tid: u32) -> Self {
        Self::change(Change::ThreadRundown { pid, tid })
    }

    /// A thread is running, and has this name from now on. Its earlier samples do not get it.
    pub fn thread_name(pid: u32, tid: u32, name: impl AsRef<[u8]>) -> Self {
        Self::change(Change::ThreadName { pid, tid, name: name.as_ref().into() })
    }

    /// A thread ends. Without these events, the profiler's memory grows with every thread that it sees.
    pub fn thread_end(pid: u32, tid: u32) -> Self {
        Self::change(Change::ThreadEnd { pid, tid })
    }

    /// Code is mapped, and replaces what it covers. It is the kernel's, and so in every process, if it is at a
    /// [kernel address](super::SystemProfiler::set_kernel_start) or `pid` is `u32::MAX`.
    pub fn image_load(pid: u32, mapping: Mapping) -> Self {
        Self::change(Change::Image { pid, mapping: Box::new(mapping), rundown: false })
    }

    /// Code has been mapped for some time. It also names earlier samples, unless their profile is resolved already.
    pub fn image_rundown(pid: u32, mapping: Mapping) -> Self {
        Self::change(Change::Image { pid, mapping: Box::new(mapping), rundown: true })
    }

    /// The code in `range` is unmapped.
    pub fn image_unload(pid: u32, range: Range<u64>) -> Self {
        Self::change(Change::ImageUnload { pid, range })
    }

    /// Gives the addresses, leaf first, that `key` has stood for since it was last defined. The last address tells
    /// whether it is the kernel key or the user key of that number.
    pub fn key_definition(key: u64, pcs: &'a [u64]) -> Self {
        Self(Kind::Key(key, pcs.into()))
    }

    /// Samples were lost. `values` are their sums, so the first is their number. They go under `[lost samples]`.
    pub fn lost_samples(values: &'a [i64]) -> Self {
        Self(Kind::LostSamples(values.into()))
    }

    /// Events of unknown kinds were lost. A user part may be among them, so a kernel part that waits now takes only the
    /// user part of its own sample.
    pub fn lost_events(count: u64) -> Self {
        Self(Kind::LostEvents(count))
    }

    pub(super) fn check(&self, columns: usize) -> Result<()> {
        match &self.0 {
            Kind::Sample(ThreadSample { values, .. }) | Kind::LostSamples(values) => match values.len() {
                len if len != columns => {
                    Err(Error::invalid(format!("a sample has {len} values, but there are {columns} sample types")))
                }
                _ if values[0] < 0 => Err(Error::invalid(format!("a count of samples is {}", values[0]))),
                _ => Ok(()),
            },
            Kind::Change(Change::Image { mapping, .. }) if mapping.range().is_empty() => {
                Err(Error::invalid(format!("the range {:#x?} is empty", mapping.range())).at(mapping.path().display()))
            }
            _ => Ok(()),
        }
    }
}

/// A sample of a thread. Unless it has [its stack](Self::with_stack), it waits for [`StackPart`]s.
#[derive(Clone, Debug)]
pub struct ThreadSample<'a> {
    pub(super) head: Head,
    pub(super) values: Cow<'a, [i64]>,
    /// The kernel part and the user part.
    pub(super) stack: Option<[Cow<'a, [u64]>; 2]>,
}

/// A sample without its stack and values.
#[derive(Clone, Debug, Default)]
pub(super) struct Head {
    pub pid: Option<u32>,
    pub tid: u32,
    pub cpu: Option<u32>,
    pub ip: u64,
    pub interrupt: Option<&'static str>,
    pub labels: Option<Labels>,
    pub truncated: bool,
    /// Whether it came with its stack.
    pub given: bool,
}

impl<'a> ThreadSample<'a> {
    /// Thread `tid` was at `ip`. There is one value for each sample type, and the first is the number of samples.
    #[inline]
    pub fn new(tid: u32, ip: u64, values: &'a [i64]) -> Self {
        Self { head: Head { tid, ip, ..Head::default() }, values: values.into(), stack: None }
    }

    /// Names the process. `u32::MAX` names none.
    #[inline]
    #[must_use]
    pub fn with_pid(mut self, pid: u32) -> Self {
        self.head.pid = Some(pid).filter(|&pid| pid != NO_ID);
        self
    }

    /// Gives the whole stack. Each part is leaf first, starts with an exact address, and may be empty. The `ip` is
    /// then used only if both are.
    #[inline]
    #[must_use]
    pub fn with_stack(mut self, kernel: &'a [u64], user: &'a [u64]) -> Self {
        self.stack = Some([kernel.into(), user.into()]);
        self
    }

    /// Names the processor. That matches stacks to thread 0, which runs on all of them at once.
    #[inline]
    #[must_use]
    pub fn with_cpu(mut self, cpu: u32) -> Self {
        self.head.cpu = Some(cpu);
        self
    }

    /// Says that the thread was interrupted by other work, such as `dpc` or `isr`. The sample stays with the thread,
    /// gets the label `interrupt`, and is not idle.
    #[inline]
    #[must_use]
    pub fn with_interrupt(mut self, kind: &'static str) -> Self {
        self.head.interrupt = Some(kind);
        self
    }

    /// Adds labels of the host's own. Where a key is also one of ours, ours wins.
    #[inline]
    #[must_use]
    pub fn with_labels(mut self, labels: &Labels) -> Self {
        self.head.labels = Some(labels.clone());
        self
    }

    /// Says whether the stack went on beyond its last address. If so, it gets the root `[truncated]`.
    #[inline]
    #[must_use]
    pub fn with_truncated(mut self, truncated: bool) -> Self {
        self.head.truncated = truncated;
        self
    }
}

/// A stack, or a part of one, that comes after its sample.
///
/// A part that ends in the kernel waits for a user part. One that starts in user mode completes every part that waits
/// on its thread. So pass the stacks of other kinds of event too: they may complete a sample, or tell its owner.
#[derive(Clone, Debug)]
pub struct StackPart<'a> {
    pub(super) pid: Option<u32>,
    pub(super) tid: u32,
    pub(super) cpu: Option<u32>,
    pub(super) sample_time: u64,
    pub(super) content: Content<'a>,
}

#[derive(Clone, Debug)]
pub(super) enum Content<'a> {
    Pcs(Cow<'a, [u64]>),
    Key { kernel: bool, key: u64 },
}

impl<'a> StackPart<'a> {
    /// Addresses, leaf first, for the sample that thread `tid` had at `sample_time`.
    pub fn new(pid: u32, tid: u32, sample_time: u64, pcs: &'a [u64]) -> Self {
        Self::of(pid, tid, sample_time, Content::Pcs(pcs.into()))
    }

    /// A kernel part that a later [`Event::key_definition`] gives.
    pub fn kernel_key(pid: u32, tid: u32, sample_time: u64, key: u64) -> Self {
        Self::of(pid, tid, sample_time, Content::Key { kernel: true, key })
    }

    /// A user part that a later [`Event::key_definition`] gives.
    pub fn user_key(pid: u32, tid: u32, sample_time: u64, key: u64) -> Self {
        Self::of(pid, tid, sample_time, Content::Key { kernel: false, key })
    }

    fn of(pid: u32, tid: u32, sample_time: u64, content: Content<'a>) -> Self {
        Self { pid: Some(pid).filter(|&pid| pid != NO_ID), tid, cpu: None, sample_time, content }
    }

    /// Names the processor, as [`ThreadSample::with_cpu`] does.
    #[must_use]
    pub fn with_cpu(mut self, cpu: u32) -> Self {
        self.cpu = Some(cpu);
        self
    }
}

impl<'a> From<ThreadSample<'a>> for Event<'a> {
    #[inline]
    fn from(sample: ThreadSample<'a>) -> Self {
        Self(Kind::Sample(sample))
    }
}

impl<'a> From<StackPart<'a>> for Event<'a> {
    #[inline]
    fn from(part: StackPart<'a>) -> Self {
        Self(Kind::Stack(part))
    }
}
