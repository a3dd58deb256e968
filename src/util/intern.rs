//! Tables that store each distinct value once and number them in order of first sight.

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::{BuildHasher, Hash};
use std::ops::{Index, Range};

/// Finds a value's number by its hash. It stores 32 bits of each hash, so growing never rereads the values.
#[derive(Clone, Default)]
struct HashIndex {
    table: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl HashIndex {
    /// Indexes the values that were pushed without a search, up to number `len`.
    #[inline]
    fn index_pushed<K: Hash>(&mut self, len: usize, key: impl Fn(u32) -> K) {
        for known in self.table.len()..len {
            self.find_or(key(known as u32), known, |_| false);
        }
    }

    #[inline]
    fn short_hash(&self, key: impl Hash) -> u32 {
        (self.hasher.hash_one(key) >> 32) as u32
    }

    /// The number that `is_match` accepts.
    #[inline]
    fn find(&self, key: impl Hash, is_match: impl Fn(u32) -> bool) -> Option<u32> {
        let short = self.short_hash(key);
        self.table.find(spread(short), |&(hash, id)| hash == short && is_match(id)).map(|&(_, id)| id)
    }

    /// The number that `is_match` accepts; or else `next`, which is then recorded.
    #[inline]
    fn find_or(&mut self, key: impl Hash, next: usize, is_match: impl Fn(u32) -> bool) -> u32 {
        let short = self.short_hash(key);
        let entry =
            self.table.entry(spread(short), |&(hash, id)| hash == short && is_match(id), |&(hash, _)| spread(hash));
        entry.or_insert((short, next as u32)).get().1
    }
}

/// hashbrown uses both ends of a hash.
#[inline]
fn spread(short: u32) -> u64 {
    u64::from(short) << 32 | u64::from(short)
}

/// Distinct values.
#[derive(Clone)]
pub(crate) struct Interner<T> {
    values: Vec<T>,
    index: HashIndex,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), index: HashIndex::default() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    /// The number of a value that was interned. This never allocates.
    #[inline]
    pub fn find(&self, value: &T) -> Option<u32> {
        self.index.find(value, |id| self.values[id as usize] == *value)
    }

    #[inline]
    pub fn intern(&mut self, value: T) -> u32 {
        self.index.index_pushed(self.values.len(), |id| &self.values[id as usize]);
        let id = self.index.find_or(&value, self.values.len(), |id| self.values[id as usize] == value);
        if id as usize == self.values.len() {
            self.values.push(value);
        }
        id
    }

    /// Adds a value under a new number, even if it is there already.
    pub fn push(&mut self, value: T) -> u32 {
        self.values.push(value);
        self.values.len() as u32 - 1
    }
}

impl<T> Interner<T> {
    pub fn into_values(self) -> Vec<T> {
        self.values
    }
}

impl<T> std::ops::Deref for Interner<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

/// Lists stored back to back.
#[derive(Clone)]
pub(crate) struct Lists<T> {
    items: Vec<T>,
    /// List `i` is `items[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl<T> Lists<T> {
    pub fn with_capacity(lists: usize, items: usize) -> Self {
        let mut bounds = Vec::with_capacity(lists + 1);
        bounds.push(0);
        Self { items: Vec::with_capacity(items), bounds }
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) -> u32 {
        self.items.extend(list);
        self.close()
    }

    /// The items of all lists. What is appended here becomes the next list at [`close`](Self::close).
    #[inline]
    pub fn items_mut(&mut self) -> &mut Vec<T> {
        &mut self.items
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    #[inline]
    pub fn close(&mut self) -> u32 {
        self.bounds.push(self.items.len());
        self.len() as u32 - 1
    }

    /// Undoes the last [`close`](Self::close), so that the last list can grow.
    pub fn reopen(&mut self) {
        self.bounds.pop();
    }

    /// Where the items that are in no list yet start.
    #[inline]
    pub fn open_start(&self) -> usize {
        self.bounds[self.len()]
    }

    /// Where a list is in [`items`](Self::items).
    #[inline]
    pub fn range(&self, id: u32) -> Range<usize> {
        self.bounds[id as usize]..self.bounds[id as usize + 1]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> {
        self.bounds.windows(2).map(|pair| &self.items[pair[0]..pair[1]])
    }
}

impl<T> Index<u32> for Lists<T> {
    type Output = [T];

    #[inline]
    fn index(&self, id: u32) -> &[T] {
        &self.items[self.range(id)]
    }
}

/// Distinct lists.
#[derive(Clone)]
pub(crate) struct ListInterner<T> {
    lists: Lists<T>,
    index: HashIndex,
}

impl<T> Default for ListInterner<T> {
    fn default() -> Self {
        Self { lists: Lists::default(), index: HashIndex::default() }
    }
}

impl<T: Hash + Eq + Copy> ListInterner<T> {
    #[inline]
    pub fn intern(&mut self, list: &[T]) -> u32 {
        let id = self.index.find_or(list, self.lists.len(), |id| self.lists[id] == *list);
        if id as usize == self.lists.len() {
            self.lists.push(list.iter().copied());
        }
        id
    }
}

impl<T> std::ops::Deref for ListInterner<T> {
    type Target = Lists<T>;

    fn deref(&self) -> &Lists<T> {
        &self.lists
    }
}

/// Distinct strings. Number 0 is the empty one.
#[derive(Clone)]
pub(crate) struct Strings {
    text: String,
    bounds: Vec<usize>,
    index: HashIndex,
}

impl Default for Strings {
    fn default() -> Self {
        Self { text: String::new(), bounds: vec![0, 0], index: HashIndex::default() }
    }
}

impl Strings {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The length of all the text.
    #[cfg(feature = "native")]
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Whether the string with this number is `text`.
    #[inline]
    pub fn is(&self, id: u32, text: &str) -> bool {
        // The C library's `memcmp` is slow on an empty string, whose pointer is to no memory.
        if text.is_empty() { id == 0 } else { self[id] == *text }
    }

    /// The number of a string that was interned. This never allocates.
    pub fn find(&self, text: &str) -> Option<u32> {
        if text.is_empty() { Some(0) } else { self.index.find(text, |id| self[id] == *text) }
    }

    pub fn intern(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let len = self.len();
        let get = |id: u32| &self.text[self.bounds[id as usize]..self.bounds[id as usize + 1]];
        self.index.index_pushed(len, get);
        let id = self.index.find_or(text, len, |id| get(id) == text);
        if id as usize == len {
            self.push(text);
        }
        id
    }

    /// Adds a string that the caller knows to be new.
    pub fn push(&mut self, text: &str) -> u32 {
        self.text.push_str(text);
        self.bounds.push(self.text.len());
        self.len() as u32 - 1
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.bounds.windows(2).map(|pair| &self.text[pair[0]..pair[1]])
    }
}

impl Index<u32> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, id: u32) -> &str {
        &self.text[self.bounds[id as usize]..self.bounds[id as usize + 1]]
    }
}
