//! Short names for functions, as `top` and the flame graph show them.

mod details;
mod distinct;

pub use details::short_name;
pub use distinct::ShortNames;
