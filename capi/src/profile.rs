//! Raw and finished profiles.

use crate::exclusive::Exclusive;
use crate::input::{objects, slice};
use crate::status::{create, free, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use crate::symbolizer::{or_none, pprof_deck_symbolizer};
use pprof_deck::{Error, Profile, RawProfile};

/// The samples of one interval, as addresses. It is for one call at a time, on any thread.
#[derive(Debug)]
pub struct pprof_deck_raw_profile(Exclusive<Option<RawProfile>>);

impl From<RawProfile> for pprof_deck_raw_profile {
    fn from(raw: RawProfile) -> Self {
        Self(Exclusive::new(Some(raw)))
    }
}

/// The error for a raw profile that is used after it was resolved.
fn already_resolved(name: &str) -> Error {
    invalid(format!("`{name}` has been resolved; it can only be freed"))
}

/// A finished profile. It never changes, so any threads may use it at once.
#[derive(Debug)]
pub struct pprof_deck_profile(pub(crate) Profile);

/// Moves in the samples of `other`, such as another thread's, and leaves it empty. If the sample types differ, both
/// stay as they were.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_raw_profile_append(
    raw: Option<&pprof_deck_raw_profile>,
    other: Option<&pprof_deck_raw_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let (mut raw, mut other) = (required(raw, "raw")?.0.enter("raw")?, required(other, "other")?.0.enter("other")?);
        raw.as_mut()
            .ok_or_else(|| already_resolved("raw"))?
            .append(other.as_mut().ok_or_else(|| already_resolved("other"))?)
    })
}

/// Names the addresses, and makes the profile. What has no name keeps its address. With NULL for a symbolizer, the
/// profile can be symbolized later. After success, `raw` can only be freed.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_raw_profile_resolve(
    raw: Option<&pprof_deck_raw_profile>,
    symbolizer: Option<&pprof_deck_symbolizer>,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        let raw = required(raw, "raw")?.0.enter("raw")?.take().ok_or_else(|| already_resolved("raw"))?;
        Ok(pprof_deck_profile(raw.resolve(or_none(symbolizer))))
    })
}

/// Frees a raw profile.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_raw_profile_free(raw: Option<Box<pprof_deck_raw_profile>>) {
    free(raw);
}

/// Reads profile.proto, gzipped or not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_read(
    bytes: *const u8,
    bytes_len: usize,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || Profile::read(unsafe { slice(bytes, bytes_len, "bytes") }?).map(pprof_deck_profile))
}

/// Makes a copy in which the mappings that were not symbolized yet are.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_symbolize(
    profile: Option<&pprof_deck_profile>,
    symbolizer: Option<&pprof_deck_symbolizer>,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        let symbolizer = &required(symbolizer, "symbolizer")?.0;
        Ok(pprof_deck_profile(required(profile, "profile")?.0.clone().symbolize(symbolizer)))
    })
}

/// Like `pprof_deck_profile_symbolize`, and also looks again at the mappings that were named from a symbol table alone.
/// Where debug info has turned up since, its frames replace those names.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_resymbolize(
    profile: Option<&pprof_deck_profile>,
    symbolizer: Option<&pprof_deck_symbolizer>,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        let symbolizer = &required(symbolizer, "symbolizer")?.0;
        Ok(pprof_deck_profile(required(profile, "profile")?.0.clone().resymbolize(symbolizer)))
    })
}

/// Makes the sum of one or more profiles with the same sample types. One binary at different load addresses counts as
/// one. The sum has the earliest time and the summed duration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_merge(
    profiles: *const *const pprof_deck_profile,
    profiles_len: usize,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        let profiles = unsafe { objects(profiles, profiles_len, "profiles") }?;
        Profile::merge(profiles.iter().map(|profile| &profile.0)).map(pprof_deck_profile)
    })
}

/// Makes `later` minus `base`, such as what a heap has grown by. Stacks that did not change are left out, and those
/// that shrank have negative values. The sample types must be the same. Its duration is the sum of the two;
/// `pprof_deck_profile_delta` gives the time between them.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_diff(
    base: Option<&pprof_deck_profile>,
    later: Option<&pprof_deck_profile>,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        Profile::diff(&required(base, "base")?.0, &required(later, "later")?.0).map(pprof_deck_profile)
    })
}

/// Frees a profile.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_free(profile: Option<Box<pprof_deck_profile>>) {
    free(profile);
}

/// Sets `*total` to the sum over all samples of the value at `index`.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_total(
    profile: Option<&pprof_deck_profile>,
    index: usize,
    total: Option<&mut i64>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let totals = required(profile, "profile")?.0.totals();
        let missing = || invalid(format!("`index` is {index}, but there are {} sample types", totals.len()));
        *required(total, "total")? = *totals.get(index).ok_or_else(missing)?;
        Ok(())
    })
}
