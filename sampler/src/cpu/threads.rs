//! Follows the process's threads, and keeps the books of their time.
//!
//! Each nanosecond of a thread's clock is credited once: to a sample, or else to `[lost samples]`.

use super::options::CpuOptions;
use super::timer::{Timer, cpu_clock};
use crate::Scope;
use crate::linux::clock_nanos;
use pprof_deck::{Epoch, Labels};
use std::collections::HashMap;
use std::io;
use std::time::Instant;

/// A CPU timer is checked on the kernel's tick, of at most 10 ms.
const USUAL_DELAY_NANOS: u64 = 20_000_000;
/// On a crowded machine a thread can run between many ticks, or wait long for a processor. Its signal still comes.
const MAX_DELAY_NANOS: u64 = 2_000_000_000;

/// What a thread's latest sample was taken in.
pub(super) struct Whereabouts {
    pub addresses: Vec<u64>,
    pub is_whole: bool,
    pub epoch: Epoch,
    pub time: u64,
    pub name: [u8; 16],
    pub scope: Scope,
    pub labels: Labels,
}

pub(super) struct Thread {
    /// `None` if the system had no more.
    timer: Option<Timer>,
    clock: libc::clockid_t,
    /// The reading of the clock from which its time counts.
    start: u64,
    /// The reading at which the timer next expires, as far as its signals have told.
    next_expiry: u64,
    /// The reading up to which its time is in the profile.
    credited: u64,
    /// As of the last look for threads.
    is_alive: bool,
    pub latest: Option<Whereabouts>,
}

impl Thread {
    /// The values for a signal.
    pub fn credit_expiries(&mut self, expiries: u64, period: u64) -> [i64; 2] {
        self.next_expiry += expiries * period;
        if expiries * period > USUAL_DELAY_NANOS {
            // It may be a signal of a timer that was replaced, whose time has been counted as lost.
            self.next_expiry = self.next_expiry.min(clock_nanos(self.clock).map_or(u64::MAX, |now| now + period));
        }
        self.credit_until(self.next_expiry - period, period)
    }

    /// The samples and the nanoseconds up to a reading of the clock.
    pub fn credit_until(&mut self, reading: u64, period: u64) -> [i64; 2] {
        let (from, to) = (self.credited, reading.max(self.credited));
        let periods = |reading: u64| (reading - self.start + period / 2) / period;
        self.credited = to;
        [periods(to) - periods(from), to - from].map(|value| value as i64)
    }
}

pub(super) struct Threads {
    by_id: HashMap<libc::pid_t, Thread>,
    period: u64,
    wall_clock: bool,
    /// The process's CPU time that is accounted for, apart from that of `by_id`.
    settled: u64,
    /// The collector, which wall-clock sampling would only wake.
    own_id: libc::pid_t,
    started: Instant,
}

impl Threads {
    /// Starts a timer for each thread.
    pub fn start(options: &CpuOptions) -> io::Result<Self> {
        let (period, wall_clock) = (options.period_nanos(), options.wall_clock);
        let mut threads =
            Self { by_id: HashMap::new(), period, wall_clock, settled: 0, own_id: 0, started: Instant::now() };
        threads.settled = clock_nanos(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0);
        for tid in list()? {
            match threads.adopt(tid, false) {
                Err(error) if tid == crate::linux::thread_id() => return Err(error),
                _ => {}
            }
        }
        Ok(threads)
    }

    pub fn set_own_id(&mut self, tid: libc::pid_t) {
        self.own_id = tid;
        self.by_id.retain(|&other, _| other != tid || !self.wall_clock);
    }

    pub fn get(&mut self, tid: libc::pid_t) -> Option<&mut Thread> {
        self.by_id.get_mut(&tid)
    }

    /// Starts timers for new threads, and says whether there were any. Call [`forget_ended`](Self::forget_ended) once
    /// the samples so far are in.
    pub fn look_for_new(&mut self) -> bool {
        let Ok(listed) = list() else { return false };
        self.by_id.values_mut().for_each(|thread| thread.is_alive = false);
        let known = self.by_id.len();
        for tid in listed {
            match self.by_id.get_mut(&tid) {
                Some(thread) => thread.is_alive = true,
                None => _ = self.adopt(tid, true),
            }
        }
        // A listing can skip a thread when others end meanwhile.
        for (&tid, thread) in self.by_id.iter_mut().filter(|(_, thread)| !thread.is_alive) {
            thread.is_alive = clock_nanos(cpu_clock(tid)).is_some();
        }
        self.by_id.len() > known
    }

    /// Forgets those that had ended by the last look. One that ended later may still have samples in the slots.
    pub fn forget_ended(&mut self) {
        let ended = self.by_id.extract_if(|_, thread| !thread.is_alive);
        self.settled += ended.map(|(_, thread)| thread.credited - thread.start).sum::<u64>();
    }

    /// The CPU time of a thread that `is_new` counts from its birth, and goes to its first sample.
    fn adopt(&mut self, tid: libc::pid_t, is_new: bool) -> io::Result<()> {
        let clock = if self.wall_clock { libc::CLOCK_MONOTONIC } else { cpu_clock(tid) };
        let Some(now) = clock_nanos(clock).filter(|_| !(self.wall_clock && tid == self.own_id)) else { return Ok(()) };
        // The first listing may have skipped an old thread. It shows by having run for longer than we have.
        let is_new = is_new && u128::from(now) <= self.started.elapsed().as_nanos();
        // A CPU timer then fires on the first tick that finds the thread running, so even a short thread gets a stack.
        let (first, start) = if self.wall_clock { (self.period, now) } else { (1, if is_new { 0 } else { now }) };
        let (timer, outcome) = match Timer::start(tid, clock, first, self.period) {
            Ok(timer) => (Some(timer), Ok(())),
            Err(error) => (None, Err(error)),
        };
        let next_expiry = now + first;
        self.by_id
            .insert(tid, Thread { timer, clock, start, next_expiry, credited: start, is_alive: true, latest: None });
        outcome
    }

    /// The nanoseconds since the last call that no sample will stand for: those of threads that block the signal, that
    /// found no slot or timer, or that ended before they were sampled.
    pub fn take_lost(&mut self, has_overflowed: bool) -> u64 {
        let process = clock_nanos(libc::CLOCK_PROCESS_CPUTIME_ID).filter(|_| !self.wall_clock).unwrap_or(0);
        let (mut lost, mut followed, period) = (0, 0, self.period);
        for (&tid, thread) in &mut self.by_id {
            let now = clock_nanos(thread.clock).unwrap_or(thread.credited);
            let delay = now.saturating_sub(thread.credited.max(thread.next_expiry));
            let is_losing = delay > USUAL_DELAY_NANOS && (has_overflowed || blocks_signal(tid));
            if thread.timer.is_none() || is_losing || delay > MAX_DELAY_NANOS {
                lost += thread.credit_until(now, period)[1] as u64;
                thread.timer = Timer::start(tid, thread.clock, period, period).ok();
                thread.next_expiry = now + period;
            }
            followed += now.max(thread.credited) - thread.start;
        }
        let unfollowed = process.saturating_sub(self.settled + followed) / period * period;
        self.settled += unfollowed;
        lost + unfollowed
    }

    pub fn stop(&mut self) {
        self.by_id.clear();
    }
}

fn list() -> io::Result<Vec<libc::pid_t>> {
    let entries = std::fs::read_dir("/proc/self/task")?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

fn blocks_signal(tid: libc::pid_t) -> bool {
    let status = std::fs::read(format!("/proc/self/task/{tid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigBlk:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (libc::SIGPROF - 1) & 1 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_thread_that_the_first_listing_skipped_is_not_credited_with_its_past() {
        let (tid, past) = (crate::linux::thread_id(), 100_000_000);
        while clock_nanos(cpu_clock(tid)).unwrap() < past {}
        // SAFETY: no test in this program handles the signal.
        unsafe { libc::signal(libc::SIGPROF, libc::SIG_IGN) };
        let mut threads = Threads::start(&CpuOptions::new(100)).unwrap();
        threads.stop();
        threads.started = Instant::now();
        threads.adopt(tid, true).unwrap();
        assert!(threads.get(tid).unwrap().start >= past);
    }
}
