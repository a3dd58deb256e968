//! Spans, timelines, links, chosen labels and named frames.

use crate::{K, SECOND, count_by, frames, label, profiler, rows};
use pprof_deck::system::{Event, StackPart, SystemProfiler, ThreadSample};
use pprof_deck::{Frame, Mapping, Profile, ProfileBuilder, TraceLink};
use std::time::{Duration, SystemTime};

const NOON: u64 = 1_700_000_000 * SECOND;

fn wall(nanoseconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds)
}

fn sample(pid: u32) -> ThreadSample<'static> {
    ThreadSample::new(pid, 0x10, &[1]).with_pid(pid).with_stack(&[], &[0x10])
}

fn span(profile: &Profile) -> (Option<SystemTime>, Duration) {
    (profile.start_time(), profile.duration())
}

/// Ten samples a second for six seconds, in three profiles.
fn intervals(mut profiler: SystemProfiler) -> Vec<Profile> {
    let mut raws = Vec::new();
    for tick in 0..60 {
        profiler.add(50 * SECOND + tick * SECOND / 10, sample(7)).unwrap();
        raws.extend((tick % 30 == 29).then(|| profiler.take().0));
    }
    raws.into_iter().chain([profiler.finish().0]).map(|raw| raw.resolve(&())).collect()
}

#[test]
fn a_profiles_span_is_that_of_its_samples() {
    let mut dated = profiler();
    dated.set_clock(40 * SECOND, wall(NOON));
    let expected = [(10, 1900), (12, 2900), (15, 900)];
    let expected = expected.map(|(start, millis)| (Some(wall(NOON + start * SECOND)), Duration::from_millis(millis)));
    assert_eq!(Vec::from_iter(intervals(dated).iter().map(span)), expected);

    // Without a clock, the newest event at the first take, 2.9 s after the first sample, is of that moment.
    let before = SystemTime::now();
    let undated = intervals(profiler());
    let start = undated[0].start_time().unwrap();
    assert!((before..=SystemTime::now()).contains(&(start + Duration::from_millis(2900))));
    assert_eq!(span(&undated[2]), (Some(start + Duration::from_secs(5)), Duration::from_millis(900)));
}

#[test]
fn a_stated_span_wins_for_one_profile() {
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    builder.set_time(wall(5), Duration::from_nanos(6));
    let profiles = intervals(SystemProfiler::new(builder).unwrap());
    assert_eq!(span(&profiles[0]), (Some(wall(5)), Duration::from_nanos(6)));
    assert_eq!(profiles[1].duration(), Duration::from_millis(2900));
}

#[test]
fn times_and_links_outlast_every_kind_of_wait() {
    let link = |number: u8| TraceLink::new([number; 16], [number; 8]);
    for timeline in [true, false] {
        let mut profiler = profiler();
        profiler.set_timeline(timeline);
        profiler.add(0, Event::process_start(1, "named")).unwrap();
        // Not at all; for a name; for a part; and twice for one key.
        profiler.add(0, sample(1).with_link(link(1))).unwrap();
        profiler.add(2, sample(2).with_link(link(2))).unwrap();
        profiler.add(3, ThreadSample::new(1, 0x20, &[1]).with_link(link(3))).unwrap();
        profiler.add(4, StackPart::new(1, 1, 3, &[0x20])).unwrap();
        for time in [5, 6] {
            profiler.add(time, ThreadSample::new(1, 0x30, &[1])).unwrap();
            profiler.add(time, StackPart::user_key(1, 1, time, 9)).unwrap();
        }
        profiler.add(20 * SECOND, Event::key_definition(9, &[0x30])).unwrap();
        profiler.set_clock(0, wall(NOON));
        let profile = profiler.finish().0.resolve(&());
        assert_eq!(span(&profile), (Some(wall(NOON)), Duration::from_nanos(6)));

        let all = profile.samples().flat_map(|sample| sample.occurrences());
        let mut found = Vec::from_iter(all.map(|each| (each.time(), each.link(), each.values()[0])));
        found.sort_by_key(|&(time, link, _)| (time, link.is_none(), link.map(|link| link.span_id())));
        let time = |time: u64| timeline.then_some(NOON + time);
        let mut expected = vec![(time(0), Some(link(1)), 1), (time(2), Some(link(2)), 1), (time(3), Some(link(3)), 1)];
        expected.extend(if timeline { vec![(time(5), None, 1), (time(6), None, 1)] } else { vec![(None, None, 2)] });
        assert_eq!(found, expected);
    }
}

#[test]
fn short_lived_processes_add_up_by_name() {
    let mut profiler = profiler();
    assert!(profiler.set_labels(["comm"]).unwrap_err().to_string().contains("\"comm\" is none of"));
    profiler.set_labels(["process"]).unwrap();
    for pid in 10..110 {
        let start = u64::from(pid) << 20;
        let image = Event::image_load(pid, Mapping::new(start..start + 0x1000, 0, "/bin/cc"));
        let stack = [start + 0x10];
        let sample = ThreadSample::new(pid, 0, &[1]).with_stack(&[], &stack).into();
        for event in [Event::exec(pid, "cc"), image, sample, Event::process_end(pid)] {
            profiler.add(pid.into(), event).unwrap();
        }
    }
    let (raw, summary) = profiler.finish();
    let profile = raw.resolve(&());
    assert_eq!((rows(&profile), profile.samples().len()), (vec!["cc -/-: /bin/cc+10 x100".to_owned()], 1));
    assert_eq!((profile.samples().next().unwrap().labels().count(), summary.processes().len()), (1, 100));
}

#[test]
fn named_frames_are_the_callers_of_the_addresses() {
    for window in [Duration::ZERO, Duration::from_secs(1)] {
        let mut profiler = profiler();
        profiler.set_window(window);
        let names = ["handle", "serve"].map(String::from);
        let script = [Frame::new(&names[0]).with_file("app.py").with_line(7), Frame::new(&names[1])];
        profiler.add(1, sample(1).with_frames(&script).with_stack(&[K + 1], &[0x10, 0x21])).unwrap();
        profiler.add(2, ThreadSample::new(1, 0, &[1]).with_frames(&script).with_truncated(true)).unwrap();
        // This one waits for its owner.
        profiler.add(3, ThreadSample::new(2, 0x30, &[1]).with_frames(&script)).unwrap();
        profiler.add(4, Event::thread_rundown(1, 2)).unwrap();
        drop(names);
        let profile = profiler.finish().0.resolve(&());
        let expected = ["K+1 10 20 handle serve", "handle serve [truncated]", "30 handle serve"];
        assert_eq!(count_by(&profile, frames), expected.map(|stack| (stack.to_owned(), 1)).into());
        assert_eq!(count_by(&profile, |sample| label(sample, "pid")), [("1".into(), 3)].into());
        assert!(profile.samples().all(|sample| sample.frames().any(|at| (at.file(), at.line()) == ("app.py", 7))));
    }
}
