//! What stayed unresolved, cut or lost in a profile.

use crate::input::known_flags;
use crate::output::pprof_deck_buffer;
use crate::profile::pprof_deck_profile;
use crate::status::{create, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::{Counter, Result};

/// Something that a profile's diagnostics count: one of `PPROF_DECK_COUNTER_*`.
pub type pprof_deck_counter = u32;

/// Samples with no frames, under `[no stack]`.
pub const PPROF_DECK_COUNTER_EMPTY_STACK: pprof_deck_counter = 0;
/// Samples whose stack was cut, under `[truncated]`.
pub const PPROF_DECK_COUNTER_TRUNCATED: pprof_deck_counter = 1;
/// Samples that never reached the builder, under `[lost samples]`.
pub const PPROF_DECK_COUNTER_LOST: pprof_deck_counter = 2;
/// Samples that found the builder's memory full, under `[over budget]`.
pub const PPROF_DECK_COUNTER_OVER_BUDGET: pprof_deck_counter = 3;
/// Samples that an output budget moved into a caller, or took labels from.
pub const PPROF_DECK_COUNTER_FOLDED: pprof_deck_counter = 4;
/// Additions that stopped at the limit of an `int64_t`.
pub const PPROF_DECK_COUNTER_SATURATED: pprof_deck_counter = 5;
/// Samples whose epoch was no longer known.
pub const PPROF_DECK_COUNTER_EXPIRED_EPOCH: pprof_deck_counter = 6;
/// Distinct addresses in no mapping.
pub const PPROF_DECK_COUNTER_UNMAPPED_ADDRESS: pprof_deck_counter = 7;
/// Distinct addresses in a mapping that no symbolizer named.
pub const PPROF_DECK_COUNTER_UNRESOLVED_ADDRESS: pprof_deck_counter = 8;
/// Traced calls that sent no end, and were closed with a call further out or with their thread.
pub const PPROF_DECK_COUNTER_MISSING_LEAVE: pprof_deck_counter = 9;
/// Traced leaves, tail calls and unwinds that matched no open call.
pub const PPROF_DECK_COUNTER_STRAY_LEAVE: pprof_deck_counter = 10;
/// Traced events with an earlier time than the one before them.
pub const PPROF_DECK_COUNTER_BACKWARD_TIME: pprof_deck_counter = 11;
/// Traced calls that found no room on the stack, under `[too deep]`.
pub const PPROF_DECK_COUNTER_TOO_DEEP_CALL: pprof_deck_counter = 12;
/// Traced calls whose start the buffer no longer holds.
pub const PPROF_DECK_COUNTER_OVERWRITTEN_CALL: pprof_deck_counter = 13;
/// Calls of threads that found no room in the recorder.
pub const PPROF_DECK_COUNTER_UNRECORDED_CALL: pprof_deck_counter = 14;
/// Queued samples whose set of labels was released, or is another queue's.
pub const PPROF_DECK_COUNTER_EXPIRED_LABELS: pprof_deck_counter = 15;
/// Samples that a queue refused.
pub const PPROF_DECK_COUNTER_REFUSED_SAMPLE: pprof_deck_counter = 16;
/// System-wide samples whose process is unknown.
pub const PPROF_DECK_COUNTER_UNKNOWN_OWNER: pprof_deck_counter = 17;
/// System-wide samples whose stack never came.
pub const PPROF_DECK_COUNTER_MISSING_STACK: pprof_deck_counter = 18;
/// System-wide samples that lack their user or their kernel stack.
pub const PPROF_DECK_COUNTER_PARTIAL_STACK: pprof_deck_counter = 19;
/// System events that came later than the window allows.
pub const PPROF_DECK_COUNTER_LATE_EVENT: pprof_deck_counter = 20;
/// System events of unknown kinds that the source lost.
pub const PPROF_DECK_COUNTER_LOST_EVENT: pprof_deck_counter = 21;
/// Distinct addresses named from a file that nothing shows to be the one that ran.
pub const PPROF_DECK_COUNTER_UNVERIFIED_ADDRESS: pprof_deck_counter = 22;
/// Samples with an address that one of two libraries held, between two refreshes.
pub const PPROF_DECK_COUNTER_AMBIGUOUS_SAMPLE: pprof_deck_counter = 23;
/// Samples whose time found no room in memory.
pub const PPROF_DECK_COUNTER_DROPPED_TIME: pprof_deck_counter = 24;
/// Samples whose labels or trace link found no room in memory.
pub const PPROF_DECK_COUNTER_DROPPED_LABELS: pprof_deck_counter = 25;
/// Stacks whose unwinding ran past the end of the stack copy.
pub const PPROF_DECK_COUNTER_SHORT_STACK_COPY: pprof_deck_counter = 26;
/// Stacks whose unwinding reached code without rules.
pub const PPROF_DECK_COUNTER_NO_UNWIND_RULES: pprof_deck_counter = 27;
/// Stacks whose unwinding met damaged rules or stack memory.
pub const PPROF_DECK_COUNTER_BAD_FRAME: pprof_deck_counter = 28;

fn counter_of(counter: pprof_deck_counter) -> Result<Counter> {
    Ok(match counter {
        PPROF_DECK_COUNTER_EMPTY_STACK => Counter::EmptyStack,
        PPROF_DECK_COUNTER_TRUNCATED => Counter::Truncated,
        PPROF_DECK_COUNTER_LOST => Counter::Lost,
        PPROF_DECK_COUNTER_OVER_BUDGET => Counter::OverBudget,
        PPROF_DECK_COUNTER_FOLDED => Counter::Folded,
        PPROF_DECK_COUNTER_SATURATED => Counter::Saturated,
        PPROF_DECK_COUNTER_EXPIRED_EPOCH => Counter::ExpiredEpoch,
        PPROF_DECK_COUNTER_UNMAPPED_ADDRESS => Counter::UnmappedAddress,
        PPROF_DECK_COUNTER_UNRESOLVED_ADDRESS => Counter::UnresolvedAddress,
        PPROF_DECK_COUNTER_MISSING_LEAVE => Counter::MissingLeave,
        PPROF_DECK_COUNTER_STRAY_LEAVE => Counter::StrayLeave,
        PPROF_DECK_COUNTER_BACKWARD_TIME => Counter::BackwardTime,
        PPROF_DECK_COUNTER_TOO_DEEP_CALL => Counter::TooDeepCall,
        PPROF_DECK_COUNTER_OVERWRITTEN_CALL => Counter::OverwrittenCall,
        PPROF_DECK_COUNTER_UNRECORDED_CALL => Counter::UnrecordedCall,
        PPROF_DECK_COUNTER_EXPIRED_LABELS => Counter::ExpiredLabels,
        PPROF_DECK_COUNTER_REFUSED_SAMPLE => Counter::RefusedSample,
        PPROF_DECK_COUNTER_UNKNOWN_OWNER => Counter::UnknownOwner,
        PPROF_DECK_COUNTER_MISSING_STACK => Counter::MissingStack,
        PPROF_DECK_COUNTER_PARTIAL_STACK => Counter::PartialStack,
        PPROF_DECK_COUNTER_LATE_EVENT => Counter::LateEvent,
        PPROF_DECK_COUNTER_LOST_EVENT => Counter::LostEvent,
        PPROF_DECK_COUNTER_UNVERIFIED_ADDRESS => Counter::UnverifiedAddress,
        PPROF_DECK_COUNTER_AMBIGUOUS_SAMPLE => Counter::AmbiguousSample,
        PPROF_DECK_COUNTER_DROPPED_TIME => Counter::DroppedTime,
        PPROF_DECK_COUNTER_DROPPED_LABELS => Counter::DroppedLabels,
        PPROF_DECK_COUNTER_SHORT_STACK_COPY => Counter::ShortStackCopy,
        PPROF_DECK_COUNTER_NO_UNWIND_RULES => Counter::NoUnwindRules,
        PPROF_DECK_COUNTER_BAD_FRAME => Counter::BadFrame,
        _ => return Err(invalid(format!("{counter} is no PPROF_DECK_COUNTER_*"))),
    })
}

/// For `pprof_deck_profile_report`: list every module, not only the five with the most unnamed addresses.
pub const PPROF_DECK_REPORT_ALL_MODULES: u32 = 1;

/// Sets `*count` to how often something happened.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_count(
    profile: Option<&pprof_deck_profile>,
    counter: pprof_deck_counter,
    count: Option<&mut u64>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let counter = counter_of(counter)?;
        *required(count, "count")? = required(profile, "profile")?.0.diagnostics().count(counter);
        Ok(())
    })
}

/// Makes a short text on what stayed unresolved, cut or lost, and why. `flags` are `PPROF_DECK_REPORT_*`.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_report(
    profile: Option<&pprof_deck_profile>,
    flags: u32,
    out: Option<&mut *mut pprof_deck_buffer>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        let diagnostics = required(profile, "profile")?.0.diagnostics();
        let all = known_flags(flags, PPROF_DECK_REPORT_ALL_MODULES, "flags")? != 0;
        Ok(if all { format!("{diagnostics:#}") } else { diagnostics.to_string() }.into_bytes().into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `Counter` is not exhaustive, so the compiler cannot ask for a new variant's constant. Its source can.
    #[test]
    fn every_counter_has_a_constant_of_its_name_in_the_header() {
        let read = |path| std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let (source, header) = (read("../src/diagnostics.rs"), read("include/pprof_deck.h"));
        let list = source.split_once("\ncounters! {").unwrap().1.split_once("\n}").unwrap().0;
        let mut variants: Vec<_> = list.lines().filter_map(|line| Some(line.split_once(" =>")?.0.trim())).collect();

        let constants = header.lines().filter_map(|line| line.strip_prefix("#define PPROF_DECK_COUNTER_"));
        let counters = constants.map(|constant| {
            let (name, number) = constant.split_once(' ').unwrap();
            let counter = format!("{:?}", counter_of(number.parse().unwrap()).unwrap());
            assert_eq!(name.replace('_', ""), counter.to_uppercase());
            counter
        });
        let mut counters: Vec<_> = counters.collect();
        counters.sort();
        variants.sort();
        assert_eq!(counters, variants, "add a PPROF_DECK_COUNTER_* with the next number, and run capi/header.sh");
    }
}
