//! C programs that use the header and the libraries.

use crate::c_program::{C_SANITIZED, CProgram};
use crate::support::{run, stacks};
use pprof_deck::{LabelValue, Profile};
use std::fs::File;

#[test]
#[ignore = "needs gcc"]
fn c_program_gets_every_frame_and_label_it_described() {
    let program = CProgram::build("tests/c/mixed_stack.c", C_SANITIZED);
    let report = run(&mut program.command());
    assert!(
        report.contains("[jit]: named 2 of 3\n  looked in the table\n  the symbolizer callback returned 6"),
        "{report}"
    );

    let profile = Profile::read(File::open(program.file("out.pb.gz")).unwrap()).unwrap();
    let expected = [
        ("[lost samples]".to_owned(), vec![4, 40]),
        ("inner<-outer caf\u{fffd}E9<-handle fallback [jit]+0x2ff [truncated]".to_owned(), vec![2, 20]),
    ];
    assert_eq!(stacks(&profile), expected.into());
    let sample = profile.samples().find(|sample| sample.values() == [2, 20]).unwrap();
    let labels = [("thread", LabelValue::Text("main")), ("tid", LabelValue::Number(0, "count"))];
    assert_eq!(sample.labels().collect::<Vec<_>>(), labels);
    assert_eq!(profile.period(), Some((("cpu", "nanoseconds"), 10)));
    assert_eq!((profile.duration().as_nanos(), profile.comments().next()), (7, Some("from C")));
    assert_eq!(profile.mappings().next().unwrap().build_id(), Some("abcd"));
}
