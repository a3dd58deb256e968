//! Shares out the waiting time of one tree of spans, so that no moment is counted twice.
//!
//! A span *waits* from one poll to the next. While a request awaits two queries at once, all three spans wait, yet the
//! request is only as late as the clock says. So each moment goes to the root, and from there down: a span divides it
//! equally among those children in whose subtrees something waits, and keeps it only if there are none.
//!
//! ```text
//! time      0          100                    300        400 ms
//! request   |--------------------------------------------|      100
//!   cache   |-----------|                                        50   half of the first 100
//!   query   |----------------------------------|                250   the other half, and the next 200
//! ```
//!
//! To visit every child at every event would take quadratic time. Instead each span has a running total of what one
//! waiting child has been given, and each child remembers where it last read that. An event then updates only the spans
//! from the root to its own.

struct SpanNode<T> {
    span: T,
    parent: Option<usize>,
    /// How many polls of it are running, on any threads.
    polls: u32,
    /// Whether it has been polled, and may be again.
    is_unfinished: bool,
    waiting_children: u32,
    /// The nanoseconds that it has given to each of its waiting children.
    given: f64,
    /// The parent's `given`, when this span last took its share.
    taken: f64,
    /// Its waits that have not been reported yet.
    waited: f64,
}

impl<T> SpanNode<T> {
    fn waits_itself(&self) -> bool {
        self.is_unfinished && self.polls == 0
    }

    fn subtree_waits(&self) -> bool {
        self.waits_itself() || self.waiting_children > 0
    }
}

/// Spans are known by the index that [`open`](Self::open) returns. Each method that takes `now`, in nanoseconds, is given
/// `None` while nobody is profiling; the first report after that is to be thrown away.
pub(super) struct WaitTree<T> {
    nodes: Vec<Option<SpanNode<T>>>,
    vacant: Vec<usize>,
    updated_at: u64,
    /// Scratch space for a span and its ancestors.
    path: Vec<usize>,
}

impl<T> WaitTree<T> {
    pub fn new() -> Self {
        Self { nodes: Vec::new(), vacant: Vec::new(), updated_at: 0, path: Vec::new() }
    }

    fn node(&mut self, index: usize) -> &mut SpanNode<T> {
        self.nodes[index].as_mut().expect("a span is closed only after its children")
    }

    pub fn span_mut(&mut self, index: usize) -> &mut T {
        &mut self.node(index).span
    }

    /// A span and its ancestors, innermost first.
    pub fn chain(&self, index: usize) -> impl Iterator<Item = &T> {
        let node = |index: usize| self.nodes[index].as_ref();
        std::iter::successors(node(index), move |child| node(child.parent?)).map(|node| &node.span)
    }

    /// Only the first span has no parent.
    pub fn open(&mut self, parent: Option<usize>, span: T) -> usize {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.nodes.push(None);
            self.nodes.len() - 1
        });
        self.nodes[index] = Some(SpanNode {
            span,
            parent,
            polls: 0,
            is_unfinished: false,
            waiting_children: 0,
            given: 0.0,
            taken: 0.0,
            waited: 0.0,
        });
        index
    }

    pub fn begin_poll(&mut self, index: usize, now: Option<u64>) {
        self.change(index, now, |node| node.polls += 1);
    }

    /// After its last poll, a span waits no more.
    pub fn end_poll(&mut self, index: usize, now: Option<u64>, is_last: bool) {
        self.change(index, now, |node| {
            node.polls -= 1;
            node.is_unfinished = !is_last;
        });
    }

    /// Takes it that a span has not waited since the latest time that the tree was given.
    pub fn finish(&mut self, index: usize, is_profiling: bool) {
        self.change(index, is_profiling.then_some(self.updated_at), |node| node.is_unfinished = false);
    }

    /// Calls `report` with the waits of a finished span, and removes it. It must have no open children.
    pub fn close(&mut self, index: usize, report: impl FnOnce(&Self, usize, f64)) {
        let waited = self.node(index).waited;
        report(self, index, waited);
        self.nodes[index] = None;
        self.vacant.push(index);
    }

    /// Calls `report` with each open span's waits since the last report, the one that it is in included.
    pub fn report_all(&mut self, now: u64, mut report: impl FnMut(&Self, usize, f64)) {
        for index in 0..self.nodes.len() {
            if self.nodes[index].is_some() {
                self.share_out(index, now);
                let waited = std::mem::take(&mut self.node(index).waited);
                report(self, index, waited);
            }
        }
    }

    /// Edits a span, and then tells its ancestors if its subtree has begun or ceased to wait.
    #[inline]
    fn change(&mut self, mut index: usize, now: Option<u64>, edit: impl FnOnce(&mut SpanNode<T>)) {
        if let Some(now) = now {
            self.share_out(index, now);
        }
        let mut node = self.node(index);
        let mut waited_before = node.subtree_waits();
        edit(node);
        while let (waits, Some(parent)) = (node.subtree_waits(), node.parent)
            && waits != waited_before
        {
            self.node(index).taken = self.node(parent).given;
            (index, node) = (parent, self.node(parent));
            waited_before = node.subtree_waits();
            node.waiting_children = if waits { node.waiting_children + 1 } else { node.waiting_children - 1 };
        }
    }

    /// Passes the time until `now` from the root down to a span.
    fn share_out(&mut self, index: usize, now: u64) {
        let mut path = std::mem::take(&mut self.path);
        path.extend(std::iter::successors(Some(index), |&child| self.node(child).parent));
        self.updated_at = self.updated_at.max(now);
        // The clock stands in for the root's parent.
        let mut offered = self.updated_at as f64;
        for index in path.drain(..).rev() {
            let node = self.node(index);
            let share = offered - std::mem::replace(&mut node.taken, offered);
            if node.waiting_children > 0 {
                node.given += share / f64::from(node.waiting_children);
            } else if node.waits_itself() {
                node.waited += share;
            }
            offered = node.given;
        }
        self.path = path;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Gives `time` to a subtree by the rule itself, with a visit to every span. Returns whether anything in it waits.
    fn give(span: usize, time: f64, parents: &[usize], waits: &[bool], totals: &mut [f64]) -> bool {
        let children = (1..parents.len()).filter(|&child| parents[child] == span);
        let waiting: Vec<_> = children.filter(|&child| give(child, 0.0, parents, waits, totals)).collect();
        waiting.iter().for_each(|&child| _ = give(child, time / waiting.len() as f64, parents, waits, totals));
        if waiting.is_empty() && waits[span] {
            totals[span] += time;
        }
        waits[span] || !waiting.is_empty()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn running_totals_equal_a_visit_to_every_span_at_every_event(
            parents in prop::collection::vec(0..8usize, 1..8),
            events in prop::collection::vec((0..8usize, 0..1000u64, prop::bool::weighted(0.1)), 0..60),
        ) {
            let parents: Vec<_> = parents.iter().enumerate().map(|(span, parent)| parent % span.max(1)).collect();
            let (mut tree, count, mut now) = (WaitTree::new(), parents.len(), 0);
            (0..count).for_each(|span| _ = tree.open((span > 0).then_some(parents[span]), ()));
            let [mut is_polled, mut waits] = [(); 2].map(|()| vec![false; count]);
            let [mut expected, mut actual] = [(); 2].map(|()| vec![0.0; count]);
            for (span, pause, is_report) in events.into_iter().chain([(0, 7, true)]) {
                give(0, pause as f64, &parents, &waits, &mut expected);
                now += pause;
                let span = span % count;
                if is_report {
                    tree.report_all(now, |_, span, waited| actual[span] += waited);
                    continue;
                }
                if is_polled[span] { tree.end_poll(span, Some(now), false) } else { tree.begin_poll(span, Some(now)) }
                (waits[span], is_polled[span]) = (is_polled[span], !is_polled[span]);
            }
            prop_assert!(actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "{actual:?} {expected:?}");
        }
    }
}
