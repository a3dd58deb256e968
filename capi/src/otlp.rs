//! OpenTelemetry's profile format.

use crate::input::slice;
use crate::profile::pprof_deck_profile;
use crate::status::{create, pprof_deck_error, pprof_deck_status};
#[cfg(feature = "otlp")]
use pprof_deck::OtlpRevision;
use pprof_deck::{Budget, Profile, Result, WriteOptions};
use std::io::Write;

#[cfg(not(feature = "otlp"))]
fn unsupported<T>() -> Result<T> {
    Err(pprof_deck::Error::new(pprof_deck::ErrorKind::Unsupported, "this library was built without the feature `otlp`"))
}

#[cfg_attr(not(feature = "otlp"), allow(unused_variables))]
pub(crate) fn write_1_10(profile: &Profile, out: impl Write, options: &WriteOptions) -> Result<()> {
    #[cfg(feature = "otlp")]
    return profile.write_otlp(out, OtlpRevision::V1_10, options);
    #[cfg(not(feature = "otlp"))]
    return unsupported();
}

#[cfg_attr(not(feature = "otlp"), allow(unused_variables))]
pub(crate) fn budget_for_otlp(budget: Budget) -> Result<Budget> {
    #[cfg(feature = "otlp")]
    return Ok(budget.for_otlp());
    #[cfg(not(feature = "otlp"))]
    return unsupported();
}

/// Reads OTLP in the schema of opentelemetry-proto 1.10 and 1.11, gzipped or not. All its profiles become one.
#[unsafe(no_mangle)]
#[cfg_attr(not(feature = "otlp"), allow(unused_variables))]
pub unsafe extern "C" fn pprof_deck_profile_read_otlp_1_10(
    bytes: *const u8,
    bytes_len: usize,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        let bytes = unsafe { slice(bytes, bytes_len, "bytes") }?;
        #[cfg(feature = "otlp")]
        return Profile::read_otlp(bytes, OtlpRevision::V1_10).map(pprof_deck_profile);
        #[cfg(not(feature = "otlp"))]
        return unsupported();
    })
}
