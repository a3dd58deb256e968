//! Values and ids over time. Both forget what ended before a *horizon*, which no waiting sample is older than.

use foldhash::HashMap;
use std::collections::VecDeque;

/// An event's time, and its number among all events, which orders those of one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(pub u64, pub u64);

impl Moment {
    pub const NEVER: Self = Self(u64::MAX, u64::MAX);
}

/// A value that changes now and then.
pub(super) struct Timeline<T> {
    since: Moment,
    current: T,
    /// Each with its start, oldest first.
    earlier: VecDeque<(Moment, T)>,
}

impl<T> Timeline<T> {
    pub fn new(value: T) -> Self {
        Self { since: Moment::default(), current: value, earlier: VecDeque::new() }
    }

    pub fn current(&self) -> &T {
        &self.current
    }

    /// `None` if that is forgotten.
    #[inline]
    pub fn at(&self, at: Moment) -> Option<&T> {
        if self.since <= at {
            return Some(&self.current);
        }
        Some(&self.earlier[self.earlier.partition_point(|entry| entry.0 <= at).checked_sub(1)?].1)
    }

    /// A change that is older than the last one takes effect after it.
    pub fn set(&mut self, at: Moment, value: T, horizon: Moment) {
        self.earlier.push_back((self.since, std::mem::replace(&mut self.current, value)));
        self.since = self.since.max(at);
        while self.earlier.get(1).is_some_and(|next| next.0 <= horizon) {
            self.earlier.pop_front();
        }
    }
}

/// One use of an id.
pub(super) struct Life<T> {
    pub since: Moment,
    pub ended: Moment,
    pub value: T,
}

/// The processes or the threads, by id and time.
pub(super) struct Lives<T> {
    /// Oldest first. All but the last have ended.
    by_id: HashMap<u32, VecDeque<Life<T>>>,
    ends: VecDeque<(Moment, u32)>,
}

impl<T> Default for Lives<T> {
    fn default() -> Self {
        Self { by_id: HashMap::default(), ends: VecDeque::new() }
    }
}

impl<T> Lives<T> {
    pub fn len(&self) -> usize {
        self.by_id.values().map(VecDeque::len).sum()
    }

    /// The last that began by `at`. It may have ended.
    #[inline]
    pub fn get(&mut self, id: u32, at: Moment) -> Option<&mut Life<T>> {
        let lives = self.by_id.get_mut(&id)?;
        let count = lives.partition_point(|life| life.since <= at);
        lives.get_mut(count.checked_sub(1)?)
    }

    /// When the id is next taken after `at`.
    pub fn next_use(&self, id: u32, at: Moment) -> Moment {
        let next = self.by_id.get(&id).and_then(|lives| lives.get(lives.partition_point(|life| life.since <= at)));
        next.map_or(Moment::NEVER, |life| life.since)
    }

    /// Adds a life, which ends the one before it.
    pub fn begin(&mut self, id: u32, mut life: Life<T>) {
        self.end(id, life.since);
        life.ended = life.ended.min(self.next_use(id, life.since));
        if life.ended != Moment::NEVER {
            self.ends.push_back((life.ended, id));
        }
        let lives = self.by_id.entry(id).or_insert_with(|| VecDeque::with_capacity(1));
        lives.insert(lives.partition_point(|other| other.since <= life.since), life);
    }

    /// Ends the life that has the id at `at`, and returns it.
    pub fn end(&mut self, id: u32, at: Moment) -> Option<&mut T> {
        self.get(id, at).filter(|life| at < life.ended)?.ended = at;
        self.ends.push_back((at, id));
        self.get(id, at).map(|life| &mut life.value)
    }

    #[inline]
    pub fn forget(&mut self, horizon: Moment) {
        while let Some(&(_, id)) = self.ends.front().filter(|end| end.0 < horizon) {
            self.ends.pop_front();
            let Some(lives) = self.by_id.get_mut(&id) else { continue };
            while lives.front().is_some_and(|life| life.ended < horizon) {
                lives.pop_front();
            }
            if lives.is_empty() {
                self.by_id.remove(&id);
            }
        }
    }
}
