//! Objects that are for one call at a time.

use crate::status::invalid;
use pprof_deck::Result;
use std::sync::{Mutex, MutexGuard, TryLockError};

/// Turns use by two threads at once, or from a callback or handler inside a call, into an error. It never waits.
#[derive(Debug)]
pub(crate) struct Exclusive<T>(Mutex<T>);

impl<T> Exclusive<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Holds the object for one call. `name` is that of the argument, for the error.
    #[inline]
    pub(crate) fn enter(&self, name: &str) -> Result<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(value) => Ok(value),
            Err(TryLockError::Poisoned(value)) => Ok(value.into_inner()),
            Err(TryLockError::WouldBlock) => Err(invalid(format!("`{name}` is in use; it is for one call at a time"))),
        }
    }
}
