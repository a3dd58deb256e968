//! The names that the host has given its functions.
//!
//! Nothing is allocated or freed under the lock: a host that traces its allocator may name a function from inside it.

use crate::util::room::{lock_to_copy, lock_with_room};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub(super) struct FunctionNames {
    names: Mutex<HashTable<(u64, Arc<str>)>>,
    hasher: RandomState,
}

impl FunctionNames {
    pub fn set(&self, function: u64, mut name: Arc<str>) {
        let hash = |entry: &(u64, Arc<str>)| self.hasher.hash_one(entry.0);
        let (own_hash, mut names) = (self.hasher.hash_one(function), lock_with_room(&self.names, hash));
        match names.find_mut(own_hash, |entry| entry.0 == function) {
            // An argument is dropped after the lock.
            Some(entry) => std::mem::swap(&mut entry.1, &mut name),
            None => _ = names.insert_unique(own_hash, (function, name), hash),
        }
    }

    pub fn copy(&self) -> HashMap<u64, Arc<str>> {
        let mut copies = Vec::new();
        lock_to_copy(&self.names, &mut copies).iter().for_each(|entry| copies.push(entry.clone()));
        copies.into_iter().collect()
    }
}
