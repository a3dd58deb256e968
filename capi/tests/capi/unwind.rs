//! The unwinder, from C.

use crate::c_program::CProgram;
use crate::support::run;

#[test]
#[ignore = "needs gcc"]
fn c_program_unwinds_a_copy_of_its_stack_as_the_c_library_does() {
    let program = CProgram::build("tests/c/unwind.c", &["gcc", "-std=c99", "-O2", "-fomit-frame-pointer"]);
    assert_eq!(run(&mut program.command()), "same\n");
}
