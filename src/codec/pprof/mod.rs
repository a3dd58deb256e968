//! profile.proto, with or without gzip.

pub(super) mod decode;
mod encode;
mod io;
mod schema;
mod spans;
