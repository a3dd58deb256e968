//! A sample that cannot be counted yet, and what it will add.

use super::chain::CallChain;
use crate::system::placed::SamplePlace;

/// What a sample adds.
#[derive(Clone, Copy)]
pub(super) enum Amount {
    /// One sample, with this period of its event.
    Period(u64),
    /// No sample, and this many nanoseconds of off-CPU time.
    OffCpu(u64),
}

/// A sample without its stack.
#[derive(Clone, Copy)]
pub(super) struct SampleWeight {
    /// The index of its event; `None` for off-CPU time that has no sample.
    pub event: Option<usize>,
    pub amount: Amount,
    pub time: Option<u64>,
}

/// A sample that waits for a later record.
#[derive(Clone)]
pub(super) struct HeldSample {
    pub place: SamplePlace,
    pub chain: CallChain,
    pub weight: SampleWeight,
}

impl HeldSample {
    /// With its entry in a table that may be half empty.
    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>() + 64 + 8 * (self.chain.kernel.len() + self.chain.user.len())
    }
}
