//! Reads OTLP, and checks every reference.
//!
//! The dictionary may come last, so the whole message is read first. It stays in its encoded form, and its rows are
//! decoded one at a time.

mod dictionary;
mod headers;
mod message;
mod rows;
mod samples;
mod values;

pub(in crate::codec) use message::read;
pub(in crate::codec) use samples::LinkForm;
