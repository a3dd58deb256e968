//! What a process's dynamic loader tells: which objects it has loaded, and how many have come and gone.
#![cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code, reason = "only ELF loaders count"))]

use super::mapping::Mapping;
use foldhash::HashSet;
use foldhash::fast::FixedState;
use std::hash::BuildHasher;
use std::ops::Range;
use std::panic::RefUnwindSafe;

/// Both calls give `None` where the loader cannot be asked.
///
/// They may wait for the loader's lock, whose holder may be in an allocator hook that refreshes. So they are made only
/// while no lock of the address space is held.
pub(super) trait Loader: Send + Sync + RefUnwindSafe {
    /// This is cheap, and allocates little or nothing.
    fn counts(&self) -> Option<LoadCounts>;

    fn objects(&self) -> Option<LoadedObjects>;
}

/// How many objects have been loaded and unloaded since the process started.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct LoadCounts {
    pub loads: u64,
    pub unloads: u64,
}

/// A program or a library.
#[derive(Clone)]
pub(super) struct LoadedObject {
    /// Addresses that include its code.
    range: Range<u64>,
    /// The address of its dynamic section and a hash of its path, which tell it from other objects.
    key: (u64, u64),
}

impl LoadedObject {
    pub fn new(range: Range<u64>, dynamic_section: u64, path: &[u8]) -> Self {
        Self { range, key: (dynamic_section, FixedState::default().hash_one(path)) }
    }

    pub fn holds(&self, mapping: &Mapping) -> bool {
        let range = mapping.range();
        self.range.start < range.end && range.start < self.range.end
    }
}

#[derive(Clone, Default)]
pub(super) struct LoadedObjects {
    pub counts: LoadCounts,
    /// In the order of their loading.
    pub objects: Vec<LoadedObject>,
    /// So many of the first came with the program, and are never unloaded.
    pub permanent: usize,
}

impl LoadedObjects {
    pub fn is_permanent(&self, mapping: &Mapping) -> bool {
        self.objects.iter().take(self.permanent).any(|object| object.holds(mapping))
    }

    /// The number of loads since `earlier` that do not show in the difference of the two lists. Each was of an object
    /// that has been unloaded again, or of one that came back to its old place.
    pub fn hidden_loads(&self, earlier: &Self) -> u64 {
        if self.counts.unloads == earlier.counts.unloads {
            return 0;
        }
        let shown = self.objects.len() - self.also_in(earlier).len();
        self.counts.loads.wrapping_sub(earlier.counts.loads).saturating_sub(shown as u64)
    }

    /// The objects at whose addresses no other can have been since `earlier`.
    ///
    /// For X to make way for Y and come back takes two hidden loads. That also moves X to the end of the list, so each
    /// old object that is behind X now has come back too, with one more hidden load.
    pub fn stayed_since(&self, earlier: &Self) -> Vec<&LoadedObject> {
        let mut stayed = self.also_in(earlier);
        let may_have_come_back = usize::try_from(self.hidden_loads(earlier).saturating_sub(1)).unwrap_or(usize::MAX);
        stayed.truncate(stayed.len().saturating_sub(may_have_come_back));
        stayed.extend(self.objects.iter().take(self.permanent));
        stayed
    }

    fn also_in(&self, earlier: &Self) -> Vec<&LoadedObject> {
        let known: HashSet<_> = earlier.objects.iter().map(|object| object.key).collect();
        self.objects.iter().filter(|object| known.contains(&object.key)).collect()
    }
}
