//! A recording's files and kernel may have changed since. Names are then right, or there are none.

use crate::count_by;
use crate::lab::{Lab, names};
use crate::pipe::{CPU_CLOCK, KERNEL, Pipe};
use pprof_deck::Profile;

const BUILD: &str = r#"cc -O1 -fno-toplevel-reorder "$SOURCES/tasks.c""#;
const RECORD: &str = "perf record -q --no-bpf-event -e cpu-clock:u";

/// The leaf function with the most samples; empty if it has no name.
pub fn hottest(profile: &Profile) -> String {
    let leaf = |sample: &pprof_deck::SampleView<'_>| names(sample).split(' ').next().unwrap().to_owned();
    count_by(profile, leaf).into_iter().max_by_key(|&(_, count)| count).unwrap().0
}

#[test]
#[ignore = "needs perf, cc and root"]
fn a_rebuilt_binary_gives_no_names_and_the_old_one_can_be_named() {
    let lab = Lab::with(&format!("{BUILD} -o app.old; {BUILD} -DREBUILT -o new"));
    for (options, input, rebuild) in [
        ("-z -o perf.data", "perf.data", "cp new other; mv other app"),
        ("-z -o perf.data", "perf.data", "cp new app"),
        ("-o - >perf.data", "- < <(cat perf.data)", "rm app; cp new app"),
        ("-o - >perf.data", "- <perf.data", "cp new app"),
        ("-o perf.data", "perf.data", "cp new app"),
    ] {
        lab.shell(&format!("rm -f app perf.data; cp app.old app; {RECORD} -N {options} ./app"));
        assert_eq!(hottest(&lab.convert(input).0), "hot", "{options}");
        // Files' times move in ticks of some milliseconds.
        lab.shell(&format!("sleep 0.02; {rebuild}"));
        let (profile, said) = lab.convert(input);
        assert!(hottest(&profile).is_empty() && said.contains("/app: named 0"), "{options} {rebuild}: {said}");
        let (profile, said) = lab.convert(&format!("--binary app.old {input}"));
        assert!(hottest(&profile) == "hot" && said.contains("app.old stands for"), "{options} {rebuild}: {said}");
    }
    // This recording has build ids.
    let (profile, said) = lab.convert("perf.data --binary new");
    assert!(hottest(&profile).is_empty() && said.contains("new was not used"), "{said}");
}

#[test]
#[ignore = "needs perf, cc and root"]
fn perfs_cache_and_its_archive_stand_in_for_a_binary_that_is_gone() {
    let lab = Lab::with(&format!("{BUILD} -o app"));
    lab.shell(
        r#"perf --buildid-dir "$PWD/.debug" record -q --no-bpf-event -e cpu-clock:u --call-graph dwarf -o perf.data ./app; rm app"#,
    );
    let is_whole = |profile: &Profile| count_by(profile, names).keys().any(|stack| stack.starts_with("hot main "));
    assert!(is_whole(&lab.convert("perf.data").0));
    // An archive is the cache's files for one recording.
    lab.shell("mv .debug unpacked");
    assert!(!is_whole(&lab.convert("perf.data").0));
    assert!(is_whole(&lab.convert("perf.data --debug-dir unpacked").0));
}

#[test]
#[ignore = "needs perf, cc and root"]
fn without_build_ids_only_this_kernels_release_gives_its_names_and_its_vdsos() {
    let lab = Lab::with(&format!("{BUILD} -o app"));
    lab.shell("perf record -q -N --no-bpf-event -e cpu-clock -F 10000 -o - sh -c './app clock; head -c 100M /dev/zero >/dev/null' >here.data");
    let release = lab.shell("printf %s $(uname -r)");
    let mut bytes = std::fs::read(lab.0.path().join("here.data")).unwrap();
    let at = bytes.windows(release.len()).position(|text| text == release.as_bytes()).unwrap();
    bytes[at] = b'0';
    std::fs::write(lab.0.path().join("elsewhere.data"), bytes).unwrap();
    for (input, is_named) in [("here.data", true), ("elsewhere.data", false)] {
        let (profile, said) = lab.convert(input);
        for module in ["[vdso]", "[kernel"] {
            let own = profile.samples().filter(|sample| {
                sample.locations().next().unwrap().mapping().is_some_and(|mapping| mapping.path().starts_with(module))
            });
            let named = Vec::from_iter(own.map(|sample| !names(&sample).is_empty()));
            assert!(!named.is_empty() && named.contains(&true) == is_named, "{input} {module}: {said}");
        }
    }
}

#[test]
#[ignore = "needs perf and root"]
fn a_kcore_folder_names_the_kernel_from_its_own_list() {
    // Many kernels do not let perf copy `/proc/kcore`, so the folder is put together here.
    let lab = Lab::with(
        "mkdir -p perf.data/kcore_dir; perf record -q -N --no-bpf-event -e cpu-clock:k -o perf.data/data head -c 100M /dev/zero >/dev/null",
    );
    lab.shell("awk '$3 == \"_text\" { print; printf \"%s1 T saved_function\\n\", substr($1, 1, 15) } $3 == \"_etext\"' /proc/kallsyms >perf.data/kcore_dir/kallsyms");
    assert_eq!(hottest(&lab.convert("perf.data").0), "saved_function");
}

#[test]
#[ignore = "needs cc"]
fn a_vmlinux_with_the_recordings_build_id_names_the_kernel() {
    let source =
        "void _text(void) {} volatile int s; static inline void inner(void) { s = 1; } void outer(void) { inner(); }";
    let flags = "-O1 -g -fno-pie -fno-toplevel-reorder -mcmodel=kernel -nostdlib -static -Wl,-Ttext=0xffffffff81000000,-e,_text";
    let lab = Lab::with(&format!(
        "mkdir dir nowhere; echo '{source}' | cc -x c {flags} -Wl,--build-id=0x{} - -o dir/vmlinux",
        "61".repeat(20)
    ));
    let outer =
        u64::from_str_radix(&lab.shell("nm dir/vmlinux | awk '$3 == \"outer\" { printf $1 }'")[12..], 16).unwrap();
    let (mut pipe, base) = (Pipe::new(&[CPU_CLOCK]), 0xffff_ffff_9a00_0000);
    // A pid, the id in a field of 24 bytes, and the path.
    pipe.record(67, KERNEL, &[crate::pipe::Field::Text(&format!("pid.{}\0\0\0\0[kernel.kallsyms]", "a".repeat(20)))]);
    pipe.mmap(0, KERNEL, base..base + 0x1000, base, "[kernel.kallsyms]_text");
    pipe.sample(1, KERNEL, base + outer, &[]);
    std::fs::write(lab.0.path().join("perf.data"), &pipe.bytes).unwrap();
    for option in ["--debug-dir dir", "--debug-dir nowhere --debug-dir dir", "--binary dir/vmlinux"] {
        let (profile, said) = lab.convert(&format!("perf.data {option}"));
        assert_eq!(count_by(&profile, names), [("inner outer".into(), 1)].into(), "{option}: {said}");
    }

    let mut without_id = Pipe::new(&[CPU_CLOCK]);
    without_id.mmap(0, KERNEL, base..base + 0x1000, base, "[kernel.kallsyms]_text");
    without_id.sample(1, KERNEL, base + outer, &[]);
    std::fs::write(lab.0.path().join("perf.data"), &without_id.bytes).unwrap();
    let (profile, said) = lab.convert("perf.data --binary dir/vmlinux");
    assert_eq!(count_by(&profile, names), [("inner outer".into(), 1)].into(), "{said}");
    assert!(said.contains("no build id confirms"), "{said}");
}
