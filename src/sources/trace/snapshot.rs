//! A copy of the recorder, and a window on it.

use super::capture::Capture;
use super::shared::RecorderState;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// What a [`Recorder`](super::Recorder) held at one moment. It takes as much memory as the filled part of the buffer;
/// clones share that, so many windows can be cut from one snapshot.
///
/// Times are nanoseconds on the [recorder's clock](super::Recorder::now), or on the host's own.
#[derive(Clone)]
#[must_use]
pub struct Snapshot {
    pub(super) capture: Arc<Capture>,
    pub(super) span: Range<u64>,
    /// Whether events at `span.end` belong to it, as they do until a window cuts the end off.
    closed: bool,
    /// When it was taken, on both clocks.
    taken: (u64, SystemTime),
    pub(super) min_duration: u64,
    pub(super) max_frames: usize,
}

impl Snapshot {
    /// `now` is from before the copy. A later one would stretch the open calls over events that the copy has missed.
    pub(super) fn new(shared: &RecorderState, now: u64, date: SystemTime) -> Self {
        let capture = Arc::new(Capture::new(shared));
        let starts = capture.threads.iter().map(|thread| thread.start);
        let start = starts.chain(capture.unrecorded.iter().map(|&(time, _)| time)).fold(now, u64::min);
        Self { capture, span: start..now, closed: true, taken: (now, date), min_duration: 0, max_frames: 1 << 26 }
    }

    /// The time that it covers: from the oldest event kept to the moment of the snapshot, or the part of that which is
    /// in the window.
    pub fn span(&self) -> Range<u64> {
        self.span.clone()
    }

    /// The time in the span after which nothing is overwritten. Before it, quiet threads are known and busy ones are
    /// not, so start a window here to compare threads.
    pub fn complete_since(&self) -> u64 {
        self.capture.lost_until.clamp(self.span.start, self.span.end)
    }

    /// Narrows the span to a window. A call counts in the window where it begins, and its time in those where it
    /// passes, so the profiles of adjoining windows add up.
    pub fn with_window(mut self, window: Range<u64>) -> Self {
        self.closed &= window.start <= self.span.end && window.end > self.span.end;
        let start = window.start.clamp(self.span.start, self.span.end);
        self.span = start..window.end.clamp(start, self.span.end);
        self
    }

    /// Narrows the span to its last `duration`.
    pub fn with_last(mut self, duration: Duration) -> Self {
        self.span.start = self.span.start.max(self.span.end.saturating_sub(nanoseconds(duration)));
        self
    }

    /// Leaves shorter calls out of the timeline, which takes about 80 bytes for each. The profile keeps them.
    pub fn with_timeline_min_duration(mut self, duration: Duration) -> Self {
        self.min_duration = nanoseconds(duration);
        self
    }

    /// Limits the frames of all the profile's stacks together. The default is 67,108,864.
    ///
    /// A recursion that is n deep has n stacks, with n²/2 frames. Past the limit, the stacks with the least time keep
    /// only 64 frames at each end, around `[frames left out]`, and count as
    /// [`Counter::Truncated`](crate::Counter::Truncated).
    pub fn with_profile_max_frames(mut self, frames: usize) -> Self {
        self.max_frames = frames;
        self
    }

    #[inline]
    pub(super) fn is_after(&self, time: u64) -> bool {
        time > self.span.end || time == self.span.end && !self.closed
    }

    #[inline]
    pub(super) fn holds(&self, time: u64) -> bool {
        time >= self.span.start && !self.is_after(time)
    }

    /// How much of the time from `start` to `end` is in the span.
    #[inline]
    pub(super) fn overlap(&self, start: u64, end: u64) -> u64 {
        end.min(self.span.end).saturating_sub(start.max(self.span.start))
    }

    pub(super) fn start_date(&self) -> SystemTime {
        let age = Duration::from_nanos(self.taken.0 - self.span.start);
        self.taken.1.checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let threads = self.capture.threads.len();
        f.debug_struct("Snapshot").field("span", &self.span).field("threads", &threads).finish_non_exhaustive()
    }
}
