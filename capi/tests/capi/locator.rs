//! A C host that supplies a debug file, and asks for the frames of one address.

use crate::c_program::{C_SANITIZED, CProgram};
use crate::support::run;
use std::process::Command;

#[test]
#[ignore = "needs gcc and binutils"]
fn a_c_locator_supplies_the_debug_file_of_a_stripped_program() {
    let program = CProgram::build("tests/c/locator.c", &[C_SANITIZED, &["-Wl,--build-id"]].concat());
    let (binary, debug) = (program.command().get_program().to_owned(), program.file("elsewhere"));
    run(Command::new("objcopy").arg("--only-keep-debug").arg(&binary).arg(&debug));
    run(Command::new("strip").arg(&binary));
    assert_eq!(run(program.command().arg(debug)), "inner (inlined)\nouter\n");
}
