//! The inlining deck: gathers the PCs of a logical stack into locations.
//!
//! A *physical* stack has one PC for each machine frame. Each becomes a location with its whole inline chain, and
//! the deck is not needed. A *logical* stack has one PC for each source-level call. Say that `A` calls `B`, `B` calls
//! `C`, and both calls are inlined:
//!
//! ```text
//! A:  0x10  a: test  %rax,%rax    A line 30           a real instruction, and the marker of A's call of B
//!     0x13  b: mov   (%rax),%rbx  B line 20, A 30     a real instruction, and the marker of B's call of C
//!     0x16  c: call  work         C line 10, B 20, A 30
//! ```
//!
//! A sample in `C` is the stack `[c, b, a]`. The deck starts with `c`. Its frame is inlined and `b`'s chain is the rest
//! of `c`'s, so it takes `b`, and then `a` likewise. `A` is not inlined, so the run ends: one location, `C<-B<-A`.
//!
//! A sample at `b` is `[b, a]`, and becomes `B<-A`. It is tempting to remember "`b` is `B<-A`". But the next
//! `[c, b, a]` would then read as `C`, `B<-A`, `A`: a call of `A` by itself that never happened. Hence the rules:
//!
//! 1. For a PC, cache only its own expansion: the symbolizer's answer, never the location that it ended up in.
//! 2. Take the next PC while the top frame is inlined and that PC is a marker further out in the same machine
//!    function. Whole chains decide that. With one frame for each PC, the entry address and the functions' full
//!    identity do.
//! 3. First find where the run ends, then look the location up by all of its PCs. A cut `[c]` does not answer for
//!    `[c, b, a]`.
//! 4. If a run ends on an inlined frame, its missing callers come from the chain, without compiler wrappers.
//! 5. A PC here is a module and an adjusted address: 1 was subtracted from return addresses before, exactly once.
//!
//! So the frames of a stack never depend on which stacks came before it.

use super::lookup::line_of;
use crate::Profile;
use crate::profile::LocationRow;
use crate::symbolize::{Answer, Answers};
use crate::util::intern::ListInterner;

/// A PC is the number of its physical location, which stands for a module and an adjusted address.
pub(super) struct Deck<'a> {
    /// Each PC's own expansion. Nothing here changes it (rule 1).
    answers: &'a Answers,
    /// Whether a PC's own expansion has no inlined frame, so that it is a location as it stands. Most are.
    alone: Vec<bool>,
    runs: ListInterner<u32>,
    /// The location of each of `runs`.
    locations: Vec<u32>,
}

impl<'a> Deck<'a> {
    pub fn new(answers: &'a Answers) -> Self {
        let alone = answers.chains().map(|chain| chain.is_empty() || chain.len() == 1 && is_whole(chain)).collect();
        Self { answers, alone, runs: ListInterner::default(), locations: Vec::new() }
    }

    /// Takes the first run off `pcs`, and returns its location.
    #[inline]
    pub fn next_location(&mut self, profile: &mut Profile, pcs: &mut &[u32]) -> Option<u32> {
        if self.alone[*pcs.first()? as usize] {
            return pcs.split_off_first().copied();
        }
        let mapping = |pc: u32| profile.locations[pc as usize].mapping;
        let joined = |pair: &&[u32]| {
            is_marker(self.answers.chain(pair[0]), self.answers.chain(pair[1])) && mapping(pair[0]) == mapping(pair[1])
        };
        let run = pcs.split_off(..1 + pcs.windows(2).take_while(joined).count())?;
        let index = self.runs.intern(run) as usize;
        if index == self.locations.len() {
            let frames =
                run.iter().enumerate().flat_map(|(at, &pc)| frames_of(self.answers.chain(pc), at + 1 == run.len()));
            let lines = profile.lines.push(frames.map(line_of));
            self.locations.push(profile.locations.len() as u32);
            profile.locations.push(LocationRow { lines, ..profile.locations[run[0] as usize] });
        }
        Some(self.locations[index])
    }
}

/// Whether a chain reaches its machine function.
fn is_whole(chain: &[Answer]) -> bool {
    chain.last().is_some_and(|outermost| !outermost.inlined)
}

/// Rule 2: whether `next` is the chain of a marker for a call that `top` is inlined in.
fn is_marker(top: &[Answer], next: &[Answer]) -> bool {
    let (Some(top_outermost), Some(next_outermost)) = (top.last(), next.last()) else { return false };
    let entries = (top_outermost.entry, next_outermost.entry);
    if !is_whole(top) {
        // The same function again may be real recursion, so it starts a new location.
        return entries.0 != 0 && entries.0 == entries.1 && top_outermost.function != next[0].function;
    }
    let agree = |a: u64, b: u64| a == b || a == 0 || b == 0;
    let same_call = |(a, b): (&Answer, &Answer)| {
        (a.function, a.line) == (b.function, b.line) && agree(a.column as u64, b.column as u64)
    };
    // The runtime may have left out frames between the two, such as inlined wrappers.
    next.len() < top.len() && agree(entries.0, entries.1) && top.iter().rev().zip(next.iter().rev()).all(same_call)
}

/// The frames that a PC adds to its location: its own, and its callers where no later PC gives them (rule 4).
fn frames_of(chain: &[Answer], ends_run: bool) -> impl Iterator<Item = &Answer> {
    let callers = if ends_run || !is_whole(chain) { &chain[1..] } else { &[] };
    chain[..1].iter().chain(callers.iter().filter(|caller| !caller.wrapper))
}
