//! The builder.

use crate::exclusive::Exclusive;
use crate::input::{Growable, known_flags, pprof_deck_str, read_options, read_struct, slice};
use crate::labels::pprof_deck_labels;
use crate::link::pprof_deck_trace_link;
use crate::profile::pprof_deck_raw_profile;
use crate::stack::{pprof_deck_segment, with_segments};
use crate::status::{create, free, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::{ProfileBuilder, Result, Sample};
use std::borrow::Cow;
use std::sync::MutexGuard;
use std::time::{Duration, SystemTime};

/// Counts samples. It is for one call at a time, on any thread, and not for signal handlers.
#[derive(Debug)]
pub struct pprof_deck_builder(Exclusive<ProfileBuilder>);

impl pprof_deck_builder {
    /// Checks the argument `builder`, and holds it for the call.
    #[inline]
    pub(crate) fn enter(builder: Option<&Self>) -> Result<MutexGuard<'_, ProfileBuilder>> {
        required(builder, "builder")?.0.enter("builder")
    }
}

/// What a value measures, such as `cpu` in `nanoseconds`. Final.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_value_type {
    /// The type.
    pub name: pprof_deck_str,
    /// The unit.
    pub unit: pprof_deck_str,
}

impl pprof_deck_value_type {
    pub(crate) unsafe fn pair<'a>(&self) -> Result<(Cow<'a, str>, Cow<'a, str>)> {
        // SAFETY: the caller's contract.
        unsafe { Ok((self.name.text("value_type.name")?, self.unit.text("value_type.unit")?)) }
    }
}

/// The settings of a builder.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_builder_options {
    /// The sizeof this struct.
    pub size: usize,
    /// What each value of a sample is. The default is `samples/count` and `cpu/nanoseconds`.
    pub sample_types: *const pprof_deck_value_type,
    /// Their number.
    pub sample_types_len: usize,
    /// The sample type that viewers show first. The default is the last.
    pub default_sample_type: pprof_deck_str,
    /// What the period measures. The default is the last sample type.
    pub period_type: pprof_deck_value_type,
    /// A sample is taken every so many of `period_type`. The default is 1.
    pub period: i64,
    /// A deeper stack keeps the entries nearest its leaf, under `[truncated]`. The default is 1,048,576.
    pub max_depth: usize,
    /// In bytes. When it is full, times go first, then links and labels, and then new stacks add up under
    /// `[over budget]`. The default is 16 GiB.
    pub max_memory: usize,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_builder_options {}

/// In a sample's `flags`: the stack went on beyond its last entry. It gets the root `[truncated]`.
pub const PPROF_DECK_SAMPLE_TRUNCATED: u32 = 1;

/// A stack, its values and its labels.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_sample {
    /// The sizeof this struct.
    pub size: usize,
    /// The stack, the leaf's segment first.
    pub segments: *const pprof_deck_segment,
    /// Their number.
    pub segments_len: usize,
    /// One value for each sample type.
    pub values: *const i64,
    /// Their number.
    pub values_len: usize,
    /// The labels, or NULL.
    pub labels: *const pprof_deck_labels,
    /// If not 0, this has no stack, and stands for so many samples that you lost, whose values add up to `values`.
    pub lost: u32,
    /// `PPROF_DECK_SAMPLE_*`.
    pub flags: u32,
    /// When the sample was taken, in nanoseconds since 1970; 0 if unknown. Samples add up as they do without it.
    pub time_nanos: u64,
    /// The span of a distributed trace that it was taken in; all zeros outside any.
    pub link: pprof_deck_trace_link,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_sample {
    const FIRST_SIZE: usize = std::mem::offset_of!(Self, time_nanos);
}

/// Runs `body` with the sample that C describes.
#[inline]
pub(crate) unsafe fn with_sample<R>(
    sample: *const pprof_deck_sample,
    body: impl FnOnce(Sample<'_>) -> Result<R>,
) -> Result<R> {
    // SAFETY: the caller's contract.
    unsafe {
        let given = read_struct(sample, "sample")?;
        let truncated = known_flags(given.flags, PPROF_DECK_SAMPLE_TRUNCATED, "sample.flags")? != 0;
        let values = slice(given.values, given.values_len, "sample.values")?;
        with_segments(given.segments, given.segments_len, |segments| {
            let sample = match given.lost {
                0 => Sample::from_segments(segments, values),
                count if segments.is_empty() => Sample::lost(count.into(), values),
                _ => return Err(invalid("a sample has both `lost` and `segments`")),
            };
            let sample = given.labels.as_ref().map_or(sample, |labels| sample.labels(&labels.0));
            let sample = sample.time(given.time_nanos).link(given.link.into());
            body(if truncated { sample.truncated() } else { sample })
        })
    }
}

/// Makes a builder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_builder_new(
    options: *const pprof_deck_builder_options,
    out: Option<&mut *mut pprof_deck_builder>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || Ok(pprof_deck_builder(Exclusive::new(unsafe { builder_of(options) }?))))
}

pub(crate) unsafe fn builder_of(options: *const pprof_deck_builder_options) -> Result<ProfileBuilder> {
    // SAFETY: the caller's contract.
    unsafe {
        let options = read_options(options)?;
        let types = slice(options.sample_types, options.sample_types_len, "options.sample_types")?;
        let types = types.iter().map(|column| column.pair()).collect::<Result<Vec<_>>>()?;
        let mut builder = match types.len() {
            0 => ProfileBuilder::cpu(Duration::ZERO),
            _ => ProfileBuilder::new(types.iter().map(|(name, unit)| (&**name, &**unit)))?,
        };
        let (name, unit) = match builder.sample_types().last() {
            Some((name, unit)) if options.period_type.name.len == 0 => (name.to_owned().into(), unit.to_owned().into()),
            _ => options.period_type.pair()?,
        };
        if options.period < 0 {
            return Err(invalid(format!("`options.period` is {}, which is negative", options.period)));
        }
        builder.set_period((&name, &unit), options.period.max(1));
        if options.default_sample_type.len != 0 {
            builder.set_default_sample_type(&options.default_sample_type.text("options.default_sample_type")?)?;
        }
        if options.max_depth != 0 {
            builder.set_max_depth(options.max_depth);
        }
        if options.max_memory != 0 {
            builder.set_max_memory(options.max_memory);
        }
        Ok(builder)
    }
}

/// Frees a builder, with the samples that were not taken.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_builder_free(builder: Option<Box<pprof_deck_builder>>) {
    free(builder);
}

/// Counts a sample. On failure, nothing is added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_builder_add(
    builder: Option<&pprof_deck_builder>,
    sample: *const pprof_deck_sample,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    guard(error, || unsafe { with_sample(sample, |sample| pprof_deck_builder::enter(builder)?.add(sample)) })
}

/// Adds a comment to this profile and all later ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_builder_add_comment(
    builder: Option<&pprof_deck_builder>,
    comment: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        // SAFETY: the caller's contract.
        pprof_deck_builder::enter(builder)?.add_comment(unsafe { comment.text("comment") }?);
        Ok(())
    })
}

/// Gives the span of the next profile taken, in nanoseconds since 1970. Without it, the span is by the clock.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_builder_set_time(
    builder: Option<&pprof_deck_builder>,
    start_nanos: u64,
    duration_nanos: u64,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let start = SystemTime::UNIX_EPOCH + Duration::from_nanos(start_nanos);
        pprof_deck_builder::enter(builder)?.set_time(start, Duration::from_nanos(duration_nanos));
        Ok(())
    })
}

/// Hands over the samples so far, without copying them. The builder goes on, empty, with the same settings.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_builder_take(
    builder: Option<&pprof_deck_builder>,
    out: Option<&mut *mut pprof_deck_raw_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(pprof_deck_builder::enter(builder)?.take().into()))
}
