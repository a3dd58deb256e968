//! Reads OTLP, and checks every reference.
//!
//! The dictionary may come last, so the whole message is read first. It stays in its encoded form, and its rows are
//! decoded one at a time.

mod dictionary;
mod file;
mod headers;
mod message;
mod period;
mod revision;
mod rows;
mod samples;
mod values;

pub(in crate::codec) use file::read;
pub(in crate::codec) use samples::LinkForm;
