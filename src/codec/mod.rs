//! Profiles as bytes, in and out.

pub(crate) mod gunzip;
#[cfg(feature = "otlp")]
pub mod otlp;
mod pprof;

pub use pprof::WriteOptions;
