//! Stack keys, and the samples that are parked until a key is defined or a process is named.
//!
//! That can take the whole trace, so equal samples add up here as they do in a builder.

use super::output::Row;
use crate::util::intern::Interner;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

/// A kernel part or a user part of a stack.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Pcs { kernel: bool, pcs: Arc<[u64]> },
    Key(Arc<Key>),
}

impl Part {
    pub fn bytes(&self) -> usize {
        64 + 8 * match self {
            Self::Pcs { pcs, .. } => pcs.len(),
            Self::Key(key) => key.pcs.get().map_or(0, |pcs| pcs.len()),
        }
    }
}

/// A key from its first use to its definition. A later use of its number is another `Key`.
pub(super) struct Key {
    serial: u64,
    pub kernel: bool,
    pub pcs: OnceLock<Box<[u64]>>,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.serial);
    }
}

/// The samples that wait for one thing, in the order of first sight.
#[derive(Default)]
pub(super) struct Group {
    rows: Interner<Row>,
    values: Vec<i64>,
    bytes: usize,
}

impl Group {
    pub fn rows(&self) -> impl Iterator<Item = (&Row, &[i64])> {
        self.rows.iter().zip(self.values.chunks((self.values.len() / self.rows.len().max(1)).max(1)))
    }
}

/// The group of the samples that lack only their process's name. It is the first to go when there is no room.
const UNNAMED: u64 = 0;
/// What a group or a key costs when it is empty.
const GROUP_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Keys {
    /// By whether they are the kernel's, and number.
    undefined: HashMap<(bool, u64), Arc<Key>>,
    /// The size of `undefined` at which to drop the keys that no sample has any more.
    sweep_at: usize,
    serials: u64,
    /// By the serial of their key.
    groups: BTreeMap<u64, Group>,
    pub bytes: usize,
}

impl Keys {
    pub fn part(&mut self, kernel: bool, number: u64) -> Part {
        if self.undefined.len() >= self.sweep_at {
            self.undefined.retain(|_, key| Arc::strong_count(key) > 1);
            self.sweep_at = 64 + 2 * self.undefined.len();
        }
        let key = self.undefined.entry((kernel, number)).or_insert_with(|| {
            self.serials += 1;
            Arc::new(Key { serial: self.serials, kernel, pcs: OnceLock::new() })
        });
        Part::Key(key.clone())
    }

    /// Returns the samples that waited for this definition.
    pub fn define(&mut self, kernel: bool, number: u64, pcs: &[u64]) -> Option<Group> {
        let key = self.undefined.remove(&(kernel, number))?;
        key.pcs.get_or_init(|| pcs.into());
        self.remove(key.serial)
    }

    /// The group that a sample has to wait in, if any.
    pub fn group_of(row: &Row) -> Option<u64> {
        let key = row.parts.iter().find_map(|part| match part {
            Part::Key(key) if key.pcs.get().is_none() => Some(key.serial),
            _ => None,
        });
        key.or(row.owner.is_unnamed().then_some(UNNAMED))
    }

    /// Returns false, and adds nothing, if a sum would overflow: the builder counts those.
    pub fn park(&mut self, serial: u64, row: &Row, values: &[i64]) -> bool {
        let group = self.groups.entry(serial).or_default();
        let start = group.rows.intern(row.clone()) as usize * values.len();
        if start >= group.values.len() {
            let parts: usize = row.parts.iter().map(Part::bytes).sum();
            // Vectors and tables may be half empty.
            let bytes =
                2 * (size_of::<Row>() + size_of_val(values)) + parts + if start == 0 { GROUP_BYTES } else { 16 };
            (group.bytes, self.bytes) = (group.bytes + bytes, self.bytes + bytes);
            group.values.resize(start + values.len(), 0);
        }
        let sums = &mut group.values[start..];
        let fits = sums.iter().zip(values).all(|(sum, &value)| sum.checked_add(value).is_some());
        if fits {
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        fits
    }

    pub fn remove_unnamed(&mut self) -> Option<Group> {
        self.remove(UNNAMED)
    }

    /// The oldest group, if all together are over `max_bytes`.
    pub fn remove_excess(&mut self, max_bytes: usize) -> Option<Group> {
        let oldest = *self.groups.keys().next().filter(|_| self.bytes > max_bytes)?;
        self.remove(oldest)
    }

    fn remove(&mut self, serial: u64) -> Option<Group> {
        self.groups.remove(&serial).inspect(|group| self.bytes -= group.bytes)
    }
}
