//! Life inside a host: the sample queue, signals, and profiling for a long time.

mod continuous;
#[cfg(all(target_os = "linux", feature = "native"))]
mod dlopen;
#[cfg(all(target_os = "linux", not(target_arch = "arm"), feature = "native"))]
mod example;
#[cfg(all(target_os = "linux", feature = "native"))]
mod fork;
mod queue;
#[cfg(all(target_os = "linux", feature = "native"))]
mod reload;
#[cfg(target_os = "linux")]
mod storm;
#[path = "../support/mod.rs"]
mod support;

use pprof_deck::queue::{QueueOptions, SampleQueue};
use pprof_deck::{AddressSpace, Profile, ProfileBuilder};

/// A queue of `bytes`, with two values and the numbers `tid` and `size`.
fn queue_of(space: &AddressSpace, bytes: usize) -> SampleQueue {
    let options = QueueOptions::new().with_max_memory(bytes).with_number("tid", "").with_number("size", "bytes");
    SampleQueue::new(space, 2, &options).unwrap()
}

fn builder() -> ProfileBuilder {
    ProfileBuilder::new([("samples", "count"), ("weight", "count")]).unwrap()
}

/// What the queue holds, without names.
fn drained(queue: &SampleQueue) -> Profile {
    let mut builder = builder();
    queue.drain(&mut builder).unwrap();
    builder.take().resolve(&())
}

/// Runs the calling test again as a process of its own, in `folder`, and returns its output. In that process it
/// returns `None`. It is for tests that own a signal, or the free addresses.
#[cfg(target_os = "linux")]
fn in_own_process(folder: &std::path::Path) -> Option<String> {
    const MARK: &str = "PPROF_DECK_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return None;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"]);
    let output = support::run(command.env(MARK, "1").current_dir(folder));
    assert!(output.contains("1 passed"), "{output}");
    Some(output)
}
