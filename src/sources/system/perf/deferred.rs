//! Samples whose user part comes later, from `perf record --call-graph fp,defer`.
//!
//! The kernel walks the user stack when the thread goes back to user mode. One record then completes all the samples
//! that the thread had in the kernel meanwhile, and they know it by a cookie.

use super::abi::context;
use super::counts::PerfCounts;
use super::fields::FieldReader;
use super::held::HeldSample;
use crate::system::placed::SampleImages;
use std::collections::BTreeMap;

/// Past this, a sample goes on without its user part.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct DeferredSamples {
    by_thread: BTreeMap<u32, Vec<HeldSample>>,
    bytes: usize,
    /// How many samples went on without their user part.
    pub unjoined: u64,
}

impl DeferredSamples {
    /// Counts a sample at once if its stack is whole.
    pub fn add(&mut self, mut sample: HeldSample, counts: &mut PerfCounts) {
        if sample.chain.cookie.is_none() {
            counts.add(&mut sample.place, &sample.chain, sample.weight);
        } else if self.bytes > MAX_BYTES {
            self.give_up(sample, counts);
        } else {
            self.bytes += sample.bytes();
            self.by_thread.entry(sample.place.owner.tid).or_insert_with(|| Vec::with_capacity(1)).push(sample);
        }
    }

    /// Takes a thread's user part. `images` are those of now, since the call may have been an `execve`.
    pub fn join(
        &mut self,
        tid: u32,
        (cookie, user): (u64, FieldReader<'_>),
        images: &SampleImages,
        counts: &mut PerfCounts,
    ) {
        for mut sample in self.remove(tid) {
            if sample.chain.cookie != Some(cookie) {
                self.give_up(sample, counts);
                continue;
            }
            sample.chain.replace_user(|part| part.extend(user.words().skip_while(|&entry| entry == context::USER)));
            sample.chain.walked = sample.chain.user.len();
            sample.place.images.user.clone_from(&images.user);
            counts.add(&mut sample.place, &sample.chain, sample.weight);
        }
    }

    pub fn end_thread(&mut self, tid: u32, counts: &mut PerfCounts) {
        self.remove(tid).into_iter().for_each(|sample| self.give_up(sample, counts));
    }

    pub fn end_all(&mut self, counts: &mut PerfCounts) {
        while let Some(&tid) = self.by_thread.keys().next() {
            self.end_thread(tid, counts);
        }
    }

    fn remove(&mut self, tid: u32) -> Vec<HeldSample> {
        let samples = self.by_thread.remove(&tid).unwrap_or_default();
        self.bytes -= samples.iter().map(HeldSample::bytes).sum::<usize>();
        samples
    }

    fn give_up(&mut self, mut sample: HeldSample, counts: &mut PerfCounts) {
        self.unjoined += 1;
        sample.chain.truncated = true;
        counts.add(&mut sample.place, &sample.chain, sample.weight);
    }
}
