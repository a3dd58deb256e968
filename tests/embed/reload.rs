//! Libraries that take each other's addresses between two refreshes: their samples get the right name or none.

use crate::dlopen::{compile, compile_with, load, load_from};
use crate::fork::in_child;
use crate::storm::under_fire;
use crate::support::in_own_process;
use crate::support::stacks;
use crate::{builder, queue_of};
use pprof_deck::queue::{QueuedSample, SampleQueue};
use pprof_deck::{AddressSpace, Counter, NativeSymbolizer, Profile, ProfileBuilder, Sample};
use std::cell::RefCell;
use std::ffi::c_void;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

fn unload(library: *mut c_void) {
    // SAFETY: nothing of it is in use.
    assert_eq!(unsafe { libc::dlclose(library) }, 0);
}

/// The sum of the weights under each name. Samples without a name are under the empty one.
fn weights(profile: &Profile) -> Vec<(String, i64)> {
    let mut sums = std::collections::BTreeMap::<String, i64>::new();
    for (stack, values) in stacks(profile) {
        *sums.entry(if stack.starts_with("in_") { stack } else { String::new() }).or_default() += values[1];
    }
    sums.into_iter().collect()
}

/// A profiler whose samples weigh 1, 2, 4 and so on, so that a sum says which of them it has.
struct Profiler {
    space: AddressSpace,
    builder: ProfileBuilder,
    weight: i64,
}

impl Profiler {
    fn new() -> Self {
        Self::of(AddressSpace::current_process().unwrap())
    }

    fn of(space: AddressSpace) -> Self {
        Self { space, builder: builder(), weight: 1 }
    }

    fn sample(&mut self, pc: u64) {
        self.builder.add(Sample::new(&self.space, &[pc], &[1, self.weight])).unwrap();
        self.weight *= 2;
    }

    fn assert_weights(mut self, expected: &[(&str, i64)], ambiguous: u64) {
        let profile = self.builder.take().resolve(&NativeSymbolizer::new());
        let expected: Vec<_> = expected.iter().map(|&(name, weight)| (name.to_owned(), weight)).collect();
        assert_eq!((weights(&profile), profile.diagnostics().count(Counter::AmbiguousSample)), (expected, ambiguous));
    }
}

#[test]
#[ignore = "needs gcc"]
fn only_the_samples_between_the_two_refreshes_lose_their_names() {
    let folder = tempfile::tempdir().unwrap();
    if in_own_process(folder.path()).is_some() {
        return;
    }
    ["x", "y"].into_iter().for_each(compile);
    run_scripts(Profiler::new);
    // As another process sees it, by reading the loader's memory.
    run_scripts(|| Profiler::of(AddressSpace::for_process(std::process::id(), 8).unwrap()));
    let inherited = RefCell::new([(); 7].map(|()| Profiler::new()).into_iter());
    assert_eq!(in_child(|| run_scripts(|| inherited.borrow_mut().next().unwrap())), 0);
}

fn run_scripts(new_profiler: impl Fn() -> Profiler) {
    // A letter loads that library in place of the one before, `s` takes a sample in it, and `r` refreshes.
    type Case = (&'static str, &'static [(&'static str, i64)], u64);
    let cases: [Case; 7] = [
        ("xsrs", &[("in_x", 3)], 0),
        ("xsrsrsysrs", &[("", 4 + 8), ("in_x", 1 + 2), ("in_y", 16)], 2),
        ("xrsrysxsrs", &[("", 2 + 4), ("in_x", 1 + 8)], 2),
        ("ysxsrs", &[("", 1 + 2), ("in_x", 4)], 2),
        ("xrys-rxsr", &[("", 1), ("in_x", 2)], 1),
        ("ys-rxsr", &[("", 1), ("in_x", 2)], 0),
        ("xrsxsr", &[("in_x", 3)], 0),
    ];
    for (script, expected, ambiguous) in cases {
        let (mut profiler, mut loaded, mut first_pc) = (new_profiler(), None, None);
        profiler.space.refresh().unwrap();
        for step in script.chars() {
            match step {
                's' => profiler.sample(first_pc.unwrap()),
                'r' => profiler.space.refresh().unwrap(),
                _ => {
                    loaded.take().into_iter().for_each(unload);
                    if step != '-' {
                        let (library, pc) = load(&step.to_string());
                        assert_eq!(*first_pc.get_or_insert(pc), pc, "the loader did not reuse the addresses");
                        loaded = Some(library);
                    }
                }
            }
        }
        println!("{script}");
        profiler.assert_weights(expected, ambiguous);
        loaded.into_iter().for_each(unload);
    }
}

#[test]
#[ignore = "needs gcc"]
fn plugin_that_is_overwritten_and_reloaded_gets_its_new_names() {
    let folder = tempfile::tempdir().unwrap();
    if in_own_process(folder.path()).is_some() {
        return;
    }
    for flag in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        ["x", "y"].into_iter().for_each(|name| compile_with(name, flag));
        std::fs::copy("libx.so", "plugin.so").unwrap();
        let (old, pc) = load_from("./plugin.so", "x");
        let mut profiler = Profiler::new();
        let mut outsider = Profiler::of(AddressSpace::for_process(std::process::id(), 0).unwrap());
        profiler.sample(pc);
        outsider.sample(pc);
        unload(old);
        // File times are only as fine as the kernel's tick.
        std::thread::sleep(Duration::from_millis(20));
        std::fs::copy("liby.so", "plugin.so").unwrap();
        let (new, new_pc) = load_from("./plugin.so", "y");
        assert_eq!(new_pc, pc, "the loader did not reuse the addresses");
        for mut profiler in [profiler, outsider] {
            profiler.space.refresh().unwrap();
            profiler.sample(pc);
            profiler.assert_weights(&[("", 1), ("in_y", 2)], 1);
        }
        unload(new);
    }
}

/// Loads `libx.so` and then, in its place, `liby.so`. Before and after each, it prints an address and waits for a line.
const HOST: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
static void pause_at(void *address) { printf("%lu\n", (unsigned long)address); fflush(stdout); getchar(); }
int main(void) {
  pause_at(0);
  void *x = dlopen("./libx.so", RTLD_NOW);
  pause_at(dlsym(x, "in_x"));
  dlclose(x);
  pause_at(dlsym(dlopen("./liby.so", RTLD_NOW), "in_y"));
}
"#;

#[test]
#[ignore = "needs gcc and musl-gcc"]
fn library_of_another_process_gets_its_own_names_or_none() {
    let folder = tempfile::tempdir().unwrap();
    if in_own_process(folder.path()).is_some() {
        return;
    }
    ["x", "y"].into_iter().for_each(compile);
    std::fs::write("host.c", HOST).unwrap();
    // The samples are in x, in y before the refresh that sees it, and in y after that.
    type Row = (&'static str, bool, &'static [(&'static str, i64)], u64);
    let rows: [Row; 6] = [
        ("gcc host.c -o host; exec ./host", false, &[("", 1 + 2), ("in_y", 4)], 2),
        ("gcc -no-pie host.c -o host; exec ./host", true, &[("", 2), ("in_x", 1), ("in_y", 4)], 1),
        // It never unloads.
        ("musl-gcc host.c -o host; exec ./host", false, &[("in_x", 1), ("in_y", 2 + 4)], 0),
        ("musl-gcc host.c -o host; exec ./host", true, &[("in_x", 1), ("in_y", 2 + 4)], 0),
        // Where the loader is run as the program, its state is not found.
        ("gcc host.c -o host; exec ld.so ./host", false, &[("", 1 + 2), ("in_y", 4)], 2),
        ("exec ld.so ./host", true, &[("", 1 + 2), ("in_y", 4)], 2),
    ];
    for (script, sees_x, expected, ambiguous) in rows {
        let mut command = Command::new("sh");
        let mut child = command.args(["-ec", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        let mut profiler = Profiler::of(AddressSpace::for_process(child.id(), 8).unwrap());
        let mut load_next = || {
            child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
            lines.next().unwrap().unwrap().parse().unwrap()
        };
        profiler.sample(load_next());
        if sees_x {
            profiler.space.refresh().unwrap();
        }
        let in_y = load_next();
        profiler.sample(in_y);
        profiler.space.refresh().unwrap();
        profiler.sample(in_y);
        println!("{script} {sees_x}");
        profiler.assert_weights(expected, ambiguous);
        child.wait().unwrap();
    }
}

#[test]
fn refresh_reads_the_map_only_if_something_was_mapped() {
    if in_own_process(&std::env::temp_dir()).is_some() {
        return;
    }
    let bytes_read = || {
        let text = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        text.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let (space, map_bytes) =
        (AddressSpace::current_process().unwrap(), std::fs::read("/proc/self/maps").unwrap().len());
    let assert_cheap = || {
        let before = bytes_read();
        (0..100).for_each(|_| space.refresh().unwrap());
        assert!(bytes_read() - before < 20 * map_bytes);
    };
    assert_cheap();

    let (protection, flags) = (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses free addresses.
    let code = unsafe { libc::mmap(std::ptr::null_mut(), 4096, protection, flags, -1, 0) } as u64;
    space.refresh().unwrap();
    assert!(space.mappings().iter().any(|mapping| mapping.range().contains(&code)));
    assert_cheap();
    // A child may not ask glibc's loader, and a static program has no loader's data to read instead.
    if !cfg!(all(target_env = "gnu", target_feature = "crt-static")) {
        assert_eq!(in_child(assert_cheap), 0);
    }
}

static QUEUE: OnceLock<SampleQueue> = OnceLock::new();
/// The function that the loading thread is in, or 0; and whether it is `in_y`.
static RUNNING: AtomicU64 = AtomicU64::new(0);
static IS_Y: AtomicI64 = AtomicI64::new(0);
static SAMPLES: AtomicU64 = AtomicU64::new(0);

extern "C" fn on_sigprof(_: libc::c_int) {
    if let (pc @ 1.., Some(queue)) = (RUNNING.load(SeqCst), QUEUE.get()) {
        let caller = libc::abort as unsafe extern "C" fn() -> ! as usize as u64 + 1;
        queue.push(QueuedSample::new(&[pc, caller], &[1, IS_Y.load(SeqCst)]));
        SAMPLES.fetch_add(1, SeqCst);
    }
}

#[test]
#[ignore = "needs gcc"]
fn in_a_sigprof_storm_no_sample_gets_the_other_librarys_name() {
    let folder = tempfile::tempdir().unwrap();
    if in_own_process(folder.path()).is_some() {
        return;
    }
    ["x", "y"].into_iter().for_each(compile);
    let space = AddressSpace::current_process().unwrap();
    let queue = QUEUE.get_or_init(|| queue_of(&space, 4 << 20));
    // SAFETY: the handler uses only atomics and the queue.
    unsafe { libc::signal(libc::SIGPROF, on_sigprof as extern "C" fn(_) as usize) };

    let (refreshes, done, mut builder) = (AtomicU64::new(0), AtomicBool::new(false), builder());
    let load_in_turn = || {
        for round in 0..1500u64 {
            let is_y = round.count_ones() % 2 == 1;
            let (library, pc) = load(if is_y { "y" } else { "x" });
            // Most stay for less than a refresh takes, and some for several.
            let stay_until = refreshes.load(SeqCst) + if round % 50 == 0 { 4 } else { 0 };
            let samples = SAMPLES.load(SeqCst);
            IS_Y.store(is_y.into(), SeqCst);
            RUNNING.store(pc, SeqCst);
            while SAMPLES.load(SeqCst) == samples || refreshes.load(SeqCst) < stay_until {
                std::hint::spin_loop();
            }
            RUNNING.store(0, SeqCst);
            unload(library);
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| (under_fire(load_in_turn), done.store(true, SeqCst)));
        while !done.load(SeqCst) {
            queue.drain(&mut builder).unwrap();
            space.refresh().unwrap();
            refreshes.fetch_add(1, SeqCst);
            std::thread::sleep(Duration::from_micros(200));
        }
    });
    queue.drain(&mut builder).unwrap();

    let profile = builder.take().resolve(&NativeSymbolizer::new());
    let mut named = [0; 2];
    for sample in profile.samples() {
        let names: Vec<_> = sample.locations().map(|place| place.frames().last().map(|frame| frame.name())).collect();
        let &[samples, in_y] = sample.values() else { panic!() };
        match names[0] {
            Some("in_x") if in_y == 0 => named[0] += samples,
            Some("in_y") if in_y == samples => named[1] += samples,
            name => assert_eq!(name, None, "{in_y} of {samples} were in y"),
        }
        assert!(names[1].is_some_and(|name| name.contains("abort")), "the C library is never ambiguous: {names:?}");
    }
    assert_eq!(profile.totals()[0], SAMPLES.load(SeqCst) as i64);
    assert!(named[0] > 0 && named[1] > 0 && profile.diagnostics().count(Counter::AmbiguousSample) > 0, "{named:?}");
}
