//! Turns signals into time, by one law: **the expected weight of a stack is the time that was spent in it**.
//!
//! Three rules follow from it.
//!
//! 1. Every timer starts at a random point of its period. A thread that runs for a tenth of a period then has one
//!    chance in ten of a sample, where a fixed start would give it all or nothing.
//! 2. A sample weighs what its own timer measured. Time that no timer saw is never added to a stack from before or
//!    after it: it is lost, with a [reason](Loss).
//! 3. The timers run for the fastest profiler, and each profiler [thins](Ledger) their samples to its own rate.
//!
//! All that these files know of the operating system is the trait [`Kernel`], so the tests run them on a simulated one.

mod cpu_clock;
mod kernel;
mod ledger;
mod random;
#[cfg(test)]
mod simulation;
mod thread_time;
mod tick_check;
mod timer_plan;
mod wall_clock;

pub(super) use cpu_clock::CpuClock;
pub(super) use kernel::{Cause, Expiries, Interrupted, Kernel, Reach, Signal, ThreadId, ThreadState, ThreadStatus};
pub(super) use ledger::{Credit, Ledger, Loss};
pub(super) use random::Random;
pub(super) use wall_clock::WallClock;
