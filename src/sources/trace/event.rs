//! An event as the host describes it.

use super::block::Exit;

/// The start or the end of a call, for [`ThreadRecorder::record`](super::ThreadRecorder::record).
///
/// An end closes the innermost open call of its function. Calls inside that one are closed with it, and count as
/// [`Counter::MissingLeave`](crate::Counter::MissingLeave). An end that matches no open call is ignored, and counts as
/// [`Counter::StrayLeave`](crate::Counter::StrayLeave).
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// `None` for an enter.
    pub(super) exit: Option<Exit>,
    pub(super) function: u64,
    pub(super) token: u64,
    pub(super) time: Option<u64>,
}

impl Event {
    #[inline]
    const fn of(exit: Option<Exit>, function: u64) -> Self {
        Self { exit, function, token: 0, time: None }
    }

    /// `function` was called.
    #[inline]
    pub const fn enter(function: u64) -> Self {
        Self::of(None, function)
    }

    /// `function` returned.
    #[inline]
    pub const fn leave(function: u64) -> Self {
        Self::of(Some(Exit::Leave), function)
    }

    /// `function` ended by jumping to another. It takes the place of its leave, so the target, if it sends an enter
    /// at all, shows as called by the caller of `function`.
    #[inline]
    pub const fn tail_call(function: u64) -> Self {
        Self::of(Some(Exit::TailCall), function)
    }

    /// An exception removed the frame of `function`. The frame that catches it is not unwound.
    #[inline]
    pub const fn unwind(function: u64) -> Self {
        Self::of(Some(Exit::Unwind), function)
    }

    /// Gives the time in nanoseconds, so that the clock is not read. A time before the thread's last is taken as that
    /// one, and counts as [`Counter::BackwardTime`](crate::Counter::BackwardTime).
    #[inline]
    #[must_use]
    pub const fn with_time(mut self, nanoseconds: u64) -> Self {
        self.time = Some(nanoseconds);
        self
    }

    /// Tells recursive calls apart, by a number that is the same at a call's start and end: the stack pointer at its
    /// entry, say. An end matches a call only if their tokens are equal, or one of them is 0.
    #[inline]
    #[must_use]
    pub const fn with_token(mut self, token: u64) -> Self {
        self.token = token;
        self
    }
}
