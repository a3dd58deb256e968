//! Real recordings whose files are hard to find, and of JITs whose lists mislead.

use crate::count_by;
use crate::lab::{Lab, names};
use crate::perf_evidence::hottest;

const SPINNER: &str = r#"echo 'volatile long n; void spin(void) { write(1, "\n", 1); for (;;) n++; } int main(void) { spin(); }' |
    cc -w -include unistd.h -x c - -o built"#;
const RECORD: &str = "perf record -q -N --no-bpf-event -e cpu-clock:u -o perf.data";

/// A process that has begun to spin, and is ended when this is dropped.
struct Running(std::process::Child);

impl Running {
    fn new(lab: &Lab, script: &str) -> Self {
        let mut running = Self(lab.command(script).stdout(std::process::Stdio::piped()).spawn().unwrap());
        std::io::Read::read_exact(running.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        running
    }

    /// Records until it has had some CPU time, however busy the machine is.
    fn record(&self, lab: &Lab, options: &str) {
        let pid = self.0.id();
        let ticks = format!("$(cut -d\" \" -f14 /proc/{pid}/stat)");
        lab.shell(&format!("{RECORD} {options} -p {pid} -- sh -c 'end=$(({ticks} + 5)); while [ {ticks} -lt $end ]; do sleep 0.02; done'"));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs perf, cc, unshare and root"]
fn binary_is_found_in_a_container_for_as_long_as_that_runs() {
    let lab = Lab::with(&format!("{SPINNER}; mkdir box"));
    // With build ids, and with inodes.
    for options in ["--buildid-mmap", "-B"] {
        let running =
            Running::new(&lab, "exec unshare -m sh -c 'mount -t tmpfs none box; cp built box/app; exec box/app'");
        running.record(&lab, options);
        let (profile, said) = lab.convert("perf.data");
        assert_eq!(hottest(&profile), "spin", "{options}: {said}");
        drop(running);
        assert_eq!(hottest(&lab.convert("perf.data").0), "", "{options}");
    }
}

#[test]
#[ignore = "needs perf, cc and root"]
fn deleted_binary_is_named_from_a_copy_and_never_from_its_successor() {
    let lab = Lab::with(&format!("{SPINNER}; mkdir -p copies root$PWD; cp built app; cp app copies; cp app root$PWD"));
    let running = Running::new(&lab, "exec ./app");
    lab.shell("rm app; sed s/spin/newr/g built >app");
    running.record(&lab, "-B");
    drop(running);
    for (options, expected) in [("", ""), ("--debug-dir copies", "spin"), ("--sysroot root", "spin")] {
        let (profile, said) = lab.convert(&format!("perf.data {options}"));
        assert_eq!(hottest(&profile), expected, "{options}: {said}");
        lab.shell(r#""$DECK" convert perf.data --no-symbolize -o stored.pb.gz"#);
        assert_eq!(hottest(&lab.convert(&format!("stored.pb.gz {options}")).0), expected, "stored, {options}");
    }
}

#[test]
#[ignore = "needs perf, clang, lli and root"]
fn llvms_jit_has_its_time_on_the_line_of_the_loop() {
    let straight = "n = n * 3 + 1;\n".repeat(10);
    let source =
        format!("volatile long n; int main(void) {{\n{straight}for (int i = 0; i < 60000000; i++) n++;\n{straight}}}");
    let lab = Lab::with(&format!("echo '{source}' >a.c; clang-19 -g -S -emit-llvm a.c"));
    lab.shell(&format!("JITDUMPDIR=$PWD {RECORD} -k mono lli-19 -jit-kind=mcjit a.ll"));
    let (profile, said) = lab.convert("perf.data");
    let line_in_main = |sample: &pprof_deck::SampleView<'_>| {
        let line = sample.frames().next().filter(|_| names(sample) == "main").map(|frame| frame.line());
        format!("{line:?}")
    };
    let mut lines = count_by(&profile, line_in_main);
    lines.remove("None");
    assert_eq!(lines.iter().max_by_key(|&(_, count)| count).map(|(line, _)| &**line), Some("Some(12)"), "{said}");
}

#[test]
#[ignore = "needs perf, cc and root"]
fn perf_map_from_before_its_process_started_names_nothing() {
    // It copies a countdown into anonymous memory, lists it as a JIT would, and runs it.
    let source = r#"int main(void) {
        char path[64], *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, __start_copied, __stop_copied - __start_copied);
        __builtin___clear_cache(code, code + 4096);
        sprintf(path, "/tmp/perf-%d.map", getpid());
        fprintf(fopen(path, "w"), "%p 1000 jitted\n", code);
        ((void (*)(void))code)();
        printf("%s", path);
    }"#;
    let start = r#"extern char __start_copied[], __stop_copied[];
        __attribute__((section("copied"), used)) void count(void) { for (volatile int n = 100000000; n; n--); }"#;
    let headers = "-include stdio.h -include string.h -include unistd.h -include sys/mman.h";
    let lab = Lab::with(&format!("echo '{start} {source}' | cc -O1 -fno-stack-protector {headers} -x c - -o app"));
    for clock in ["", "-k mono"] {
        let map = tempfile::TempPath::try_from_path(lab.shell(&format!("{RECORD} {clock} ./app"))).unwrap();
        assert_eq!(hottest(&lab.convert("perf.data").0), "jitted", "{clock}");
        lab.shell(&format!("touch -d yesterday {}", map.display()));
        let (profile, said) = lab.convert("perf.data");
        assert!(hottest(&profile).is_empty() && said.contains("earlier or later process"), "{clock}: {said}");
    }
}
