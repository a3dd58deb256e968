//! A host that does all that has crashed other profilers, under both of ours.
//! `PPROF_DECK_SOAK_SECONDS` says for how long.

use crate::allocator::HEAP;
use crate::host::*;
use pprof_deck::{Merger, NativeSymbolizer};
use pprof_deck_sampler::{CpuProfiler, Scope};
use std::ffi::{CStr, CString};
use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

type Job = Box<dyn Fn() + Send>;

static IS_OVER: AtomicBool = AtomicBool::new(false);

/// The two plugins have different rules, and take each other's addresses.
fn build_plugins(folder: &Path) -> [CString; 2] {
    [64, 2000].map(|bytes| {
        let (source, path) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cpu/plugin.cc"), folder.join(format!("{bytes}.so")));
        let mut compiler = std::process::Command::new("g++");
        compiler.args(["-O2", "-shared", "-fPIC", &format!("-DFRAME_BYTES={bytes}"), source, "-o"]).arg(&path);
        assert!(compiler.status().expect("g++").success());
        CString::new(path.to_str().unwrap()).unwrap()
    })
}

fn use_plugin(path: &CStr) {
    // SAFETY: the plugin has that function, and is open during the call.
    unsafe {
        let plugin = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        let function: Option<extern "C" fn() -> i32> =
            std::mem::transmute(libc::dlsym(plugin, c"throw_and_catch".as_ptr()));
        assert_eq!(function.unwrap()(), 1);
        libc::dlclose(plugin);
    }
}

fn fork_and_wait() {
    let mut status = 1;
    // SAFETY: the child only allocates, and ends.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            black_box(vec![1u8; 4 << 20]);
            libc::_exit(0);
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
    burn(20);
}

#[test]
#[ignore = "needs g++"]
fn hostile_host_neither_hangs_nor_crashes_and_its_profile_is_right() {
    let seconds = std::env::var("PPROF_DECK_SOAK_SECONDS").map_or(5, |seconds| seconds.parse().unwrap());
    if !is_own_process(seconds + 120) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let plugins = build_plugins(folder.path());
    let cpu = CpuProfiler::start(1000).unwrap();
    let jobs: [(&str, usize, Job); 7] = [
        (
            "panics",
            1 << 20,
            Box::new(|| _ = std::panic::catch_unwind(|| descend(5, &|| std::panic::resume_unwind(Box::new(()))))),
        ),
        ("plugins", 1 << 20, Box::new(move || plugins.iter().for_each(|path| use_plugin(path)))),
        ("deep", 4 << 20, Box::new(|| descend(300, &|| burn(1)))),
        ("small", 16 << 10, Box::new(|| drop(black_box(Vec::<u8>::with_capacity(64 << 10))))),
        (
            "allocates",
            1 << 20,
            Box::new(|| {
                let blocks = || (0..200).map(|size| vec![0u8; size * 97]).collect::<Vec<_>>();
                black_box(Scope::new().with_text("job", "blocks").run(blocks));
            }),
        ),
        ("forks", 1 << 20, Box::new(fork_and_wait)),
        (
            "spawns",
            1 << 20,
            Box::new(|| {
                [0, 1, 30].into_iter().for_each(|millis| _ = spawn("brief", 16 << 10, move || burn(millis)).join());
                burn(10);
            }),
        ),
    ];
    let threads = jobs.map(|(name, stack_bytes, job)| {
        let repeat = move || {
            // However loaded the machine is, each gets time enough to be judged.
            while !IS_OVER.load(Ordering::Relaxed) || cpu_time() < Duration::from_millis(300) {
                job();
            }
        };
        (name, spawn(name, stack_bytes, repeat))
    });

    let (mut sum, start) = (Merger::new(), Instant::now());
    while start.elapsed() < Duration::from_secs(seconds) {
        std::thread::sleep(Duration::from_millis(500));
        assert!(HEAP.snapshot().resolve(&()).totals().iter().all(|&total| total >= 0));
        sum.add(&cpu.take().resolve(&())).unwrap();
    }
    IS_OVER.store(true, Ordering::Relaxed);
    let clocks = threads.map(|(name, thread)| (name, thread.join().unwrap()));
    sum.add(&cpu.take().resolve(&())).unwrap();
    drop(cpu);

    let profile = sum.finish().unwrap().symbolize(&NativeSymbolizer::new());
    for (name, clock) in clocks {
        let is_own = |sample: &pprof_deck::SampleView<'_>| has_label(sample, "thread", name);
        assert_sampled(name, &profile, time_of(&profile, is_own), clock);
        println!("  cut: {:?}", time_of(&profile, |sample| is_own(sample) && count_frames(sample, "[truncated]") > 0));
    }
    println!("{}", profile.diagnostics());
    assert_mostly_whole(&profile);
    let heap = HEAP.snapshot().resolve(&());
    assert!(heap.samples().any(|sample| has_label(&sample, "job", "blocks")));
}
