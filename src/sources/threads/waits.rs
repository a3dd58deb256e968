//! Follows waits to their ends. A thread waits for at most one other, so each ends at one thread or in one cycle.

use super::thread::{Thread, thread_count};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

pub(super) type ThreadsById<'a> = BTreeMap<u64, &'a Thread>;

/// How many threads of a cycle its headline names.
const CYCLE_SHOWN: usize = 8;

/// The threads whose waits all end at one thread, or at one deadlock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitChain {
    blockers: Vec<u64>,
    waiters: Vec<u64>,
    deadlock: bool,
}

impl WaitChain {
    /// The thread at the end, which need not be in the dump. In a deadlock, the threads of the cycle, from the lowest
    /// id: each waits for the next, and the last for the first.
    pub fn blockers(&self) -> &[u64] {
        &self.blockers
    }

    /// The other threads that wait for the blockers, directly or not. Each comes after the thread that it waits for.
    pub fn waiters(&self) -> &[u64] {
        &self.waiters
    }

    /// Whether the blockers wait for each other. A thread that waits for itself is a deadlock too.
    pub fn is_deadlock(&self) -> bool {
        self.deadlock
    }

    /// The threads that cannot go on.
    fn stuck(&self) -> impl Iterator<Item = u64> {
        let cycle = if self.deadlock { &self.blockers[..] } else { &[] };
        cycle.iter().chain(&self.waiters).copied()
    }

    pub(super) fn headline(&self, threads: &ThreadsById<'_>) -> String {
        let (first, waiters) = (self.blockers[0], thread_count(self.waiters.len()));
        if !self.deadlock {
            let blocker = threads
                .get(&first)
                .copied()
                .map_or_else(|| format!("thread {first} (not in the dump)"), Thread::describe);
            return format!("{blocker} blocks {waiters}");
        }
        let cycle: String = self.blockers.iter().take(CYCLE_SHOWN).map(|id| format!("{id} -> ")).collect();
        let rest = if self.blockers.len() > CYCLE_SHOWN { "... -> " } else { "" };
        let behind = if self.waiters.is_empty() { String::new() } else { format!(" blocks {waiters} more") };
        format!("deadlock of {} ({cycle}{rest}{first}){behind}", thread_count(self.blockers.len()))
    }
}

pub(super) fn chains(threads: &ThreadsById<'_>) -> Vec<WaitChain> {
    let next = |id: u64| threads.get(&id)?.waits_for;
    let waits: Vec<(u64, u64)> = threads.values().filter_map(|thread| Some((thread.id, thread.waits_for?))).collect();
    let mut waiting_for: HashMap<u64, Vec<u64>> = HashMap::default();
    waits.iter().for_each(|&(id, target)| waiting_for.entry(target).or_default().push(id));

    let mut chains = Vec::new();
    // Each thread that was passed, and the thread from which that walk began.
    let mut passed: HashMap<u64, u64> = HashMap::default();
    for &(start, _) in &waits {
        let mut end = start;
        let deadlock = loop {
            match (passed.insert(end, start), next(end)) {
                (None, Some(target)) => end = target,
                (None, None) => break Some(false),
                (Some(walk), _) => break (walk == start).then_some(true),
            }
        };
        let Some(deadlock) = deadlock else { continue };
        let mut blockers: Vec<u64> = std::iter::successors(Some(end), |&id| next(id).filter(|&id| id != end)).collect();
        let lowest = (0..blockers.len()).min_by_key(|&place| blockers[place]).unwrap_or(0);
        blockers.rotate_left(lowest);

        let mut waiters = Vec::new();
        for (place, blocker) in blockers.iter().enumerate() {
            let in_cycle = blockers[(place + blockers.len() - 1) % blockers.len()];
            waiters.extend(waiting_for.get(blocker).into_iter().flatten().filter(|&&id| id != in_cycle));
        }
        let mut done = 0;
        while let Some(id) = waiters.get(done) {
            waiters.extend(waiting_for.get(id).into_iter().flatten());
            done += 1;
        }
        chains.push(WaitChain { blockers, waiters, deadlock });
    }
    chains.sort_by_cached_key(|chain| (!chain.deadlock, Reverse(chain.stuck().count()), chain.blockers[0]));
    chains
}

pub(super) fn report(threads: &ThreadsById<'_>) -> String {
    let mut text = String::new();
    for chain in chains(threads) {
        _ = writeln!(text, "{}", chain.headline(threads));
        for thread in chain.stuck().filter_map(|id| threads.get(&id)) {
            _ = writeln!(text, "  {} waits for thread {}", thread.describe(), thread.waits_for.unwrap_or_default());
        }
    }
    if text.is_empty() { "no thread is known to wait for another\n".into() } else { text }
}
