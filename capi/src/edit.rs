//! Edits. A profile never changes, so each makes a copy. In it, samples that have become equal add up, and addresses,
//! mappings, times and diagnostics stay.

use crate::input::{known_flags, pprof_deck_str, slice};
use crate::labels::{PPROF_DECK_LABEL_NUMBER, pprof_deck_label};
use crate::profile::pprof_deck_profile;
use crate::samples::{SampleArrays, label_of, pprof_deck_sample_fn, text_of};
use crate::stack::pprof_deck_frame;
use crate::status::{PPROF_DECK_OK, create, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::{Labels, Profile, Result, TextKind, escape_bytes};
use std::ffi::c_void;
use std::time::{Duration, UNIX_EPOCH};

/// Implements every edit: changes a copy of the profile, and hands that out.
fn edited(
    profile: Option<&pprof_deck_profile>,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
    edit: impl FnOnce(&mut Profile) -> Result<()>,
) -> pprof_deck_status {
    create(out, error, || {
        let mut copy = required(profile, "profile")?.0.clone();
        edit(&mut copy).map(|()| pprof_deck_profile(copy))
    })
}

/// Fails unless a callback returned `PPROF_DECK_OK`.
fn check_answer(status: pprof_deck_status) -> Result<()> {
    if status == PPROF_DECK_OK { Ok(()) } else { Err(invalid(format!("the callback returned {status}"))) }
}

pub(crate) unsafe fn texts(ptr: *const pprof_deck_str, len: usize, name: &str) -> Result<Vec<String>> {
    // SAFETY: the caller's contract.
    unsafe { slice(ptr, len, name)?.iter().map(|text| text.text(name).map(String::from)).collect() }
}

/// Makes a copy with the samples to which `keep` answers yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_retain_samples(
    profile: Option<&pprof_deck_profile>,
    keep: pprof_deck_sample_fn,
    context: *mut c_void,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        let (keep, mut arrays) = (required(keep, "keep")?, SampleArrays::default());
        // SAFETY: the caller's contract.
        profile.retain_samples(|sample| unsafe { keep(context, &arrays.view(sample)) } != 0);
        Ok(())
    })
}

/// Makes a copy with the occurrences from `start_nanos` up to, but without, `end_nanos`, both since 1970. Those
/// that have no time are left out.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_retain_time(
    profile: Option<&pprof_deck_profile>,
    start_nanos: u64,
    end_nanos: u64,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        profile.retain_time(start_nanos..end_nanos);
        Ok(())
    })
}

/// Gets a frame, on the thread of the call, and answers yes (any number but 0) or no. Its texts have no NUL.
pub type pprof_deck_keep_frame_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, frame: *const pprof_deck_frame) -> i32>;

/// Makes a copy with the frames to which `keep` answers yes. Addresses without a name stay, and a stack that loses
/// everything becomes `[no stack]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_retain_frames(
    profile: Option<&pprof_deck_profile>,
    keep: pprof_deck_keep_frame_fn,
    context: *mut c_void,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        let keep = required(keep, "keep")?;
        // SAFETY: the caller's contract.
        profile.retain_frames(|frame| unsafe { keep(context, &pprof_deck_frame::from(frame)) } != 0);
        Ok(())
    })
}

/// Makes a copy with only the sample types of these names. Each must be one of the profile's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_retain_sample_types(
    profile: Option<&pprof_deck_profile>,
    names: *const pprof_deck_str,
    names_len: usize,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        // SAFETY: the caller's contract.
        let names = unsafe { texts(names, names_len, "names") }?;
        if let Some(name) = names.iter().find(|name| profile.sample_types().all(|(own, _)| own != *name)) {
            return Err(invalid(format!("{name:?} is not one of the profile's sample types")));
        }
        profile.retain_sample_types(|(own, _)| names.iter().any(|name| name == own))
    })
}

/// The labels that a sample is to have. It starts with those that it has, and lives until the callback returns.
#[derive(Debug)]
pub struct pprof_deck_label_edit(Labels);

/// Gets one distinct set of labels, on the thread of the call, and changes it through `edit`. The texts have no NUL.
/// Anything but `PPROF_DECK_OK` makes the call fail.
pub type pprof_deck_labels_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        labels: *const pprof_deck_label,
        labels_len: usize,
        edit: *mut pprof_deck_label_edit,
    ) -> pprof_deck_status,
>;

/// Adds a label, or replaces the one with its key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_label_edit_set(
    edit: Option<&mut pprof_deck_label_edit>,
    label: Option<&pprof_deck_label>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let edit = required(edit, "edit")?;
        let label = required(label, "label")?;
        // SAFETY: the caller's contract.
        let (key, text) = unsafe { (label.key.bytes("label.key")?, label.text.bytes("label.text")?) };
        edit.0 = match known_flags(label.flags, PPROF_DECK_LABEL_NUMBER, "label.flags")? {
            0 => edit.0.with_text(key, text),
            _ => edit.0.with_number(key, label.number, &escape_bytes(text)),
        };
        Ok(())
    })
}

/// Drops the label with this key, if there is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_label_edit_remove(
    edit: Option<&mut pprof_deck_label_edit>,
    key: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let edit = required(edit, "edit")?;
        // SAFETY: the caller's contract.
        edit.0 = edit.0.without(&unsafe { stored(key, "key") }?);
        Ok(())
    })
}

/// A text that may have come from the profile, and so is not escaped again if it is UTF-8.
unsafe fn stored(text: pprof_deck_str, name: &str) -> Result<String> {
    // SAFETY: the caller's contract.
    let bytes = unsafe { text.bytes(name) }?;
    Ok(std::str::from_utf8(bytes).map_or_else(|_| escape_bytes(bytes).into(), String::from))
}

/// Makes a copy in which `change` has dropped, renamed or added labels. Times and links are not labels, and stay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_map_labels(
    profile: Option<&pprof_deck_profile>,
    change: pprof_deck_labels_fn,
    context: *mut c_void,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        let (change, mut result) = (required(change, "change")?, Ok(()));
        profile.map_labels(|labels| {
            let (given, mut edit) =
                (labels.iter().map(label_of).collect::<Vec<_>>(), pprof_deck_label_edit(labels.clone()));
            if result.is_ok() {
                // SAFETY: the caller's contract.
                result = check_answer(unsafe { change(context, given.as_ptr(), given.len(), &raw mut edit) });
            }
            edit.0
        });
        result
    })
}

/// Makes a copy in which the values of the labels with these keys are frames at the root, the first key's outermost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_labels_to_frames(
    profile: Option<&pprof_deck_profile>,
    keys: *const pprof_deck_str,
    keys_len: usize,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        // SAFETY: the caller's contract.
        profile.labels_to_frames(unsafe { texts(keys, keys_len, "keys") }?);
        Ok(())
    })
}

/// What a text is: one of `PPROF_DECK_TEXT_*`. Later versions may add kinds.
pub type pprof_deck_text_kind = u32;

/// The name of a function. A new one also replaces its system name.
pub const PPROF_DECK_TEXT_FUNCTION_NAME: pprof_deck_text_kind = 0;
/// The path of a function's source file.
pub const PPROF_DECK_TEXT_SOURCE_FILE: pprof_deck_text_kind = 1;
/// The path of a mapping's file.
pub const PPROF_DECK_TEXT_MAPPING_PATH: pprof_deck_text_kind = 2;
/// The name of a sample type, or of the period's type.
pub const PPROF_DECK_TEXT_SAMPLE_TYPE: pprof_deck_text_kind = 3;

/// Gets one distinct text, without a NUL, on the thread of the call. To replace it, point `*text` at a part of it, or
/// at memory that outlives the callback; it is copied before the next. Anything but `PPROF_DECK_OK` makes the call
/// fail.
pub type pprof_deck_rewrite_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        kind: pprof_deck_text_kind,
        text: *mut pprof_deck_str,
    ) -> pprof_deck_status,
>;

/// Makes a copy in which `change` has replaced names and paths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_rewrite(
    profile: Option<&pprof_deck_profile>,
    change: pprof_deck_rewrite_fn,
    context: *mut c_void,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        let (change, mut failure) = (required(change, "change")?, None);
        profile.rewrite(|kind, old| {
            let kind = match kind {
                _ if failure.is_some() => return None,
                TextKind::FunctionName => PPROF_DECK_TEXT_FUNCTION_NAME,
                TextKind::SourceFile => PPROF_DECK_TEXT_SOURCE_FILE,
                TextKind::MappingPath => PPROF_DECK_TEXT_MAPPING_PATH,
                TextKind::SampleType => PPROF_DECK_TEXT_SAMPLE_TYPE,
                _ => return None,
            };
            let mut text = text_of(old);
            // SAFETY: the caller's contract.
            let new = unsafe { check_answer(change(context, kind, &raw mut text)).and_then(|()| stored(text, "text")) };
            new.map_err(|error| failure = Some(error)).ok()
        });
        failure.map_or(Ok(()), Err)
    })
}

/// Makes a copy whose values are multiplied by `factors`: one for each sample type, or one for all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_scale(
    profile: Option<&pprof_deck_profile>,
    factors: *const f64,
    factors_len: usize,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        // SAFETY: the caller's contract.
        profile.scale(unsafe { slice(factors, factors_len, "factors") }?)
    })
}

/// Makes a copy with another start, in nanoseconds since 1970, and duration. The times of samples stay.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_profile_with_time(
    profile: Option<&pprof_deck_profile>,
    start_nanos: u64,
    duration_nanos: u64,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        profile.set_time(UNIX_EPOCH + Duration::from_nanos(start_nanos), Duration::from_nanos(duration_nanos));
        Ok(())
    })
}

/// Makes a copy with other comments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_with_comments(
    profile: Option<&pprof_deck_profile>,
    comments: *const pprof_deck_str,
    comments_len: usize,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        // SAFETY: the caller's contract.
        profile.set_comments(unsafe { texts(comments, comments_len, "comments") }?);
        Ok(())
    })
}

/// Makes a copy that tells viewers to count the functions that match `drop` and not `keep` towards their callers. Both
/// are regular expressions for a whole name; an empty one matches nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_with_drop_frames(
    profile: Option<&pprof_deck_profile>,
    drop: pprof_deck_str,
    keep: pprof_deck_str,
    out: Option<&mut *mut pprof_deck_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    edited(profile, out, error, |profile| {
        // SAFETY: the caller's contract.
        unsafe { profile.set_drop_frames(&drop.text("drop")?, &keep.text("keep")?) }
    })
}
