//! The profile of waiting: it keeps a [`WaitTree`] for each root span, and hands their waits to the running profilers.
//!
//! Locks are taken in this order: a tree, the list of profilers, a profiler's builder.

use super::wait_log::WaitLog;
use super::wait_tree::WaitTree;
use crate::Scope;
use pprof_deck::heap::OwnWork;
use pprof_deck::{Error, ErrorKind, Frame, ProfileBuilder, RawProfile, Result, Sample, Segment};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tracing_core::Metadata;

/// A span with more ancestors than this counts as its parent. That bounds the work of each poll.
const MAX_DEPTH: usize = 128;
/// Labels that never repeat, such as request ids, are given up beyond this.
const MAX_PROFILE_BYTES: usize = 64 << 20;

type SharedTree = Arc<Mutex<WaitLog<SpanInfo>>>;

/// The trees of all open spans, by their address. There are many maps, so that threads seldom meet.
static OPEN_TREES: [Mutex<BTreeMap<usize, SharedTree>>; 32] = [const { Mutex::new(BTreeMap::new()) }; 32];
static BUILDERS: Mutex<Vec<Arc<Mutex<ProfileBuilder>>>> = Mutex::new(Vec::new());
/// While no profiler runs, a poll reads no clock.
static RUNNING: AtomicUsize = AtomicUsize::new(0);
static HAS_LAYER: AtomicBool = AtomicBool::new(false);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn nanoseconds() -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as u64
}

fn now_if_profiling() -> Option<u64> {
    (RUNNING.load(Relaxed) > 0).then(nanoseconds)
}

pub(super) fn note_a_layer() {
    HAS_LAYER.store(true, Relaxed);
}

/// Measures the time that `tracing`'s spans wait between polls. It needs a [`SpanLayer`](crate::SpanLayer) in the
/// subscriber, and stops when it is dropped. Any number may run at once.
///
/// A stack is a chain of spans, with the labels of the innermost, and its value is `wait/nanoseconds`. Children that
/// wait at the same time divide that time, so a span's total is never more than the clock's.
///
/// ```
/// use pprof_deck_sampler::{SpanLayer, WaitProfiler};
/// use tracing_subscriber::prelude::*;
///
/// tracing::subscriber::set_global_default(tracing_subscriber::registry().with(SpanLayer::new(["route"]))).unwrap();
/// let waits = WaitProfiler::start()?;
/// // ... the work to profile ...
/// let profile = waits.take().resolve(&());
/// # Ok::<(), pprof_deck_sampler::pprof_deck::Error>(())
/// ```
#[derive(Debug)]
pub struct WaitProfiler(Arc<Mutex<ProfileBuilder>>);

impl WaitProfiler {
    /// Starts measuring, also in the spans that are open already.
    ///
    /// # Errors
    ///
    /// If the program has made no [`SpanLayer`](crate::SpanLayer).
    pub fn start() -> Result<Self> {
        if !HAS_LAYER.load(Relaxed) {
            return Err(Error::new(
                ErrorKind::NotFound,
                "no waits are seen; add a SpanLayer to the tracing subscriber",
            ));
        }
        let mut builder = ProfileBuilder::new([("wait", "nanoseconds")])?;
        builder.set_max_memory(MAX_PROFILE_BYTES);
        let profiler = Self(Arc::new(Mutex::new(builder)));
        RUNNING.fetch_add(1, Relaxed);
        // What the spans have waited until now goes only to the profilers that were running.
        report_open_spans();
        lock(&BUILDERS).push(profiler.0.clone());
        Ok(profiler)
    }

    /// The waits since the last call, or since the start. Those that are not over count until now.
    pub fn take(&self) -> RawProfile {
        report_open_spans();
        lock(&self.0).take()
    }
}

impl Drop for WaitProfiler {
    fn drop(&mut self) {
        lock(&BUILDERS).retain(|builder| !Arc::ptr_eq(builder, &self.0));
        RUNNING.fetch_sub(1, Relaxed);
    }
}

fn report_open_spans() {
    let _own = OwnWork::begin();
    for trees in &OPEN_TREES {
        let trees: Vec<_> = lock(trees).values().cloned().collect();
        trees.iter().for_each(|tree| lock(tree).report_all(nanoseconds()));
    }
}

/// Adds a span's waits to each running profiler.
fn report(tree: &WaitTree<SpanInfo>, span: usize, waited: f64) {
    if waited < 1.0 || RUNNING.load(Relaxed) == 0 {
        return;
    }
    let frames: Vec<_> = tree.chain(span).map(SpanInfo::frame).collect();
    let (segments, values) = ([Segment::named(&frames)], [waited.round() as i64]);
    let sample = Sample::from_segments(&segments, &values);
    let labels = tree.chain(span).next().and_then(|span| span.scope.labels());
    let sample = labels.map_or(sample, |labels| sample.labels(labels));
    // It fails only for another number of values.
    lock(&BUILDERS).iter().for_each(|builder| _ = lock(builder).add(sample));
}

struct SpanInfo {
    metadata: &'static Metadata<'static>,
    scope: Scope,
}

impl SpanInfo {
    fn frame(&self) -> Frame<'static> {
        let frame = Frame::new(self.metadata.name()).with_file(self.metadata.file().unwrap_or_default());
        frame.with_line(self.metadata.line().unwrap_or(0).into())
    }
}

/// A span's place in its tree. Dropping it closes the span.
pub(super) struct WaitingSpan {
    tree: SharedTree,
    index: usize,
    depth: usize,
    /// Keeps the parent open for as long as this is.
    parent: Option<Arc<WaitingSpan>>,
}

impl WaitingSpan {
    pub fn new(parent: Option<Arc<Self>>, metadata: &'static Metadata<'static>, scope: &Scope) -> Arc<Self> {
        let (tree, depth) = match &parent {
            Some(parent) if parent.depth == MAX_DEPTH => return parent.clone(),
            Some(parent) => (parent.tree.clone(), parent.depth + 1),
            None => (Arc::new(Mutex::new(WaitLog::<SpanInfo>::new(report))), 0),
        };
        let span = SpanInfo { metadata, scope: scope.clone() };
        let index = lock(&tree).tree.open(parent.as_ref().map(|parent| parent.index), span);
        if parent.is_none() {
            let (mut trees, address) = open_trees_for(&tree);
            trees.insert(address, tree.clone());
        }
        Arc::new(Self { tree, index, depth, parent })
    }

    pub fn set_scope(&self, scope: &Scope) {
        lock(&self.tree).tree.span_mut(self.index).scope = scope.clone();
    }

    #[inline]
    pub fn enter(&self) {
        lock(&self.tree).begin_poll(self.index, now_if_profiling());
    }

    #[inline]
    pub fn exit(&self) {
        lock(&self.tree).end_poll(self.index, now_if_profiling());
    }
}

impl Drop for WaitingSpan {
    fn drop(&mut self) {
        let _own = OwnWork::begin();
        lock(&self.tree).close(self.index, now_if_profiling());
        if self.parent.is_none() {
            lock(&self.tree).play();
            let (mut trees, address) = open_trees_for(&self.tree);
            trees.remove(&address);
        }
    }
}

/// The map that a tree belongs in, and its key there.
fn open_trees_for(tree: &SharedTree) -> (MutexGuard<'static, BTreeMap<usize, SharedTree>>, usize) {
    let address = Arc::as_ptr(tree).addr();
    let hash = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    (lock(&OPEN_TREES[hash as usize % OPEN_TREES.len()]), address)
}
