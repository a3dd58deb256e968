//! Grows a collection behind a lock without calling the allocator while the lock is held.
//!
//! An allocator hook may call the library, and then runs inside our own allocations. If it needed a lock that the
//! interrupted code holds, the thread would wait for itself.

use super::lock;
use hashbrown::HashTable;
use std::sync::{Mutex, MutexGuard};

/// Locks a table that has room for one more entry. `hash` gives an entry's hash.
pub(crate) fn lock_with_room<T>(
    table: &Mutex<HashTable<T>>,
    hash: impl Fn(&T) -> u64 + Copy,
) -> MutexGuard<'_, HashTable<T>> {
    let mut guard = lock(table);
    while guard.len() == guard.capacity() {
        let wanted = 2 * guard.len().max(4);
        drop(guard);
        let mut other = HashTable::with_capacity(wanted);
        guard = lock(table);
        if guard.len() < other.capacity() && guard.capacity() < other.capacity() {
            guard.drain().for_each(|entry| _ = other.insert_unique(hash(&entry), entry, hash));
            std::mem::swap(&mut *guard, &mut other);
        }
        drop(guard);
        drop(other);
        guard = lock(table);
    }
    guard
}

/// Locks a table, once `copies` has room for as many more items as the table has entries.
pub(crate) fn lock_to_copy<'a, T, U>(
    table: &'a Mutex<HashTable<T>>,
    copies: &mut Vec<U>,
) -> MutexGuard<'a, HashTable<T>> {
    loop {
        let guard = lock(table);
        let len = guard.len();
        if len <= copies.capacity() - copies.len() {
            return guard;
        }
        drop(guard);
        copies.reserve(len + len / 8 + 4);
    }
}
