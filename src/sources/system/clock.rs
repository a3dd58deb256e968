//! From the events' clock to the time of day.

use std::time::{Duration, SystemTime};

/// The times of the first and the last of some samples, on the events' clock.
#[derive(Clone, Copy)]
pub(super) struct TimeSpan {
    pub first: u64,
    pub last: u64,
}

impl TimeSpan {
    #[inline]
    pub fn at(time: u64) -> Self {
        Self { first: time, last: time }
    }

    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn duration(self) -> Duration {
        Duration::from_nanos(self.last - self.first)
    }
}

/// What to add to an event's time to get nanoseconds since 1970, once that is known.
#[derive(Clone, Copy, Default)]
pub(super) struct EventClock(Option<i128>);

impl EventClock {
    pub fn set(&mut self, event_time: u64, wall: SystemTime) {
        let wall = wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.0 = Some(wall.as_nanos().min(i64::MAX as u128) as i128 - i128::from(event_time));
    }

    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    /// The offset, for a wrapping addition.
    pub fn offset(self) -> u64 {
        self.0.unwrap_or(0) as u64
    }

    /// A time that the system cannot hold becomes the start of 1970, which profiles take for "unknown".
    pub fn wall(self, event_time: u64) -> SystemTime {
        let nanos = u64::try_from(i128::from(event_time) + self.0.unwrap_or(0)).unwrap_or(0);
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(nanos)).unwrap_or(SystemTime::UNIX_EPOCH)
    }
}
