//! OpenTelemetry's profile format. `docs/otlp.md` says what becomes of each part of a profile.

mod conventions;
mod io;
pub(super) mod read;
mod schema;
pub(super) mod write;

pub use io::OtlpRevision;
