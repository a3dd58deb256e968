//! Where the samples of one profile went.

use crate::util::text::Printable;
use std::fmt;

/// The samples of one interval, by process. Its `Display` is a table.
///
/// The processes, the unowned and the idle add up to the samples that came in and no longer wait.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub(super) processes: Vec<ProcessSummary>,
    pub(super) unowned: u64,
    pub(super) idle: u64,
    pub(super) lost: u64,
}

/// One process in a [`Summary`]. Two processes that had one pid have one each.
#[derive(Clone, Debug)]
pub struct ProcessSummary {
    pub(super) pid: u32,
    pub(super) name: Option<String>,
    pub(super) samples: u64,
    pub(super) selected: bool,
}

impl Summary {
    /// The processes that had samples, the busiest first. Those that found [no room](super::SystemProfiler::set_max_tracking_memory)
    /// add up at the end, as `[over budget]` with the pid `u32::MAX`.
    pub fn processes(&self) -> &[ProcessSummary] {
        &self.processes
    }

    /// The number of samples whose process is unknown. A profile of all processes has them, with the label
    /// `process=[unknown]`.
    pub fn unowned(&self) -> u64 {
        self.unowned
    }

    /// The number of idle samples. They are not in the profile.
    pub fn idle(&self) -> u64 {
        self.idle
    }

    /// The number of samples that the source lost. A profile of all processes has them, under `[lost samples]`.
    pub fn lost(&self) -> u64 {
        self.lost
    }
}

impl ProcessSummary {
    /// The process id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The last name that it had a sample under, if known.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The number of its samples.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// Whether its samples are in the profile.
    pub fn is_selected(&self) -> bool {
        self.selected
    }
}

/// How many processes `{}` lists.
const PROCESSES_SHOWN: usize = 10;

/// `{}` lists the ten busiest processes, selected ones first; `{:#}` lists all. Shares leave idle samples out.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sum = |all: &[&ProcessSummary]| all.iter().fold(0u64, |sum, process| sum.saturating_add(process.samples));
        let mut processes: Vec<_> = self.processes.iter().collect();
        processes.sort_by_key(|process| !process.selected);
        let total = sum(&processes).saturating_add(self.unowned).saturating_add(self.lost).max(1);
        let share = |samples: u64| 100.0 * samples as f64 / total as f64;
        let limit = if f.alternate() { usize::MAX } else { PROCESSES_SHOWN };
        let (shown, others) = processes.split_at(processes.len().min(limit));

        write!(f, "{:>10} {:>6} {:>8}  process", "samples", "share", "pid")?;
        for &ProcessSummary { pid, name, samples, selected } in shown {
            let name = Printable(name.as_deref().unwrap_or("[unnamed]"));
            let mark = if *selected { "" } else { " (not selected)" };
            write!(f, "\n{samples:>10} {:>5.1}% {pid:>8}  {name}{mark}", share(*samples))?;
        }
        let rest = format!("[other processes: {}]", others.len());
        for (samples, name) in [(sum(others), &*rest), (self.unowned, "[unknown]"), (self.lost, "[lost samples]")] {
            if samples > 0 {
                write!(f, "\n{samples:>10} {:>5.1}% {:8}  {name}", share(samples), "")?;
            }
        }
        if self.idle > 0 {
            write!(f, "\n{:>10} {:15}  [idle]", self.idle, "")?;
        }
        Ok(())
    }
}
