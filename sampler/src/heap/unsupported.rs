//! The recorder of a system whose stacks cannot be walked. It records nothing.

use pprof_deck::heap::{Block, Tracker};

#[derive(Debug)]
pub(super) struct Recorder;

impl Recorder {
    pub const fn new() -> Self {
        Self
    }

    pub fn tracker(&self) -> Option<&Tracker> {
        None
    }

    pub fn tracker_or_new(&self) -> Option<&Tracker> {
        None
    }

    pub fn may_hold(&self, _: *mut u8) -> bool {
        false
    }

    pub fn failures(&self) -> u64 {
        0
    }

    pub fn record(&self, _: &Block) {}
}
