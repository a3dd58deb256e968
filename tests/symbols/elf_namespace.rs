//! A live process whose files are in another mount namespace, while this one has another binary at the same path.
#![cfg(target_os = "linux")]

use crate::elf::{Program, UNNAMED, WITH_DWARF, fixture};
use crate::elf_search::install;
use crate::support::run;
use pprof_deck::{AddressSpace, NativeSymbolizer};
use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

/// Maps a file as code, says so, and waits for the end of its input.
const HOLDER: &str = r#"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
int main(int argc, char **argv) {
  char byte = 0;
  if (mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[1], O_RDONLY), 0) == MAP_FAILED) return 1;
  return write(1, &byte, 1) != 1 || read(0, &byte, 1) != 0;
}
"#;
const ENTER: &str = r#"at=$1; shift; mount -t tmpfs none "$at" && cp "$1" "$at/app" && shift && cp "$@" "$at" &&
    exec ./holder "$at/app""#;

#[test]
#[ignore = "needs gcc, unshare and root"]
fn a_binary_in_another_mount_namespace_gets_its_own_names_or_none() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("holder.c"), HOLDER).unwrap();
    run(Command::new("gcc").current_dir(&folder).args(["holder.c", "-o", "holder"]));
    let inside = folder.path().canonicalize().unwrap().join("with space");
    let path = install("gcc4-fixed", inside.join("app"));

    let rows = [
        ("linked", &["linked.debug"][..]),
        ("dwp-clang5/app", &["dwp-clang5/app.dwp"]),
        ("dwo-gcc5/app", &["dwo-gcc5/a.dwo", "dwo-gcc5/b.dwo"]),
        ("dwz/app", &["dwz/common.debug"]),
    ];
    for (binary, parts) in rows {
        let mut command = Command::new("unshare");
        command.current_dir(&folder).args(["-m", "sh", "-c", ENTER, "sh"]).arg(&inside).arg(fixture(binary));
        command.args(parts.iter().map(|part| fixture(part))).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).expect("the child maps the file");

        let [held, by_path] = [8, 0].map(|max_open_files| {
            let mappings = AddressSpace::for_process(child.id(), max_open_files).unwrap().mappings();
            mappings.iter().find(|mapping| mapping.path() == path).unwrap().clone()
        });
        let program = Program::new(binary);
        let marks = program.marks.iter().map(|mark| mark - program.bias + held.range().start).collect();
        let (program, new) = (Program { marks, ..program }, NativeSymbolizer::new);
        program.expect(&new(), &held, &WITH_DWARF, "");
        program.expect(&new(), &by_path, &WITH_DWARF, "DWARF from /proc/");

        // Now only `map_files` has it.
        fs::remove_file(format!("/proc/{}/root{}", child.id(), path.display())).unwrap();
        program.expect(&new(), &held, &WITH_DWARF, "");
        program.expect(&new(), &by_path, &WITH_DWARF, "");

        assert!(child.wait().unwrap().success());
        program.expect(&new(), &by_path, &UNNAMED, "found no matching binary");
    }
}
