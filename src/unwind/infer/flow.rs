//! Follows the paths through decoded code, and keeps the states that pass the checks in [the module's rules](super).

use super::decode::{Effect, Instruction};
use super::state::FrameState;

/// Code that is made to fail late could otherwise take quadratic time.
const MAX_VISITS_PER_INSTRUCTION: usize = 16;

/// An index into [`Flow::instructions`].
type Index = usize;

#[derive(Clone, Copy)]
struct Visit {
    state: FrameState,
    /// The number of its piece in the current attempt, or `None` once the state is kept.
    piece: Option<u32>,
}

/// The instructions that one instruction leads to without the return of any call. If one of their states is right, then
/// all are.
#[derive(Default)]
struct Piece {
    members: Vec<Index>,
    /// Whether a path ends in `ret`, in a tail call or in a state that was kept.
    is_proven: bool,
    /// The other pieces of the attempt that paths run into.
    meets: Vec<u32>,
}

pub(super) struct Flow<'a> {
    /// By address.
    instructions: &'a [Instruction],
    /// Whether other rules show an empty frame at an address.
    has_empty_frame: &'a dyn Fn(u64) -> bool,
    visits: Vec<Option<Visit>>,
    /// For each instruction, whether some `call` names it.
    is_called: Vec<bool>,
    visits_left: usize,
}

impl<'a> Flow<'a> {
    pub fn new(instructions: &'a [Instruction], has_empty_frame: &'a dyn Fn(u64) -> bool) -> Self {
        let count = instructions.len();
        let visits_left = MAX_VISITS_PER_INSTRUCTION * count;
        let mut flow = Self {
            instructions,
            has_empty_frame,
            visits: vec![None; count],
            is_called: vec![false; count],
            visits_left,
        };
        for instruction in instructions {
            if let Effect::Call(target) = instruction.effect
                && let Some(callee) = flow.index_of(target)
            {
                flow.is_called[callee] = true;
            }
        }
        flow
    }

    /// The state before each instruction, where it is known. `constants` are the addresses that the code mentions.
    pub fn solve(mut self, constants: &[u64]) -> impl Iterator<Item = Option<FrameState>> + use<> {
        let starts = self.possible_starts();
        self.follow_functions(&starts);
        self.follow_cases(&starts);
        self.follow_endless_code(constants);
        self.visits.into_iter().map(|visit| Some(visit?.state))
    }

    /// Rules 1 to 3, for functions.
    fn follow_functions(&mut self, starts: &[bool]) {
        (0..starts.len()).filter(|&index| starts[index]).for_each(|index| self.attempt(index, FrameState::EMPTY));
    }

    /// Rules 1 to 3, for the cases of a `switch`, which only its table leads to.
    fn follow_cases(&mut self, starts: &[bool]) {
        let mut at_switch = None;
        for (index, instruction) in self.instructions.iter().enumerate() {
            if let Some(guess) = at_switch.filter(|_| starts[index]) {
                self.attempt(index, guess);
            }
            match (instruction.effect, self.state_at(index)) {
                // The next function sets up its frame.
                (Effect::Push(_) | Effect::Reserve(_), Some(FrameState::EMPTY)) => at_switch = None,
                (Effect::JumpPointer, Some(state)) if state != FrameState::EMPTY => at_switch = Some(state),
                _ => {}
            }
        }
    }

    /// For each instruction, whether a function or a case may start there.
    fn possible_starts(&self) -> Vec<bool> {
        /// After an instruction that the decoder does not know, it may take this long to find the next real one.
        const UNSURE_BYTES: u64 = 64;
        let (mut follows_end, mut sure_from) = (true, 0);
        let starts = self.instructions.iter().enumerate().map(|(index, &Instruction { address, end, effect })| {
            let may_start = follows_end && effect != Effect::Nop && address >= sure_from || self.is_called[index];
            if effect == Effect::Undecoded {
                sure_from = end.saturating_add(UNSURE_BYTES);
            }
            follows_end =
                follows_end && effect == Effect::Nop || !falls_through(effect) || self.next_of(index).is_none();
            may_start
        });
        starts.collect()
    }

    /// Unless `start` has a state: supposes `guess` there, follows it also past calls, and keeps what proves right.
    fn attempt(&mut self, start: Index, guess: FrameState) {
        if self.visits[start].is_some() {
            return;
        }
        let mut pieces = Vec::<Piece>::new();
        // Pairs of pieces, of which the first proves the second.
        let mut proofs = Vec::<(u32, u32)>::new();
        let mut pending = vec![(start, guess, None)];
        while let Some((start, state, caller)) = pending.pop() {
            let number = pieces.len() as u32;
            let Some(piece) = self.trace(start, state, number) else { continue };
            proofs.extend(piece.meets.iter().flat_map(|&other| [(number, other), (other, number)]));
            proofs.extend(caller.map(|caller| (number, caller)));
            for (after, state) in piece.members.iter().filter_map(|&member| self.return_site(member)) {
                // An empty frame agrees with the next function too, so it cannot show that the call returns.
                pending.push((after, state, (state != FrameState::EMPTY).then_some(number)));
            }
            pieces.push(piece);
        }
        proofs.sort_unstable();
        let mut proven: Vec<_> = (0..).zip(&pieces).filter(|(_, piece)| piece.is_proven).map(|(at, _)| at).collect();
        while let Some(number) = proven.pop() {
            let first = proofs.partition_point(|&(prover, _)| prover < number);
            for &(_, other) in proofs[first..].iter().take_while(|&&(prover, _)| prover == number) {
                if !std::mem::replace(&mut pieces[other as usize].is_proven, true) {
                    proven.push(other);
                }
            }
        }
        pieces.iter().for_each(|piece| self.settle(piece, piece.is_proven));
    }

    /// Rule 4: functions that never return, and paths that end in a call of one.
    fn follow_endless_code(&mut self, constants: &[u64]) {
        let returns: Vec<_> = self.visits.iter().map(Option::is_some).collect();
        let mut known: Vec<_> = (0..returns.len()).filter(|&index| returns[index]).collect();
        for index in 0..returns.len() {
            if self.is_called[index] {
                known.extend(self.keep_if(index, FrameState::EMPTY, |_, _| true));
            }
        }
        for &address in constants {
            if let Some(index) = self.index_of(address) {
                known.extend(self.keep_if(index, FrameState::EMPTY, Self::makes_aligned_calls));
            }
        }
        while let Some(call) = known.pop() {
            let comes_back = match self.instructions[call].effect {
                Effect::Call(target) => self.index_of(target).is_some_and(|callee| returns[callee]),
                effect => effect == Effect::CallPointer,
            };
            if let Some((after, state)) = self.return_site(call).filter(|_| comes_back) {
                known.extend(self.keep_if(after, state, |_, _| true));
            }
        }
    }

    /// Keeps the piece that starts so, if it has no contradiction and passes `check`. Returns what was kept.
    fn keep_if(&mut self, start: Index, state: FrameState, check: fn(&Self, &Piece) -> bool) -> Vec<Index> {
        let Some(piece) = self.trace(start, state, 0) else { return Vec::new() };
        let is_kept = check(self, &piece);
        self.settle(&piece, is_kept);
        if is_kept { piece.members } else { Vec::new() }
    }

    /// Tells a function from a label inside one, where the stack is aligned already and so seems to be 8 bytes off.
    fn makes_aligned_calls(&self, piece: &Piece) -> bool {
        let mut calls = piece.members.iter().filter(|&&member| is_call(self.instructions[member].effect)).peekable();
        calls.peek().is_some() && calls.all(|&call| self.state_at(call).is_some_and(FrameState::is_aligned))
    }

    /// Gives states to all that `start` leads to, up to the calls. On a contradiction it takes them back.
    fn trace(&mut self, start: Index, state: FrameState, number: u32) -> Option<Piece> {
        let (mut piece, mut pending) = (Piece::default(), vec![(self.instructions[start].address, state)]);
        while let Some((address, state)) = pending.pop() {
            if self.visit(address, state, number, &mut piece, &mut pending).is_none() {
                self.settle(&piece, false);
                return None;
            }
        }
        Some(piece)
    }

    /// Adds one instruction to `piece`, and those that may run next to `pending`. `None` is a contradiction.
    fn visit(
        &mut self,
        address: u64,
        state: FrameState,
        number: u32,
        piece: &mut Piece,
        pending: &mut Vec<(u64, FrameState)>,
    ) -> Option<()> {
        self.visits_left = self.visits_left.checked_sub(1)?;
        let Some(index) = self.index_of(address) else {
            // Only a tail call leaves the code that was decoded.
            piece.is_proven |= (self.has_empty_frame)(address);
            return (state == FrameState::EMPTY).then_some(());
        };
        if let Some(earlier) = self.visits[index] {
            piece.is_proven |= earlier.piece.is_none();
            piece.meets.extend(earlier.piece.filter(|&other| other != number));
            return earlier.state.agrees_with(state).then_some(());
        }
        let Instruction { end, effect, .. } = self.instructions[index];
        let next_state = state.after(effect)?;
        self.visits[index] = Some(Visit { state, piece: Some(number) });
        piece.members.push(index);
        piece.is_proven |= effect == Effect::Return;
        if let Effect::Jump(target) | Effect::Branch(target) = effect {
            pending.push((target, next_state));
        }
        if falls_through(effect) {
            pending.push((end, next_state));
        }
        Some(())
    }

    /// Keeps the states of a piece for good, or takes them back.
    fn settle(&mut self, piece: &Piece, is_kept: bool) {
        for &member in &piece.members {
            self.visits[member] = self.visits[member].filter(|_| is_kept).map(|visit| Visit { piece: None, ..visit });
        }
    }

    /// If this is a call that may return: the instruction after it, and the state there.
    fn return_site(&self, call: Index) -> Option<(Index, FrameState)> {
        /// Aligning to 64 bytes takes no more.
        const MAX_PADDING_INSTRUCTIONS: usize = 64;
        let after = self.next_of(call).filter(|_| is_call(self.instructions[call].effect))?;
        let mut following = self.instructions[after..].iter().zip(&self.is_called[after..]);
        let next_real = following.by_ref().take(MAX_PADDING_INSTRUCTIONS).find(|(next, _)| next.effect != Effect::Nop);
        next_real.filter(|&(_, &starts_function)| !starts_function).and(Some((after, self.state_at(call)?)))
    }

    fn state_at(&self, index: Index) -> Option<FrameState> {
        self.visits[index].map(|visit| visit.state)
    }

    fn index_of(&self, address: u64) -> Option<Index> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    /// `None` at the end of a stretch of code.
    fn next_of(&self, index: Index) -> Option<Index> {
        (self.instructions.get(index + 1)?.address == self.instructions[index].end).then_some(index + 1)
    }
}

fn is_call(effect: Effect) -> bool {
    matches!(effect, Effect::Call(_) | Effect::CallPointer | Effect::CallImport)
}

/// Whether the next instruction is sure to belong to the same function. After a call that never returns, it need not.
fn falls_through(effect: Effect) -> bool {
    use Effect::*;
    !is_call(effect) && !matches!(effect, Jump(_) | JumpPointer | Return | Trap | ThreadEntry | Unusual | Undecoded)
}
