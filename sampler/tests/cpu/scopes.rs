//! Labels and links reach the samples that were taken in their scope, and no others.

use crate::allocator::ALLOCATOR_CALLS;
use crate::host::*;
use pprof_deck::{LabelValue, SampleView, TraceLink};
use pprof_deck_sampler::{CpuProfiler, Scope};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

#[test]
fn scopes_nest_survive_panics_and_follow_a_future_across_threads() {
    if !is_own_process(120) {
        return;
    }
    let (cpu, link) = (CpuProfiler::start(1000).unwrap(), TraceLink::new([1; 16], [2; 8]));
    Scope::new().with_text("route", "/a").run(|| {
        Scope::current().with_number("user", 7, "").with_link(link).run(|| burn(300));
        let failing = || Scope::new().with_text("route", "/failed").run(|| std::panic::resume_unwind(Box::new(())));
        assert!(std::panic::catch_unwind(failing).is_err());
        burn(300);
    });
    let work = std::future::poll_fn(|_| {
        burn(300);
        Poll::<()>::Pending
    });
    let mut future = Box::pin(Scope::new().with_text("route", "/b").wrap(work));
    let mut poll = move || assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    poll();
    burn(300);
    spawn("other", 1 << 20, poll).join().unwrap();

    let profile = cpu.take().resolve(&());
    let is_linked = |sample: &SampleView<'_>| sample.label("user") == Some(LabelValue::Number(7, "count"));
    let near = |what, time, millis| assert_sampled(what, &profile, time, Duration::from_millis(millis));
    near("/a", time_of(&profile, |sample| has_label(sample, "route", "/a")), 600);
    near("nested", time_of(&profile, |sample| has_label(sample, "route", "/a") && is_linked(sample)), 300);
    near("/b", time_of(&profile, |sample| has_label(sample, "route", "/b")), 600);
    near("/b there", time_of(&profile, |one| has_label(one, "route", "/b") && has_label(one, "thread", "other")), 300);
    for sample in profile.samples() {
        let links: Vec<_> = sample.occurrences().filter_map(|taken| taken.link()).collect();
        assert!(links.iter().all(|&other| other == link) && links.is_empty() != is_linked(&sample));
    }
}

#[test]
fn entering_and_leaving_allocate_nothing_from_the_first_time() {
    let scope = Scope::new().with_text("route", "/a");
    let enter_and_leave = move || {
        let before = ALLOCATOR_CALLS.get();
        let guards = [(); 30].map(|()| scope.enter());
        scope.run(|| drop(Scope::current()));
        // An array drops the outermost first.
        drop(guards);
        assert_eq!(ALLOCATOR_CALLS.get(), before);
    };
    spawn("new", 1 << 20, enter_and_leave).join().unwrap();
}
