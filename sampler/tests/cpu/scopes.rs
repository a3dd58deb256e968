//! Labels and links reach the samples that were taken in their scope, and no others.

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
        Scope::current().with_number("user", 7, "").with_link(link).run(|| burn(150));
        let failing = || Scope::new().with_text("route", "/failed").run(|| std::panic::resume_unwind(Box::new(())));
        assert!(std::panic::catch_unwind(failing).is_err());
        burn(150);
    });
    let work = std::future::poll_fn(|_| {
        burn(100);
        Poll::<()>::Pending
    });
    let mut future = Box::pin(Scope::new().with_text("route", "/b").wrap(work));
    let mut poll = move || assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    poll();
    burn(100);
    let poll_once_found = move || {
        std::thread::sleep(Duration::from_millis(500));
        poll();
    };
    spawn("other", 1 << 20, poll_once_found).join().unwrap();

    let profile = cpu.take().resolve(&());
    let is_linked = |sample: &SampleView<'_>| sample.label("user") == Some(LabelValue::Number(7, "count"));
    let near = |what, time, millis| assert_near(what, time, Duration::from_millis(millis), 15.0);
    near("/a", time_of(&profile, |sample| has_label(sample, "route", "/a")), 300);
    near("nested", time_of(&profile, |sample| has_label(sample, "route", "/a") && is_linked(sample)), 150);
    near("/b", time_of(&profile, |sample| has_label(sample, "route", "/b")), 200);
    near("/b there", time_of(&profile, |one| has_label(one, "route", "/b") && has_label(one, "thread", "other")), 100);
    for sample in profile.samples() {
        let links: Vec<_> = sample.occurrences().filter_map(|taken| taken.link()).collect();
        assert!(links.iter().all(|&other| other == link) && links.is_empty() != is_linked(&sample));
    }
}
