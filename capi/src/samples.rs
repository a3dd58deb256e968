//! Shows C what a profile holds.

use crate::builder::pprof_deck_value_type;
use crate::input::pprof_deck_str;
use crate::labels::{PPROF_DECK_LABEL_NUMBER, pprof_deck_label};
use crate::link::pprof_deck_trace_link;
use crate::profile::pprof_deck_profile;
use crate::space::pprof_deck_mapping;
use crate::stack::pprof_deck_frame;
use crate::status::{guard, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::{LabelValue, MappingView, SampleView};
use std::ffi::c_void;
use std::ptr::{from_ref, null};
use std::time::UNIX_EPOCH;

/// A machine frame of a sample. Final.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_location {
    /// The run-time address, inside its instruction; 0 for frames that came with their names.
    pub address: u64,
    /// The range, offset, path and build id of the mapping that holds the address; or NULL.
    pub mapping: *const pprof_deck_mapping,
    /// Its frames, innermost first. They are pointers, since a frame can grow.
    pub frames: *const *const pprof_deck_frame,
    /// Their number; 0 if the address has no name.
    pub frames_len: usize,
}

/// The part of a sample that was taken at one time, in one span. Final.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_occurrence {
    /// Nanoseconds since 1970; 0 if unknown.
    pub time_nanos: u64,
    /// All zeros outside any span.
    pub link: pprof_deck_trace_link,
    /// As many as the sample has.
    pub values: *const i64,
}

/// A sample of a profile. It and its arrays live until the callback returns; its texts, which have no NUL at their
/// end, as long as the profile.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_sample_view {
    /// The sizeof this struct in the library.
    pub size: usize,
    /// One for each sample type.
    pub values: *const i64,
    /// Their number.
    pub values_len: usize,
    /// The stack, leaf first.
    pub locations: *const pprof_deck_location,
    /// Their number.
    pub locations_len: usize,
    /// In another producer's profile, a key may come more than once.
    pub labels: *const pprof_deck_label,
    /// Their number.
    pub labels_len: usize,
    /// Earliest first. Their values add up to the sample's.
    pub occurrences: *const pprof_deck_occurrence,
    /// Their number, which is at least 1.
    pub occurrences_len: usize,
}

/// Gets a sample, on the thread of the call, and answers yes (any number but 0) or no.
pub type pprof_deck_sample_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, sample: *const pprof_deck_sample_view) -> i32>;

pub(crate) fn text_of(text: &str) -> pprof_deck_str {
    pprof_deck_str::of(text.as_bytes())
}

pub(crate) fn label_of((key, value): (&str, LabelValue<'_>)) -> pprof_deck_label {
    let (text, number, flags) = match value {
        LabelValue::Number(number, unit) => (unit, number, PPROF_DECK_LABEL_NUMBER),
        LabelValue::Text(text) => (text, 0, 0),
        _ => ("", 0, 0),
    };
    pprof_deck_label { key: text_of(key), text: text_of(text), number, flags }
}

fn mapping_of(mapping: MappingView<'_>) -> pprof_deck_mapping {
    pprof_deck_mapping {
        size: size_of::<pprof_deck_mapping>(),
        path: text_of(mapping.path()),
        build_id: text_of(mapping.build_id().unwrap_or_default()),
        start: mapping.range().start,
        end: mapping.range().end,
        file_offset: mapping.file_offset(),
        // SAFETY: it holds only numbers and raw pointers.
        ..unsafe { std::mem::zeroed() }
    }
}

/// The arrays of one sample at a time.
#[derive(Default)]
pub(crate) struct SampleArrays {
    frames: Vec<pprof_deck_frame>,
    frame_pointers: Vec<*const pprof_deck_frame>,
    mappings: Vec<Option<pprof_deck_mapping>>,
    locations: Vec<pprof_deck_location>,
    labels: Vec<pprof_deck_label>,
    occurrences: Vec<pprof_deck_occurrence>,
}

impl SampleArrays {
    /// It points into `self`, and holds until the next call.
    pub(crate) fn view(&mut self, sample: SampleView<'_>) -> pprof_deck_sample_view {
        fn refill<T>(array: &mut Vec<T>, items: impl Iterator<Item = T>) {
            array.clear();
            array.extend(items);
        }
        refill(&mut self.frames, sample.frames().map(|frame| pprof_deck_frame::from(&frame)));
        refill(&mut self.frame_pointers, self.frames.iter().map(from_ref));
        refill(&mut self.mappings, sample.locations().map(|location| location.mapping().map(mapping_of)));
        let mut rest = &self.frame_pointers[..];
        let locations = sample.locations().zip(&self.mappings).map(|(location, mapping)| {
            let frames = rest.split_off(..location.frames().len()).unwrap_or_default();
            let mapping = mapping.as_ref().map_or(null(), from_ref);
            pprof_deck_location {
                address: location.address(),
                mapping,
                frames: frames.as_ptr(),
                frames_len: frames.len(),
            }
        });
        refill(&mut self.locations, locations);
        refill(&mut self.labels, sample.labels().map(label_of));
        let occurrences = sample.occurrences().map(|part| pprof_deck_occurrence {
            time_nanos: part.time().unwrap_or(0),
            link: part.link().unwrap_or_default().into(),
            values: part.values().as_ptr(),
        });
        refill(&mut self.occurrences, occurrences);
        pprof_deck_sample_view {
            size: size_of::<pprof_deck_sample_view>(),
            values: sample.values().as_ptr(),
            values_len: sample.values().len(),
            locations: self.locations.as_ptr(),
            locations_len: self.locations.len(),
            labels: self.labels.as_ptr(),
            labels_len: self.labels.len(),
            occurrences: self.occurrences.as_ptr(),
            occurrences_len: self.occurrences.len(),
        }
    }
}

/// Calls `visit` with each sample, for as long as it answers yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_walk(
    profile: Option<&pprof_deck_profile>,
    visit: pprof_deck_sample_fn,
    context: *mut c_void,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let (visit, mut arrays) = (required(visit, "visit")?, SampleArrays::default());
        // SAFETY: the caller's contract.
        _ = required(profile, "profile")?
            .0
            .samples()
            .all(|sample| unsafe { visit(context, &arrays.view(sample)) } != 0);
        Ok(())
    })
}

/// Sets `*count` to the number of sample types, and fills `types` with as many of them as it has room for. Their
/// texts have no NUL at their end, and live as long as the profile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_sample_types(
    profile: Option<&pprof_deck_profile>,
    types: *mut pprof_deck_value_type,
    types_len: usize,
    count: Option<&mut usize>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let own = required(profile, "profile")?.0.sample_types();
        if types_len > 0 && (types.is_null() || !types.is_aligned()) {
            return Err(invalid(format!("`types` at {types:p} cannot have length {types_len}")));
        }
        *required(count, "count")? = own.len();
        for (at, (name, unit)) in own.take(types_len).enumerate() {
            // SAFETY: the caller's contract, and the check above.
            unsafe { types.add(at).write(pprof_deck_value_type { name: text_of(name), unit: text_of(unit) }) };
        }
        Ok(())
    })
}

/// Sets when sampling began, in nanoseconds since 1970, and how long it went on. Each is 0 if unknown.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_time(
    profile: Option<&pprof_deck_profile>,
    start_nanos: Option<&mut u64>,
    duration_nanos: Option<&mut u64>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let profile = &required(profile, "profile")?.0;
        let start = profile.start_time().and_then(|start| start.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        *required(start_nanos, "start_nanos")? = start.as_nanos() as u64;
        *required(duration_nanos, "duration_nanos")? = profile.duration().as_nanos() as u64;
        Ok(())
    })
}
