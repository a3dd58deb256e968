//! Writes OTLP: the resources with their samples, and then the dictionary that they refer to.

mod attributes;
mod dictionary;
mod labels;
mod message;
mod resources;
mod samples;

pub(super) use message::write;
