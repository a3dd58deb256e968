//! Profiles as bytes, in and out.

mod allowance;
#[cfg(feature = "merge")]
mod budget;
pub(crate) mod gunzip;
mod gzip;
#[cfg(any(feature = "import", feature = "otlp"))]
mod length_prefix;
mod options;
#[cfg(feature = "otlp")]
mod otlp;
mod output_file;
mod pprof;
mod protobuf;
#[cfg(feature = "import")]
mod sniff;
#[cfg(feature = "import")]
pub(crate) mod stored;

#[cfg(feature = "merge")]
pub use budget::Budget;
pub use options::WriteOptions;
#[cfg(feature = "otlp")]
pub use otlp::OtlpRevision;
pub use output_file::OutputFile;
