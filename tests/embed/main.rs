//! Life inside a host: the sample queue, signals, and profiling for a long time.

mod continuous;
#[cfg(all(target_os = "linux", feature = "native"))]
mod dlopen;
// The example's unwinder cannot leave a signal handler on musl.
#[cfg(all(target_os = "linux", not(any(target_arch = "arm", target_env = "musl")), feature = "native"))]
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
