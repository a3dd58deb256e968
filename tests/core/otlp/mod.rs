//! OTLP: the format's rules, round trips, other producers' files and broken ones.

mod reading;
mod rules;

use crate::codec::{by_hand, field};
use crate::pprof::{PUBLIC, contents};
use crate::support::backends::{otlp_bytes, wire};
use crate::support::{project, reread, run, shared};
use crate::timeline::span;
use crate::{Listed, counting, space_with};
use pprof_deck::{
    Frame, Labels, Mapping, OtlpRevision, Profile, ProfileBuilder, Sample, Segment, StackKind, WriteOptions,
};
use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

fn read(bytes: &[u8]) -> pprof_deck::Result<Profile> {
    Profile::read_otlp(bytes, OtlpRevision::V1_10)
}

pub fn through_otlp(profile: &Profile) -> Profile {
    read(&otlp_bytes(profile)).unwrap()
}

/// Two processes. The first has times, one of them past the profile's end, and a span.
fn machine() -> Profile {
    let space = space_with([
        Mapping::new(0x1000..0x2000, 0x400, "/bin/app").with_build_id("ab12"),
        Mapping::new(0x3000..0x4000, 0, "/bin/service").with_build_id("a/b/c/d"),
        Mapping::new(0x5000..0x6000, 0, r"C:\app.dll").with_build_id("0123456789ABCDEF0123456789ABCDEF1"),
        Mapping::new(0x7000..0x8000, 0, "[kernel.kallsyms]_text").with_build_id("cd34"),
    ]);
    let mut builder = ProfileBuilder::cpu(Duration::from_nanos(10));
    builder.set_time(UNIX_EPOCH + Duration::from_nanos(1000), Duration::from_nanos(500));
    builder.add_comment("one");
    builder.add_comment("two");
    let thread = |pid, name| {
        let labels = Labels::new([("process", name), ("thread", "main"), ("service.name", "shop")]);
        labels.with_number("pid", pid, "").with_number("tid", 0, "").with_number("size", 9, "bytes")
    };
    let (app, service) = (thread(7, "app"), thread(8, "service"));
    for (time, number) in [(1100, 1), (1200, 1), (1200, 1), (1600, 0), (0, 0)] {
        builder
            .add(Sample::new(&space, &[0x7010, 0x1011], &[1, 10]).labels(&app).time(time).link(span(number)))
            .unwrap();
    }
    let script = [Frame::new("handle").with_file("app.py").with_line(3)];
    let stack = [Segment::named(&script), Segment::new(&space, &[0x3011, 0x5011]).kind(StackKind::Logical)];
    builder.add(Sample::from_segments(&stack, &[2, 20]).labels(&service)).unwrap();
    builder.add(Sample::new(&space, &[0x7010, 0x1011], &[3, 30]).labels(&service)).unwrap();
    let frame = |name, line| Frame::new(name).with_file("main.rs").with_line(line).with_column(2).with_start_line(1);
    let chain = vec![frame("inner", 4).with_system_name("_R1").with_folded(true), frame("main", 9)];
    let mut profile = builder.take().resolve(&Listed(vec![(0x1010, chain)]));
    profile.set_drop_frames("malloc", "mallocx").unwrap();
    profile
}

/// All that pprof allows and we do not write: unused and repeated rows, an empty mapping, location, function and stack,
/// a sample of zeros, a type twice, repeated keys, and keys and units that OTLP's conventions also have.
fn foreign() -> Profile {
    let texts =
        ["thread.name", "thread", "pid", "By", "bytes", "trace_id", "span_id", &"1".repeat(32), &"2".repeat(16)];
    let sample = |stack: &[u8], value: u8, labels: &[&[u8]]| {
        let labels: Vec<_> = labels.iter().flat_map(|label| field(3, label)).collect();
        field(2, &[field(1, stack), vec![16, value], labels].concat())
    };
    let rows = [
        field(3, &[8, 1, 16, 1, 24, 9, 40, 2, 56, 1]),
        field(3, &[8, 2]),
        field(3, &[8, 3, 16, 20, 24, 30, 48, 1]),
        field(5, &[8, 1]),
        field(4, &[8, 1]),
        field(4, &[8, 2, 16, 2, 24, 5, 34, 4, 8, 1, 16, 7]),
        field(4, &[8, 3, 24, 99]),
        sample(&[], 1, &[&[8, 3, 16, 1], &[8, 4, 16, 2], &[8, 5, 24, 4]]),
        sample(&[1, 2], 0, &[&[8, 1, 24, 1, 32, 6], &[8, 7, 24, 8]]),
        sample(&[2, 70], 5, &[&[8, 2, 16, 2], &[8, 2, 16, 1], &[8, 2, 24, 3, 32, 7]]),
        sample(&[70], 6, &[&[8, 8, 16, 10], &[8, 9, 16, 11]]),
        sample(&[70], 7, &[&[8, 9, 16, 11], &[8, 1]]),
        vec![13 << 3, 1, 13 << 3, 1, 14 << 3, 1, 15 << 3, 2, 12 << 3, 5, 10 << 3, 9],
    ];
    let strings: Vec<_> = texts.iter().flat_map(|text| field(6, text.as_bytes())).collect();
    Profile::read(&[by_hand(&rows.concat()), strings].concat()[..]).unwrap()
}

fn twice_the_same_type() -> Profile {
    let mut builder = ProfileBuilder::new([("a", "count"), ("b", "count"), ("c", "count")]).unwrap();
    builder.add(Sample::from_segments(&[], &[1, 0, 3])).unwrap();
    let mut profile = builder.take().resolve(&());
    profile.rewrite(|_, name| (name == "c").then(|| "a".into()));
    profile
}

fn examples() -> [Profile; 5] {
    [machine(), reread(&machine()), foreign(), twice_the_same_type(), counting().take().resolve(&())]
}

/// The header, the mappings in their order, and the samples of the profile as pprof.
fn as_pprof(profile: &Profile) -> impl PartialEq + std::fmt::Debug + use<> {
    let profile = reread(profile);
    let bytes = crate::plain_bytes(&profile);
    let message = wire::Message::of(&bytes);
    let text = |index: u64| message.texts(6)[index as usize].to_owned();
    let patterns = [7, 8, 14, 15].map(|field| text(message.number(field)));
    let header = (profile.sample_types().collect::<Vec<_>>(), profile.period(), profile.comments().collect::<Vec<_>>());
    let mappings = profile.mappings().zip(message.messages(3));
    let mappings: Vec<_> = mappings
        .map(|(own, row)| format!("{own:?} {:?} {:?}", own.build_id(), [7, 8, 9, 10].map(|flag| row.number(flag))))
        .collect();
    let mut placed: Vec<_> =
        profile.samples().flat_map(|s| s.locations()).map(|at| format!("{at:?} {:?}", at.mapping())).collect();
    placed.sort();
    placed.dedup();
    (
        format!("{header:?}"),
        patterns,
        [9, 10, 12].map(|field| message.number(field)),
        mappings,
        placed,
        contents(&profile),
    )
}

#[test]
fn pprof_to_otlp_to_pprof_loses_nothing() {
    for profile in examples().iter().map(reread) {
        assert_eq!(as_pprof(&through_otlp(&profile)), as_pprof(&profile));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn public_profiles_keep_the_rules_and_lose_nothing() {
    for name in PUBLIC {
        let profile = Profile::read(std::fs::File::open(shared("data/pprof").join(name)).unwrap()).unwrap();
        // OTLP has equal samples joined.
        let joined = |profile: &Profile| Profile::merge([profile]).unwrap();
        let again = through_otlp(&profile);
        assert!(as_pprof(&joined(&again)) == as_pprof(&joined(&profile)), "{name}");
        let mappings = |profile: &Profile| BTreeSet::from_iter(profile.mappings().map(|own| format!("{own:?}")));
        assert_eq!(mappings(&again), mappings(&profile));
        rules::check_all(&otlp_bytes(&profile));
    }
}

/// The file is what the first release wrote, and stays as it is. The test makes it only if it is missing.
#[test]
fn first_releases_output_is_read_whole() {
    let path = project("tests/fixtures/otlp/machine.otlp");
    if std::env::var_os("UPDATE_GOLDEN").is_some() && !path.exists() {
        std::fs::write(&path, otlp_bytes(&machine())).unwrap();
    }
    let stored = read(&std::fs::read(path).unwrap()).unwrap();
    let times = stored.samples().flat_map(|sample| sample.occurrences()).filter_map(|part| part.time());
    assert_eq!(
        (times.collect::<Vec<_>>(), contents(&reread(&stored))),
        (vec![1100, 1200, 1600], contents(&reread(&machine())))
    );
}

#[test]
fn gzip_holds_the_same_bytes_on_any_number_of_threads() {
    let mut builder = counting();
    (0..3000).for_each(|n| crate::add_named(&mut builder, &format!("{n:0200} main"), &[1]));
    let profile = builder.take().resolve(&());
    let [one, three] = [1, 3].map(|threads| {
        let mut bytes = Vec::new();
        profile.write_otlp(&mut bytes, OtlpRevision::V1_10, &WriteOptions::new().with_threads(threads)).unwrap();
        bytes
    });
    let mut plain = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(&one[..]), &mut plain).unwrap();
    assert!(one == three && plain == otlp_bytes(&profile));
    assert_eq!(contents(&read(&one).unwrap()), contents(&profile));
}

#[test]
#[ignore = "needs OpenTelemetry's Python package"]
fn makers_decoder_reads_our_output_and_we_read_theirs() {
    let folder = tempfile::tempdir().unwrap();
    let [ours, theirs] = ["ours", "theirs"].map(|name| folder.path().join(name));
    std::fs::write(&ours, otlp_bytes(&machine())).unwrap();
    let python =
        std::path::Path::new(&std::env::var_os("PPROF_DECK_TOOLS").expect("see .ci/env")).join("python/bin/python");
    let text =
        run(std::process::Command::new(python).arg(project("tests/core/otlp/describe.py")).arg(ours).arg(&theirs));
    crate::support::assert_golden("otlp.txt", &text);
    assert_eq!(as_pprof(&read(&std::fs::read(theirs).unwrap()).unwrap()), as_pprof(&through_otlp(&machine())));
}
