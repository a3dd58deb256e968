//! Profiles as bytes, in and out.

mod budget;
pub(crate) mod gunzip;
#[cfg(feature = "otlp")]
pub mod otlp;
mod pprof;

pub use budget::Budget;
pub use pprof::WriteOptions;
