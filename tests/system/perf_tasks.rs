//! Folders, off-CPU time, jitdump files and missing frame pointers, on fresh recordings.

use crate::lab::{Lab, names};
use crate::pipe::Field::Word;
use crate::pipe::{Attr, CPU_CLOCK, IN_USER, Pipe, USER, USUAL_FIELDS};
use crate::{count_by, label};
use std::collections::BTreeMap;

fn lab(flags: &str) -> Lab {
    Lab::with(&format!(r#"cc {flags} "$SOURCES/tasks.c" -o tasks"#))
}

#[test]
#[ignore = "needs perf, cc and root"]
fn the_folder_of_perf_record_threads_equals_perf_script() {
    let lab = lab("-O1");
    for options in ["", "-z"] {
        lab.shell("rm -rf perf.data");
        lab.record(&format!(
            "-e cpu-clock -m 8M --threads {options} bash -c 'for _ in 1 2 3; do ./tasks & ./tasks; wait; done'"
        ));
        let mut expected = BTreeMap::new();
        for line in lab.shell("perf script -i perf.data -F comm,tid").lines() {
            *expected.entry(Vec::from_iter(line.split_whitespace()).join(" ")).or_default() += 1;
        }
        let (profile, said) = lab.convert("perf.data");
        assert_eq!(
            count_by(&profile, |sample| format!("{} {}", label(sample, "thread"), label(sample, "tid"))),
            expected
        );
        assert!(count_by(&profile, names)["hot"] * 2 > profile.totals()[0] && !said.contains("later than"), "{said}");
    }
    for (input, expected) in
        [("perf.data/data", "name that folder"), ("perf.data", "data.0: "), (".", "no file named data")]
    {
        let output = lab.command(&format!(r#"rm -f perf.data/data.0; "$DECK" top {input}"#)).output().unwrap();
        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(expected),
            "{output:?}"
        );
    }
}

#[test]
#[ignore = "needs perf, cc and root"]
fn a_program_that_sleeps_for_550_ms_shows_that_where_it_slept() {
    let lab = lab("-O1");
    for event in ["context-switches/period=1/", "sched:sched_switch"] {
        let options = format!("-e cpu-clock/freq=99/ -e {event} --switch-events --call-graph dwarf");
        // A busy machine is slow to run a thread again, so the program measures its sleep too.
        let slept: i64 = lab.record(&format!("{options} ./tasks sleep")).parse().unwrap();
        let (profile, said) = lab.convert("perf.data");
        let column = profile.sample_types().position(|column| column == ("off_cpu", "nanoseconds")).unwrap();
        let milliseconds = |function: &str| {
            let own = profile.samples().filter(|sample| names(sample).contains(function));
            own.map(|sample| sample.values()[column]).sum::<i64>() / 1_000_000
        };
        let found = ["long_nap main", "short_nap main", "hot"].map(milliseconds);
        assert!(
            matches!(found, [(395..), (145..), 0]) && found[0] + found[1] <= slept + 1,
            "{event}: {found:?} {said}"
        );
        assert!(profile.duration().as_millis() >= 550 && profile.default_sample_index() == 1);
    }
}

#[test]
#[ignore = "needs perf, cc and root"]
fn a_jit_function_at_a_reused_address_has_the_name_of_its_time() {
    let lab = lab("-O1");
    let shares = |input: &str| {
        let (profile, said) = lab.convert(input);
        let counts = count_by(&profile, names);
        (["earlier", "renewed"].map(|name| 100 * counts.get(name).unwrap_or(&0) / profile.totals()[0]), said)
    };
    lab.record("-e cpu-clock:u -k mono ./tasks jit");
    lab.shell(r#"umask 077; perf --buildid-dir "$PWD/.debug" inject --jit -i perf.data -o injected.data"#);
    lab.shell(r#""$DECK" convert perf.data --no-symbolize -o later.pb.gz"#);
    let live = "- < <(perf record -q -N --no-bpf-event -e cpu-clock:u -k mono -m 1 -o - ./tasks jit)";
    for input in ["perf.data", "later.pb.gz", "injected.data", live] {
        let (found, said) = shares(input);
        assert!(matches!(found, [20..=70, 20..=70]), "{input}: {found:?} {said}");
    }
    lab.record("-e cpu-clock:u ./tasks jit");
    let (found, said) = shares("perf.data");
    assert!(found == [0, 0] && said.contains("-k mono"), "{found:?} {said}");
}

#[test]
#[ignore = "needs perf, cc and root"]
fn the_summary_says_that_frame_pointers_are_missing_only_if_they_are() {
    for (flags, expected) in [("-O2 -fomit-frame-pointer", true), ("-O0 -fno-omit-frame-pointer", false)] {
        let lab = lab(flags);
        lab.record("-e cpu-clock:u -g ./tasks");
        let (_, said) = lab.convert("perf.data");
        assert_eq!(
            said.contains("frame pointers are missing") && said.contains("--call-graph dwarf"),
            expected,
            "{said}"
        );
    }
}

#[test]
#[ignore = "needs a compiler for AArch64"]
fn on_aarch64_a_leaf_without_a_frame_gets_its_caller_from_the_link_register() {
    let source = "volatile int s; __attribute__((noinline)) void leaf(void) { s++; } \
                  __attribute__((noinline)) void middle(void) { leaf(); s++; } void outer(void) { middle(); s++; }";
    let lab =
        Lab::with(&format!("echo '{source}' | aarch64-linux-gnu-gcc -x c -O1 -nostdlib -static -Wl,-e,outer - -o app"));
    let address = |script: &str| {
        u64::from_str_radix(&lab.shell(&format!("aarch64-linux-gnu-objdump -d app | awk '{script}'")), 16).unwrap()
    };
    let leaf = address("/<leaf>:/ { printf $1 }");
    let [in_middle, in_outer] = ["leaf", "middle"]
        .map(|callee| address(&format!("/bl.*<{callee}>/ {{ printf substr($1, 1, length($1) - 1) }}")) + 4);

    let mut pipe = Pipe::new(&[Attr { fields: USUAL_FIELDS | 1 << 12, registers: 1 << 30, ..CPU_CLOCK }]);
    pipe.feature(6, "aarch64");
    pipe.mmap(1, USER, 0x40_0000..0x40_1000, 0, lab.0.path().join("app").to_str().unwrap());
    // After its call, `middle` has its own address in the link register.
    for ip in [leaf, in_middle] {
        pipe.sample_with(2, USER, ip, [3, IN_USER, ip, in_outer, 2, in_middle].map(Word));
    }
    std::fs::write(lab.0.path().join("perf.data"), &pipe.bytes).unwrap();
    let expected = [("leaf middle outer".into(), 1), ("middle outer".into(), 1)];
    assert_eq!(count_by(&lab.convert("perf.data").0, names), expected.into());
}
