//! Libraries that come and go.
#![cfg(not(target_feature = "crt-static"))]

use crate::{in_child, is_alone, snapshot, under};
use pprof_deck_sampler::CpuProfiler;
use std::ffi::{CStr, CString, c_void};
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// Builds `NAME.so` with a function `plug_NAME` that calls back. All have the same code at the same offset.
fn build(folder: &Path, name: &str, flags: &[&str]) {
    let source =
        format!("void plug_{name}(void (*f)(void)) {{ f(); f(); }} void run(void (*f)(void)) {{ plug_{name}(f); }}");
    std::fs::write(folder.join("plugin.c"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "plugin.c", "-o", &format!("{name}.so")]).args(flags).current_dir(folder);
    assert!(cc.status().unwrap().success());
}

/// Lends the address of a library's function, and unloads the library.
fn with_function(library: &Path, name: &CStr, work: impl FnOnce(*mut c_void)) {
    let path = CString::new(library.as_os_str().as_encoded_bytes()).unwrap();
    // SAFETY: the library is ours, and is not used afterwards.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!handle.is_null());
        work(libc::dlsym(handle, name.as_ptr()));
        libc::dlclose(handle);
    }
}

fn allocate_through(function: *mut c_void) {
    extern "C" fn allocate() {
        drop(black_box(Vec::<u8>::with_capacity(1 << 20)));
    }
    // SAFETY: that is the type of `run`.
    unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn())>(function)(allocate) }
}

#[test]
fn plugins_that_take_turns_at_one_address_keep_their_names_also_in_a_forked_child() {
    if !is_alone() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for (name, id) in [("a", "sha1"), ("b", "sha1"), ("c", "none"), ("d", "none")] {
        build(folder.path(), name, &[&format!("-Wl,--build-id={id}")]);
    }
    let check = || {
        let mut addresses = Vec::new();
        for name in "abcdabacadaa".chars() {
            with_function(&folder.path().join(format!("{name}.so")), c"run", |run| {
                addresses.push(run);
                allocate_through(run);
            });
        }
        assert!(addresses.windows(2).filter(|pair| pair[0] == pair[1]).count() > 5, "{addresses:?}");
        let profile = snapshot();
        assert_eq!(["plug_a", "plug_b", "plug_c", "plug_d"].map(|name| under(&profile, name)[0]), [12, 4, 4, 4]);
        assert_eq!(under(&profile, "plugins::allocate_through")[0], 24);
    };
    check();
    in_child(check);
}

#[test]
fn cpu_samples_of_a_forked_child_never_get_the_name_of_the_next_plugin() {
    extern "C" fn spin() {
        black_box((0..100_000u64).map(black_box).sum::<u64>());
    }
    if !is_alone() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    ["a", "b"].into_iter().for_each(|name| build(folder.path(), name, &[]));
    drop(CpuProfiler::start(100).unwrap());
    in_child(|| {
        let cpu = CpuProfiler::start(1000).unwrap();
        for _ in 0..40 {
            // SAFETY: that is the type of `run`.
            let call = |run| unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn())>(run)(spin) };
            with_function(&folder.path().join("a.so"), c"run", call);
            with_function(&folder.path().join("b.so"), c"run", |_| std::thread::sleep(Duration::from_millis(20)));
        }
        let profile = cpu.take().resolve(&*crate::SYMBOLS);
        let has = |name| profile.samples().flat_map(|sample| sample.frames()).any(|frame| frame.name().ends_with(name));
        assert_eq!((has("::spin"), has("plug_b")), (true, false));
    });
}

/// The calling thread's calls of `read` so far.
fn reads() -> u64 {
    let text = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    text.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok()).unwrap()
}

#[test]
fn samples_through_jit_code_and_in_a_forked_child_do_not_read_the_map() {
    if !is_alone() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    build(folder.path(), "a", &[]);
    // A function that keeps a frame pointer, and calls its argument.
    let code: &[u8] = match cfg!(target_arch = "x86_64") {
        true => b"\x55\x48\x89\xe5\xff\xd7\x5d\xc3",
        false => b"\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6",
    };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new.
    let jit = unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 4096, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        page.copy_from(code.as_ptr().cast(), code.len());
        libc::mprotect(page, 4096, libc::PROT_READ | libc::PROT_EXEC);
        page
    };
    let check = || {
        with_function(&folder.path().join("a.so"), c"run", |run| {
            let both = || [run, jit].into_iter().for_each(allocate_through);
            both();
            let (began, before) = (Instant::now(), reads());
            (0..200).for_each(|_| both());
            // The map is read once a second, for the JIT's code.
            let (count, seconds) = (reads() - before, 1 + began.elapsed().as_secs());
            assert!(count < 100 * seconds, "{count} in {seconds} s");
        });
        assert_eq!(under(&snapshot(), "plugins::allocate_through")[0], 3 * 201);
    };
    check();
    in_child(check);
}

#[test]
#[ignore = "needs cargo, to build a plugin"]
fn plugin_that_holds_a_profiler_leaves_no_descriptor_or_mapping_behind() {
    if !is_alone() {
        return;
    }
    let mut cargo = Command::new(env!("CARGO"));
    assert!(
        cargo.args(["build", "-q", "--workspace", "--all-features", "--example", "plugin"]).status().unwrap().success()
    );
    let plugin = std::env::current_exe().unwrap().with_file_name("../examples/libplugin.so");
    crate::HEAP.set_enabled(false);
    let counts = [(); 4].map(|()| {
        with_function(&plugin, c"bytes_in_use", |function| {
            // SAFETY: that is its type.
            assert_eq!(unsafe { std::mem::transmute::<*mut c_void, extern "C" fn() -> i64>(function)() } >> 24, 1);
        });
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!maps.contains("libplugin"));
        (std::fs::read_dir("/proc/self/fd").unwrap().count(), maps.matches("---p").count())
    });
    assert_eq!(counts[1], counts[3]);
}
