//! Short names for functions, as `top` and the flame graph show them.

mod apart;
mod details;

pub use apart::short_names;
pub use details::shortest;
