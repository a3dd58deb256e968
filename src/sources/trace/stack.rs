//! The open calls of each thread, in linked pages. A thread owns its first page, and borrows the others from a pool.

use super::block::EnteredCall;
use super::filter::{CallFilter, FILTER_WORDS};
use super::sync::{AtomicU64, MODEL_CHECKING, Ordering, fence};
use super::words;
use crate::Result;

const PAGE_CALLS: usize = if MODEL_CHECKING { 1 } else { 64 };
/// A call's function, token and time.
const CALL_WORDS: usize = 3;
/// A page starts with two links: the page below, and the page above or 0. Page 0 is a thread's first, so it is above no other.
const BELOW: usize = 0;
const ABOVE: usize = 1;
const CALLS: usize = 2;
/// With a gap between neighbours.
const PAGE_WORDS: usize = CALLS + PAGE_CALLS * CALL_WORDS + if MODEL_CHECKING { 0 } else { 6 };

pub(super) struct StackPages {
    words: Box<[AtomicU64]>,
    /// Page `i` is the first of slot `i`. The pool's come after these.
    owned: usize,
    pooled: usize,
    /// A bit for each page of the pool.
    borrowed: Box<[AtomicU64]>,
    /// For each page, a filter of its calls and all below them. Only a search writes them.
    filters: Box<[AtomicU64]>,
}

impl StackPages {
    pub fn new(threads: usize, calls: usize) -> Result<Self> {
        let pooled = calls.div_ceil(PAGE_CALLS);
        let words = words::zeroed(threads.saturating_add(pooled), PAGE_WORDS, "the open calls")?;
        let filters = words::zeroed(threads + pooled, FILTER_WORDS, "the open calls")?;
        let borrowed = words::zeroed(pooled.div_ceil(64), 1, "the open calls")?;
        Ok(Self { words, owned: threads, pooled, borrowed, filters })
    }

    #[inline(always)]
    fn page(&self, page: usize) -> &[AtomicU64; PAGE_WORDS] {
        &self.words.as_chunks().0[page]
    }

    fn link(&self, page: usize, link: usize) -> usize {
        self.page(page)[link].load(Ordering::Relaxed) as usize
    }

    /// Outermost first.
    fn calls(&self, page: usize, count: usize) -> impl DoubleEndedIterator<Item = OpenCall> {
        self.page(page)[CALLS..][..count * CALL_WORDS].chunks(CALL_WORDS).map(OpenCall::load)
    }

    fn filter(&self, page: usize) -> CallFilter {
        CallFilter::from_words(words::load(&self.filters[page * FILTER_WORDS..]))
    }

    /// The search starts at the page below, so that a deep descent does not pass its own pages again and again.
    fn borrow(&self, below: usize) -> Option<usize> {
        let start = below.saturating_sub(self.owned) / 64;
        (start..self.borrowed.len()).chain(0..start).find_map(|index| {
            let mut bits = self.borrowed[index].load(Ordering::Relaxed);
            loop {
                let free = bits.trailing_ones() as usize;
                if free == 64 || 64 * index + free >= self.pooled {
                    return None;
                }
                bits = self.borrowed[index].fetch_or(1 << free, Ordering::Acquire);
                if bits & 1 << free == 0 {
                    // A reader of the last borrower's stack that sees our words also sees its exits.
                    fence(Ordering::Release);
                    return Some(self.owned + 64 * index + free);
                }
            }
        })
    }

    fn give_back_above(&self, page: usize) {
        let above = self.link(page, ABOVE);
        if above != 0 {
            self.page(page)[ABOVE].store(0, Ordering::Relaxed);
            let pooled = above - self.owned;
            self.borrowed[pooled / 64].fetch_and(!(1 << (pooled % 64)), Ordering::Release);
        }
    }

    /// Up to `depth` calls of a running thread, outermost first.
    ///
    /// Those that end meanwhile may come out as anything. Their exits are in the slot or the ring by the time this
    /// returns, which tells the caller which ones to distrust.
    pub fn copy(&self, slot: usize, depth: usize, calls: &mut Vec<EnteredCall>) {
        let pages = std::iter::successors(Some(slot), |&page| Some(self.link(page, ABOVE)).filter(|&page| page != 0));
        let places = pages.flat_map(|page| self.page(page)[CALLS..].chunks(CALL_WORDS).take(PAGE_CALLS));
        places.take(depth).for_each(|place| calls.push(OpenCall::load(place).call));
        fence(Ordering::Acquire);
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.words) + size_of_val(&*self.borrowed) + size_of_val(&*self.filters)
    }
}

/// A call on a stack.
#[derive(Clone, Copy)]
pub(super) struct OpenCall {
    pub call: EnteredCall,
    pub token: u64,
}

impl OpenCall {
    #[inline(always)]
    fn load(place: &[AtomicU64]) -> Self {
        let [function, token, entered] = words::load(place);
        Self { call: EnteredCall { function, entered }, token }
    }

    #[inline(always)]
    pub fn matches(self, function: u64, token: u64) -> bool {
        self.call.function == function && (token == 0 || self.token == 0 || self.token == token)
    }
}

/// A thread's own view of its stack.
pub(super) struct CallStack {
    /// Holds the innermost call.
    page: usize,
    /// The calls in that page; 0 only in an empty stack.
    filled: usize,
    pub depth: usize,
    /// How many of the outermost pages have a filter that is up to date. The innermost page never has.
    filtered_pages: usize,
}

impl CallStack {
    pub fn new(slot: usize) -> Self {
        Self { page: slot, filled: 0, depth: 0, filtered_pages: 0 }
    }

    /// Whether the next push will fit.
    #[inline(always)]
    pub fn reserve(&self, pages: &StackPages) -> bool {
        self.filled < PAGE_CALLS || self.reserve_page(pages)
    }

    #[cold]
    fn reserve_page(&self, pages: &StackPages) -> bool {
        if pages.link(self.page, ABOVE) == 0 {
            let Some(above) = pages.borrow(self.page) else { return false };
            words::store(pages.page(above), [self.page as u64, 0]);
            pages.page(self.page)[ABOVE].store(above as u64, Ordering::Relaxed);
        }
        true
    }

    #[inline(always)]
    pub fn push(&mut self, pages: &StackPages, OpenCall { call, token }: OpenCall) {
        if self.filled >= PAGE_CALLS {
            (self.page, self.filled) = (pages.link(self.page, ABOVE), 0);
        }
        words::store(&pages.page(self.page)[CALLS + self.filled * CALL_WORDS..], [call.function, token, call.entered]);
        self.filled += 1;
        self.depth += 1;
    }

    #[inline(always)]
    pub fn top(&self, pages: &StackPages) -> Option<OpenCall> {
        Some(OpenCall::load(&pages.page(self.page)[CALLS + self.filled.checked_sub(1)? * CALL_WORDS..]))
    }

    #[inline(always)]
    pub fn pop(&mut self, pages: &StackPages) {
        self.filled -= 1;
        self.depth -= 1;
        if self.filled == 0 {
            // One empty page stays, so that calls to and fro across its edge leave the pool alone.
            pages.give_back_above(self.page);
            if self.depth > 0 {
                (self.page, self.filled) = (pages.link(self.page, BELOW), PAGE_CALLS);
                self.filtered_pages = self.filtered_pages.min(self.depth / PAGE_CALLS - 1);
            }
        }
    }

    /// How many calls are inside the innermost one that matches.
    pub fn find(&mut self, pages: &StackPages, function: u64, token: u64) -> Option<usize> {
        let (mut page, mut filled, mut inside) = (self.page, self.filled, 0);
        loop {
            if let Some(index) = pages.calls(page, filled).rev().position(|open| open.matches(function, token)) {
                return Some(inside + index);
            }
            inside += filled;
            if inside == self.depth {
                return None;
            }
            self.update_filters(pages);
            (page, filled) = (pages.link(page, BELOW), PAGE_CALLS);
            if !pages.filter(page).may_match(CallFilter::of(function, token)) {
                return None;
            }
        }
    }

    /// Makes the filters of the pages below the innermost that have changed since the last time.
    fn update_filters(&mut self, pages: &StackPages) {
        let full = (self.depth - self.filled) / PAGE_CALLS;
        let mut page = (self.filtered_pages..full).fold(self.page, |page, _| pages.link(page, BELOW));
        while self.filtered_pages < full {
            let below =
                if self.filtered_pages == 0 { CallFilter::EMPTY } else { pages.filter(pages.link(page, BELOW)) };
            let own = pages.calls(page, PAGE_CALLS).map(|open| CallFilter::of(open.call.function, open.token));
            words::store(&pages.filters[page * FILTER_WORDS..], own.fold(below, CallFilter::union).to_words());
            (page, self.filtered_pages) = (pages.link(page, ABOVE), self.filtered_pages + 1);
        }
    }
}
