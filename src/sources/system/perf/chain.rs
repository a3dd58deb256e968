//! From a sample's call chain to the two parts of its stack.

use super::abi::{CpuMode, context};
use super::sample::SampleRecord;
use crate::TraceLink;
use crate::system::tally::WholeStack;

/// One is filled in again for each sample. Both parts are leaf first.
#[derive(Clone, Default)]
pub(super) struct CallChain {
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
    /// Of the later record that has the user part.
    pub cookie: Option<u64>,
    /// The sampled address, if it is in user mode and exact. The leaf of a user part that is made later is not.
    exact_user_leaf: Option<u64>,
    pub truncated: bool,
    /// How many addresses the kernel's walk gave, if that walk gave the root; else 0. The kernel limits this number.
    pub walked: usize,
    /// Whether it had addresses of a virtual machine or a hypervisor. They are left out.
    pub foreign: bool,
}

impl CallChain {
    #[inline]
    pub fn read(&mut self, sample: &SampleRecord<'_>, mode: CpuMode, precise: bool) {
        self.kernel.clear();
        self.user.clear();
        (self.cookie, self.exact_user_leaf, self.truncated) = (None, None, false);
        self.foreign = mode == CpuMode::Foreign;
        let mut owner = match mode {
            CpuMode::Kernel => context::KERNEL,
            CpuMode::User => context::USER,
            CpuMode::Foreign => context::LOWEST,
        };
        let mut entries = sample.chain.words();
        while let Some(entry) = entries.next() {
            match (entry, owner) {
                // The user part is the last. Frame pointers can lead to any number there, also to a marker's.
                (context::USER, _) => self.user.extend(&mut entries),
                (context::USER_DEFERRED, _) => self.cookie = Some(entries.next().unwrap_or(0)),
                (context::LOWEST.., _) => owner = entry,
                (_, context::KERNEL) => self.kernel.push(entry),
                (_, context::USER) => self.user.push(entry),
                _ => self.foreign = true,
            }
        }

        self.walked = self.kernel.len() + self.user.len();

        // With a precise event, the processor notes the address, and the chain starts at the interrupt that follows.
        // `perf report` gives the self cost to the noted address, so that replaces the chain's leaf.
        let own_part = match mode {
            _ if sample.ip == 0 => return,
            CpuMode::Foreign => return,
            CpuMode::Kernel => &mut self.kernel,
            CpuMode::User => {
                if precise {
                    // The thread may have entered the kernel in between.
                    self.kernel.clear();
                    self.exact_user_leaf = Some(sample.ip);
                }
                &mut self.user
            }
        };
        match own_part.first_mut() {
            Some(leaf) if precise => *leaf = sample.ip,
            Some(_) => {}
            // The chain may leave this side out.
            None => own_part.push(sample.ip),
        }
    }

    /// Replaces the user part by what `fill` appends, unless that is nothing.
    #[inline]
    pub fn replace_user<T>(&mut self, fill: impl FnOnce(&mut Vec<u64>) -> T) -> T {
        let old_leaf = self.user.first().copied();
        self.user.clear();
        self.walked = 0;
        let outcome = fill(&mut self.user);
        match self.user.first_mut() {
            Some(leaf) => *leaf = self.exact_user_leaf.unwrap_or(*leaf),
            None => self.user.extend(old_leaf),
        }
        outcome
    }

    #[inline]
    pub fn stack(&self) -> WholeStack<'_> {
        WholeStack { kernel: &self.kernel, user: &self.user, truncated: self.truncated, link: TraceLink::default() }
    }
}
