//! The flame graph.

mod colors;
mod draw;
mod svg;
mod tree;

pub use draw::{FlameGraph, add_label_roots};
