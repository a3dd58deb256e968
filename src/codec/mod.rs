//! Profiles as bytes, in and out.

mod allowance;
mod budget;
pub(crate) mod gunzip;
mod gzip;
mod options;
#[cfg(feature = "otlp")]
mod otlp;
mod output_file;
mod pprof;
mod protobuf;
mod sniff;
pub(crate) mod stored;

pub use budget::Budget;
pub use options::WriteOptions;
#[cfg(feature = "otlp")]
pub use otlp::OtlpRevision;
pub use output_file::OutputFile;
