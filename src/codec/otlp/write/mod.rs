//! Writes OTLP: the resources with their samples, and then the dictionary that they refer to.

mod attributes;
mod converted;
mod dictionary;
mod labels;
mod message;
mod resources;
mod samples;

pub(in crate::codec) use converted::converted_len;
pub(in crate::codec) use message::encoded_len;
pub(super) use message::write;
