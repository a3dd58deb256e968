//! The methods of `Profile` that write and read OTLP.

use super::{read, write};
use crate::codec::allowance::Allowance;
use crate::codec::gunzip::Gunzip;
use crate::codec::options::WriteOptions;
use crate::{Profile, Result};
use std::io::{Read, Write};

/// A revision of OpenTelemetry's profile schema, by the release of opentelemetry-proto that brought it.
///
/// The schema is not stable yet, and no file says which revision it has. A later one will get a variant of its own,
/// and this one stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OtlpRevision {
    /// Releases 1.10 and 1.11.
    V1_10,
}

impl Profile {
    /// Writes the profile as OTLP. The bytes are both a `ProfilesData` and the body of an export request. They are
    /// gzipped unless `options` say otherwise.
    ///
    /// ```
    /// use pprof_deck::{AddressSpace, OtlpRevision, Profile, ProfileBuilder, Sample, WriteOptions};
    ///
    /// let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")])?);
    /// builder.add(Sample::new(&space, &[0x1234], &[3]))?;
    /// let mut body = Vec::new();
    /// builder.take().resolve(&()).write_otlp(&mut body, OtlpRevision::V1_10, &WriteOptions::new())?;
    /// assert_eq!(Profile::read_otlp(&body[..], OtlpRevision::V1_10)?.totals(), [3]);
    /// # Ok::<(), pprof_deck::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_otlp(&self, mut out: impl Write, revision: OtlpRevision, options: &WriteOptions) -> Result<()> {
        let _own = crate::util::own_work::OwnWork::begin();
        match revision {
            OtlpRevision::V1_10 => write::write(self, options, &mut out)?,
        }
        Ok(out.flush()?)
    }

    /// Reads OTLP, gzipped or not, and checks every reference in it. All its profiles become one, with a sample type
    /// for each distinct one of theirs. Attributes of resources and samples become labels. The input is one message,
    /// or several as the collector's file exporter writes them.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read). If it is JSON, or in a schema before `revision`.
    pub fn read_otlp(mut input: impl Read, revision: OtlpRevision) -> Result<Self> {
        let mut input = Gunzip::new(&mut input as &mut dyn Read)?;
        let allowance = Allowance::new(input.source_bytes());
        match revision {
            OtlpRevision::V1_10 => read::read(&mut input, &allowance, read::LinkForm::Links),
        }
    }
}
