//! The command's answers on a fresh recording, against `perf report`, `perf script` and `go tool pprof`.

use crate::command::Folder;
use crate::questions::rows;
use crate::support::{project, run};
use crate::{bytes, read};
use std::collections::BTreeMap;
use std::process::Command;

/// A value for each name, without those that are 0.
type Sums = BTreeMap<String, i64>;

fn shell(folder: &Folder, script: &str) -> String {
    run(Command::new("bash").args(["-eo", "pipefail", "-c", script]).current_dir(&folder.0))
}

/// Each line has `numbers` columns and then a name. Sums one of the columns.
fn sums<'a>(lines: impl IntoIterator<Item = &'a str>, numbers: usize, column: usize) -> Sums {
    let mut sums = Sums::new();
    for cells in lines.into_iter().map(|line| Vec::from_iter(line.split_whitespace())) {
        let name = cells[numbers..].join(" ");
        let marks = [" (inlined)", " (partly inlined)", " (inline)", " (partial-inline)"];
        let name = marks.iter().find_map(|mark| name.strip_suffix(mark)).unwrap_or(&name);
        // pprof adds up functions that have one name.
        let home = name.rsplit_once(" (").filter(|(_, home)| home.ends_with(')') && !home.contains('('));
        *sums.entry(home.map_or(name, |(name, _)| name).into()).or_default() += cells[column].parse::<i64>().unwrap();
    }
    sums.retain(|_, sum| *sum != 0);
    sums
}

fn assert_same(ours: &Sums, theirs: &Sums, what: &str) {
    let rows = ours.keys().chain(theirs.keys()).map(|name| (name, ours.get(name), theirs.get(name)));
    let different = Vec::from_iter(rows.filter(|(_, ours, theirs)| ours != theirs));
    assert!(different.is_empty(), "{what}: {different:?}");
}

fn our_top(folder: &Folder, arguments: &str, column: usize) -> Sums {
    let rows = rows(&folder.stdout(&format!("top {arguments} -s samples -n 0 --full-names")));
    sums(rows.iter().map(String::as_str), 2, column)
}

fn pprof(folder: &Folder, arguments: &str) -> String {
    let all = "-symbolize=none -sample_index=samples -nodefraction=0 -edgefraction=0 -nodecount=100000";
    shell(folder, &format!("go tool pprof {all} {arguments}"))
}

fn pprof_top(folder: &Folder, arguments: &str, column: usize) -> Sums {
    sums(
        pprof(folder, &format!("-top {arguments}")).lines().skip_while(|line| !line.contains("flat%")).skip(1),
        5,
        column,
    )
}

#[test]
#[ignore = "needs g++, perf and go"]
fn answers_agree_with_perf_and_pprof() {
    let folder = Folder::with(&[]);
    let source = project("tests/fixtures/questions/shop.cc");
    shell(&folder, &format!("g++ -O1 -g -fno-omit-frame-pointer '{}' -o shop && cp shop till", source.display()));
    shell(&folder, "perf record -q -N --no-bpf-event -e cpu-clock -F 999 -g -o perf.data sh -c './shop; ./till'");
    folder.stdout("convert perf.data -o all.pb.gz");
    agrees_with_perf(&folder);
    agrees_with_pprof(&folder);
}

fn agrees_with_perf(folder: &Folder) {
    for (key, by) in [("dso", "module"), ("comm", "label:thread")] {
        let report = shell(folder, &format!("perf report --stdio -q --no-children -g none -F sample,{key}"));
        let theirs = sums(report.lines().filter(|line| !line.trim().is_empty()), 1, 0);
        assert!(theirs["shop"] > 50, "{theirs:?}");
        assert_eq!(our_top(folder, &format!("all.pb.gz --by {by}"), 0), theirs, "{by}");
    }

    let times = shell(folder, "perf script -G -F time --ns");
    let times = Vec::from_iter(times.lines().map(|line| line.trim().trim_end_matches(':').parse::<f64>().unwrap()));
    let count =
        |flags: &str| our_top(folder, &format!("perf.data --no-symbolize {flags}"), 0).values().sum::<i64>() as usize;
    // The recording starts a little before its first sample.
    let middle = (times[times.len() - 1] - times[0]) / 2.0;
    let (early, late) = (count(&format!("--to {middle}")), count(&format!("--from {middle}")));
    assert_eq!(early + late, times.len());
    let before = |seconds: f64| times.iter().filter(|&&time| time - times[0] < seconds).count();
    assert!((before(middle - 0.15)..=before(middle + 0.001)).contains(&early), "{early} of {}", times.len());
}

fn agrees_with_pprof(folder: &Folder) {
    folder.stdout("convert all.pb.gz --label process=shop --ignore count_orders -o part.pb.gz");
    let mut dropping = read(folder.file("all.pb.gz"));
    dropping.set_drop_frames(r"std::(__detail|_Hashtable).*|operator new|malloc", r".*_Executor.*").unwrap();
    std::fs::write(folder.0.path().join("dropping.pb.gz"), bytes(&dropping)).unwrap();
    // pprof has other names for unnamed code.
    let is_named = |name: &str| !name.starts_with(['[', '<']) && name != "0x0";
    let named = |sums: Sums| Sums::from_iter(sums.into_iter().filter(|(name, _)| is_named(name)));
    for (ours, theirs) in [
        ("all.pb.gz", "all.pb.gz"),
        ("dropping.pb.gz", "dropping.pb.gz"),
        ("all.pb.gz --no-inline", "-noinlines all.pb.gz"),
        ("all.pb.gz --focus sort_orders --ignore rand", "-focus=sort_orders -ignore=rand all.pb.gz"),
        ("all.pb.gz --label process=till", "-tagfocus=process=till all.pb.gz"),
        ("all.pb.gz --label process=shop --hide _Executor", "-tagfocus=process=shop -hide=_Executor all.pb.gz"),
    ] {
        let flat = named(our_top(folder, ours, 0));
        assert!(flat.len() > 3, "{ours}: {flat:?}");
        assert_same(&flat, &named(pprof_top(folder, theirs, 0)), ours);
    }
    let in_shop = |sums: Sums| Sums::from_iter(sums.into_iter().filter(|(name, _)| name.starts_with("shop::")));
    assert_eq!(in_shop(our_top(folder, "all.pb.gz", 1)), in_shop(pprof_top(folder, "all.pb.gz", 3)));

    let table = rows(&folder.stdout("top all.pb.gz --base part.pb.gz -s samples -n 0 --full-names"));
    let changes =
        Vec::from_iter(table.iter().map(|row| row.replacen(" new ", " ", usize::from(row.starts_with("0 ")))));
    let changes = named(sums(changes.iter().map(String::as_str), 3, 2));
    assert_same(&changes, &named(pprof_top(folder, "-base part.pb.gz all.pb.gz", 0)), "--base");

    let table = rows(&folder.stdout("top all.pb.gz --callers shop::sort_orders -s samples -n 0 --full-names"));
    let neighbours = table.iter().filter(|row| row.starts_with(|first: char| first.is_ascii_digit()));
    let peek = pprof(folder, r"-peek='^shop::sort_orders\(\)$' all.pb.gz");
    let edges = peek.lines().filter(|line| line.contains("|   ") && line.contains('%') && !line.contains("flat%"));
    assert_eq!(named(sums(neighbours.map(String::as_str), 1, 0)), named(sums(edges, 3, 0)));
}

#[test]
#[ignore = "needs gcc and objcopy"]
fn debug_dir_brings_in_debug_info_that_turned_up_later() {
    let source = "volatile int sum;
        static inline __attribute__((always_inline)) void add(void) { sum++; }
        void work(void) { add(); }
        int main(void) { work(); }";
    let folder = Folder::with(&[("app.c", source.as_bytes())]);
    let build = "gcc -O1 -g -no-pie -fcf-protection=none -Wl,--build-id app.c -o app && mkdir later
        objcopy --only-keep-debug app later/app.debug && objcopy -g --add-gnu-debuglink=later/app.debug app
        nm app | sed -n 's/ T work$//p'";
    // A count profile has return addresses.
    let address = u64::from_str_radix(shell(&folder, build).trim(), 16).unwrap() + 1;
    std::fs::write(folder.0.path().join("stacks"), format!("x profile: total 1\n1 @ {address:#x}\n")).unwrap();
    for format in ["pprof", "otlp"] {
        folder.stdout(&format!("convert stacks --binary app -f {format} -o stored"));
        let stacks = |flags: &str| folder.stdout(&format!("convert stored -f folded {flags}"));
        assert_eq!([stacks(""), stacks("--resymbolize")], ["work 1\n"; 2]);
        assert_eq!(stacks("--debug-dir later"), "work;add 1\n");
    }
}

#[test]
#[ignore = "needs gcc"]
fn guessed_build_id_is_not_stored_and_the_warning_is() {
    let folder = Folder::with(&[]);
    let build = "mkdir right; for pair in ran:right/app other:app; do
            echo \"int ${pair%:*}(int n) { return n * n; } int main(void) {}\" | gcc -x c -no-pie -Wl,--build-id - -o ${pair#*:}
        done; sleep 0.02
        printf 'x profile: total 1\\n1 @ %#x\\n--- Memory map: ---\\n' $((0x$(nm app | sed -n 's/ T other$//p') + 2)) >stacks
        echo \"00401000-00402000 r-xp 00001000 7f:7f 1 $PWD/app\" >>stacks";
    shell(&folder, build);
    folder.stdout("convert stacks --no-symbolize -o raw");
    assert_eq!(folder.stdout("convert raw --binary right/app -f folded"), "ran 1\n");
    let deck = env!("CARGO_BIN_EXE_pprof-deck");
    for step in ["convert raw -o named", "convert named -f otlp -o otlp", "merge otlp named -o sum", "top sum"] {
        let said = shell(&folder, &format!("'{deck}' {step} --quiet 2>&1 >/dev/null"));
        assert!(said.starts_with("warning: no build id confirms") && said.ends_with("/app\n"), "{step}: {said}");
    }
}
