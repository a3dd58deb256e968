//! What the header promises, as a C compiler sees it.

use crate::support::{project, run};
use std::process::Command;

/// A later field could fill such padding without changing the struct's size, so neither side could tell that it is there.
#[test]
fn no_struct_that_starts_with_its_size_ends_in_padding() {
    let header = std::fs::read_to_string(project("include/pprof_deck.h")).unwrap();
    let mut checks = String::from("#include <pprof_deck.h>\n");
    for definition in header.split("\ntypedef struct ").skip(1) {
        let (name, body) = definition.split_once([' ', ';']).unwrap();
        let lines = body.lines().take_while(|line| !line.starts_with('}')).map(str::trim);
        let fields =
            Vec::from_iter(lines.filter(|line| !line.starts_with(['*', '/'])).filter_map(|l| l.strip_suffix(';')));
        if body.starts_with('{') && fields[0] == "size_t size" {
            let last = fields[fields.len() - 1].rsplit([' ', '*']).next().unwrap().split('[').next().unwrap();
            let end = format!("offsetof({name}, {last}) + sizeof((({name} *)0)->{last})");
            checks += &format!("_Static_assert({end} == sizeof({name}), \"{name} ends in padding\");\n");
        }
    }
    assert_eq!(checks.matches("_Static_assert").count(), header.matches("\n  size_t size;\n").count());
    let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&source, checks).unwrap();
    run(Command::new("cc").args(["-std=c11", "-fsyntax-only", "-I"]).arg(project("include")).arg(source.path()));
}

#[cfg(all(target_env = "gnu", feature = "native"))]
#[test]
fn malloc_hook_needs_no_guard_flag() {
    let program = crate::c_program::CProgram::build("tests/c/malloc_hook.c", &["cc", "-std=c99", "-fno-builtin"]);
    run(&mut program.command());
    let profile = pprof_deck::Profile::read(std::fs::File::open(program.file("heap.pb.gz")).unwrap()).unwrap();
    assert_eq!(crate::support::stacks(&profile)["main"][2..], [2, 2000]);
}
