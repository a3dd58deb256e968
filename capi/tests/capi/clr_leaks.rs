//! The commands `heap` and `threads` of examples/clr_profiler, on a real runtime.

use crate::dotnet::{Profiled, compile};
use pprof_deck::SampleView;
use pprof_deck::{LabelValue, Profile};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

const ALL_ON: [(&str, &str); 3] =
    [("CLR_PROFILER_CALLS", "off"), ("CLR_PROFILER_HEAP", "on"), ("CLR_PROFILER_LOCKS", "on")];

fn start(arguments: &[&str], settings: &[(&str, &str)], first_line: &str) -> Profiled {
    static ASSEMBLY: OnceLock<PathBuf> = OnceLock::new();
    let mut program = Profiled::start(ASSEMBLY.get_or_init(|| compile("tests/dotnet/Leaks.cs")), arguments, settings);
    assert_eq!(program.read_line(), first_line);
    program
}

/// Root first, without namespaces.
fn path(sample: &SampleView<'_>) -> String {
    let path = sample.frames().rev().map(|frame| frame.name()).collect::<Vec<_>>().join(" ");
    ["System.Collections.Generic.", "System.Threading.", "System.", "Shop."]
        .iter()
        .fold(path, |path, n| path.replace(n, ""))
}

/// The objects and bytes on each path that goes through one of `types`.
fn held(profile: &Profile, types: &[&str]) -> BTreeMap<String, [i64; 2]> {
    let samples = profile.samples().filter(|sample| sample.frames().any(|frame| types.contains(&frame.name())));
    samples.map(|sample| (path(&sample), sample.values().try_into().unwrap())).collect()
}

/// The wait report, with each thread as its name alone.
fn waits(program: &mut Profiled, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(program.file(file)).unwrap();
    let named = text.lines().filter_map(|line| line.split_once("= thread ")?.1.split_once(" \""));
    let names: BTreeMap<_, _> = named.map(|(id, rest)| (id, rest.split('"').next().unwrap())).collect();
    let waits = text.lines().filter_map(|line| {
        let (waiter, owner) = line.split_once(" waits for thread ")?;
        Some(format!("{} -> {}", waiter.split('"').nth(1)?, names.get(owner).unwrap_or(&owner)))
    });
    let mut waits: Vec<_> = waits.collect();
    waits.sort();
    waits
}

#[test]
#[ignore = "needs dotnet and gcc"]
fn static_list_and_blocked_finalizer_show_exact_counts_and_their_cause() {
    let server_gc = [("DOTNET_gcServer", "1"), ("DOTNET_TieredCompilation", "1")];
    for more in [&[][..], &server_gc, &[("CLR_PROFILER_CALLS", "Shop.")]] {
        let mut program = start(&[], &[&ALL_ON, more].concat(), "served 1000");
        program.trigger("heap");
        let before = program.profile("1-heap.pb.gz");
        program.go_on();
        assert_eq!(program.read_line(), "served 3000");
        program.trigger("heap\nthreads");
        let after = program.profile("2-heap.pb.gz");

        let growth = Profile::diff(&before, &after).unwrap();
        for (profile, sessions, queued, stuck) in
            [(&before, 1000, 999, 1), (&after, 3000, 2999, 1), (&growth, 2000, 2000, 0)]
        {
            let expected = [
                ("[static] Sessions.All List<Session> Session[] Session", sessions, 24),
                ("[static] Sessions.All List<Session> Session[] Session Byte[]", sessions, 224),
                ("[finalizer queue] Receipt", queued, 24),
                ("[finalizer queue] Receipt Byte[]", queued, 4024),
                ("[stack] Receipt.Finalize Receipt", stuck, 24),
                ("[stack] Receipt.Finalize Receipt Byte[]", stuck, 4024),
            ];
            let expected = expected.iter().filter(|row| row.1 > 0).map(|&(path, n, size)| (path.into(), [n, n * size]));
            assert_eq!(held(profile, &["Shop.Session", "Shop.Receipt"]), expected.collect(), "{more:?}");
        }

        let threads = program.profile("3-threads.pb.gz");
        let blocked = threads.samples().filter(|sample| sample.label("state") == Some(LabelValue::Text("blocked")));
        let blocked = blocked.map(|sample| {
            assert!(sample.values()[1] > 0 && path(&sample).contains("Monitor."), "{sample:?}");
            let own = sample.frames().rev().filter_map(|frame| frame.name().strip_prefix("Shop."));
            (own.collect::<Vec<_>>().join(" "), sample.values()[0])
        });
        let mut blocked: Vec<_> = blocked.collect();
        blocked.sort();
        assert_eq!(
            blocked,
            [("Program.Checkout Journal.Write".into(), 4), ("Receipt.Finalize Journal.Write".into(), 1)]
        );
        assert!(threads.comments().next().unwrap().ends_with("\"uploader\" blocks 5 threads"));
        let waiters = [".NET Finalizer", "worker-0", "worker-1", "worker-2", "worker-3"];
        assert_eq!(waits(&mut program, "3-threads.txt"), waiters.map(|name| format!("{name} -> uploader")));
    }
}

#[test]
#[ignore = "needs dotnet and gcc"]
fn each_kind_of_root_and_a_deadlock_are_shown_and_the_program_ends_well() {
    let mut program = start(&["corners"], &[&ALL_ON[..], &[("CLR_PROFILER_AT_EXIT", "heap")]].concat(), "ready");
    program.trigger("threads\nheap");
    let types = ["Shop.Node", "Shop.Key", "Shop.Attached", "Shop.Pinned", "Shop.Local", "Shop.Weak"];
    let keys = "[static] Corners.Grid Dictionary<String,Key[,]> Dictionary+Entry<String,Key[,]>[] Key[,] Key";
    let expected = [
        ("[static] Corners.Chain Node", 100_000),
        (keys, 2),
        (&format!("{keys} Attached"), 1),
        ("[handle] Pinned", 1),
        ("[stack] Corners.Run Local", 1),
        ("[static] Corners.Strong Weak[] Weak", 1),
    ];
    assert_eq!(
        held(&program.profile("2-heap.pb.gz"), &types),
        expected.map(|(path, n)| (path.into(), [n, 24 * n])).into()
    );

    assert_eq!(waits(&mut program, "1-threads.txt"), ["left -> right", "modern -> dotnet", "right -> left"]);
    assert!(program.profile("1-threads.pb.gz").comments().next().unwrap().starts_with("deadlock of 2 threads"));
    let messages = program.finish();
    assert!(messages.contains("-3-heap.pb.gz"), "{messages}");
}

#[test]
#[ignore = "needs dotnet and gcc"]
fn threads_need_no_setting_and_heap_says_which_it_needs() {
    let mut program = start(&["corners"], &ALL_ON[..1], "ready");
    program.trigger("heap\nthreads now\nthreads");
    let threads = program.profile("3-threads.pb.gz");
    assert_eq!(threads.samples().filter(|sample| path(sample).contains("Monitor.Enter")).count(), 2);
    let messages = program.finish();
    assert!(messages.contains("CLR_PROFILER_HEAP=on") && messages.contains("threads takes no arguments"), "{messages}");
}
