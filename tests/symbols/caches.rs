//! The caches stay within their limits, and change no answer.

use crate::elf::{Program, WITH_DWARF};
use crate::elf_search::install;
use pprof_deck::NativeSymbolizer;

#[test]
fn threads_that_share_a_symbolizer_get_the_same_answers_under_any_limit() {
    let programs = ["gcc5", "zlib", "dwz/app", "dwp-clang5/app", "linked"].map(Program::new);
    let new = NativeSymbolizer::new;
    for symbolizer in
        [new(), new().with_max_answer_memory(0), new().with_max_debug_memory(0), new().with_max_open_files(1)]
    {
        std::thread::scope(|scope| {
            for first in 0..3 {
                let (programs, symbolizer) = (&programs, &symbolizer);
                scope.spawn(move || {
                    for program in programs.iter().cycle().skip(first).take(20) {
                        crate::ask::ask(symbolizer, &program.segments[0], &program.marks[first..=first]);
                        program.expect(symbolizer, &program.segments[0], &WITH_DWARF, "DWARF from");
                    }
                });
            }
        });
    }
}

/// How many descriptors and maps this process has of files in `folder`.
#[cfg(target_os = "linux")]
fn held(folder: &std::path::Path) -> (usize, usize) {
    let links = std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fd.ok()?.path().read_link().ok());
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    (links.filter(|link| link.starts_with(folder)).count(), maps.matches(folder.to_str().unwrap()).count())
}

#[test]
#[cfg(target_os = "linux")]
fn a_module_over_a_limit_pushes_out_no_other_and_says_when_it_is_read_again() {
    const LIMIT: usize = 50_000;
    let (small, folder) = (Program::new("gcc5"), tempfile::tempdir().unwrap());
    let module = small.at(install("gcc5", folder.path().join("app")));
    let (large, new) = (crate::llvm::load(&std::env::current_exe().unwrap()), NativeSymbolizer::new);
    let addresses: Vec<u64> = large.text.clone().take(4000).collect();
    for (symbolizer, again) in
        [(new().with_max_debug_memory(LIMIT), true), (new().with_max_answer_memory(LIMIT), false)]
    {
        small.expect(&symbolizer, &module, &WITH_DWARF, "");
        let asked = [&addresses[1..], &addresses[1..], &addresses];
        let noted = asked.map(|addresses| large.ask(&symbolizer, addresses).1.contains("raise max_debug_memory"));
        assert_eq!((noted, held(folder.path())), ([false, false, again], (1, 0)));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn files_stay_within_the_limit_and_close_with_the_symbolizer() {
    let (program, folder) = (Program::new("gcc5"), tempfile::tempdir().unwrap());
    // Without a build id, each copy is a file of its own.
    let modules: Vec<_> = (0..100).map(|n| program.at(install("gcc5", folder.path().join(n.to_string())))).collect();
    let new = NativeSymbolizer::new;
    for (symbolizer, files) in [(new(), 64), (new().with_max_open_files(5), 5), (new().with_max_debug_memory(0), 0)] {
        modules.iter().for_each(|module| _ = program.expect(&symbolizer, module, &WITH_DWARF, ""));
        assert_eq!(held(folder.path()), (files, 0));
        drop(symbolizer);
        assert_eq!(held(folder.path()), (0, 0));
    }
}

/// Counts the live bytes of each thread, so that tests can run beside each other.
struct Counting;

thread_local!(static LIVE: std::cell::Cell<isize> = const { std::cell::Cell::new(0) });

// SAFETY: It only passes the calls on.
unsafe impl std::alloc::GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        LIVE.set(LIVE.get() + layout.size() as isize);
        // SAFETY: The caller's promises are the same.
        unsafe { std::alloc::System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: std::alloc::Layout) {
        LIVE.set(LIVE.get() - layout.size() as isize);
        // SAFETY: The caller's promises are the same.
        unsafe { std::alloc::System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn memory_stays_within_the_limits_over_2000_binaries_and_is_freed() {
    const LIMIT: usize = 100_000;
    let (program, folder) = (Program::new("zlib"), tempfile::tempdir().unwrap());
    let touch = |symbolizer: &NativeSymbolizer, n: usize| {
        let module = program.at(install("zlib", folder.path().join(n.to_string())));
        program.expect(symbolizer, &module, &WITH_DWARF, "");
    };
    // The first use of a thread allocates for good.
    touch(&NativeSymbolizer::new(), 0);
    let before = LIVE.get();
    let symbolizer = NativeSymbolizer::new().with_max_answer_memory(LIMIT).with_max_debug_memory(LIMIT);
    for n in 0..2000 {
        touch(&symbolizer, n);
        assert!(LIVE.get() - before < 2 * LIMIT as isize, "{} bytes after {n}", LIVE.get() - before);
    }
    assert!(LIVE.get() - before > LIMIT as isize / 2, "the cache is used");
    drop(symbolizer);
    assert_eq!(LIVE.get(), before);
}
