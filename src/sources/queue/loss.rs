//! Counts the samples that the queue did not keep, and adds up their values.

use super::sync::{AtomicI64, AtomicU64};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// On cache lines of its own: a full queue writes here all the time.
#[repr(align(128))]
pub struct Loss {
    lost: AtomicU64,
    refused: AtomicU64,
    saturated: AtomicU64,
    sums: Box<[AtomicI64]>,
}

/// The counts since the last [`Loss::take`].
pub struct LossCounts {
    pub lost: u64,
    pub refused: u64,
    pub saturated: u64,
}

impl Loss {
    pub fn new(values: usize) -> Self {
        let [lost, refused, saturated] = [0; 3].map(AtomicU64::new);
        Self { lost, refused, saturated, sums: (0..values).map(|_| AtomicI64::new(0)).collect() }
    }

    pub fn add(&self, count: u64, values: &[i64]) {
        for (sum, &value) in self.sums.iter().zip(values) {
            let (Ok(before) | Err(before)) = sum.fetch_update(Relaxed, Relaxed, |sum| Some(sum.saturating_add(value)));
            if before.checked_add(value).is_none() {
                self.saturated.fetch_add(1, Relaxed);
            }
        }
        // Last, so that whoever takes this count gets its values, unless an earlier take has had them.
        _ = self.lost.fetch_update(Release, Relaxed, |lost| Some(lost.saturating_add(count)));
    }

    pub fn refuse(&self) {
        self.refused.fetch_add(1, Relaxed);
    }

    /// If any samples were lost, their values go into `values`.
    pub fn take(&self, values: &mut [i64]) -> LossCounts {
        let lost = self.lost.swap(0, Acquire);
        if lost > 0 {
            values.iter_mut().zip(&self.sums).for_each(|(value, sum)| *value = sum.swap(0, Relaxed));
        }
        LossCounts { lost, refused: self.refused.swap(0, Relaxed), saturated: self.saturated.swap(0, Relaxed) }
    }
}
