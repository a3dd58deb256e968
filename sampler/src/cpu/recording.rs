//! The samples of the profilers that are running.

use super::linux::System;
use super::options::CpuOptions;
use super::stack::{SampledStack, with_thread_labels};
use super::time::{Credit, Ledger, Loss};
use pprof_deck::{AddressSpace, Epoch, Labels, ProfileBuilder, Sample};

/// One profiler's samples since its last `take`.
pub(super) struct Recording {
    pub id: u64,
    pub builder: ProfileBuilder,
    pub ledger: Ledger,
    /// The reason to give if the profile falls short of the process's CPU time by more than new threads explain.
    pub likely_loss: Loss,
    has_timeline: bool,
}

/// When a stack was true.
#[derive(Clone, Copy)]
pub(super) struct SeenAt {
    pub epoch: Epoch,
    pub time: u64,
}

impl Recording {
    pub fn new(id: u64, options: &CpuOptions, process_cpu: u64) -> Self {
        let ledger = Ledger::new(options.period_nanos(), process_cpu);
        Self { id, builder: options.builder(), ledger, likely_loss: Loss::BetweenTicks, has_timeline: options.timeline }
    }

    fn values(&self, count: u64) -> [i64; 2] {
        [count as i64, (count * self.ledger.period()) as i64]
    }

    pub fn add_stack(&mut self, credit: &Credit, space: &AddressSpace, stack: &SampledStack, seen_at: SeenAt) {
        let count = self.ledger.count(credit);
        if count > 0 {
            let values = self.values(count);
            let sample = Sample::new(space, &stack.addresses, &values).labels(&stack.labels).epoch(seen_at.epoch);
            let sample = sample.time(if self.has_timeline { seen_at.time } else { 0 }).link(stack.scope.link());
            // It fails only for another number of values.
            _ = self.builder.add(if stack.is_whole { sample } else { sample.truncated() });
        }
    }

    /// It does nothing with a credit that is not lost.
    pub fn add_loss(&mut self, credit: &Credit, system: &System) {
        let Some(loss) = credit.loss else { return };
        let count = self.ledger.count(credit);
        self.add_lost_periods(count, || match credit.thread {
            Some(id) => with_thread_labels(labels_of(loss), id, system.thread_name(id).as_deref()),
            None => labels_of(loss),
        });
    }

    /// Adds what the profile lacks of the process's CPU time.
    pub fn close(&mut self, process_cpu: u64, tick: u64) {
        let shortfall = self.ledger.close(process_cpu, tick);
        let loss = std::mem::replace(&mut self.likely_loss, Loss::BetweenTicks);
        self.add_lost_periods(shortfall.of_new_threads, || labels_of(Loss::NotYetFound));
        self.add_lost_periods(shortfall.rest, || labels_of(loss));
    }

    fn add_lost_periods(&mut self, count: u64, labels: impl FnOnce() -> Labels) {
        if count > 0 {
            let values = self.values(count);
            _ = self.builder.add(Sample::lost(count, &values).labels(&labels()));
        }
    }
}

fn labels_of(loss: Loss) -> Labels {
    Labels::new([("reason", loss.text())])
}
