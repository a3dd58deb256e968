//! Folded stacks, totals by function, and text.

use crate::support::assert_golden;
use crate::{named, read};
use pprof_deck::report::{self, Report, ReportOptions};
use pprof_deck::{ErrorKind, Frame, Labels, Profile, ProfileBuilder, Sample, Segment};
use std::time::{Duration, UNIX_EPOCH};

fn folded(profile: &Profile, options: &ReportOptions) -> String {
    let mut text = Vec::new();
    Report::new(profile, options).unwrap().write_folded(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn inline_marks_keep_apart_what_otherwise_adds_up() {
    let profile = named(&[(&["*b", "a"], 2), (&["b", "a"], 3), (&["a"], -1), (&[], 4)]);
    assert_eq!(folded(&profile, &ReportOptions::new()), "[no stack] 4\na -1\na;b 5\n");
    assert_eq!(
        folded(&profile, &ReportOptions::new().with_inline_marks(true)),
        "[no stack] 4\na -1\na;b 3\na;b_[i] 2\n"
    );
}

#[test]
fn a_name_cannot_change_the_shape_of_a_folded_line() {
    for (name, shown) in [
        ("<[u8; 4]>::len", "<[u8: 4]>::len"),
        ("a 9\nb", "a 9\\nb"),
        ("\x1b[2J", "\\u{1b}[2J"),
        ("worker 12", "worker_12"),
        ("# main", "#_main"),
        (" # main", "#_main"),
        ("#", "#_"),
        ("opérateur ()", "opérateur ()"),
    ] {
        assert_eq!(folded(&named(&[(&[name], 1)]), &ReportOptions::new()), format!("{shown} 1\n"));
    }
}

#[test]
fn an_address_without_a_name_is_its_file_and_offset() {
    let profile = read("x profile: total 1\n1 @ 0x1011 0x9001\nMAPPED_LIBRARIES:\n1000-2000: /lib/a.so (@3000)\n");
    assert_eq!(folded(&profile, &ReportOptions::new()), "0x9000;a.so+0x3010 1\n");
}

#[test]
fn the_sample_type_is_chosen_by_name() {
    let profile = read("heap profile: 1: 8 [3: 24] @ heapprofile\n1: 8 [3: 24] @ 0x11\n");
    assert_eq!(folded(&profile, &ReportOptions::new()), "0x10 8\n");
    assert_eq!(folded(&profile, &ReportOptions::new().with_sample_type("alloc_objects")), "0x10 3\n");
    let error = Report::new(&profile, &ReportOptions::new().with_sample_type("cpu")).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains("inuse_space/bytes"));
}

#[test]
fn a_recursive_function_counts_once_and_size_orders_whatever_the_sign() {
    let profile = named(&[(&["f", "*f", "f", "main"], 3), (&["*g", "f", "main"], 2), (&["h", "main"], -4)]);
    let report = Report::new(&profile, &ReportOptions::new().with_inline_marks(true)).unwrap();
    let rows = report.functions().into_iter();
    let rows: Vec<_> =
        rows.map(|f| (f.name(), f.flat(), f.cumulative(), f.has_real_calls(), f.has_inlined_calls())).collect();
    assert_eq!(
        rows,
        [("h", -4, -4, true, false), ("f", 3, 5, true, true), ("g", 2, 2, false, true), ("main", 0, 1, true, false)]
    );
}

#[test]
fn an_allocators_own_frames_count_towards_their_caller() {
    struct Names;
    impl pprof_deck::Symbolizer for Names {
        fn symbolize(
            &self,
            _: &pprof_deck::Mapping,
            pcs: &[u64],
            sink: &mut pprof_deck::FrameSink<'_>,
        ) -> pprof_deck::Result<()> {
            let names = ["unwind", "_rjem_malloc", "malloc_twice", "main"];
            pcs.iter().enumerate().for_each(|(index, &pc)| sink.push(index, &Frame::new(names[pc as usize - 0x10])));
            Ok(())
        }
    }
    let dump =
        "heap_v2/1\nt*: 1: 8 [0: 0]\n@ 0x11 0x12 0x13 0x14\nt*: 1: 8 [0: 0]\nMAPPED_LIBRARIES:\n10-20: /absent\n";
    assert_eq!(folded(&read(dump).symbolize(&Names), &ReportOptions::new()), "main;malloc_twice 8\n");
}

#[test]
fn hidden_functions_count_towards_their_callers_and_no_value_is_lost() {
    let profile = named(&[
        (&["*__rust_alloc", "<alloc::Vec>::push", "work", "<alloc::Box>::call", "main"], 5),
        (&["work", "main"], 2),
        (&["__rust_alloc", "alloc::start"], 1),
    ]);
    let options = ReportOptions::new().with_inline_marks(true).with_hidden("alloc::").with_hidden("__rust");
    assert_eq!(folded(&profile, &options), "alloc::start 1\nmain;work 7\n");
}

#[test]
fn a_report_and_a_whole_profile_hide_the_same_frames() {
    let functions =
        named(&[(&["*Set<int>::add(int)", "work", "main"], 5), (&["*Set::add", "Set<char>::add(char)"], 1)]);
    let addresses = read("x profile: total 1\n1 @ 0x1011 0x9001\nMAPPED_LIBRARIES:\n1000-2000: /lib/a.so (@3000)\n");
    for (profile, text, expected) in [
        (&functions, "Set::add", "Set<char>::add(char) 1\nmain;work 5\n"),
        (&functions, "(int)", "Set<char>::add(char);Set::add 1\nmain;work 5\n"),
        (&addresses, "[a.so]", "0x9000 1\n"),
        (&addresses, "[unknown]", "a.so+0x3010 1\n"),
        (&addresses, "0x", "0x9000 1\n"),
    ] {
        assert_eq!(folded(profile, &ReportOptions::new().with_hidden(text)), expected, "{text}");
        let mut whole = profile.clone();
        whole.hide([text]);
        assert_eq!(folded(&whole, &ReportOptions::new()), expected, "{text}");
    }
}

#[test]
fn text_shows_everything_and_obeys_nothing() {
    let mut builder = ProfileBuilder::cpu(Duration::from_millis(10));
    builder.set_time(UNIX_EPOCH + Duration::from_secs(1_700_000_000), Duration::from_secs(2));
    builder.add_comment("two\nlines");
    let space = pprof_deck::AddressSpace::from_proc_maps("1000-2000 r-xp 3000 00:00 0 /opt/app").unwrap();
    let frames = [Frame::new("peek\x1b").with_file("a.rs").with_line(7).with_inlined(true), Frame::new("parse")];
    let labels = Labels::new([("thread", "io \"1\"\n")]).with_number("tid", 7, "");
    builder.add(Sample::from_segments(&[Segment::named(&frames)], &[1, 10]).labels(&labels)).unwrap();
    builder.add(Sample::new(&space, &[0x1011, 0x9001], &[2, 20]).kind(pprof_deck::StackKind::Logical)).unwrap();
    let mut text = Vec::new();
    report::write_text(&builder.take().resolve(&()), &mut text).unwrap();
    assert_golden("report.txt", &String::from_utf8(text).unwrap());
}
