//! Libraries that come and go while the profiler runs.

use crate::support::in_own_process;
use crate::support::{run, stacks};
use crate::{builder, queue_of};
use pprof_deck::queue::QueuedSample;
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer};
use std::ffi::{CString, c_void};
use std::process::Command;

pub fn compile(name: &str) {
    compile_with(name, "-Wl,--build-id");
}

pub fn compile_with(name: &str, flag: &str) {
    std::fs::write("source.c", format!("int in_{name}(void) {{ return 1; }}")).unwrap();
    run(Command::new("gcc").args(["-g", flag, "-shared", "-fPIC", "source.c", "-o", &format!("lib{name}.so")]));
}

/// Loads `libNAME.so`, and returns its handle and the address of its function `in_NAME`.
pub fn load(name: &str) -> (*mut c_void, u64) {
    load_from(&format!("./lib{name}.so"), name)
}

pub fn load_from(path: &str, name: &str) -> (*mut c_void, u64) {
    let [path, function] = [path.into(), format!("in_{name}")].map(|text| CString::new(text).unwrap());
    // SAFETY: the library is ours, and runs no code when it is loaded.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        (library, libc::dlsym(library, function.as_ptr()) as u64)
    }
}

#[test]
#[ignore = "needs gcc"]
fn one_address_in_two_libraries_in_turn_gets_both_names() {
    let folder = tempfile::tempdir().unwrap();
    if in_own_process(folder.path()).is_some() {
        return;
    }
    ["x", "y"].into_iter().for_each(compile);
    let space = AddressSpace::current_process().unwrap();
    let (queue, mut builder, symbols) = (queue_of(&space, 4 << 10), builder(), NativeSymbolizer::new());

    let (x, pc) = load("x");
    queue.push(QueuedSample::new(&[pc], &[1, 10]));
    space.refresh().unwrap();
    // SAFETY: nothing of it is in use.
    assert_eq!(unsafe { libc::dlclose(x) }, 0);
    space.refresh().unwrap();
    std::fs::remove_file("libx.so").unwrap();

    // Nobody announces this one: resolving finds it.
    assert_eq!(load("y").1, pc, "the loader did not reuse the addresses");
    queue.push(QueuedSample::new(&[pc], &[1, 20]));
    queue.drain(&mut builder).unwrap();
    let expected = [("in_x".into(), vec![1, 10]), ("in_y".into(), vec![1, 20])];
    assert_eq!(stacks(&builder.take().resolve(&symbols)), expected.into());

    // The symbolizer's caches have seen both.
    queue.push(QueuedSample::new(&[pc], &[1, 30]));
    queue.drain(&mut builder).unwrap();
    assert_eq!(stacks(&builder.take().resolve(&symbols)), [("in_y".into(), vec![1, 30])].into());
}

#[test]
#[ignore = "needs gcc"]
fn new_library_is_found_although_a_jit_has_ended_the_epochs_of_its_samples() {
    let folder = tempfile::tempdir().unwrap();
    if in_own_process(folder.path()).is_some() {
        return;
    }
    compile("x");
    let space = AddressSpace::current_process().unwrap();
    let (queue, mut builder) = (queue_of(&space, 4 << 10), builder());
    let recompile = |times| (0..times).for_each(|_| space.map(Mapping::new(0x1000..0x2000, 0, "")).unwrap());
    let pc = load("x").1;

    // One epoch is so old that only the builder holds it. The other is recent, and its sample still queued.
    queue.push(QueuedSample::new(&[pc], &[1, 10]));
    queue.drain(&mut builder).unwrap();
    recompile(1_100);
    queue.push(QueuedSample::new(&[pc], &[1, 20]));
    recompile(3);
    space.refresh().unwrap();
    queue.drain(&mut builder).unwrap();
    assert_eq!(stacks(&builder.take().resolve(&NativeSymbolizer::new())), [("in_x".into(), vec![2, 30])].into());
}
