//! Sums that grow a profile at a time, and the change between two snapshots.

use crate::edit::texts;
use crate::exclusive::Exclusive;
use crate::input::pprof_deck_str;
use crate::profile::pprof_deck_profile;
use crate::status::{create, free, guard, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::{Merger, Profile};

/// A sum of profiles, as `pprof_deck_profile_merge` makes it, whose memory follows the result and not the inputs. It
/// is for one call at a time, on any thread.
#[derive(Debug)]
pub struct pprof_deck_merger(Exclusive<Merger>);

/// Makes a sum of no profiles.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_merger_new(
    out: Option<&mut *mut pprof_deck_merger>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(pprof_deck_merger(Exclusive::new(Merger::new()))))
}

/// Adds a profile. If its sample types differ from those of the earlier ones, the sum stays as it was.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_merger_add(
    merger: Option<&pprof_deck_merger>,
    profile: Option<&pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || required(merger, "merger")?.0.enter("merger")?.add(&required(profile, "profile")?.0))
}

/// Hands over the sum of one or more profiles. The merger goes on, empty.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_merger_finish(
    merger: Option<&pprof_deck_merger>,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        std::mem::take(&mut *required(merger, "merger")?.0.enter("merger")?).finish().map(pprof_deck_profile)
    })
}

/// Frees a merger.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_merger_free(merger: Option<Box<pprof_deck_merger>>) {
    free(merger);
}

/// Makes what happened between two snapshots of a cumulative profile. The sample types named in `columns` are `later`
/// minus `earlier`, and the others are `later`'s. It spans the time between the two.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_delta(
    earlier: Option<&pprof_deck_profile>,
    later: Option<&pprof_deck_profile>,
    columns: *const pprof_deck_str,
    columns_len: usize,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        let columns = unsafe { texts(columns, columns_len, "columns") }?;
        let columns: Vec<&str> = columns.iter().map(String::as_str).collect();
        Profile::delta(&required(earlier, "earlier")?.0, &required(later, "later")?.0, &columns).map(pprof_deck_profile)
    })
}
