//! The flame graph. `tree` chooses the frames, `runtime` joins some of a tall graph's, `labels` and `colors` say how each
//! looks, and `draw` places them in the picture that `svg` writes.

mod colors;
mod draw;
mod labels;
mod options;
mod runtime;
mod svg;
mod tree;

pub use draw::write_flame_graph;
pub use options::FlameGraphOptions;
