//! The values of a heap profile.

use crate::{Counter, Diagnostics};

/// The sample types of a tracker, as Go names them. An object graph has only the last two.
pub(super) const COLUMNS: [(&str, &str); 4] =
    [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")];

/// `sum` as a sample's value. One that does not fit becomes `i64::MAX`, and counts as saturated.
pub(super) fn clamp(sum: u128, diagnostics: &mut Diagnostics) -> i64 {
    sum.try_into().unwrap_or_else(|_| {
        diagnostics.add(Counter::Saturated, 1);
        i64::MAX
    })
}
