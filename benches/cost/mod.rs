//! What a command costs, on Linux.

use std::process::{ChildStdin, Command, Stdio};
use std::time::Instant;

/// Seconds on the clock, seconds of CPU, and MiB at the peak.
pub type Cost = [f64; 3];

/// Runs a command that must succeed, and throws its output away.
#[allow(clippy::zombie_processes, reason = "wait4 waits for it")]
pub fn run(command: &mut Command, feed: impl FnOnce(ChildStdin)) -> Cost {
    let start = Instant::now();
    let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut child = child.unwrap_or_else(|error| panic!("{command:?}: {error}; see .ci/tools"));
    feed(child.stdin.take().unwrap());
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, and both pointers are to locals that outlive the call.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage), usage)
    };
    assert!(waited > 0 && status == 0, "{command:?} failed");
    let cpu = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    [start.elapsed().as_secs_f64(), cpu[0] + cpu[1], usage.ru_maxrss as f64 / 1024.0]
}

pub fn median(costs: &[Cost]) -> Cost {
    [0, 1, 2].map(|at| {
        let mut figures = Vec::from_iter(costs.iter().map(|cost| cost[at]));
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    })
}
