//! Holds the samples with the longest call chains until it is clear whether the kernel has cut them.
//!
//! A chain of 127 addresses was cut, unless a longer one comes and shows that the limit had been raised.

use super::chain::CallChain;
use super::held::HeldSample;
use crate::sources::shared::perf_chains::is_likely_limit;

/// With this much held and no longer chain, the length counts as the limit. It is some thousands of samples.
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct LongestChains {
    /// The most addresses that the kernel has put into one chain.
    addresses: usize,
    held: Vec<HeldSample>,
    bytes: usize,
}

impl LongestChains {
    /// Takes note of a chain's length. Returns the samples that this shows to be whole.
    #[inline]
    pub fn observe(&mut self, chain: &CallChain) -> Vec<HeldSample> {
        if chain.walked <= self.addresses {
            return Vec::new();
        }
        (self.addresses, self.bytes) = (chain.walked, 0);
        std::mem::take(&mut self.held)
    }

    /// Whether the chain was cut, unless a longer one comes.
    #[inline]
    pub fn may_be_cut(&self, chain: &CallChain) -> bool {
        chain.walked == self.addresses && is_likely_limit(chain.walked)
    }

    /// Gives the sample back if there is no room for it. It then counts as cut.
    pub fn hold(&mut self, sample: HeldSample) -> Option<HeldSample> {
        if self.bytes > MAX_BYTES {
            return Some(sample);
        }
        self.bytes += sample.bytes();
        self.held.push(sample);
        None
    }

    /// The samples that were cut, at the end of the recording.
    pub fn finish(&mut self) -> Vec<HeldSample> {
        std::mem::take(&mut self.held)
    }
}
