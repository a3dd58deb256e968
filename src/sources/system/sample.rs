//! A thread's sample, and the parts of its stack that come later.

use crate::builder::OwnedFrame;
use crate::{Frame, Labels, TraceLink};
use std::borrow::Cow;
use std::sync::Arc;

/// The id that ETW and perf give when they do not know it.
pub(super) const NO_ID: u32 = u32::MAX;

/// A sample of a thread. Unless it has [its stack](Self::with_stack), it waits for [`StackPart`]s.
#[derive(Clone, Debug)]
pub struct ThreadSample<'a> {
    pub(super) head: SampleHead,
    pub(super) values: Cow<'a, [i64]>,
    pub(super) stack: Option<GivenStack<'a>>,
}

/// A stack that came with its sample. Its parts are listed from the leaf to the root.
#[derive(Clone, Debug, Default)]
pub(super) struct GivenStack<'a> {
    pub kernel: Cow<'a, [u64]>,
    pub user: Cow<'a, [u64]>,
    /// Stands in for `user` until it is unwound.
    #[cfg(feature = "unwind")]
    pub copy: Option<Box<StackCopy<'a>>>,
    pub frames: Option<NamedFrames<'a>>,
}

#[cfg(feature = "unwind")]
#[derive(Clone, Debug)]
pub(super) struct StackCopy<'a> {
    pub registers: crate::unwind::Registers,
    /// From the stack pointer up.
    pub bytes: Cow<'a, [u8]>,
}

#[derive(Clone)]
pub(super) enum NamedFrames<'a> {
    Borrowed(&'a [Frame<'a>]),
    Owned(Arc<[OwnedFrame]>),
}

impl NamedFrames<'_> {
    pub fn shared(&self) -> Arc<[OwnedFrame]> {
        match self {
            Self::Borrowed(frames) => frames.iter().map(OwnedFrame::new).collect(),
            Self::Owned(frames) => frames.clone(),
        }
    }
}

impl std::fmt::Debug for NamedFrames<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.shared().iter().map(OwnedFrame::get)).finish()
    }
}

/// A sample without its stack and values.
#[derive(Clone, Debug, Default)]
pub(super) struct SampleHead {
    pub pid: Option<u32>,
    pub tid: u32,
    pub cpu: Option<u32>,
    pub ip: u64,
    pub interrupt: Option<&'static str>,
    pub labels: Option<Labels>,
    pub link: TraceLink,
    pub truncated: bool,
    /// Whether it came with its stack.
    pub given: bool,
}

impl<'a> ThreadSample<'a> {
    /// Thread `tid` was at `ip`. There is one value for each sample type, and the first is the number of samples.
    #[inline]
    pub fn new(tid: u32, ip: u64, values: &'a [i64]) -> Self {
        Self { head: SampleHead { tid, ip, ..SampleHead::default() }, values: values.into(), stack: None }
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
        let stack = self.stack.get_or_insert_default();
        (stack.kernel, stack.user) = (kernel.into(), user.into());
        self
    }

    /// Gives the user part as registers and the bytes from the stack pointer up, in place of addresses. It is
    /// [unwound](super::SystemProfiler::set_unwinder) through the images that the process has at the sample's time, so
    /// add those first, and [name the process](Self::with_pid). A stack that is cut gets the root `[truncated]`.
    #[cfg(feature = "unwind")]
    #[must_use]
    pub fn with_stack_copy(mut self, registers: &crate::unwind::Registers, stack: &'a [u8]) -> Self {
        let copy = StackCopy { registers: *registers, bytes: stack.into() };
        self.stack.get_or_insert_default().copy = Some(Box::new(copy));
        self
    }

    /// Gives an interpreter's frames, leaf first. They are the callers of the [stack](Self::with_stack)'s addresses, so
    /// end that where the interpreter begins. The sample then waits for no [`StackPart`].
    #[inline]
    #[must_use]
    pub fn with_frames(mut self, frames: &'a [Frame<'a>]) -> Self {
        self.stack.get_or_insert_default().frames = (!frames.is_empty()).then_some(NamedFrames::Borrowed(frames));
        self
    }

    /// Ties the sample to a span of a distributed trace.
    #[inline]
    #[must_use]
    pub fn with_link(mut self, link: TraceLink) -> Self {
        self.head.link = link;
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

    /// Adds labels of the host's own. The profiler's [own labels](super::SystemProfiler::set_labels) replace those
    /// with the same key.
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
    pub(super) content: PartContent<'a>,
}

#[derive(Clone, Debug)]
pub(super) enum PartContent<'a> {
    Pcs(Cow<'a, [u64]>),
    Key { kernel: bool, key: u64 },
}

impl<'a> StackPart<'a> {
    /// Addresses, leaf first, for the sample that thread `tid` had at `sample_time`.
    pub fn new(pid: u32, tid: u32, sample_time: u64, pcs: &'a [u64]) -> Self {
        Self::of(pid, tid, sample_time, PartContent::Pcs(pcs.into()))
    }

    /// A kernel part that a later [definition](super::Event::key_definition) gives.
    pub fn kernel_key(pid: u32, tid: u32, sample_time: u64, key: u64) -> Self {
        Self::of(pid, tid, sample_time, PartContent::Key { kernel: true, key })
    }

    /// A user part that a later [definition](super::Event::key_definition) gives.
    pub fn user_key(pid: u32, tid: u32, sample_time: u64, key: u64) -> Self {
        Self::of(pid, tid, sample_time, PartContent::Key { kernel: false, key })
    }

    fn of(pid: u32, tid: u32, sample_time: u64, content: PartContent<'a>) -> Self {
        Self { pid: Some(pid).filter(|&pid| pid != NO_ID), tid, cpu: None, sample_time, content }
    }

    /// Names the processor, as [`ThreadSample::with_cpu`] does.
    #[must_use]
    pub fn with_cpu(mut self, cpu: u32) -> Self {
        self.cpu = Some(cpu);
        self
    }
}
