//! The values of a heap profile.

use crate::{Counter, Diagnostics};

/// An object graph has the last two.
pub(super) const COLUMNS: [(&str, &str); 4] =
    [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")];

/// A value of a profile: `sum`, or the limit, which is then counted.
pub(super) fn clamp(sum: u128, diagnostics: &mut Diagnostics) -> i64 {
    sum.try_into().unwrap_or_else(|_| {
        diagnostics.add(Counter::Saturated, 1);
        i64::MAX
    })
}
