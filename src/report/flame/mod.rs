//! The flame graph: `tree` chooses the frames, `draw` gives them texts and colours, and `svg` lays them out.

mod colors;
mod draw;
mod options;
mod svg;
mod tree;

pub use draw::write_flame_graph;
pub use options::FlameGraphOptions;
