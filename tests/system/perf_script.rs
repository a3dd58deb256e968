//! The command on fresh recordings, against `perf script`.

use crate::lab::{Lab, names};
use crate::{count_by, label};
use pprof_deck::{Counter, Profile};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The event, thread name, `pid/tid` and leaf function.
type Key = [String; 4];

impl Lab {
    /// With two builds of work.c, as programs and as libraries.
    fn new() -> Self {
        let build = r#"cc -O0 -g -DSPIN=spin_$name -pthread "$SOURCES/work.c""#;
        Self::with(&format!("for name in alpha beta; do {build} -o $name; {build} -shared -fPIC -o $name.so; done"))
    }

    /// Checks the samples and the summed periods for each [`Key`]. Returns the profile and its keys.
    fn compare(&self, arguments: &str) -> (Profile, BTreeSet<Key>) {
        // Of several names for one address, perf and we may choose differently. So a kernel function is known by its
        // address, and a function of the system's libraries by its file.
        let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap();
        let kernel = kallsyms.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let kernel = HashMap::<_, _>::from_iter(kernel.map(|fields| (fields[2], fields[0])));
        let leaf = |function: &str, file: &str| match file.rsplit('/').next().unwrap() {
            file if file.starts_with("[kernel") => format!("kernel {}", kernel.get(function).unwrap_or(&function)),
            _ if function.starts_with("spin_") || function == "jitted" => function.to_owned(),
            file => file.to_owned(),
        };

        let (profile, _) = self.convert(arguments);
        let several = profile.sample_types().len() > 2;
        let mut expected = BTreeMap::<Key, [i64; 2]>::new();
        for line in self.shell("perf script -i perf.data -G -F comm,pid,tid,period,event,ip,sym,dso").lines() {
            let [thread, ids, period, event, _, function, file] = Vec::from_iter(line.split_whitespace())[..] else {
                panic!("{line}");
            };
            let event = if several { event.trim_end_matches(':') } else { "-" };
            let key = [event.into(), thread.into(), ids.into(), leaf(function, &file[1..file.len() - 1])];
            let sums = expected.entry(key).or_default();
            *sums = [sums[0] + 1, sums[1] + period.parse::<i64>().unwrap()];
        }
        let mut found = BTreeMap::<Key, [i64; 2]>::new();
        for sample in profile.samples().filter(|sample| sample.label("pid").is_some()) {
            let at = sample.locations().next().unwrap();
            let function = at.frames().next_back().map_or("[unknown]", |frame| frame.name());
            let leaf = leaf(function, at.mapping().map_or("[unknown]", |mapping| mapping.path()));
            let ids = format!("{}/{}", label(&sample, "pid"), label(&sample, "tid"));
            let sums = found.entry([label(&sample, "event"), label(&sample, "thread"), ids, leaf]).or_default();
            *sums = [sums[0] + sample.values()[0], sums[1] + sample.values()[1..].iter().sum::<i64>()];
        }
        let differences = |a: &BTreeMap<Key, _>, b: &BTreeMap<Key, _>| {
            Vec::from_iter(a.iter().filter(|(key, sums)| b.get(*key) != Some(*sums)).map(|entry| format!("{entry:?}")))
        };
        assert_eq!(differences(&found, &expected), differences(&expected, &found), "ours, then perf's");
        (profile, found.into_keys().collect())
    }
}

fn has_leaves(keys: &BTreeSet<Key>, leaves: &[&str]) -> bool {
    leaves.iter().all(|leaf| keys.iter().any(|key| key[3].starts_with(leaf)))
}

#[test]
#[ignore = "needs perf, cc and root"]
fn threads_forks_execs_and_kernel_frames_equal_perf_script_however_it_was_recorded() {
    let lab = Lab::new();
    for options in ["-g", "-g -z --buildid-mmap -d -k monotonic", "-c 300000 --no-buildid"] {
        lab.record(&format!("-e cpu-clock {options} ./alpha exec ./beta"));
        let (profile, keys) = lab.compare("perf.data");
        assert!(has_leaves(&keys, &["spin_alpha", "spin_beta", "kernel ffff"]), "{options}: {keys:?}");
        let joined = |stack: &String| stack.contains("vfs_read") && stack.contains("__libc_start");
        assert_eq!(count_by(&profile, names).keys().any(joined), options.contains("-g"), "{options}");
        assert!(profile.start_time().unwrap().elapsed().unwrap() < std::time::Duration::from_secs(600), "{options}");

        let id = lab.shell("readelf -n beta | awk '/Build ID/ { printf $3 }'");
        let program = profile.mappings().find(|mapping| mapping.path().ends_with("/beta")).unwrap();
        assert_eq!(program.build_id(), (!options.contains("--no-buildid")).then_some(&*id), "{options}");
    }
    lab.shell("perf record -q -N --no-bpf-event -e cpu-clock -g -o - ./alpha >perf.data");
    lab.compare("- <perf.data");
}

#[test]
#[ignore = "needs perf, cc and root"]
fn reused_pids_and_tids_equal_perf_script() {
    let lab = Lab::new();
    // This shell is in a pid namespace of its own. Each program takes three ids.
    let script = "for run in 99:alpha 99:beta 100:alpha 98:beta; do echo ${run%:*} >/proc/sys/kernel/ns_last_pid; ./${run#*:}; done";
    lab.shell(&format!(
        "unshare -pf --mount-proc perf record -q -N --no-bpf-event -o perf.data -e cpu-clock -g bash -c '{script}'"
    ));
    let (profile, keys) = lab.compare("perf.data");
    for (ids, leaf) in
        [("100/101", "spin_alpha"), ("100/101", "spin_beta"), ("101/102", "spin_alpha"), ("101/101", "spin_beta")]
    {
        assert!(keys.iter().any(|key| key[2] == ids && key[3] == leaf), "{ids} {leaf}: {keys:?}");
    }
    let spins = count_by(&profile, |sample| (label(sample, "process"), names(sample)));
    assert!(
        spins
            .keys()
            .all(|(process, stack)| !stack.starts_with("spin_") || stack.starts_with(&format!("spin_{process}")))
    );

    let (only, said) = lab.convert("perf.data --pid 100 --verbose");
    let by_pid = |profile| count_by(profile, |sample| label(sample, "pid"));
    assert_eq!(by_pid(&only), [("100".into(), by_pid(&profile)["100"])].into());
    assert!(
        said.contains(" 100  alpha\n") && said.contains(" 100  beta\n") && said.contains("(not selected)"),
        "{said}"
    );
    let absent = lab.command("\"$DECK\" convert perf.data --pid 7777 -o absent.pb.gz").output().unwrap();
    assert_eq!((absent.status.code(), lab.0.path().join("absent.pb.gz").exists()), (Some(1), false));
}

#[test]
#[ignore = "needs perf, cc and root"]
fn libraries_at_one_address_and_jit_code_equal_perf_script() {
    let lab = Lab::new();
    lab.record("-e cpu-clock -g ./alpha load ./alpha.so ./beta.so ./alpha.so");
    assert!(has_leaves(&lab.compare("perf.data").1, &["spin_alpha", "spin_beta"]));
    let _map = tempfile::TempPath::try_from_path(lab.record("-e cpu-clock -g ./alpha jit")).unwrap();
    // The process has ended, but the recording has its start.
    let (profile, said) = lab.convert("perf.data");
    assert!(
        count_by(&profile, names).keys().any(|stack| stack.starts_with("jitted")) && !said.contains("warning"),
        "{said}"
    );
    lab.shell("\"$DECK\" convert perf.data --no-symbolize -o later.pb.gz");
    assert!(has_leaves(&lab.compare("later.pb.gz").1, &["jitted"]));
}

#[test]
#[ignore = "needs perf, cc and root"]
fn several_events_equal_perf_script() {
    let lab = Lab::new();
    for events in ["-e cpu-clock -e page-faults/period=3/", "-e '{cpu-clock,page-faults}:S' --no-inherit"] {
        lab.record(&format!("{events} -g ./alpha"));
        let (profile, keys) = lab.compare("perf.data");
        assert_eq!(BTreeSet::from_iter(keys.iter().map(|key| &key[0])).len(), 2, "{keys:?}");
        assert_eq!((profile.sample_types().len(), profile.default_sample_index()), (3, 1));
        assert!(profile.samples().all(|sample| (sample.values()[1] > 0) == (label(&sample, "event") == "cpu-clock")));
    }
}

#[test]
#[ignore = "needs perf, cc and root"]
fn a_compressed_recording_of_many_rounds_stays_in_order() {
    let lab = Lab::new();
    lab.record("-e cpu-clock -g -z -F 20000 bash -c 'for _ in {1..12}; do ./alpha & ./beta; wait; done'");
    let (profile, said) = lab.convert("perf.data --no-symbolize");
    let mut expected = BTreeMap::new();
    for line in lab.shell("perf script -i perf.data -G -F comm,tid").lines() {
        *expected.entry(Vec::from_iter(line.split_whitespace()).join(" ")).or_default() += 1;
    }
    let mut found = count_by(&profile, |sample| format!("{} {}", label(sample, "thread"), label(sample, "tid")));
    // A busy machine may keep perf from its buffers. Then names are lost too, and only the total can be compared.
    match found.remove("- -") {
        Some(_) => assert_eq!(found.values().sum::<i64>(), expected.values().sum::<i64>()),
        None => assert_eq!(found, expected, "{said}"),
    }
}

#[test]
#[ignore = "needs perf, cc and root"]
fn lost_records_are_in_the_profile() {
    let lab = Lab::new();
    // The program stops its own perf, so that the buffer of two pages runs over. It stays on one CPU, since each CPU
    // has a buffer, and the kernel tells of a loss only with the next record that fits in that buffer.
    let cpu = lab.shell("awk '{ printf $39 }' /proc/self/stat");
    let script = "kill -STOP $PPID; ./alpha; kill -CONT $PPID; sleep 0.2; ./beta";
    lab.record(&format!("-e cpu-clock -g -m 2 -F 20000 taskset -c {cpu} bash -c '{script}'"));
    let reported =
        lab.shell("perf script -i perf.data --show-lost-events -F tid | awk '/_LOST / { n += $NF } END { print n }'");
    let raw = pprof_deck::import::open(lab.0.path().join("perf.data"), &Default::default()).unwrap();
    let summary = raw.summary().unwrap().clone();
    let reported: u64 = reported.trim().parse().unwrap();
    let total = lab.shell("perf report -i perf.data --stats | awk '/LOST_SAMPLES/ { n = $3 } END { print n + 0 }'");
    assert!(
        reported > 0 && summary.lost() == reported.max(total.trim().parse().unwrap()),
        "{reported} {total} {summary}"
    );
    let profile = raw.resolve(&());
    assert_eq!(count_by(&profile, names)["[lost samples]"] as u64, profile.diagnostics().count(Counter::Lost));
}

#[test]
#[ignore = "needs perf, cc and root"]
fn the_text_of_a_recording_gives_its_types_sums_labels_and_cut_stacks() {
    let lab = Lab::with(
        r#"echo 'volatile long s; void deep(int d) { if (d) deep(d - 1); else for (long n = 0; n < 2e7; n++) s += n; }
            int main(void) { deep(5); deep(300); }' | cc -x c - -o deep"#,
    );
    for (record, script) in [
        ("-g -e cpu-clock:u,cpu-clock:k", "--header"),
        ("-g -e page-faults -e task-clock:u", "--header"),
        ("-g -e cpu-clock:u", ""),
        ("--call-graph fp,20 -e cpu-clock:u", "--header"),
    ] {
        lab.record(&format!("-F 999 {record} ./deep"));
        lab.shell(&format!("perf script -F +pid {script} > script.txt"));
        let [data, text] = ["perf.data", "script.txt"].map(|input| lab.convert(input).0);
        assert!(data.sample_types().eq(text.sample_types()), "{record}");
        assert_eq!((data.totals(), data.default_sample_index()), (text.totals(), text.default_sample_index()));
        let [data, text] = [data, text].map(|profile| {
            count_by(&profile, |sample| {
                let labels = ["event", "process", "thread", "pid", "tid"].map(|key| format!("{:?}", sample.label(key)));
                (names(sample).ends_with("deep [truncated]"), sample.locations().len(), labels)
            })
        });
        assert_eq!(data, text, "{record}");
        assert!(data.keys().any(|key| key.0) && data.keys().any(|key| !key.0), "{record}: {data:?}");
    }
}

#[test]
#[ignore = "needs perf, cc and root"]
fn the_text_of_stack_copies_has_the_cut_stacks_and_real_frames_of_its_recording() {
    let lab = Lab::with(
        r#"echo 'volatile long s;
            static __attribute__((noinline)) void work(long k) { for (long n = 0; n < k; n++) s += n; }
            __attribute__((noinline)) void deep(int d) { volatile char b[200]; if (d) deep(d - 1); else work(1e8); b[0] = 0; }
            int main(void) { work(1e8); deep(20); }' | cc -O2 -g -x c - -o deep"#,
    );
    for (size, is_cut) in [(1024, true), (16384, false)] {
        lab.record(&format!("-F 499 -e cpu-clock:u --call-graph dwarf,{size} ./deep"));
        lab.shell("perf script --header -F +pid > script.txt");
        let [data, text] = ["perf.data", "script.txt"].map(|input| {
            let (profile, said) = lab.convert(&format!("{input} --no-inline --focus work"));
            let advice = "past perf's copy of 1024 bytes; record with `perf record --call-graph dwarf,65528`";
            assert_eq!(said.contains(advice), is_cut, "{input}: {said}");
            count_by(&profile, |sample| {
                (names(sample).starts_with("work"), names(sample).ends_with("deep [truncated]"))
            })
        });
        assert_eq!(data, text);
        assert!(text.contains_key(&(true, false)) && text.contains_key(&(true, true)) == is_cut, "{text:?}");
    }
}
