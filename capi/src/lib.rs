//! The C API of pprof-deck. `include/pprof_deck.h` is made from these sources by `header.sh`, and
//! `install.sh` installs it with the libraries.
//!
//! Every `unsafe` function here has one contract, which the header states: each pointer, in an argument or in a
//! struct, is NULL or valid for its length during the call.
#![allow(non_camel_case_types, reason = "the names are C's")]
#![allow(clippy::missing_safety_doc, reason = "one contract holds for all")]

mod exclusive;
mod input;
mod status;

mod budget;
mod builder;
mod diagnostics;
mod edit;
mod frames_at;
mod heap;
mod labels;
mod link;
mod locator;
mod merger;
mod object_graph;
mod otlp;
mod output;
mod profile;
mod queue;
mod samples;
mod space;
mod stack;
mod symbolizer;
mod system;
mod system_event;
mod threads;
mod trace;
mod unwind;
mod version;

pub use budget::*;
pub use builder::*;
pub use diagnostics::*;
pub use edit::*;
pub use frames_at::*;
pub use heap::*;
pub use input::*;
pub use labels::*;
pub use link::*;
pub use locator::*;
pub use merger::*;
pub use object_graph::*;
pub use otlp::*;
pub use output::*;
pub use profile::*;
pub use queue::*;
pub use samples::*;
pub use space::*;
pub use stack::*;
pub use status::*;
pub use symbolizer::*;
pub use system::*;
pub use system_event::*;
pub use threads::*;
pub use trace::*;
pub use unwind::*;
pub use version::*;
