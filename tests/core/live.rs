//! Address spaces of live Linux processes.

use pprof_deck::{AddressSpace, ErrorKind, Mapping};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

fn holding(space: &AddressSpace, address: u64) -> Option<Mapping> {
    space.mappings().into_iter().find(|mapping| mapping.range().contains(&address))
}

#[test]
fn own_code_is_in_the_main_binary_and_hand_made_mappings_survive_a_refresh() {
    let space = AddressSpace::current_process().unwrap();
    let own = holding(&space, holding as *const () as u64).unwrap();
    assert_eq!((own.path(), own.pid()), (&*std::env::current_exe().unwrap(), Some(std::process::id())));
    assert!(own.file().is_some() && own.build_id().is_some());

    space.map(Mapping::new(0x1000..0x2000, 0, "jit")).unwrap();
    space.refresh().unwrap();
    assert_eq!(holding(&space, 0x1000).unwrap().path().to_str(), Some("jit"));
}

#[test]
fn frames_at_finds_code_that_was_mapped_since_the_last_refresh() {
    let (space, program) = (AddressSpace::current_process().unwrap(), std::env::current_exe().unwrap());
    // SAFETY: Nothing writes to a program while it runs.
    let code = unsafe { memmap2::MmapOptions::new().map_exec(&std::fs::File::open(&program).unwrap()) }.unwrap();
    let mut names = Vec::new();
    space
        .frames_at(code.as_ptr() as u64 + 0x10, &crate::ByOffset, |frame| names.push(frame.name().to_owned()))
        .unwrap();
    assert_eq!(names, [format!("{}:10", program.display())]);
}

#[test]
fn replaced_binary_of_a_dead_process_is_still_the_file_that_ran() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().canonicalize().unwrap().join("my sh");
    // Copied by a child: a file that we had open for writing could be busy in another test's fork.
    crate::support::run(Command::new("cp").arg("/bin/sh").arg(&program));
    let mut command = Command::new(&program);
    std::os::unix::process::CommandExt::arg0(&mut command, "sh");
    let mut child =
        command.args(["-c", "echo; read line"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    std::fs::remove_file(&program).unwrap();
    std::fs::write(&program, "another file").unwrap();

    let [space, without_files] = [8, 0].map(|files| AddressSpace::for_process(child.id(), files).unwrap());
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    child.wait().unwrap();
    assert_eq!(space.refresh().unwrap_err().kind(), ErrorKind::NotFound);

    let mapping = space.mappings().into_iter().find(|mapping| mapping.path() == program).unwrap();
    let mut magic = [0; 4];
    mapping.file().unwrap().read_exact_at(&mut magic, 0).unwrap();
    assert_eq!(&magic, b"\x7fELF");
    let unopened = holding(&without_files, mapping.range().start).unwrap();
    assert_eq!((unopened.file().is_none(), unopened.build_id()), (true, mapping.build_id()));
}
