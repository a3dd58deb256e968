//! Real signals, which interrupt threads that are pushing and draining.

use crate::support::in_own_process;
use crate::{builder, queue_of};
use pprof_deck::queue::{Pushed, QueuedSample, SampleQueue};
use pprof_deck::{AddressSpace, Counter, LabelValue, StackKind};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};

static QUEUE: OnceLock<SampleQueue> = OnceLock::new();
static SENT: AtomicI64 = AtomicI64::new(0);
static WEIGHT: AtomicI64 = AtomicI64::new(0);
static KEPT: AtomicI64 = AtomicI64::new(0);
static LOST: AtomicI64 = AtomicI64::new(0);
/// Handlers that interrupted a push, and were kept.
static NESTED: AtomicI64 = AtomicI64::new(0);
thread_local!(static PUSHING: AtomicBool = const { AtomicBool::new(false) });

/// Every word of the sample follows from `seed`, so that a torn one shows.
fn send() -> bool {
    let seed = 1 + SENT.fetch_add(1, SeqCst) % 61;
    WEIGHT.fetch_add(seed, SeqCst);
    let (pcs, values, numbers) = ([seed as u64; 61], [1, seed], [seed]);
    let sample = QueuedSample::new(&pcs[..seed as usize], &values).numbers(&numbers).kind(StackKind::Adjusted);
    let was_pushing = PUSHING.with(|pushing| pushing.swap(true, SeqCst));
    let kept = QUEUE.get().is_some_and(|queue| queue.push(sample) == Pushed::Kept);
    PUSHING.with(|pushing| pushing.store(was_pushing, SeqCst));
    NESTED.fetch_add((was_pushing && kept).into(), SeqCst);
    if kept { &KEPT } else { &LOST }.fetch_add(1, SeqCst);
    kept
}

extern "C" fn on_sigprof(_: libc::c_int) {
    send();
}

/// Runs `work` while a timer sends this thread 10,000 signals a second.
pub fn under_fire(work: impl FnOnce()) {
    // SAFETY: zeros are valid for these structs, and the timer is ours until it is deleted.
    unsafe {
        let (mut event, mut times, mut timer): (libc::sigevent, libc::itimerspec, _) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
        event.sigev_notify_thread_id = libc::gettid();
        (times.it_value.tv_nsec, times.it_interval.tv_nsec) = (100_000, 100_000);
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        assert_eq!(libc::timer_settime(timer, 0, &times, null_mut()), 0);
        work();
        assert_eq!(libc::timer_delete(timer), 0);
    }
}

#[test]
fn in_a_sigprof_storm_kept_plus_lost_equals_sent() {
    if in_own_process(&std::env::temp_dir()).is_some() {
        return;
    }
    let queue = QUEUE.get_or_init(|| queue_of(&AddressSpace::new(), 64 << 10));
    // SAFETY: the handler uses only atomics and the queue.
    unsafe { libc::signal(libc::SIGPROF, on_sigprof as extern "C" fn(_) as usize) };

    let enough = || NESTED.load(SeqCst) >= 300 && LOST.load(SeqCst) >= 1_000;
    let work = || {
        let mut builder = builder();
        under_fire(|| {
            while !enough() {
                // Each thread drains when the queue is full, so all of them race in both roles.
                if !send() {
                    queue.drain(&mut builder).unwrap();
                }
            }
        });
        builder.take()
    };
    let parts = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap()));
    let mut rest = builder();
    queue.drain(&mut rest).unwrap();
    let mut all = rest.take();
    parts.into_iter().for_each(|mut part| all.append(&mut part).unwrap());
    let profile = all.resolve(&());

    let mut kept = 0;
    for sample in profile.samples().filter(|sample| sample.frames().next().is_none()) {
        let Some(LabelValue::Number(seed, _)) = sample.label("tid") else { panic!("{sample:?}") };
        let pcs: Vec<_> = sample.locations().map(|location| location.address()).collect();
        assert_eq!((pcs, sample.values()[1]), (vec![seed as u64; seed as usize], seed * sample.values()[0]));
        kept += sample.values()[0];
    }
    let lost = profile.diagnostics().count(Counter::Lost) as i64;
    assert_eq!((kept, lost, kept + lost), (KEPT.load(SeqCst), LOST.load(SeqCst), SENT.load(SeqCst)));
    assert_eq!(profile.totals(), [SENT.load(SeqCst), WEIGHT.load(SeqCst)]);
}
