//! Compiled rules: for each address of a file's code, where the caller's registers are.

use super::expression::Expression;
use foldhash::HashMap;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// An index into [`RuleSet::expressions`].
pub(super) type ExpressionId = u32;

/// The canonical frame address, which is the stack pointer before the call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Cfa {
    Register(u8, i32),
    Expression(ExpressionId),
    /// The frame has no caller.
    Outermost,
    /// The rule could not be read.
    Damaged,
}

/// Where the caller's value of a register is. Offsets count from the [`Cfa`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Recovery {
    Lost,
    SavedAt(i32),
    SavedAtExpression(ExpressionId),
    Offset(i32),
    Expression(ExpressionId),
    Register(u8),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct FrameRule {
    pub cfa: Cfa,
    pub return_address: Recovery,
    /// The general registers that were pushed, with their offsets. Most rules have nothing else.
    pub pushed: SmallVec<[(u8, i16); 12]>,
    /// The other general registers that have changed.
    pub moved: Vec<(u8, Recovery)>,
    /// Whether the caller was interrupted by a signal, and made no call.
    pub is_signal_frame: bool,
}

impl FrameRule {
    pub fn new(cfa: Cfa, return_address: Recovery) -> Self {
        Self { cfa, return_address, pushed: SmallVec::new(), moved: Vec::new(), is_signal_frame: false }
    }

    fn memory(&self) -> usize {
        let spilled = if self.pushed.spilled() { size_of_val(&self.pushed[..]) } else { 0 };
        size_of::<Self>() + spilled + size_of_val(&self.moved[..])
    }
}

/// A rule holds from `start` up to the next row.
#[derive(Clone, Copy)]
struct RuleRow {
    /// Counts from the set's base.
    start: u32,
    rule: u32,
}

const NO_RULE: u32 = u32::MAX;
const MAX_RECENT: usize = 2048;

/// The rules for up to 4 GiB of code. A large file has millions of rows, but only thousands of distinct rules.
#[derive(Default)]
pub(super) struct RuleSet {
    base: u64,
    rows: Vec<RuleRow>,
    /// For each block of `1 << block_bits` bytes of code, how many rows start before it.
    blocks: Vec<u32>,
    block_bits: u32,
    /// By the low bits of an offset, the last such offset that was looked up, and below it the number of its rule. Most
    /// frames are at a few thousand return addresses, and this spares them the search.
    recent: Box<[AtomicU64]>,
    rules: Vec<FrameRule>,
    pub expressions: Vec<Expression>,
}

impl RuleSet {
    #[inline]
    pub fn find(&self, address: u64) -> Option<&FrameRule> {
        let offset = u32::try_from(address.wrapping_sub(self.base)).ok()?;
        let slot = self.recent.get(offset as usize & self.recent.len().wrapping_sub(1))?;
        let mut known = slot.load(Relaxed);
        if (known >> 32) as u32 != offset {
            known = u64::from(offset) << 32 | u64::from(self.search(offset)?);
            slot.store(known, Relaxed);
        }
        self.rules.get(known as u32 as usize)
    }

    fn search(&self, offset: u32) -> Option<u32> {
        let block = (offset >> self.block_bits) as usize;
        let (first, end) = (*self.blocks.get(block)? as usize, *self.blocks.get(block + 1)? as usize);
        let after = first + self.rows.get(first..end)?.partition_point(|row| row.start <= offset);
        Some(self.rows.get(after.checked_sub(1)?)?.rule)
    }

    /// The parts of `code` in which no address has a rule, in order.
    pub fn gaps(&self, code: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let start_of = |row: &RuleRow| self.base + u64::from(row.start);
        let rows = &self.rows[self.rows.partition_point(|row| start_of(row) <= code.start).saturating_sub(1)..];
        let ends = rows.iter().skip(1).map(start_of).chain([u64::MAX]);
        let reaching = rows.iter().zip(ends).take_while(move |(row, _)| start_of(row) < code.end);
        let after_rules = reaching.filter(|(row, _)| row.rule == NO_RULE).map(move |(row, end)| (start_of(row), end));
        let gaps = [(0, self.base)].into_iter().chain(after_rules);
        gaps.map(move |(start, end)| start.max(code.start)..end.min(code.end)).filter(|gap| !gap.is_empty())
    }

    /// The longest of the [gaps](Self::gaps).
    pub fn largest_gap(&self, code: Range<u64>) -> Range<u64> {
        self.gaps(code).max_by_key(|gap| gap.end - gap.start).unwrap_or(0..0)
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.rows[..])
            + size_of_val(&self.blocks[..])
            + size_of_val(&*self.recent)
            + self.rules.iter().map(FrameRule::memory).sum::<usize>()
            + self.expressions.iter().map(Expression::memory).sum::<usize>()
    }

    fn index_blocks(&mut self) {
        const ROWS_PER_BLOCK: usize = 4;
        let last = self.rows.last().map_or(0, |row| row.start);
        let fits = |bits: &u32| (last >> bits) as usize <= self.rows.len() / ROWS_PER_BLOCK;
        self.block_bits = (4..31).find(fits).unwrap_or(31);
        self.blocks = vec![0; (last >> self.block_bits) as usize + 2];
        self.rows.iter().for_each(|row| self.blocks[(row.start >> self.block_bits) as usize + 1] += 1);
        (1..self.blocks.len()).for_each(|block| self.blocks[block] += self.blocks[block - 1]);
    }
}

/// Takes rules in the order of their addresses.
#[derive(Default)]
pub(super) struct RuleSetBuilder {
    set: RuleSet,
    /// Where the last rule ends.
    end: u64,
    rule_ids: HashMap<FrameRule, u32>,
    expression_ids: HashMap<Box<[u8]>, ExpressionId>,
    /// The memory of the rules and expressions.
    bytes: usize,
}

impl RuleSetBuilder {
    /// Addresses that have a rule already keep it. Those more than 4 GiB past the first get none.
    pub fn add(&mut self, range: Range<u64>, rule: &FrameRule) {
        let start = range.start.max(self.end);
        if self.set.rows.is_empty() {
            self.set.base = start;
        }
        let Some(end) = range.end.checked_sub(self.set.base).and_then(|end| u32::try_from(end).ok()) else { return };
        if start >= range.end {
            return;
        }
        let id = self.rule_ids.get(rule).copied().unwrap_or_else(|| {
            let id = self.set.rules.len() as u32;
            self.bytes += rule.memory();
            self.set.rules.push(rule.clone());
            self.rule_ids.insert(rule.clone(), id);
            id
        });
        let (rows, start) = (&mut self.set.rows, (start - self.set.base) as u32);
        rows.pop_if(|gap| gap.start == start);
        if rows.last().is_none_or(|last| last.rule != id) {
            rows.push(RuleRow { start, rule: id });
        }
        rows.push(RuleRow { start: end, rule: NO_RULE });
        self.end = range.end;
    }

    pub fn expression(&mut self, code: &[u8]) -> Option<ExpressionId> {
        if let Some(&id) = self.expression_ids.get(code) {
            return Some(id);
        }
        let (id, expression) = (self.set.expressions.len() as ExpressionId, Expression::compile(code)?);
        self.bytes += expression.memory();
        self.set.expressions.push(expression);
        self.expression_ids.insert(code.into(), id);
        Some(id)
    }

    /// About what the finished set will take.
    pub fn memory(&self) -> usize {
        self.bytes + size_of_val(&self.set.rows[..])
    }

    /// `None` if it has no rule.
    pub fn finish(self) -> Option<RuleSet> {
        let mut set = Some(self.set).filter(|set| !set.rows.is_empty())?;
        set.rows.shrink_to_fit();
        set.rules.shrink_to_fit();
        set.expressions.shrink_to_fit();
        set.index_blocks();
        let slots = (set.rows.len() / 4).next_power_of_two().min(MAX_RECENT);
        set.recent = std::iter::repeat_with(|| AtomicU64::new(u64::MAX)).take(slots).collect();
        Some(set)
    }
}
