//! This process itself: libraries that it unloads, and threads that wait on glibc's mutexes.

use crate::support;
use pprof_deck::heap::{Block, Tracker};
use pprof_deck::threads::{Thread, ThreadDump};
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, Sample, StackKind};
use std::cell::UnsafeCell;
use std::ffi::CString;
use std::process::Command;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, LazyLock, mpsc};
use std::time::{Duration, Instant};

/// Return addresses, and then zeros.
fn backtrace() -> [u64; 64] {
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: there is room for that many frames.
    unsafe { libc::backtrace(frames.as_mut_ptr(), 64) };
    frames.map(|frame| frame.addr() as u64)
}

fn stack<'a>(space: &'a AddressSpace, pcs: &'a [u64]) -> Sample<'a> {
    Sample::new(space, pcs.split(|&pc| pc == 0).next().unwrap(), &[]).kind(StackKind::ReturnAddresses)
}

#[test]
fn blocks_keep_the_names_of_a_library_that_was_unloaded_deleted_and_replaced() {
    static HEAP: LazyLock<(Tracker, AddressSpace)> =
        LazyLock::new(|| (Tracker::new(0), AddressSpace::current_process().unwrap()));
    extern "C" fn allocate(size: u64) {
        HEAP.0.alloc(Block::new(size, size), stack(&HEAP.1, &backtrace()));
    }

    let (tracker, space) = &*HEAP;
    for (name, size) in [("first", 100), ("other", 200)] {
        let folder = tempfile::tempdir().unwrap();
        let library = folder.path().join("plugin.so");
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-g", "-Cpanic=abort", "-Cforce-unwind-tables"]);
        support::run(
            rustc
                .args(["--crate-name", name, "-o"])
                .arg(&library)
                .arg(support::project("tests/fixtures/heap/plugin.rs")),
        );
        let path = CString::new(library.to_str().unwrap()).unwrap();
        // SAFETY: the library is the fixture, whose `run` has this type. Nothing uses it after it is closed.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!handle.is_null());
            let run: extern "C" fn(extern "C" fn(u64), u64) = std::mem::transmute(libc::dlsym(handle, c"run".as_ptr()));
            run(allocate, size);
            assert_eq!(libc::dlclose(handle), 0);
        }
        space.refresh().unwrap();
        assert!(space.mappings().iter().all(|mapping| mapping.path() != library));
    }
    // Enough epochs that those of the libraries would expire.
    (0..2000).for_each(|_| space.map(Mapping::new(0x1000..0x2000, 0, "")).unwrap());

    let profile = tracker.snapshot().resolve(&NativeSymbolizer::new());
    let callers = profile.samples().map(|sample| {
        (sample.values()[3], sample.frames().map(|frame| frame.name()).find(|name| name.ends_with("fill_cache")))
    });
    let mut callers: Vec<_> = callers.collect();
    callers.sort_unstable();
    assert_eq!(callers, [(100, Some("first::fill_cache")), (200, Some("other::fill_cache"))]);
}

struct Lock(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: a pthread mutex is made to be shared.
unsafe impl Sync for Lock {}

impl Lock {
    #[inline(never)]
    fn acquire(&self) {
        // SAFETY: the mutex is initialized, and is a static.
        assert_eq!(unsafe { libc::pthread_mutex_lock(self.0.get()) }, 0);
    }

    /// The thread id that glibc keeps in the mutex's third word.
    fn owner(&self) -> u64 {
        // SAFETY: that word is inside the mutex, and aligned. Its owner wrote it before it went to sleep for good.
        unsafe { AtomicI32::from_ptr(self.0.get().cast::<i32>().add(2)) }.load(SeqCst) as u64
    }
}

static LOCKS: [Lock; 4] = [const { Lock(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER)) }; 4];

fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "a thread did not get there");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Interrupts a thread, as a profiler would, and has it take its own stack.
fn stack_of(tid: u64) -> [u64; 64] {
    static PCS: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn on_signal(_: i32) {
        PCS.iter().zip(backtrace()).for_each(|(slot, pc)| slot.store(pc, SeqCst));
        TAKEN.fetch_add(1, SeqCst);
    }
    // The first call loads the unwinder, which a signal handler must not do.
    backtrace();
    let before = TAKEN.load(SeqCst);
    // SAFETY: the handler only unwinds and stores, and the thread is one of this test's.
    unsafe {
        libc::signal(libc::SIGUSR2, on_signal as extern "C" fn(i32) as libc::sighandler_t);
        libc::syscall(libc::SYS_tgkill, libc::getpid(), tid as libc::pid_t, libc::SIGUSR2);
    }
    wait_until(|| TAKEN.load(SeqCst) > before);
    PCS.each_ref().map(|pc| pc.load(SeqCst))
}

#[test]
fn real_threads_show_their_chain_and_their_deadlock() {
    // A name, the lock that the thread holds, and the one that it then wants. They stay so until the program ends.
    const PLAN: [(&str, Option<usize>, Option<usize>); 8] = [
        ("sleeper", Some(0), None),
        ("middle", Some(1), Some(0)),
        ("worker", None, Some(1)),
        ("worker", None, Some(1)),
        ("worker", None, Some(1)),
        ("left", Some(2), Some(3)),
        ("right", Some(3), Some(2)),
        ("behind", None, Some(3)),
    ];
    static ALL_HOLD: Barrier = Barrier::new(PLAN.len());
    static PAST_BARRIER: AtomicUsize = AtomicUsize::new(0);
    let tids = PLAN.map(|(name, holds, wants)| {
        let (send, tid) = mpsc::channel();
        let work = move || {
            // SAFETY: it has no preconditions.
            send.send(unsafe { libc::gettid() } as u64).unwrap();
            holds.inspect(|&lock| LOCKS[lock].acquire());
            ALL_HOLD.wait();
            PAST_BARRIER.fetch_add(1, SeqCst);
            wants.inspect(|&lock| LOCKS[lock].acquire());
            loop {
                std::thread::park();
            }
        };
        std::thread::Builder::new().name(name.into()).spawn(work).unwrap();
        tid.recv().unwrap()
    });
    wait_until(|| PAST_BARRIER.load(SeqCst) == PLAN.len());

    // From here on, all comes from the kernel and from glibc, and nothing from the plan.
    let (space, mut dump) = (AddressSpace::current_process().unwrap(), ThreadDump::new());
    for tid in tids {
        let read = |name| std::fs::read_to_string(format!("/proc/self/task/{tid}/{name}")).unwrap();
        wait_until(|| read("syscall").starts_with(&format!("{} ", libc::SYS_futex)));
        let call = read("syscall");
        let lock = LOCKS.iter().find(|lock| call.split(' ').nth(1) == Some(&format!("{:p}", lock.0.get())));
        let thread = Thread::new(tid).with_name(read("comm").trim()).with_state("sleeping");
        let thread = lock.iter().fold(thread, |thread, lock| thread.with_waits_for(lock.owner()));
        dump.add(thread, stack(&space, &stack_of(tid))).unwrap();
    }

    let sorted = |ids: &[u64]| ids.iter().copied().collect::<std::collections::BTreeSet<_>>();
    let chains = dump.wait_chains();
    let chains: Vec<_> = chains.iter().map(|c| (c.is_deadlock(), sorted(c.blockers()), sorted(c.waiters()))).collect();
    assert_eq!(
        chains,
        [(true, sorted(&tids[5..7]), sorted(&tids[7..])), (false, sorted(&tids[..1]), sorted(&tids[1..5]))]
    );
    assert!(dump.wait_report().contains(&format!("thread {} \"sleeper\" (sleeping) blocks 4 threads\n", tids[0])));

    let symbols = NativeSymbolizer::new();
    let profile = dump.snapshot().resolve(&symbols);
    let waiting =
        profile.samples().filter(|sample| sample.frames().any(|frame| frame.name().ends_with("Lock::acquire")));
    assert_eq!(waiting.map(|sample| sample.values()[0]).collect::<Vec<_>>(), [7]);
    let tree = dump.stack_tree(&symbols);
    let groups: Vec<_> = tree.lines().filter(|line| line.ends_with(" threads") || line.ends_with(" thread")).collect();
    assert_eq!(
        (groups, tree.matches("::acquire (live.rs:").count()),
        (vec!["8 threads", "  7 threads", "  1 thread"], 1)
    );
}
