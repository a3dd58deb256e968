//! Replays a snapshot into a call tree, and counts how its calls ended.

use super::Snapshot;
use super::block::Record;
use super::capture::ThreadHistory;
use foldhash::HashMap;

/// What a frame stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum TracedFunction {
    Function(u64),
    TooDeep,
}

pub(super) const TOO_DEEP: &str = "[too deep]";
/// The frames that a shortened stack keeps at each end.
pub(super) const END_FRAMES: usize = 64;
const ROOT: usize = 0;

pub(super) struct CallNode {
    callee: TracedFunction,
    parent: usize,
    pub depth: usize,
    /// Its ancestor at the depth `END_FRAMES`, or itself if it is not that deep.
    pub outer: usize,
    /// Calls and nanoseconds that are in no row yet.
    pending: [u64; 2],
}

/// One sample of the profile: a stack of one thread in one epoch.
pub(super) struct CallRow {
    pub thread: usize,
    pub node: usize,
    pub epoch: u64,
    pub calls: u64,
    pub nanoseconds: u64,
}

/// The calls of a span: `inherited + entered` is `exits + open`.
#[derive(Default)]
pub(super) struct CallTally {
    pub inherited: u64,
    pub entered: u64,
    /// Indexed by `Exit`.
    pub exits: [u64; 4],
    pub open: u64,
    pub too_deep: u64,
    pub unmatched: u64,
    pub backward_times: u64,
}

#[derive(Default)]
pub(super) struct CallTree {
    pub nodes: Vec<CallNode>,
    pub rows: Vec<CallRow>,
    pub tally: CallTally,
    children: HashMap<(usize, TracedFunction), usize>,
    /// The nodes with pending values.
    touched: Vec<usize>,
}

impl CallTree {
    pub fn new(snapshot: &Snapshot) -> Self {
        let root = CallNode { callee: TracedFunction::TooDeep, parent: ROOT, depth: 0, outer: ROOT, pending: [0; 2] };
        let mut tree = Self { nodes: vec![root], ..Self::default() };
        for (index, thread) in snapshot.capture.threads.iter().enumerate() {
            if !snapshot.is_after(thread.start) {
                tree.replay(snapshot, index, thread);
            }
        }
        tree
    }

    fn replay(&mut self, snapshot: &Snapshot, index: usize, thread: &ThreadHistory) {
        let base = thread.base.iter().map(|call| TracedFunction::Function(call.function));
        let callees = base.chain(thread.too_deep.then_some(TracedFunction::TooDeep));
        let mut node = callees.fold(ROOT, |node, callee| self.child(node, callee));
        let (mut since, mut epoch, mut inherited) = (thread.start, 0, None);
        'blocks: for block in snapshot.capture.blocks(thread) {
            if block.header.epoch != epoch {
                self.close_rows(index, epoch);
                epoch = block.header.epoch;
            }
            for (time, record) in block.records() {
                if snapshot.is_after(time) {
                    break 'blocks;
                }
                let counted = snapshot.holds(time);
                if counted {
                    inherited.get_or_insert_with(|| self.open_calls(node));
                    self.add(node, 0, snapshot.overlap(since, time));
                    self.tally.count(record);
                }
                since = time;
                node = match record {
                    Record::Enter(function) => self.child(node, TracedFunction::Function(function)),
                    Record::DeepEnter if !self.is_too_deep(node) => self.child(node, TracedFunction::TooDeep),
                    Record::Exit(..) | Record::DeepExit => self.nodes[node].parent,
                    _ => node,
                };
                if counted && matches!(record, Record::Enter(_) | Record::DeepEnter) {
                    self.add(node, 1, 0);
                }
            }
        }
        self.add(node, 0, snapshot.overlap(since, u64::MAX));
        self.close_rows(index, epoch);
        self.tally.inherited += inherited.unwrap_or(self.open_calls(node));
        self.tally.open += self.open_calls(node);
    }

    fn is_too_deep(&self, node: usize) -> bool {
        node != ROOT && self.nodes[node].callee == TracedFunction::TooDeep
    }

    fn open_calls(&self, node: usize) -> u64 {
        self.nodes[node].depth as u64 - u64::from(self.is_too_deep(node))
    }

    #[inline]
    fn child(&mut self, parent: usize, callee: TracedFunction) -> usize {
        *self.children.entry((parent, callee)).or_insert_with(|| {
            let (index, depth) = (self.nodes.len(), self.nodes[parent].depth + 1);
            let outer = if depth <= END_FRAMES { index } else { self.nodes[parent].outer };
            self.nodes.push(CallNode { callee, parent, depth, outer, pending: [0; 2] });
            index
        })
    }

    /// Adds to a node's pending values. Time outside any call is not counted.
    #[inline]
    fn add(&mut self, node: usize, calls: u64, nanoseconds: u64) {
        let pending = &mut self.nodes[node].pending;
        if node != ROOT && [calls, nanoseconds] != [0; 2] {
            if *pending == [0; 2] {
                self.touched.push(node);
            }
            *pending = [pending[0] + calls, pending[1] + nanoseconds];
        }
    }

    fn close_rows(&mut self, thread: usize, epoch: u64) {
        for node in self.touched.drain(..) {
            let [calls, nanoseconds] = std::mem::take(&mut self.nodes[node].pending);
            self.rows.push(CallRow { thread, node, epoch, calls, nanoseconds });
        }
    }

    /// Leaf first.
    pub fn stack(&self, node: usize) -> impl Iterator<Item = TracedFunction> {
        let nodes = std::iter::successors(Some(&self.nodes[node]), |node| Some(&self.nodes[node.parent]));
        nodes.take(self.nodes[node].depth).map(|node| node.callee)
    }
}

impl CallTally {
    #[inline]
    fn count(&mut self, record: Record) {
        match record {
            Record::Enter(_) => self.entered += 1,
            Record::Exit(exit, _) => self.exits[exit as usize] += 1,
            Record::DeepEnter => self.too_deep += 1,
            Record::Unmatched => self.unmatched += 1,
            Record::BackwardTime => self.backward_times += 1,
            Record::DeepExit | Record::End { .. } => {}
        }
    }
}
