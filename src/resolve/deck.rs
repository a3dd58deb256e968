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

use crate::Profile;
use crate::profile::{LineRow, LocationRow};
use crate::symbolize::{Answers, ChainFacts};
use crate::util::intern::{ListInterner, Lists};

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
    pub fn new(answers: &'a Answers, lines: &Lists<LineRow>) -> Self {
        let is_alone = |pc| lines[answers.list(pc)].len() <= 1 && !answers.facts(pc).is_cut;
        let alone = (0..answers.len() as u32).map(is_alone).collect();
        Self { answers, alone, runs: ListInterner::default(), locations: Vec::new() }
    }

    /// Takes the first run off `pcs`, and returns its location.
    #[inline]
    pub fn next_location(&mut self, profile: &mut Profile, pcs: &mut &[u32]) -> Option<u32> {
        if self.alone[*pcs.first()? as usize] {
            return pcs.split_off_first().copied();
        }
        let mapping = |pc: u32| profile.locations[pc as usize].mapping;
        let chain = |pc: u32| (&profile.lines[self.answers.list(pc)], self.answers.facts(pc));
        let joined = |pair: &&[u32]| is_marker(chain(pair[0]), chain(pair[1])) && mapping(pair[0]) == mapping(pair[1]);
        let run = pcs.split_off(..1 + pcs.windows(2).take_while(joined).count())?;
        let index = self.runs.intern(run) as usize;
        if index == self.locations.len() {
            let frames =
                run.iter().enumerate().flat_map(|(at, &pc)| self.frames_of(pc, at + 1 == run.len(), &profile.lines));
            let frames: Vec<LineRow> = frames.collect();
            let lines = profile.lines.push(frames);
            self.locations.push(profile.locations.len() as u32);
            profile.locations.push(LocationRow { lines, ..profile.locations[run[0] as usize] });
        }
        Some(self.locations[index])
    }

    /// The frames that a PC adds to its location: its own, and its callers where no later PC gives them (rule 4).
    fn frames_of(&self, pc: u32, ends_run: bool, lines: &Lists<LineRow>) -> impl Iterator<Item = LineRow> {
        let count = if ends_run || self.answers.facts(pc).is_cut { usize::MAX } else { 1 };
        let frames = self.answers.frames(pc, lines).take(count).enumerate();
        frames.filter(|&(depth, (_, is_wrapper))| depth == 0 || !is_wrapper).map(|(_, (line, _))| line)
    }
}

/// Rule 2: whether `next` is the chain of a marker for a call that `top` is inlined in.
fn is_marker((top, top_facts): (&[LineRow], ChainFacts), (next, next_facts): (&[LineRow], ChainFacts)) -> bool {
    let (Some(top_outermost), Some(next_innermost)) = (top.last(), next.first()) else { return false };
    let entries = (top_facts.entry, next_facts.entry);
    if top_facts.is_cut {
        // The same function again may be real recursion, so it starts a new location.
        return entries.0 != 0 && entries.0 == entries.1 && top_outermost.function != next_innermost.function;
    }
    let agree = |a: u64, b: u64| a == b || a == 0 || b == 0;
    let same_call = |(a, b): (&LineRow, &LineRow)| {
        (a.function, a.line) == (b.function, b.line) && agree(a.column as u64, b.column as u64)
    };
    // The runtime may have left out frames between the two, such as inlined wrappers.
    next.len() < top.len() && agree(entries.0, entries.1) && top.iter().rev().zip(next.iter().rev()).all(same_call)
}
