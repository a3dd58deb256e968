//! The perf map and the jitdump of a real .NET process, while it runs.

use crate::names_in;
use crate::support::{project, run};
use pprof_deck::{AddressSpace, NativeSymbolizer};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// The values of `DOTNET_PerfMapEnabled`.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    Jitdump = 2,
    PerfMap = 3,
}

/// `launcher` runs the command that follows it, as its only child or in its own place.
fn profile(folder: &Path, launcher: &[&str], double_mapped: bool, output: Output) {
    let mut command = Command::new("env");
    command.args(launcher).args(["dotnet", "jit.dll"]).current_dir(folder.join("out"));
    command.env("DOTNET_PerfMapEnabled", (output as u8).to_string()).env("DOTNET_TieredCompilation", "0");
    if output == Output::Jitdump {
        // Without the second, .NET 10 gives up on its dump at the first block of stubs.
        command.env("DOTNET_PerfMapJitDumpPath", folder).env("DOTNET_PerfMapStubGranularity", "2");
    }
    command.env("DOTNET_EnableWriteXorExecute", if double_mapped { "1" } else { "0" });
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next_address = || lines.next().unwrap().unwrap().parse::<u64>().unwrap() - 1;

    let first = next_address();
    let pid = match launcher {
        [] => child.id(),
        _ => run(Command::new("pgrep").args(["-P", &child.id().to_string()])).trim().parse().unwrap(),
    };
    let (space, symbols) = (AddressSpace::for_process(pid, 16).unwrap(), NativeSymbolizer::new());
    let (first_name, report) = names_in(&space, &symbols, &[first]);
    writeln!(child.stdin.as_mut().unwrap()).unwrap();
    // It may be on a page that is mapped only now.
    let second = next_address();
    let (second_name, later) = names_in(&AddressSpace::for_process(pid, 16).unwrap(), &symbols, &[second]);
    assert!(child.wait().unwrap().success());
    if launcher.is_empty() && output == Output::PerfMap {
        std::fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
    }

    assert!(first_name.starts_with("native int [jit] Program::First(int32,string)"), "{first_name}\n{report}");
    assert!(second_name.contains("[jit] Program::Second()"), "{second_name}\n{later}");
    assert_eq!(report.contains("doublemapper"), double_mapped, "{report}");
    assert_eq!(report.contains("/root/tmp/perf-1.map"), !launcher.is_empty(), "{report}");
    assert_eq!(report.contains(&format!("jit-{pid}.dump")), output == Output::Jitdump, "{report}");
    assert!(!report.contains("skipped"), "{report}");
}

/// The code is in a memfd, and only the dump names it.
#[cfg(all(feature = "perf", feature = "unwind"))]
fn record(folder: &Path) {
    use pprof_deck::import::{self, ImportOptions};
    let mut command = Command::new("perf");
    command.args("record -N -k mono -e cpu-clock -F 999 -o perf.data dotnet out/jit.dll spin".split(' '));
    command.envs([("DOTNET_PerfMapEnabled", "2"), ("DOTNET_PerfMapStubGranularity", "2")]);
    run(command.env("DOTNET_PerfMapJitDumpPath", folder).current_dir(folder));
    let raw = import::open(folder.join("perf.data"), &ImportOptions::new()).unwrap();
    let profile = raw.resolve(&NativeSymbolizer::new());
    let spinning =
        profile.samples().filter(|sample| sample.frames().any(|frame| frame.name().contains("Program::Spin")));
    assert!(spinning.map(|sample| sample.values()[0]).sum::<i64>() > 30, "{:#}", profile.diagnostics());
}

#[test]
#[ignore = "needs dotnet, perf and root"]
fn methods_are_named_as_dotnet_compiles_them_even_in_a_container() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["Program.cs", "jit.csproj", "nuget.config"] {
        std::fs::copy(project("tests/fixtures/dotnet").join(name), folder.path().join(name)).unwrap();
    }
    run(Command::new("dotnet").args(["build", "--disable-build-servers", "-o", "out"]).current_dir(&folder));
    profile(folder.path(), &[], true, Output::PerfMap);
    profile(folder.path(), &[], true, Output::Jitdump);
    profile(folder.path(), &[], false, Output::PerfMap);
    #[cfg(all(feature = "perf", feature = "unwind"))]
    record(folder.path());
    // The container has a /tmp of its own, with a copy of the program.
    let enter = r#"mount -t tmpfs none /tmp && cp ./* /tmp && cd /tmp && exec "$@""#;
    profile(
        folder.path(),
        &["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", enter, "sh"],
        true,
        Output::PerfMap,
    );
}
