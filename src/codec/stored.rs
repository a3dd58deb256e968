//! Reads a stored profile of either format, for a caller that has looked at its first bytes.

use super::allowance::Allowance;
use super::gunzip::SourceBytes;
pub(crate) use super::sniff::is_otlp;
use crate::{Profile, Result};
use std::io::Read;

/// Reads uncompressed profile.proto, or OTLP if `head`, its start, says so. `source` is from the [`Gunzip`] that
/// `whole` comes through: the memory that a read may take goes by the size of the file. Trace links are labels in
/// both formats.
///
/// [`Gunzip`]: super::gunzip::Gunzip
pub(crate) fn read(head: &[u8], whole: &mut dyn Read, source: SourceBytes) -> Result<Profile> {
    let allowance = Allowance::new(source);
    match is_otlp(head) {
        #[cfg(feature = "otlp")]
        true => super::otlp::read::read(whole, &allowance, super::otlp::read::LinkForm::Labels),
        #[cfg(not(feature = "otlp"))]
        true => Err(crate::Error::new(crate::ErrorKind::Unsupported, "this is OTLP, which needs the feature `otlp`")),
        false => super::pprof::decode::read(whole, &allowance),
    }
}
