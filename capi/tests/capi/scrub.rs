//! Editing, walking and OTLP, from C.

use crate::c_program::{C_SANITIZED, CProgram};
use crate::support::run;
use pprof_deck::{OtlpRevision, Profile};

const EXPECTED: &str = "\
recorded 100+50
 1 10 /home/app:ab:18 wrap:1 main:2 [140 3 1]
 1 10 /home/app:ab:18 wrap:1 main:2 tid=7count user=a [110 0 1]
 2 20 /home/app:ab:18 wrap:1 main:2 tid=7count user=b [120 1 1] [130 2 1]
edited 120+20
 4 10 app:ab:18 main:2 7:0 worker=7count [120 1 2] [130 2 2]
delta 140+40
 8 30 app:ab:18 main:2 7:0 worker=7count [120 1 4] [130 2 4]
otlp 120+60
 30 app:ab:18 main:2 7:0 worker=7count [120 1 15] [130 2 15]
";

#[test]
#[ignore = "needs gcc"]
fn c_program_edits_walks_and_exports_a_profile() {
    let program = CProgram::build("tests/c/scrub.c", C_SANITIZED);
    assert_eq!(run(&mut program.command()), EXPECTED);
    let written = std::fs::read(program.file("out.otlp")).unwrap();
    assert!(Profile::read_otlp(&written[..], OtlpRevision::V1_10).unwrap().comments().eq(["scrubbed"]));
}
