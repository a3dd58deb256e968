//! Each source turns its own kind of event into samples. None of them imports another.

pub mod heap;
pub mod import;
pub mod queue;
pub mod system;
pub mod threads;
pub mod trace;
