//! Holds the memory that reading a profile takes to a multiple of the file's size.
//!
//! A limit on the uncompressed size is not enough: two bytes of protobuf can be a row of 32, and in OTLP a few bytes
//! can refer to a stack of any depth.

use super::gunzip::SourceBytes;
use crate::{Error, Result};
use std::cell::Cell;

/// The memory that reading may take, however small the file is.
const ALWAYS_ALLOWED_BYTES: u64 = 96 << 20;
/// Real profiles take 5 to 100 times their gzipped size.
const MAX_RATIO: u64 = 500;
const MAX_BYTES: u64 = 8 << 30;

/// What a row costs in a hash table that finds it by its id or content, with the table's spare room.
pub(super) const HASH_ENTRY_BYTES: usize = 32;

/// The memory that one read has taken, against the bytes of the file that it has read so far.
pub(super) struct Allowance {
    source: SourceBytes,
    taken: Cell<u64>,
}

impl Allowance {
    pub fn new(source: SourceBytes) -> Self {
        Self { source, taken: Cell::new(0) }
    }

    /// Counts memory that is about to be taken, and kept until the read ends.
    #[inline]
    pub fn take(&self, bytes: usize) -> Result<()> {
        self.check_temporary(bytes)?;
        self.taken.set(self.taken.get() + bytes as u64);
        Ok(())
    }

    /// Checks that there is room for memory that is soon given back.
    #[inline]
    pub fn check_temporary(&self, bytes: usize) -> Result<()> {
        match self.taken.get().saturating_add(bytes as u64) {
            ..=ALWAYS_ALLOWED_BYTES => Ok(()),
            total => self.check(total),
        }
    }

    fn check(&self, total: u64) -> Result<()> {
        if total > MAX_BYTES {
            return Err(Error::limit(format!("the profile needs over {} GiB of memory", MAX_BYTES >> 30)));
        }
        if (total - ALWAYS_ALLOWED_BYTES) / MAX_RATIO > self.source.get() {
            let free = ALWAYS_ALLOWED_BYTES >> 20;
            return Err(Error::limit(format!(
                "the profile needs more memory than {free} MiB and {MAX_RATIO} times its file's size; \
                 if it is sound and gzipped, gunzip it first"
            )));
        }
        Ok(())
    }
}
