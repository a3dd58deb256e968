//! What a name, a pid or a tid meant at a recent time. A sample's stack may come seconds after the sample, and by then
//! its thread may have been renamed, or have ended and left its id to another.
//!
//! [`Versions`] has the values that one thing had in turn, and [`Lives`] the processes or threads that had each id. Both
//! forget what ended before a `cutoff`, which no waiting sample is older than.

use foldhash::HashMap;
use std::collections::VecDeque;

/// An event's time, and its number among all events, which orders those of one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EventMoment(pub u64, pub u64);

impl EventMoment {
    pub const NEVER: Self = Self(u64::MAX, u64::MAX);
}

/// A value that changes now and then.
pub(super) struct Versions<T> {
    since: EventMoment,
    current: T,
    /// Each with its start, oldest first.
    earlier: VecDeque<(EventMoment, T)>,
}

impl<T> Versions<T> {
    pub fn new(value: T) -> Self {
        Self { since: EventMoment::default(), current: value, earlier: VecDeque::new() }
    }

    pub fn current(&self) -> &T {
        &self.current
    }

    /// Oldest first.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.earlier.iter().map(|(_, value)| value).chain([&self.current])
    }

    /// The value at that moment; `None` if it is forgotten.
    #[inline]
    pub fn at(&self, at: EventMoment) -> Option<&T> {
        if self.since <= at {
            return Some(&self.current);
        }
        Some(&self.earlier[self.earlier.partition_point(|entry| entry.0 <= at).checked_sub(1)?].1)
    }

    /// A change that is older than the last one takes effect after it.
    pub fn set(&mut self, at: EventMoment, value: T, cutoff: EventMoment) {
        self.earlier.push_back((self.since, std::mem::replace(&mut self.current, value)));
        self.since = self.since.max(at);
        while self.earlier.get(1).is_some_and(|next| next.0 <= cutoff) {
            self.earlier.pop_front();
        }
    }
}

/// One use of an id.
pub(super) struct Life<T> {
    pub since: EventMoment,
    pub ended: EventMoment,
    pub value: T,
}

/// All the uses of one id that are remembered.
struct Uses<T> {
    /// Oldest first. All but the last have ended.
    lives: VecDeque<Life<T>>,
    /// The table's `lookups` when the id was last asked for.
    last_lookup: u64,
}

/// The processes or the threads, by id and time.
pub(super) struct Lives<T> {
    by_id: HashMap<u32, Uses<T>>,
    ends: VecDeque<(EventMoment, u32)>,
    lookups: u64,
    /// What [`trim`](Self::trim) last measured, and all that was added since. What has been freed is not taken off.
    pub bytes: usize,
    pub max_bytes: usize,
}

impl<T> Default for Lives<T> {
    fn default() -> Self {
        Self { by_id: HashMap::default(), ends: VecDeque::new(), lookups: 0, bytes: 0, max_bytes: usize::MAX }
    }
}

impl<T> Lives<T> {
    /// A life, its id's entry and its end, in tables that may be half empty.
    const LIFE_BYTES: usize = size_of::<Life<T>>() + 2 * (size_of::<(u32, Uses<T>)>() + Self::END_BYTES) + 16;
    const END_BYTES: usize = size_of::<(EventMoment, u32)>();

    pub fn len(&self) -> usize {
        self.by_id.values().map(|uses| uses.lives.len()).sum()
    }

    /// The last life that began by `at`. It may have ended.
    #[inline]
    pub fn get(&mut self, id: u32, at: EventMoment) -> Option<&mut Life<T>> {
        let Uses { lives, last_lookup } = self.by_id.get_mut(&id)?;
        self.lookups += 1;
        *last_lookup = self.lookups;
        let count = lives.partition_point(|life| life.since <= at);
        lives.get_mut(count.checked_sub(1)?)
    }

    /// When the id is next taken after `at`.
    pub fn next_use(&self, id: u32, at: EventMoment) -> EventMoment {
        let lives = self.by_id.get(&id).map(|uses| &uses.lives);
        let next = lives.and_then(|lives| lives.get(lives.partition_point(|life| life.since <= at)));
        next.map_or(EventMoment::NEVER, |life| life.since)
    }

    /// Adds a life, which ends the one before it. `bytes` is the memory that its value points to.
    pub fn begin(&mut self, id: u32, mut life: Life<T>, bytes: usize) {
        self.end(id, life.since);
        life.ended = life.ended.min(self.next_use(id, life.since));
        if life.ended != EventMoment::NEVER {
            self.ends.push_back((life.ended, id));
        }
        self.bytes += Self::LIFE_BYTES + bytes;
        self.lookups += 1;
        let uses = self.by_id.entry(id).or_insert_with(|| Uses { lives: VecDeque::with_capacity(1), last_lookup: 0 });
        uses.last_lookup = self.lookups;
        uses.lives.insert(uses.lives.partition_point(|other| other.since <= life.since), life);
    }

    /// Ends the life that has the id at `at`, and returns it.
    pub fn end(&mut self, id: u32, at: EventMoment) -> Option<&mut T> {
        self.get(id, at).filter(|life| at < life.ended)?.ended = at;
        self.ends.push_back((at, id));
        self.bytes += Self::END_BYTES;
        self.get(id, at).map(|life| &mut life.value)
    }

    #[inline]
    pub fn forget(&mut self, cutoff: EventMoment) {
        while let Some(&(_, id)) = self.ends.front().filter(|end| end.0 < cutoff) {
            self.ends.pop_front();
            let Some(Uses { lives, .. }) = self.by_id.get_mut(&id) else { continue };
            while lives.front().is_some_and(|life| life.ended < cutoff) {
                lives.pop_front();
            }
            if lives.is_empty() {
                self.by_id.remove(&id);
            }
        }
    }

    #[inline]
    pub fn may_be_full(&self) -> bool {
        self.bytes > self.max_bytes
    }

    /// Measures the table, and forgets ids until it is at most three quarters full: first those that have ended, then
    /// those that have not been asked for longest. Returns the lives that were still going on.
    ///
    /// All of an id's lives go together. Otherwise an earlier one would be taken for the one that went.
    #[cold]
    pub fn trim(&mut self, mut measure: impl FnMut(&mut T) -> usize) -> Vec<(u32, T)> {
        let mut ids = Vec::from_iter(self.by_id.iter_mut().map(|(&id, Uses { lives, last_lookup })| {
            lives.shrink_to_fit();
            let bytes: usize = lives.iter_mut().map(|life| Self::LIFE_BYTES + measure(&mut life.value)).sum();
            (lives.back().is_some_and(|life| life.ended == EventMoment::NEVER), *last_lookup, id, bytes)
        }));
        ids.sort_unstable();
        self.bytes = ids.iter().map(|&(.., bytes)| bytes).sum();
        let mut forgotten = Vec::new();
        for (running, _, id, bytes) in ids {
            if self.bytes <= self.max_bytes / 4 * 3 {
                break;
            }
            self.bytes -= bytes;
            let last = self.by_id.remove(&id).and_then(|mut uses| uses.lives.pop_back());
            forgotten.extend(last.filter(|_| running).map(|life| (id, life.value)));
        }
        self.by_id.shrink_to_fit();
        let ends = self.by_id.iter().flat_map(|(&id, uses)| uses.lives.iter().map(move |life| (life.ended, id)));
        self.ends = ends.filter(|&(ended, _)| ended != EventMoment::NEVER).collect();
        self.ends.make_contiguous().sort_unstable();
        forgotten
    }
}
