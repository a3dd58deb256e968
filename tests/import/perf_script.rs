//! The text of `perf script` follows the rules of perf.data.

use crate::{bytes, listing, read, sample_types};
use pprof_deck::import::{self, ImportOptions};
use pprof_deck::{Counter, LabelValue, Profile};

/// A sample in `f`, called by `main`.
fn sample(thread: &str, period: u32, event: &str) -> String {
    format!("{thread} 1.000001: {period} {event}:\n\t10 f+0x4 (/app)\n\t20 main+0x4 (/app)\n\n")
}

fn default_total(profile: &Profile) -> i64 {
    profile.totals()[profile.default_sample_index()]
}

fn texts_of(profile: &Profile, key: &str) -> Vec<String> {
    let text = |value| if let Some(LabelValue::Text(text)) = value { String::from(text) } else { "-".into() };
    let mut texts = Vec::from_iter(profile.samples().map(|sample| text(sample.label(key))));
    texts.sort();
    texts
}

#[test]
fn sample_types_and_their_sums_do_not_depend_on_which_event_comes_first() {
    for (events, types, total) in [
        (
            ["cpu_atom/cycles/P", "cpu_core/cycles/P"],
            "cpu_atom/cycles/P/count cpu_core/cycles/P/count cycles_P/count",
            30,
        ),
        (["cpu-clock:k", "cpu-clock:u"], "cpu-clock_k/nanoseconds cpu-clock_u/nanoseconds cpu/nanoseconds", 30),
        (["cpu-clock", "task-clock"], "cpu/nanoseconds task-clock/nanoseconds", 10),
        (["context-switches", "cpu-clock/freq=99/"], "cpu/nanoseconds context-switches/count", 20),
        (["branch-misses", "cycles"], "cycles/count branch-misses/count", 20),
        (["offcpu-time", "page-faults"], "offcpu-time/nanoseconds page-faults/count", 10),
    ] {
        let [a, b] = [sample("app 7", 10, events[0]), sample("app 7", 20, events[1])];
        for profile in [read(format!("{a}{b}")), read(format!("{b}{a}"))] {
            assert_eq!((sample_types(&profile), default_total(&profile)), (format!("samples/count {types}"), total));
            assert_eq!(texts_of(&profile, "event"), events);
        }
    }
}

#[test]
fn the_header_gives_the_events_their_order_and_names() {
    let header = |names: &[&str]| {
        String::from_iter(names.iter().map(|name| format!("# event : name = {name}, , id = {{ 8 }}\n")))
    };
    let samples = sample("app 7", 10, "cycles") + &sample("app 7", 20, "instructions");
    let profile = read(header(&["faults", "instructions", "cycles", "dummy:HG"]) + &samples);
    assert_eq!(sample_types(&profile), "samples/count faults/count instructions/count cycles/count");
    assert_eq!(profile.period(), Some((("instructions", "count"), 20)));

    let nameless = "app 7 1.000001: 250\n\t10 f\n";
    for (names, types) in [(&["cpu-clock", "dummy:u"][..], "cpu/nanoseconds"), (&["cycles", "faults"], "period/count")]
    {
        let profile = read(header(names) + nameless);
        assert_eq!((sample_types(&profile), profile.totals()), (format!("samples/count {types}"), vec![1, 250]));
    }
}

#[test]
fn very_many_events_are_told_apart_by_their_labels() {
    let profile = read(String::from_iter((0..40).map(|event| sample("app 7", 1, &format!("syscalls:enter_{event}")))));
    assert_eq!((profile.totals(), profile.samples().len()), (vec![40], 40));
}

#[test]
fn a_threads_name_may_look_like_a_comment() {
    for name in ["# 2", "#", "## pool", "| x"] {
        for others in ["", "# captured on    : Fri Jan  1 05:51:37 2027\n# 2 results:\n"] {
            let profile = read(format!("{others}{}", sample(&format!("{name} 9"), 90, "cycles")));
            assert_eq!(
                (listing(&profile), texts_of(&profile, "thread")),
                (vec!["f main: [1, 90]".into()], vec![name.into()])
            );
        }
    }
    assert_eq!(read("app 7 cycles:\n 10 f\n# 2 results:\n# 2 8 cycles:\n 10 f\n").totals(), [2, 2]);
}

#[test]
fn a_process_has_the_name_that_its_first_thread_has_at_the_time() {
    let threads = ["early 7/8", "sh 7/7", "app 7/7", "late 7/9", "alone 3/4"];
    let profile = read(threads.map(|thread| sample(thread, 1, "cycles")).concat());
    assert_eq!(texts_of(&profile, "process"), ["alone", "app", "app", "sh", "sh"]);
}

#[test]
fn a_chain_at_a_limit_is_cut_and_inlined_calls_do_not_count_towards_that() {
    let (user, kernel) = ("\t10 f (/app)\n", "\tffffffff81000010 k ([kernel.kallsyms])\n");
    let inlined = "\t10 g (inlined)\n\t10 f (/app)\n";
    let limited = "# event : name = cycles, , id = { 8 }, sample_max_stack = 20\n";
    for (header, event, chains, cut) in [
        ("", "cycles", vec![user.repeat(127), user.repeat(126), kernel.repeat(7) + &user.repeat(120)], 2),
        ("", "cycles", vec![inlined.repeat(127), inlined.repeat(63) + user], 1),
        ("", "cycles", vec![user.repeat(127), user.repeat(303)], 0),
        ("", "cycles", vec![user.repeat(127), user.repeat(1024)], 1),
        ("", "cycles", vec![kernel.repeat(7) + &user.repeat(127), kernel.repeat(7) + &user.repeat(120)], 1),
        ("", "offcpu-time", vec![user.repeat(32), user.repeat(31)], 1),
        (limited, "cycles", vec![user.repeat(20), user.repeat(19)], 1),
    ] {
        let samples = String::from_iter(chains.iter().map(|chain| format!("app 7 1.5: 1 {event}:\n{chain}\n")));
        let profile = read(format!("{header}{samples}"));
        let marked = listing(&profile).iter().filter(|row| row.contains(" [truncated]: ")).count() as u64;
        assert_eq!((marked, profile.diagnostics().count(Counter::Truncated)), (cut, cut), "{samples}");
        assert_eq!(profile.diagnostics().notes().any(|note| note.contains("for deeper ones")), cut > 0);
    }
}

#[test]
fn pid_and_tid_have_the_unit_that_they_have_in_perf_data() {
    let profile = read(sample("app 7/0", 1, "cycles"));
    let labels = ["pid", "tid"].map(|key| profile.samples().next().unwrap().label(key));
    assert_eq!(labels, [7, 0].map(|id| Some(LabelValue::Number(id, "count"))));
}

#[test]
fn a_frame_is_inlined_only_into_one_at_its_address() {
    for (chain, expected) in [
        ("10 f (inlined)\n10 g (/app)\n20 main (/app)", &["f g", "main"][..]),
        ("10 work (inlined)\n20 main (/app)", &["work", "main"]),
        ("10 f (inlined)\n10 work (inlined)\n20 g (inlined)\n20 main (/app)", &["f work", "g main"]),
        ("10 work\n  k.c:4 (inlined)\n20 main (/app)\n  k.c:7", &["work", "main"]),
        ("10 work (inlined)\nffffffffffffffff [unknown] ([unknown])", &["work", "[truncated]"]),
    ] {
        let profile = read(format!("app 7 1.5: 1 cycles:\n{chain}\n"));
        let locations = profile.samples().next().unwrap().locations();
        let names = locations.map(|at| Vec::from_iter(at.frames().map(|frame| frame.name())).join(" "));
        assert_eq!(Vec::from_iter(names), expected);
    }
}

#[test]
fn a_stack_that_goes_on_past_its_copy_is_cut_and_is_no_junk() {
    let cut = "app 7 1.5: 1 cycles:\n\t10 f (/app)\n\tffffffffffffffff [unknown] ([unknown])\n\n";
    let header = |size| format!("# event : name = cycles, , id = {{ 8 }}, sample_stack_user = {size}\n");
    for (header, advice) in [
        (String::new(), "copy; record with `perf record --call-graph dwarf,65528`"),
        (header(1024), "copy of 1024 bytes; record with `perf record --call-graph dwarf,65528`"),
        (header(65528), "copy of 65528 bytes; it can copy no more"),
    ] {
        let profile = read(header + &cut.repeat(9) + &sample("app 7", 1, "cycles"));
        assert_eq!(listing(&profile).iter().filter(|row| row.starts_with("f [truncated]: [9, 9]")).count(), 1);
        let counts = [Counter::Truncated, Counter::ShortStackCopy].map(|counter| profile.diagnostics().count(counter));
        let notes = Vec::from_iter(profile.diagnostics().notes());
        assert_eq!((counts, notes.len()), ([9, 9], 1), "{notes:?}");
        assert!(notes[0].starts_with(&format!("90% of the stacks go on past perf's {advice}")), "{notes:?}");
    }
}

#[test]
#[cfg(feature = "native")]
fn mangled_names_are_demangled_in_every_input_that_has_names() {
    for (symbol, name) in [
        ("_ZN4shop5totalEl", "shop::total(long)"),
        ("__ZN4shop5totalEl", "shop::total(long)"),
        ("_ZN4shop5totalEl@plt", "shop::total(long)@plt"),
        ("app`_ZN4shop5totalEl", "app`shop::total(long)"),
        ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
        ("_RNvCs1_4shop5total", "shop::total"),
        ("libfoo.so!_ZN3foo3bazEv", "libfoo.so!foo::baz()"),
        ("?run@Foo@@QEAAXXZ", "Foo::run"),
        ("app.exe!?run@Foo@@QEAAXXZ", "app.exe!Foo::run"),
        ("Foo::operator!=", "Foo::operator!="),
        ("?unknown?", "?unknown?"),
        ("_Zebra", "_Zebra"),
        ("_Run", "_Run"),
        ("__GI_write", "__GI_write"),
    ] {
        for input in [
            format!("app 7 1.5: 1 cycles:\n 10 {symbol}+0x4 (/app)\n").into_bytes(),
            format!("{symbol} 1\n").into(),
            format!("--- symbol\n0x10 {symbol}\n---\n--- heap\nx profile: total 1\n1 @ 0x11\n").into(),
            bytes(&crate::named(&[(&[symbol], 1)])),
        ] {
            // What is written reads back the same.
            let profile = read(bytes(&read(&input)));
            let frame = profile.samples().next().unwrap().frames().next().unwrap();
            assert_eq!((frame.name(), frame.system_name()), (name, symbol));
        }
    }
}

#[test]
fn any_number_of_threads_gives_the_same_profile_and_blames_the_same_line() {
    // Each sample has a new frame, and one is longer than a chunk.
    let padding = " ".repeat(900);
    let mut samples = Vec::from_iter((0..3000).map(|number| {
        let (thread, event) =
            (["app 7/7", "# 2 7/8", "sh 7/7"][number / 50 % 3], ["cycles", "faults"][number / 1100 % 2]);
        let frames = format!("\t10 f{} (inlined)\n\t10 g (/lib{}.so)\n  g.c:7\n", number % 700, number / 400);
        format!("{thread} 1.{number:06}: {number} {event}:{padding}\n{frames}\t20 main (/app)\n\n")
    }));
    samples[1500] += &format!("\t30 deep{padding}(/app)\n").repeat(700);
    let read = |text: &str, threads| {
        let options = ImportOptions::new().with_threads(threads).with_timeline(true);
        let profile = import::read(text.as_bytes(), &options).map_err(|error| error.to_string())?.resolve(&());
        let times = Vec::from_iter(profile.samples().flat_map(|sample| sample.occurrences()).map(|each| each.time()));
        Ok::<_, String>((bytes(&profile), times, profile.diagnostics().to_string()))
    };
    let whole = samples.concat();
    (samples[2000], samples[2900]) = ("junk\n".into(), "more junk\n".into());
    let bad_line = samples[..2000].concat().lines().count() + 1;
    for (text, said) in [
        (whole.clone(), "no addresses"),
        (whole[..whole.len() - 5].replace('\n', "\r"), "cut short"),
        (samples.concat().replace('\n', "\r\n"), &format!("line {bad_line}: \"junk\"")),
    ] {
        let expected = read(&text, 1);
        assert!(expected.as_ref().map_or_else(|error| error, |read| &read.2).contains(said), "{said}");
        assert!([2, 5].into_iter().all(|threads| read(&text, threads) == expected), "{said}");
    }
}
