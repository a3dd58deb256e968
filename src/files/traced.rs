//! The names of functions that a trace gives itself, as the .NET runtime's events do.

use crate::util::lock;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// By start, each with its end. No two overlap.
type Functions = BTreeMap<u64, (u64, Arc<str>)>;

/// The functions of one mapping, by their distance from its start.
///
/// It is a handle, so a name that is added late also serves the samples that hold the mapping already. Two are equal if
/// they are the same table.
#[derive(Clone, Debug, Default)]
pub(crate) struct TracedFunctions(Arc<Mutex<Functions>>);

impl TracedFunctions {
    /// Returns false, and adds nothing, if another function has a part of the range.
    pub fn add(&self, range: Range<u64>, name: &Arc<str>) -> bool {
        let mut functions = lock(&self.0);
        match functions.range(..range.end).next_back() {
            Some((&start, (end, known))) if range.start < *end => (start..*end) == range && known == name,
            _ => functions.insert(range.start, (range.end, name.clone())).is_none(),
        }
    }

    /// The start and the name of the function at `distance`.
    pub fn find(&self, distance: u64) -> Option<(u64, Arc<str>)> {
        let functions = lock(&self.0);
        let (&start, (end, name)) = functions.range(..=distance).next_back()?;
        (distance < *end).then(|| (start, name.clone()))
    }
}

impl PartialEq for TracedFunctions {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for TracedFunctions {}

impl Hash for TracedFunctions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
