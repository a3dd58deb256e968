//! The rules for fork and exec, and other things that daemons do.

use crate::support::in_own_process;
use crate::support::{run, stacks};
use crate::{builder, drained, queue_of};
use pprof_deck::queue::QueuedSample;
use pprof_deck::{AddressSpace, Labels, NativeSymbolizer, Sample};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Profiles this process with new objects, and returns those that hold files.
fn profile_myself() -> (AddressSpace, NativeSymbolizer) {
    let (space, symbols) = (AddressSpace::current_process().unwrap(), NativeSymbolizer::new());
    assert_eq!(space.mappings()[0].pid(), Some(std::process::id()));
    let (queue, mut builder) = (queue_of(&space, 4 << 10), builder());
    queue.push(QueuedSample::new(&[profile_myself as fn() -> _ as usize as u64], &[1, 7]));
    queue.drain(&mut builder).unwrap();
    assert_eq!(stacks(&builder.take().resolve(&symbols)), [("embed::fork::profile_myself".into(), vec![1, 7])].into());
    (space, symbols)
}

/// Runs `body` in a forked child, which drops nothing that it inherited, and returns the wait status.
pub fn in_child(body: impl FnOnce()) -> i32 {
    let mut status = -1;
    // SAFETY: the C library's `malloc` works after a fork, and the child never returns to our caller.
    unsafe {
        match libc::fork() {
            0 => {
                // A deadlock ends in SIGALRM.
                libc::alarm(300);
                libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into())
            }
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    status
}

#[test]
fn child_profiles_itself_whatever_locks_the_parent_held_and_the_parent_goes_on() {
    if in_own_process(&std::env::temp_dir()).is_some() {
        return;
    }
    let space = AddressSpace::current_process().unwrap();
    let (queue, done) = (queue_of(&space, 4 << 10), AtomicBool::new(false));
    let (statuses, (sent, mut builder)) = std::thread::scope(|scope| {
        // Most of its time is in a refresh or a drain, so the children inherit their locks held.
        let collector = scope.spawn(|| {
            let (mut sent, mut builder) = (0, builder());
            while sent == 0 || !done.load(Relaxed) {
                let labels = queue.register_labels(&Labels::new([("job", "parent")]));
                (0..50).for_each(|_| _ = queue.push(QueuedSample::new(&[1], &[1, 0]).labels(labels)));
                queue.release_labels(labels);
                space.refresh().unwrap();
                queue.drain(&mut builder).unwrap();
                sent += 50;
            }
            (sent, builder)
        });
        let statuses = [false, false, false, true].map(|profile| {
            in_child(|| {
                // More than fit, as from a timer that the child has started before its own queue.
                (0..1_000).for_each(|_| _ = queue.push(QueuedSample::new(&[2], &[1, 1])));
                if profile {
                    profile_myself();
                }
            })
        });
        done.store(true, Relaxed);
        (statuses, collector.join().unwrap())
    });
    assert_eq!(statuses, [0; 4]);
    assert_eq!(drained(&queue).samples().len(), 0);
    assert_eq!(builder.take().resolve(&()).totals(), [sent, 0]);
}

fn open_count() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

#[test]
fn exec_inherits_none_of_our_files() {
    if in_own_process(&std::env::temp_dir()).is_some() {
        return;
    }
    let inherited = || run(Command::new("ls").arg("/proc/self/fd"));
    let before = (open_count(), inherited());
    let _holders = profile_myself();
    assert!(open_count() > before.0);
    assert_eq!(inherited(), before.1);
}

#[test]
fn descriptors_that_the_host_has_closed_are_neither_read_nor_closed() {
    if in_own_process(&std::env::temp_dir()).is_some() {
        return;
    }
    // SAFETY: nothing else in this process has a file open.
    let close_all = || (3..256).for_each(|number| _ = unsafe { libc::close(number) });
    close_all();
    let at_start = open_count();
    // The numbers go to other files, and then to the very same ones.
    for path in ["/dev/zero".into(), std::env::current_exe().unwrap()] {
        let (space, symbols) = profile_myself();
        close_all();
        let successors = profile_myself();
        let hosts: Vec<_> = (0..16).map(|_| std::fs::File::open(&path).unwrap()).collect();
        let with_ours_closed = open_count();

        let mut builder = builder();
        builder.add(Sample::new(&space, &[open_count as fn() -> _ as usize as u64], &[1, 7])).unwrap();
        let names = stacks(&builder.take().resolve(&symbols));
        assert!(names.keys().all(|name| name.contains("open_count")), "{names:?}");
        drop((space, symbols, builder));
        assert_eq!(open_count(), with_ours_closed);
        drop((hosts, successors));
        assert_eq!(open_count(), at_start);
    }
}

#[test]
fn process_is_named_after_its_main_thread_has_ended() {
    if in_own_process(&std::env::temp_dir()).is_some() {
        return;
    }
    let status = in_child(|| {
        std::thread::spawn(|| {
            while std::fs::read_link("/proc/self/exe").is_ok() {
                std::thread::yield_now();
            }
            let failed = catch_unwind(profile_myself).is_err();
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(failed.into()) }
        });
        // SAFETY: this thread owns nothing that the other uses.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    });
    assert_eq!(status, 0);
}
