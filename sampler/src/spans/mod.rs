//! What `tracing`'s spans add to profiles: labels that follow the work, and the time that it waits.

mod layer;
mod wait_log;
mod wait_tree;
mod waits;

pub use layer::SpanLayer;
pub use waits::WaitProfiler;
