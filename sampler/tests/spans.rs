//! The `tracing` layer: labels that follow spans, and the profile of their waits.
#![cfg(all(supported, feature = "tracing"))]

#[path = "../../tests/support/mod.rs"]
mod support;

use pprof_deck::{LabelValue, Profile};
use pprof_deck_sampler::{HeapProfiler, Scope, SpanLayer, WaitProfiler};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Once;
use std::time::{Duration, Instant};
use tracing::{Instrument, Span, field, info_span};
use tracing_subscriber::prelude::*;

struct Counting;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// A block of 64 times the interval is sampled for certain, so its labels show the scope without any timing.
#[global_allocator]
static HEAP: HeapProfiler<Counting> = HeapProfiler::new(Counting, 1 << 20);

fn install_layer() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing_subscriber::registry().with(SpanLayer::new(["route", "user", "test"])).init());
}

/// The labels that a sample would get here, as `key=value`.
fn labels_here() -> String {
    static NEXT: std::sync::atomic::AtomicI64 = std::sync::atomic::AtomicI64::new(1);
    let probe = NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let block = || std::hint::black_box(Vec::<u8>::with_capacity(64 << 20));
    let _block = Scope::current().with_number("probe", probe, "").run(block);
    let profile = HEAP.snapshot().resolve(&());
    let sample = profile.samples().find(|sample| sample.label("probe") == Some(LabelValue::Number(probe, "count")));
    let texts = sample.unwrap().labels().filter_map(|(key, value)| match value {
        LabelValue::Text(text) => Some(format!("{key}={text}")),
        _ => None,
    });
    texts.collect::<Vec<_>>().join(" ")
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap()
}

#[test]
fn chosen_fields_label_the_work_wherever_its_span_is_entered() {
    install_layer();
    let request = async {
        assert_eq!(labels_here(), "route=/a");
        let task = tokio::spawn(async { labels_here() }.instrument(info_span!("task", user = 7, secret = "x")));
        assert_eq!(task.await.unwrap(), "route=/a user=7");
        let span = Span::current();
        assert_eq!(tokio::task::spawn_blocking(move || span.in_scope(labels_here)).await.unwrap(), "route=/a");
        assert_eq!(tokio::spawn(async { labels_here() }).await.unwrap(), "");
        assert_eq!(info_span!(parent: None, "background").in_scope(labels_here), "");
        assert_eq!(info_span!("inner", route = %"/b").in_scope(labels_here), "route=/b");
    };
    runtime().block_on(request.instrument(info_span!("request", route = "/a")));
    assert_eq!(labels_here(), "");
}

#[test]
fn labels_come_from_late_fields_explicit_parents_and_scopes_in_any_order_of_leaving() {
    install_layer();
    let request = info_span!("request", route = field::Empty);
    request.in_scope(|| {
        request.record("route", "/late");
        assert_eq!(labels_here(), "route=/late");
    });
    assert_eq!(info_span!(parent: &request, "child").in_scope(labels_here), "route=/late");
    let inside_a_scope = Scope::new().with_text("tenant", "t").run(|| info_span!("job", user = "u"));
    assert_eq!(inside_a_scope.in_scope(labels_here), "tenant=t user=u");

    let (first, second) = (request.enter(), inside_a_scope.enter());
    drop(first);
    assert_eq!(labels_here(), "tenant=t user=u");
    drop(second);
    assert_eq!(labels_here(), "");
}

#[test]
fn entering_a_span_allocates_nothing_once_its_log_of_polls_has_grown() {
    install_layer();
    let outer = info_span!("outer", route = "/a");
    let inner = info_span!(parent: &outer, "inner");
    let _waits = WaitProfiler::start().unwrap();
    let poll = || (0..1000).for_each(|_| outer.in_scope(|| inner.in_scope(|| ())));
    poll();
    let before = ALLOCATIONS.get();
    poll();
    assert_eq!(ALLOCATIONS.get(), before);
}

/// The waits of one test's spans, by their chain from the leaf.
fn waits_of(test: &str, mut profile: Profile) -> impl Fn(&str) -> Duration {
    profile.retain_samples(|sample| sample.label("test") == Some(LabelValue::Text(test)));
    let stacks = support::stacks(&profile);
    move |chain| {
        let under = stacks.iter().filter(|(stack, _)| stack.ends_with(chain));
        Duration::from_nanos(under.map(|(_, values)| values[0] as u64).sum())
    }
}

/// The bounds are the sleeps below and the clock above, so a slow machine cannot break them.
#[test]
fn concurrent_children_are_not_counted_twice_in_their_parent() {
    install_layer();
    let (waits, runtime) = (WaitProfiler::start().unwrap(), runtime());
    let (done, is_done) = tokio::sync::oneshot::channel();
    let pause = |milliseconds| async move { tokio::time::sleep(Duration::from_millis(milliseconds)).await };
    let request = async {
        let fast = async {
            pause(100).await;
            done.send(())
        }
        .instrument(info_span!("fast"));
        let slow = async { (is_done.await, pause(200).await) }.instrument(info_span!("slow"));
        _ = tokio::join!(slow, fast);
        pause(50).await;
        std::thread::sleep(Duration::from_millis(300));
    };
    let started = Instant::now();
    runtime.block_on(request.instrument(info_span!("request", test = "join")));
    let outside_the_last_poll = started.elapsed() - Duration::from_millis(300);

    let under = waits_of("join", waits.take().resolve(&()));
    let [all, fast, slow] = ["request", "fast request", "slow request"].map(under);
    let milliseconds = [fast, slow - fast, all - fast - slow].map(|time| time.as_millis());
    assert!(all <= outside_the_last_poll, "{all:?} of {outside_the_last_poll:?}");
    // A sleep begins a moment before the poll ends, and the thread may be held up in between.
    assert!(milliseconds.iter().zip([50, 200, 50]).all(|(&time, slept)| time >= slept / 2), "{milliseconds:?}");
}

#[test]
fn each_profiler_gets_its_own_part_of_a_wait_that_never_ends() {
    install_layer();
    let stuck = info_span!("stuck", test = "stuck");
    stuck.in_scope(|| ());
    let pause = Duration::from_millis(30);
    std::thread::sleep(pause);
    let timed_start = || (Instant::now(), WaitProfiler::start().unwrap(), std::thread::sleep(pause));
    let ((first_began, first, ()), (second_began, second, ())) = (timed_start(), timed_start());
    for (profiler, began, at_least) in [(&second, second_began, pause), (&first, first_began, 2 * pause)] {
        let waited = waits_of("stuck", profiler.take().resolve(&()))("stuck");
        assert!((at_least..=began.elapsed()).contains(&waited), "{waited:?} of {:?}", began.elapsed());
    }
}

#[test]
fn very_deep_spans_count_as_their_deepest_kept_ancestor() {
    install_layer();
    let waits = WaitProfiler::start().unwrap();
    let mut spans = vec![info_span!("deep", test = "deep")];
    (0..500).for_each(|_| spans.push(info_span!(parent: spans.last().unwrap(), "deep")));
    spans.last().unwrap().in_scope(|| ());
    std::thread::sleep(Duration::from_millis(1));
    let profile = waits.take().resolve(&());
    let own = profile.samples().filter(|sample| sample.label("test") == Some(LabelValue::Text("deep")));
    assert_eq!(own.map(|sample| sample.frames().count()).collect::<Vec<_>>(), [129]);
}
