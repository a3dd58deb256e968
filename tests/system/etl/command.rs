//! `.etl` files through the command.

use super::writer::{Format, RUNDOWN, Trace};
use super::{APP, machine};
use crate::support::project;
use std::io::Write;
use std::process::{Command, Stdio};

/// The exit status, standard output and standard error. `trace.etl` in its folder is `trace`, as is standard input.
fn run(trace: &[u8], folder: &std::path::Path, arguments: &str) -> (i32, String, String) {
    std::fs::write(folder.join("trace.etl"), trace).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_pprof-deck"));
    command.args(arguments.split(' ')).current_dir(folder);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(trace);
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn file_and_pipe_give_the_summary_and_take_pids() {
    let (folder, trace) = (tempfile::tempdir().unwrap(), machine(Format::default()).finish());
    let (status, stacks, summary) = run(&trace, folder.path(), "convert trace.etl -f folded -s samples --pid 300");
    assert_eq!((status, stacks.lines().count()), (0, 3), "{summary}");
    assert!(summary.contains("300  app.exe\n") && summary.contains("next.exe (not selected)"), "{summary}");
    assert_eq!(run(&trace, folder.path(), "convert - -f folded -s samples --pid 300").1, stacks);

    for (trace, arguments, status, message) in [
        (&trace[..], "--pid 5", 1, "no sample is of --pid 5"),
        (&trace[..1500], "-q", 1, "trace.etl: byte 1024: the file ends inside a buffer"),
        (&Trace::default().finish(), "-q", 1, "wpr -start CPU"),
    ] {
        let outcome = run(trace, folder.path(), &format!("convert trace.etl -o out.pb.gz {arguments}"));
        assert!(outcome.0 == status && outcome.2.contains(message), "{outcome:?}");
        assert!(!folder.path().join("out.pb.gz").exists());
    }
}

#[test]
fn device_path_is_found_in_the_sysroot_if_its_time_stamp_is_right() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join("drive/Program Files")).unwrap();
    for name in ["x64.dll", "x64.pdb"] {
        std::fs::copy(project("tests/fixtures/pe").join(name), folder.path().join("drive/Program Files").join(name))
            .unwrap();
    }
    let (time_stamp, size) = super::writer::image_key(&std::fs::read(project("tests/fixtures/pe/x64.dll")).unwrap());
    let (named, unnamed) = ("stats::run;stats::record;stats::Counter::add 1\n", "x64.dll+0x1025 1\n");
    // Windows 11 can map a few pages more than the file's size.
    for (time_stamp, size, expected) in [
        (time_stamp, size, named),
        (time_stamp, size + 0x3000, named),
        (time_stamp, size + 0x10_0000, unnamed),
        (time_stamp, size - 0x1000, unnamed),
        (1, size, unnamed),
    ] {
        let mut trace = Trace::default();
        trace.image(1, RUNDOWN, (300, 0x10_0000), (time_stamp, size), r"\Device\HarddiskVolume2\PROGRAM FILES\x64.dll");
        trace.sample_with_stack(10, APP, &[0x10_1025]);
        let (_, stacks, notes) =
            run(&trace.finish(), folder.path(), "convert trace.etl -f folded -s samples --sysroot drive");
        assert!(stacks.ends_with(expected), "{stacks}{notes}");
    }
}
