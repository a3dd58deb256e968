//! A Windows process profiles itself. `.ci/steps/windows.sh` runs this under wine, without the dev-dependencies.
#![cfg(all(windows, feature = "native"))]

use pprof_deck::{AddressSpace, ErrorKind, Mapping, NativeSymbolizer, Profile, ProfileBuilder, Sample};
use std::ffi::{c_char, c_void};
use std::hint::black_box;
use std::time::Duration;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn RtlCaptureStackBackTrace(skip: u32, capacity: u32, pcs: *mut usize, hash: *mut u32) -> u16;
    fn LoadLibraryA(name: *const c_char) -> *mut c_void;
    fn GetProcAddress(module: *mut c_void, name: *const c_char) -> *mut c_void;
    fn FreeLibrary(module: *mut c_void) -> i32;
}

const CAPTURE: u32 = line!() + 2;
#[inline(never)]
fn capture() -> Vec<u64> {
    let mut pcs = [0; 62];
    // SAFETY: `pcs` has room for 62 entries.
    let len = unsafe { RtlCaptureStackBackTrace(0, 62, pcs.as_mut_ptr(), std::ptr::null_mut()) };
    // wine's stacks go on after a 0.
    pcs[..len.into()].iter().map(|&pc| pc as u64).take_while(|&pc| pc != 0).collect()
}

const INLINED: u32 = line!() + 2;
#[inline(always)]
fn inlined() -> Vec<u64> {
    black_box(capture())
}

const OUTER: u32 = line!() + 2;
#[inline(never)]
fn outer() -> Vec<u64> {
    black_box(inlined())
}

fn profile(space: &AddressSpace, pcs: &[u64]) -> Profile {
    let mut builder = ProfileBuilder::cpu(Duration::from_millis(1));
    builder.add(Sample::new(space, pcs, &[1, 1])).unwrap();
    builder.take().resolve(&NativeSymbolizer::new())
}

fn module_at(space: &AddressSpace, address: u64) -> Option<Mapping> {
    space.mappings().into_iter().find(|mapping| mapping.range().contains(&address))
}

#[test]
fn own_stack_is_named_through_the_pdb_with_inlined_frames() {
    let profile = profile(&AddressSpace::current_process().unwrap(), &outer());
    let sample = profile.samples().next().unwrap();
    let locations = sample.locations().map(|location| {
        let frames = location.frames().map(|frame| {
            let name = frame.name().rsplit("::").next().unwrap().to_owned();
            (name, frame.file().ends_with("main.rs"), frame.start_line() as u32, frame.line() as u32)
        });
        frames.collect::<Vec<_>>()
    });
    let frame = |name: &str, start: u32, below: u32| (name.to_owned(), true, start, start + below);
    let expected = [vec![frame("capture", CAPTURE, 3)], vec![frame("inlined", INLINED, 1), frame("outer", OUTER, 1)]];
    let from_capture: Vec<_> = locations.skip_while(|frames| frames.iter().all(|frame| frame.0 != "capture")).collect();
    assert_eq!(from_capture.get(..2), Some(&expected[..]), "{:#}", profile.diagnostics());
}

#[test]
fn program_has_its_path_and_build_id_and_comes_first() {
    let space = AddressSpace::current_process().unwrap();
    let program = module_at(&space, outer as *const () as u64).unwrap();
    assert_eq!(program.path(), std::env::current_exe().unwrap());
    assert_eq!((program.file_offset(), program.pid()), (0, Some(std::process::id())));
    assert!(program.build_id().is_some_and(|id| id.len() > 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())));

    let profile = profile(&space, &[LoadLibraryA as *const () as u64, outer as *const () as u64 + 1]);
    assert_eq!(profile.mappings().next().unwrap().build_id(), program.build_id());
}

#[test]
fn library_is_seen_loading_and_unloading_and_is_named_by_its_exports() {
    let space = AddressSpace::current_process().unwrap();
    // SAFETY: both names end in NUL, and this DLL is part of Windows.
    let (library, function) = unsafe {
        let library = LoadLibraryA(c"wtsapi32.dll".as_ptr());
        (library, GetProcAddress(library, c"WTSQuerySessionInformationW".as_ptr()) as u64)
    };
    assert!(function != 0 && module_at(&space, function).is_none());

    let (epoch, profile) = (space.epoch(), profile(&space, &[function]));
    let sample = profile.samples().next().unwrap();
    let names: Vec<_> = sample.locations().flat_map(|location| location.frames()).map(|frame| frame.name()).collect();
    assert_eq!(names, ["WTSQuerySessionInformationW"], "{:#}", profile.diagnostics());
    assert_eq!(space.epoch(), epoch, "nothing was unloaded yet");

    // SAFETY: nothing else uses the library.
    assert_ne!(unsafe { FreeLibrary(library) }, 0);
    space.refresh().unwrap();
    assert!(module_at(&space, function).is_none() && space.epoch() != epoch);
}

#[test]
fn another_process_is_unsupported() {
    assert_eq!(AddressSpace::for_process(4, 0).unwrap_err().kind(), ErrorKind::Unsupported);
}
