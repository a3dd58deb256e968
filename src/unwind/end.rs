//! Why a walk ended.

use crate::Counter;

/// How a walk ended. Unless it is [`Whole`](Self::Whole), the addresses are the stack's inner frames, and the sample
/// should be marked as [truncated](crate::Sample::truncated).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StackEnd {
    /// At the thread's outermost frame.
    Whole,
    /// The next frame is past the end of the stack memory that was given.
    ShortStackCopy,
    /// In code that has no rules, and no frame pointer that could be checked.
    NoUnwindRules,
    /// The rules are damaged, or what the stack holds is no frame.
    BadFrame,
    /// There was no room for another address.
    TooDeep,
}

impl StackEnd {
    /// What counts this end, apart from [`Counter::Truncated`].
    pub(crate) fn counter(self) -> Option<Counter> {
        match self {
            Self::Whole | Self::TooDeep => None,
            Self::ShortStackCopy => Some(Counter::ShortStackCopy),
            Self::NoUnwindRules => Some(Counter::NoUnwindRules),
            Self::BadFrame => Some(Counter::BadFrame),
        }
    }
}
