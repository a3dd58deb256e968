//! What a live host relies on: intervals, limits, and memory that comes back.

use crate::{SECOND, count_by, frames, profiler, rows};
use pprof_deck::system::{Event, StackPart, SystemProfiler, ThreadSample};
use pprof_deck::{Counter, Mapping, ProfileBuilder};
use std::sync::Arc;

/// A number in the profiler's `Debug` text.
fn size(profiler: &SystemProfiler, field: &str) -> usize {
    let text = format!("{profiler:?}");
    text.split(&format!(" {field}: ")).nth(1).unwrap().split(',').next().unwrap().parse().unwrap()
}

fn add_keyed(profiler: &mut SystemProfiler, time: u64, key: u64) {
    profiler.add(time, ThreadSample::new(7, 0x10, &[1])).unwrap();
    profiler.add(time, StackPart::user_key(1, 7, time, key)).unwrap();
}

#[test]
fn samples_add_up_by_key_and_wait_through_any_number_of_intervals() {
    let mut profiler = profiler();
    profiler.add(0, Event::process_start(1, "p")).unwrap();
    let sizes = Vec::from_iter((0..3).map(|interval| {
        (0..100).for_each(|time| add_keyed(&mut profiler, 60 * SECOND * interval + time, 5));
        profiler.advance(60 * SECOND * interval + 30 * SECOND);
        assert_eq!(profiler.take().0.resolve(&()).totals(), [0]);
        size(&profiler, "waiting_bytes")
    }));
    assert!(sizes[0] > 0 && sizes[0] == sizes[2], "{sizes:?}");
    profiler.add(200 * SECOND, Event::key_definition(5, &[0x10, 0x21])).unwrap();
    profiler.advance(202 * SECOND);
    assert_eq!(rows(&profiler.take().0.resolve(&())), ["p 1/7: 10 20 x300"]);
    assert_eq!(size(&profiler, "waiting_bytes"), 0);
}

#[test]
fn a_sample_stops_waiting_for_its_stack_on_a_quiet_machine() {
    let mut profiler = profiler();
    profiler.add(0, ThreadSample::new(7, 0x10, &[1])).unwrap();
    let totals = [5, 7].map(|now| {
        profiler.advance(now * SECOND);
        profiler.take().0.resolve(&()).totals()[0]
    });
    assert_eq!(totals, [0, 1]);
}

#[test]
fn past_the_limit_samples_come_out_marked_and_none_is_lost() {
    const LIMIT: usize = 64 << 10;
    let mut profiler = profiler();
    profiler.set_max_waiting_memory(LIMIT);
    for time in 0..2000 {
        add_keyed(&mut profiler, time, time);
        profiler.add(time, ThreadSample::new(8, 0x10, &[1])).unwrap();
        assert!(size(&profiler, "waiting_bytes") <= LIMIT);
    }
    profiler.add(2000, Event::key_definition(1999, &[0x10, 0x21])).unwrap();
    profiler.add(2000, Event::key_definition(0, &[0x10, 0x31])).unwrap();
    let profile = profiler.finish().0.resolve(&());
    assert_eq!(count_by(&profile, frames), [("10 20".into(), 1), ("10 [no stack]".into(), 3999)].into());
}

#[test]
fn the_builders_limits_hold() {
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    builder.set_max_depth(2);
    builder.set_max_memory(8 << 10);
    let mut profiler = SystemProfiler::new(builder).unwrap();
    // The process has no name, so equal samples add up before the builder sees them.
    for pc in (1..=1000).chain(1..=1000) {
        profiler.add(pc, ThreadSample::new(7, pc, &[3]).with_pid(1).with_stack(&[], &[pc, 0x21, 0x31])).unwrap();
    }
    let profile = profiler.finish().0.resolve(&());
    let counts = count_by(&profile, frames);
    assert_eq!((counts["1 20 [truncated]"], profile.totals()[0]), (6, 6000));
    assert_eq!(profile.diagnostics().count(Counter::Truncated), 6000);
    assert_eq!(counts["[over budget]"] as u64, profile.diagnostics().count(Counter::OverBudget));
}

#[test]
fn a_process_that_has_ended_is_freed() {
    let ends: [fn(u32) -> Event<'static>; 2] = [Event::process_end, |pid| Event::thread_end(pid, pid)];
    for end in ends {
        let (mut profiler, file) = (profiler(), Arc::new(tempfile::tempfile().unwrap()));
        for pid in 10..500 {
            let image = Event::image_load(pid, Mapping::new(0x10..0x20, 0, "x").with_file(file.clone()));
            let sample = ThreadSample::new(pid, 0x10, &[1]).into();
            for event in [Event::fork(1, 1, pid, pid), Event::exec(pid, "x"), image, sample, end(pid)] {
                profiler.add(u64::from(pid) * SECOND, event).unwrap();
            }
            assert!(size(&profiler, "processes") < 10 && size(&profiler, "threads") < 20, "{profiler:?}");
        }
        profiler.advance(600 * SECOND);
        assert_eq!(profiler.take().1.processes().len(), 490);
        assert_eq!((size(&profiler, "processes"), size(&profiler, "threads"), Arc::strong_count(&file)), (0, 0, 1));
    }
}

#[test]
fn a_late_end_of_an_earlier_thread_does_not_hide_the_later_one_from_its_process() {
    let mut profiler = profiler();
    profiler.set_window(std::time::Duration::ZERO);
    let (start, end) = (Event::thread_start(1, 7), Event::thread_end(1, 7));
    for (time, event) in [(10, start.clone()), (30, start), (20, end), (40, Event::process_end(1))] {
        profiler.add(time, event).unwrap();
    }
    profiler.advance(60 * SECOND);
    assert_eq!(size(&profiler, "threads"), 0);
}

#[test]
fn a_profiler_can_move_to_another_thread() {
    assert_eq!(
        std::thread::scope(|scope| {
            let own = profiler();
            scope.spawn(|| own.finish().1.idle()).join().unwrap()
        }),
        0
    );
}

#[test]
fn processes_and_threads_that_never_end_give_way_to_those_in_use() {
    let mut profiler = profiler();
    profiler.set_window(std::time::Duration::ZERO);
    profiler.set_max_tracking_memory(256 << 10);
    let image = |pid| Event::image_load(pid, Mapping::new(0x10..0x20, 0, format!("p{pid}")));
    let sample = |pid| ThreadSample::new(pid, 0x10, &[1]).with_pid(pid).with_stack(&[], &[0x10]).into();
    for pid in 1..=3000 {
        for event in [Event::exec(pid, "x"), image(pid), sample(pid), sample(1)] {
            profiler.add(pid.into(), event).unwrap();
        }
    }
    assert!(size(&profiler, "processes") < 100 && size(&profiler, "threads") < 300, "{profiler:?}");
    profiler.add(4000, sample(2)).unwrap();
    let (raw, summary) = profiler.finish();
    let profile = raw.resolve(&());
    let counts = count_by(&profile, frames);
    assert_eq!((counts["p1+0"], counts["p3000+0"], counts["10"], profile.totals()[0]), (3001, 1, 1, 6001));
    assert!(profile.diagnostics().notes().any(|note| note.contains("forgotten for lack of memory")));
    assert_eq!(summary.processes().iter().map(|process| process.samples()).sum::<u64>(), 6001);
    assert!(summary.processes().len() < 200 && summary.processes().last().unwrap().name() == Some("[over budget]"));
}

#[test]
fn images_count_towards_the_limit_but_repeated_ones_do_not() {
    for pid in [1, u32::MAX] {
        for repeated in [true, false] {
            let (mut profiler, file) = (profiler(), Arc::new(tempfile::tempfile().unwrap()));
            profiler.set_window(std::time::Duration::ZERO);
            profiler.set_max_tracking_memory(if pid == 1 { 4 << 20 } else { 20 << 20 });
            let image = |start: u64| Mapping::new(start..start + 1, 0, "x");
            profiler.add(0, Event::image_load(pid, image(1).with_file(file.clone()))).unwrap();
            for time in 2..6000 {
                profiler.add(time, Event::image_load(pid, image(if repeated { 2 } else { time }))).unwrap();
            }
            assert_eq!(Arc::strong_count(&file) > 1, repeated, "{pid}");
        }
    }
}
