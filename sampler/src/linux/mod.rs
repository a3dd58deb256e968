//! What both profilers need of Linux and of the processor.

pub(crate) mod arch;
pub(crate) mod fork;
mod os;
pub(crate) mod spare_stack;
pub(crate) mod stack_bounds;
pub(crate) mod stack_reader;
pub(crate) mod unload;

pub(crate) use os::{KeptErrno, clock_nanos, thread_id};
