//! Makes Rust and C++ names readable, in bounded time and on a small stack, whatever the name.

mod cpp;
mod rust;
mod rust_depth;
mod symbol;

pub(crate) use symbol::{demangle, without_llvm_suffix};
