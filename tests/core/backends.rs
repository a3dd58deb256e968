//! Every kind of profile that the library makes, sent to the backends' checkers. The sampler has its own test.

use crate::support::backends::{check, check_live, otlp_bytes, pyroscope};
use crate::support::project;
use crate::timeline::span;
use crate::{ByOffset, add_named, space_with};
use pprof_deck::heap::{Block, Tracker};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::threads::{Thread, ThreadDump};
use pprof_deck::trace::{Event, Recorder, RecorderOptions};
use pprof_deck::{AddressSpace, Budget, LabelValue, Labels, Mapping, Profile, ProfileBuilder, Sample, StackKind};
use std::time::{Duration, SystemTime};

/// With a time, as the command takes one from the file.
fn imported(bytes: &[u8], timeline: bool) -> Profile {
    let options = ImportOptions::new().with_timeline(timeline).with_time(SystemTime::now());
    import::read(bytes, &options).unwrap().resolve(&())
}

/// One second of CPU time.
fn cpu_profile(period_ms: i64) -> Profile {
    let mut builder = ProfileBuilder::cpu(Duration::from_millis(period_ms as u64));
    add_named(&mut builder, "work main", &[1000 / period_ms, 1_000_000_000]);
    builder.take().resolve(&())
}

#[test]
fn recordings_with_and_without_their_timeline() {
    for name in ["plain.data", "pipe.data", "zstd.data", "small.etl"] {
        let bytes = std::fs::read(project("tests/fixtures/system").join(name)).unwrap();
        [false, true].into_iter().for_each(|timeline| check(&imported(&bytes, timeline)));
    }
}

#[test]
fn imported_text_and_a_second_event_that_one_process_lacks() {
    let sample = |process, time, event| format!("{process} 1.{time}00000: {event}:\n\t1000 work (/bin/app)\n\n");
    let two_events = [
        sample("app 1", 1, "1000000 cpu-clock"),
        sample("app 1", 2, "1000000 cpu-clock"),
        sample("app 1", 3, "1 mem_load.l3-miss"),
        sample("other 2", 4, "1 mem_load.l3-miss"),
    ];
    for text in [
        &two_events.concat(),
        "main;work 3\n",
        "heap profile: 3: 96 [5: 160] @ heap_v2/64\n1: 32 [2: 64] @ 0x4010ab 0x4020cd\n2: 96 [3: 144] @ 0x4030ef\n",
        "heap profile: 1: 32 [1: 32] @ heapprofile\n1: 32 [1: 32] @ 0x4010ab\n",
        "heap_v2/1\n  t*: 2: 64 [0: 0]\n@ 0x4010ab 0x4020cd\n  t*: 2: 64 [0: 0]\n",
        "--- mutex:\ncycles/second=2000000000\n400 3 @ 0x4010ab 0x4020cd\n",
        "goroutine profile: total 3\n3 @ 0x4010ab 0x4020cd\n",
    ] {
        [false, true].into_iter().for_each(|timeline| check(&imported(text.as_bytes(), timeline)));
    }
}

#[test]
fn heap_snapshot_trace_and_thread_dump() {
    let (space, tracker, mut dump) = (AddressSpace::new(), Tracker::new(0), ThreadDump::new());
    for number in 1..4 {
        tracker.alloc(Block::new(number << 12, number << 4), Sample::new(&space, &[number], &[]));
        dump.add(Thread::new(number).with_name("worker"), Sample::new(&space, &[number], &[])).unwrap();
    }
    let recorder = Recorder::new(&RecorderOptions::new()).unwrap();
    let mut thread = recorder.thread(7, "worker");
    [Event::enter(1), Event::enter(2), Event::leave(2)].into_iter().for_each(|event| thread.record(event));
    for raw in [tracker.snapshot(), dump.snapshot(), recorder.snapshot().profile()] {
        check_live(&raw.resolve(&()));
    }
}

#[test]
fn counts_are_not_multiplied_by_a_period_that_is_not_theirs() {
    let shown = |profile: &Profile| pyroscope::ingest_otlp(&otlp_bytes(profile));
    let (mut one_rate, mut two_rates) = (cpu_profile(10), Profile::merge(&[cpu_profile(1), cpu_profile(50)]).unwrap());
    check(&one_rate);
    check(&two_rates);
    // That holds without the preset too, and the period survives.
    assert_eq!(shown(&two_rates), [("cpu".into(), 2_000_000_000), ("samples".into(), 1020)].into());
    assert_eq!(crate::otlp::through_otlp(&two_rates).period(), two_rates.period());
    for profile in [&mut one_rate, &mut two_rates] {
        profile.retain_sample_types(|(name, _)| name == "samples").unwrap();
        check(profile);
    }
    assert_eq!(shown(&one_rate), [("cpu".into(), 1_000_000_000)].into());
    assert_eq!(shown(&two_rates), [("samples".into(), 1020)].into());
}

#[test]
fn counts_at_two_rates_get_no_period_in_a_merge_or_a_collectors_file() {
    for (periods, shown) in [([10, 10], ("cpu", 2_000_000_000)), ([1, 50], ("samples", 1020))] {
        let mut parts = periods.map(cpu_profile);
        parts.iter_mut().for_each(|part| part.retain_sample_types(|(name, _)| name == "samples").unwrap());
        let with_length = |message: Vec<u8>| [(message.len() as u32).to_be_bytes().to_vec(), message].concat();
        let file = parts.each_ref().map(otlp_bytes).map(with_length).concat();
        for sum in [Profile::merge(&parts).unwrap(), imported(&file, false)] {
            assert_eq!(pyroscope::ingest_otlp(&otlp_bytes(&sum)), [(shown.0.into(), shown.1)].into());
        }
    }
}

#[test]
fn labels_that_pyroscope_would_refuse_are_mended() {
    let (space, mut builder) = (space_with([Mapping::new(0..0x100, 0, "app")]), crate::counting());
    let odd = Labels::new([("http-route", "/a"), ("http_route", "/b"), ("1st", &"é".repeat(2000))]);
    let many = Labels::new((0..40).map(|number| (format!("key{number}"), "x")));
    for labels in [odd.with_number("size", 9, "bytes").with_number("tid", 7, ""), many] {
        let labels = labels.with_text("service.name", "shop");
        builder.add(Sample::new(&space, &[0x10, 0x20], &[1]).kind(StackKind::Logical).labels(&labels)).unwrap();
    }
    let profile = builder.take().resolve(&());
    check(&profile);
    let fitted = profile.fit(&Budget::pyroscope()).unwrap();
    assert!(fitted.samples().all(|sample| sample.label("service.name") == Some(LabelValue::Text("shop"))));
    let keys = fitted.samples().map(|sample| Vec::from_iter(sample.labels().map(|(key, _)| key)));
    assert_eq!(keys.min_by_key(Vec::len).unwrap(), ["_1st", "http_route", "service.name", "tid"]);
}

/// Three columns and four processes, whose copies of the long names add up in the server.
#[test]
fn size_holds_for_all_that_pyroscope_makes_of_otlp() {
    let space = space_with([Mapping::new(0..1 << 20, 0, "long/".repeat(200))]);
    let mut builder = ProfileBuilder::new([("a", "count"), ("b", "bytes"), ("c", "bytes")]).unwrap();
    for number in 1..=2000 {
        let (labels, pcs) = (Labels::new([("process", (number % 4).to_string())]), [number / 4 + 1, 0x9000]);
        let sample = Sample::new(&space, &pcs, &[1, 1 << 40, 0]).labels(&labels);
        builder.add(sample.time(number).link(span((number % 3) as _))).unwrap();
    }
    let profile = builder.take().resolve(&ByOffset);
    check(&profile);
    let stacks = |budget: Budget| profile.clone().fit(&budget).unwrap().samples().len();
    assert_eq!(stacks(Budget::pyroscope().for_pprof()), 2000);
    // Each stack costs 3 KiB, so 680 would fill the limit.
    assert!((550..680).contains(&stacks(Budget::pyroscope())));
    let fitted = profile.fit(&Budget::new().with_max_bytes(200_000).for_otlp()).unwrap();
    assert!((190_000..=200_000).contains(&otlp_bytes(&fitted).len()));
}
