//! Inputs that bring their own names: folded stacks, `perf script`, and symbol lists.

use crate::{cpu_profile, listing, read, sample_types};
use pprof_deck::LabelValue;
use pprof_deck::report::{Report, ReportOptions};

#[test]
fn folded_stacks_keep_their_names_marks_and_counts() {
    for (text, expected) in [
        ("a;b 1\na;b 2\na 4\n", &["a: [4]", "b a: [3]"][..]),
        ("main 5", &["main: [5]"]),
        ("a;f(int, char) 2 7\nb 1\n", &["b: [1]", "f(int, char) 2 a: [7]"]),
        ("a;b_[i];c_[i];d 1\n", &["d c<-b<-a: [1]"]),
        ("a;b -3\n 2\n", &["[no stack]: [2]", "b a: [-3]"]),
        ("a;b 6.\na;c 1.00\na;d 1.5e+03\n", &["b a: [6]", "c a: [1]", "d a: [1500]"]),
        ("a_[0];b_[0] 1\na_[0];b_[1] 2\na_[1];b_[j] 4\n", &["b a: [7]"]),
        ("#<Class:A>;b 1\n# run 2\n", &["b #<Class:A>: [1]"]),
        ("a;<[[u8; 4]; N]>::f; b 1\n", &[" b <[[u8; 4]; N]>::f a: [1]"]),
        ("<module>;{closure} 1\n", &["{closure} <module>: [1]"]),
    ] {
        assert_eq!(listing(&read(text)), expected, "{text}");
    }
    let profile = read("java;run_[j];sys_read_[k] 1\n");
    let modules = profile.samples().next().unwrap().locations().map(|at| at.mapping().map(|module| module.path()));
    assert_eq!(modules.collect::<Vec<_>>(), [Some("[kernel.kallsyms]"), Some("[jit]"), None]);
}

#[test]
fn fractions_in_folded_stacks_keep_their_weight() {
    for (text, unit, expected) in [
        ("a;b 0.3\na;c 0.1\n".repeat(100), "millionths", &["b a: [30000000]", "c a: [10000000]"][..]),
        (
            "a;b .25\na;c -1.5\na;d 1e-05\na 2\n".into(),
            "millionths",
            &["a: [2000000]", "b a: [250000]", "c a: [-1500000]", "d a: [10]"],
        ),
        ("a;b 4e-7\na;c 4e-7\na;d 4e-7\n".into(), "millionths", &["c a: [1]"]),
        ("a;b 0.5\na;b 0.5\na;c 9000000000000000001\n".into(), "count", &["b a: [1]", "c a: [9000000000000000001]"]),
        ("Profile of release 1.5\na;b 2\n".into(), "count", &["b a: [2]"]),
    ] {
        let profile = read(&text);
        assert_eq!(listing(&profile), expected, "{text}");
        assert_eq!(sample_types(&profile), format!("samples/{unit}"), "{text}");
    }
}

#[test]
fn a_title_or_a_footer_is_no_folded_stack() {
    let body = "main;parse 10\nmain;render 20\n";
    for (above, below) in [
        ("CPU, May 2025\n", ""),
        ("Recorded 3 May 2025\n", ""),
        ("Host web 12\n\n", ""),
        ("Run 2\n-------------\n", ""),
        ("web 12\nDuration: 60\n", ""),
        ("", "total 30\n"),
        ("", "Total samples: 30"),
        ("", "\nHost web 12\n"),
        ("", "-----\nRun 2\n"),
        ("", "End of the report"),
        ("Page 1 of 2\n", "Elapsed = 1.5\nDone.\n"),
    ] {
        let profile = read(format!("{above}{body}{below}"));
        assert_eq!(listing(&profile), listing(&read(body)), "{above}{below}");
        assert!(profile.diagnostics().notes().any(|note| note.starts_with("skipped")), "{above}{below}");
    }
}

#[test]
fn a_folded_stack_of_one_frame_is_no_title() {
    let many = (0..40).map(|number| format!("GC thread#{number} 1\n")).collect::<String>();
    for (text, total) in [
        ("GC task 5\na;b 1\n", 6),
        ("GC task 5\n\na;b 1\n\na 2\n", 8),
        ("Top of loop 5\n\nTop of loop;b 1\n", 6),
        ("idle 5\n\na;b 1\ntotal 3\n", 9),
        ("f(int, char) 5\na;b 1\n\nrun (a.py:2) 2\nblock in f - a.rb:3 1\n", 9),
        ("a;b 1\nPage of text 2\na;c 4\n", 7),
        ("Total: 1\nUser: 2\n", 3),
        (&format!("{many}a;b 1\n{many}"), 81),
    ] {
        assert_eq!(read(text).totals(), [total], "{text}");
    }
}

#[test]
fn a_command_line_from_py_spy_is_one_frame_whatever_it_holds() {
    let command = "process 6:\"python -c import b; x = \"y\"; z = 1\n# a comment 2\nb.run()\"";
    let text =
        format!("process 5:\"sh\";{command};run (b.py:4) 40\nprocess 5:\"sh\";{command} 2\nprocess 5:\"sh\" 1\n");
    let shell = "process 5:\"sh\"";
    let expected =
        [format!("{shell}: [1]"), format!("{command} {shell}: [2]"), format!("run (b.py:4) {command} {shell}: [40]")];
    assert_eq!(listing(&read(&text)), expected);
    assert_eq!(listing(&read(text.replace('\n', "\r\n"))), expected);
}

#[test]
fn our_own_folded_output_reads_back() {
    for text in ["main;#_x;inlined_[i] 7\nmain;thread_1 9\n", "main 100\nmain;a 0.25\nmain;b -0.000001\n"] {
        let mut out = Vec::new();
        Report::new(&read(text), &ReportOptions::new().with_inline_marks(true))
            .unwrap()
            .write_folded(&mut out)
            .unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), text);
    }
}

#[test]
fn a_folded_stack_that_is_longer_than_the_first_read_stays_whole() {
    let profile = read(format!("{}leaf 3\n", "deep;".repeat(100_000)));
    assert_eq!(profile.samples().next().unwrap().frames().count(), 100_001);
}

#[test]
fn each_shape_of_perf_script_gives_its_stacks() {
    for (text, types, expected) in [
        (
            "cc1 7 1.5: 250 cpu-clock:u:\n\t10 f+0x1 (inlined)\n\t10 g(int)+0x1 (/a (deleted))\n\t20 [unknown] (/b.so)\n",
            "samples/count cpu/nanoseconds",
            &["f<-g(int) [b.so]: [1, 250]"][..],
        ),
        (
            "  Worker 1 7/8 [003] 1.5: 10 cycles:P: ff f+0x1 (/a)\n dd 9 [003] 1.6: 20 instructions: ff g (/a)\n",
            "samples/count cycles_P/count instructions/count",
            &["f: [1, 10, 0]", "g: [1, 0, 20]"],
        ),
        (
            "app 7 cycles:\n 10 f\n 20 main\n\napp 7 cycles:\n",
            "samples/count cycles/count",
            &["[no stack]: [1, 1]", "f main: [1, 1]"],
        ),
        (
            "sh 7 [0] 1.5: sched:sched_switch: prev_comm=sh ==> next_pid=0\n ff schedule ([kernel.kallsyms])\n",
            "samples/count sched_sched_switch/count",
            &["schedule: [1, 1]"],
        ),
        // Threads named "", "#hash" and "a 1", and -F +misc.
        (
            " 7 1.5: 2 cycles:\n 10 f\n#hash 8 1.6: 3 cycles:\n 10 f\na 1 9 [001] U 1.7: 4 cycles:\n 10 g\n",
            "samples/count cycles/count",
            &["f: [2, 5]", "g: [1, 4]"],
        ),
        ("worker 1 12890 cycles:\n 10 f\n", "samples/count cycles/count", &["f: [1, 1]"]),
        ("worker 1 12890         25 cycles:\n 10 f\n", "samples/count cycles/count", &["f: [1, 25]"]),
        ("Run 2 results:\napp 1.500000: cycles:\n 10 a 1 b:\n", "samples/count cycles/count", &["a 1 b:: [1, 1]"]),
        ("app 7 1.500000:            401136 f (/a)\n", "samples/count", &["f: [1]"]),
        (
            "app 7 1.5: 1 faults:     7f0000000010 data (/b)           401136 f+0x1 (/a) insn: 48 01\n|7 x++;\n",
            "samples/count faults/count",
            &["f: [1, 1]"],
        ),
        ("app 7 1.5:\n 10 f (/a)\n ABI:2    AX:0x1\n 0x10/0x20/P/-/-/0\n", "samples/count", &["f: [1]"]),
        (":-1 -1 1.5:\n 10 [unknown] ([unknown])\n", "samples/count", &["[unknown]: [1]"]),
    ] {
        let profile = read(text);
        assert_eq!(
            (&*sample_types(&profile), listing(&profile)),
            (types, expected.iter().map(|&s| s.into()).collect())
        );
    }
}

#[test]
fn perf_script_gives_labels_lines_modules_and_the_span() {
    let profile = read(
        "my app 7/8 1.500: 5 cycles:\n 10 f (/a)\n  f.c:12\n\nmy app 7/8 3.750: 5 cycles:\n 10 f (/a)\n  f.c:12\n",
    );
    let sample = profile.samples().next().unwrap();
    let (frame, module) = (sample.frames().next().unwrap(), sample.locations().next().unwrap().mapping().unwrap());
    assert_eq!((sample.values(), frame.file(), frame.line(), module.path()), (&[2, 10][..], "f.c", 12, "/a"));
    assert_eq!(sample.label("process"), Some(LabelValue::Text("my app")));
    assert!(matches!(
        (sample.label("pid"), sample.label("tid")),
        (Some(LabelValue::Number(7, _)), Some(LabelValue::Number(8, _)))
    ));
    assert_eq!(profile.duration().as_millis(), 2250);
}

#[test]
fn perf_script_without_frame_pointers_gets_a_note() {
    let (kernel, junk) = (" ffffffff81000010 [unknown] ([unknown])\n", " 7 [unknown] ([unknown])\n");
    for (chain, is_broken) in [
        (format!("\n 10 f (/a)\n{junk}"), true),
        (format!("\n{kernel} 10 f (/a)\n"), true),
        (format!("\n{kernel}{kernel} 10 f (/a)\n 20 g (/a)\n 30 main (/a)\n{junk}"), false),
        (format!("\n{kernel}"), false),
        (" 10 f (/a)\n".into(), false),
    ] {
        let profile = read(format!("app 7 1.5: 1 cycles:{chain}").repeat(5));
        let has_note = profile.diagnostics().notes().any(|note| note.starts_with("frame pointers are missing: 100%"));
        assert_eq!(has_note, is_broken, "{chain}");
    }
}

#[test]
fn a_symbol_list_names_the_profile_under_it() {
    let list = "--- symbol\nbinary=/opt/app\n0x0000000000000100 A::operator--(int)<00000000000000f0>--step\n\
        0x00000000000001ff main\n0x0000000000000200 next_function\n0x300 ??\n---\n";
    let leaf = "step<-A::operator--(int)";
    let jemalloc =
        "--- heap\nheap_v2/1\n t*: 2: 64 [0: 0]\n@ 0x100 0x200 0x301\n t*: 2: 64 [0: 0]\nMAPPED_LIBRARIES:\n";
    let remote = [b"--- profile\n", &cpu_profile(&[&[5, 2, 0x100, 0x200], &[1, 1, 0x200]])[..]].concat();
    let words = [0u64, 3, 0, 1, 0, 5, 2, 0x100, 0x1ff];
    let local = [&b"--- profile\n"[..], words.map(u64::to_le_bytes).as_flattened()].concat();
    for (profile, expected) in [
        (jemalloc.as_bytes(), vec![format!("{leaf} main 0x300: [2, 64]")]),
        (&remote, vec!["next_function: [1, 10000000]".into(), format!("{leaf} main: [5, 50000000]")]),
        (&local, vec![format!("{leaf} main: [5]")]),
    ] {
        assert_eq!(listing(&read([list.as_bytes(), profile].concat())), expected);
    }
}

#[test]
fn tcmalloc_hides_its_entry_points_but_not_a_function_that_starts_like_them() {
    let list = "--- symbol\n0x10 tc_newarray_nothrow\n0x20 tc_classify\n0x30 main\n---\n--- heap\n";
    let profile = read(format!("{list}heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x11 0x21 0x31\n"));
    let mut out = Vec::new();
    Report::new(&profile, &ReportOptions::new()).unwrap().write_folded(&mut out).unwrap();
    assert_eq!(String::from_utf8(out).unwrap(), "main;tc_classify 8\n");
}

#[test]
#[cfg(feature = "merge")]
fn whole_counts_become_millionths_where_they_meet_fractions() {
    use pprof_deck::Profile;
    let (whole, half) = (read("main;a 2\n"), read("main;a 0.5\n"));
    let mut matched = read("main;a 2\n");
    matched.match_units(&half);
    for (result, total) in [
        (Profile::merge([&whole, &half, &whole]), 4_500_000),
        (Profile::merge([&half, &whole]), 2_500_000),
        (Profile::diff(&whole, &half), -1_500_000),
        (Profile::diff(&half, &whole), 1_500_000),
        (Profile::delta(&whole, &half, &["samples"]), -1_500_000),
        (Profile::delta(&half, &whole, &["samples"]), 1_500_000),
        (Ok(matched), 2_000_000),
    ] {
        let profile = result.unwrap();
        assert_eq!((&*sample_types(&profile), profile.totals()), ("samples/millionths", vec![total]));
    }
}
