//! Small tools that know nothing of profiles.

pub(crate) mod fields;
pub(crate) mod intern;
pub(crate) mod own_work;
pub(crate) mod parallel;
pub(crate) mod prefetch;
pub(crate) mod reentry;
pub(crate) mod room;
pub(crate) mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex, poisoned or not: a panic on one of the host's threads must not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
