//! The output budget.

use crate::input::{Growable, known_flags, read_struct, with_limit};
use crate::profile::pprof_deck_profile;
use crate::status::{create, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::Budget;

/// In `pprof_deck_budget.flags`: the defaults are what Pyroscope takes whole, as pprof and as OTLP, and names and
/// labels that it would refuse are rewritten.
pub const PPROF_DECK_BUDGET_PYROSCOPE: u32 = 1;
/// In `pprof_deck_budget.flags`: the limit on bytes is for pprof only. For Pyroscope, that leaves room for more stacks.
pub const PPROF_DECK_BUDGET_FOR_PPROF: u32 = 2;
/// In `pprof_deck_budget.flags`: the limit on bytes is for OTLP only.
pub const PPROF_DECK_BUDGET_FOR_OTLP: u32 = 4;

/// Limits on a profile's size. The default is none.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_budget {
    /// The sizeof this struct.
    pub size: usize,
    /// The number of samples.
    pub max_samples: usize,
    /// The size before compression.
    pub max_bytes: usize,
    /// The number of locations in a stack.
    pub max_depth: u32,
    /// `PPROF_DECK_BUDGET_*`.
    pub flags: u32,
}

// SAFETY: it starts with its size, and holds only numbers.
unsafe impl Growable for pprof_deck_budget {}

/// Makes a copy that is within the budget, and has the same totals. The lightest stacks fold into their callers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_fit(
    profile: Option<&pprof_deck_profile>,
    budget: *const pprof_deck_budget,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        let given = unsafe { read_struct(budget, "budget") }?;
        let formats = PPROF_DECK_BUDGET_FOR_PPROF | PPROF_DECK_BUDGET_FOR_OTLP;
        let flags = known_flags(given.flags, PPROF_DECK_BUDGET_PYROSCOPE | formats, "budget.flags")?;
        let budget = if flags & PPROF_DECK_BUDGET_PYROSCOPE != 0 { Budget::pyroscope() } else { Budget::new() };
        let budget = match flags & formats {
            0 => budget,
            PPROF_DECK_BUDGET_FOR_PPROF => budget.for_pprof(),
            PPROF_DECK_BUDGET_FOR_OTLP => crate::otlp::budget_for_otlp(budget)?,
            _ => return Err(invalid("`budget.flags` has both `_FOR_PPROF` and `_FOR_OTLP`")),
        };
        let budget = with_limit(budget, Budget::with_max_samples, given.max_samples);
        let budget = with_limit(budget, Budget::with_max_bytes, given.max_bytes);
        let budget = with_limit(budget, Budget::with_max_depth, given.max_depth as usize);
        required(profile, "profile")?.0.clone().fit(&budget).map(pprof_deck_profile)
    })
}
