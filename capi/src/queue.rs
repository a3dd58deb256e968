//! The sample queue.

use crate::builder::{PPROF_DECK_SAMPLE_TRUNCATED, pprof_deck_builder, pprof_deck_value_type};
use crate::input::{BadStruct, Growable, checked_slice, checked_struct, read_options, slice, with_limit};
use crate::labels::pprof_deck_labels;
use crate::link::pprof_deck_trace_link;
use crate::space::{epoch_of, pprof_deck_epoch, pprof_deck_space};
use crate::stack::{checked_kind, pprof_deck_stack_kind};
use crate::status::{PPROF_DECK_INVALID_ARGUMENT, PPROF_DECK_LIMIT_EXCEEDED, PPROF_DECK_OK, PPROF_DECK_UNSUPPORTED};
use crate::status::{create, free, guard, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::queue::{LabelsId, Pushed, QueueOptions, QueuedSample, SampleQueue};

/// Takes samples from signal handlers, until they are drained into a builder. Any threads may use it at once. Stop
/// the signals, and wait for running handlers, before you free it.
#[derive(Debug)]
pub struct pprof_deck_queue(SampleQueue);

/// Stands for a set of labels that is registered with a queue. 0 means no labels.
pub type pprof_deck_labels_id = u64;

/// The settings of a queue.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_queue_options {
    /// The sizeof this struct.
    pub size: usize,
    /// The number of each sample's values, up to 32: one for each of the builder's sample types. The default is 2.
    pub values_len: usize,
    /// The key and unit of each numeric label that a sample may bring, such as `tid`.
    pub numbers: *const pprof_deck_value_type,
    /// Their number, up to 16.
    pub numbers_len: usize,
    /// The room for samples, from 4 KiB to 1 GiB. The default is 4 MiB.
    pub max_memory: usize,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_queue_options {}

/// A sample for a queue.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_queued_sample {
    /// The sizeof this struct.
    pub size: usize,
    /// The addresses, leaf first.
    pub pcs: *const u64,
    /// Their number.
    pub pcs_len: usize,
    /// One value for each sample type.
    pub values: *const i64,
    /// Their number.
    pub values_len: usize,
    /// The numeric labels that the queue's options name, or the first few of them.
    pub numbers: *const i64,
    /// Their number.
    pub numbers_len: usize,
    /// A registered set of labels, or 0.
    pub labels: pprof_deck_labels_id,
    /// When the addresses were taken; 0 for now.
    pub epoch: pprof_deck_epoch,
    /// What the addresses are.
    pub kind: pprof_deck_stack_kind,
    /// `PPROF_DECK_SAMPLE_*`.
    pub flags: u32,
    /// When the sample was taken, in nanoseconds since 1970; 0 if unknown. Samples add up as they do without it.
    pub time_nanos: u64,
    /// The span of a distributed trace that it was taken in; all zeros outside any.
    pub link: pprof_deck_trace_link,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_queued_sample {
    const FIRST_SIZE: usize = std::mem::offset_of!(Self, time_nanos);
}

impl pprof_deck_queued_sample {
    #[inline]
    unsafe fn checked<'a>(&self) -> Option<QueuedSample<'a>> {
        // SAFETY: the caller's contract.
        let sample = unsafe {
            QueuedSample::new(checked_slice(self.pcs, self.pcs_len)?, checked_slice(self.values, self.values_len)?)
                .numbers(checked_slice(self.numbers, self.numbers_len)?)
        };
        let sample = sample.kind(checked_kind(self.kind)?).labels(LabelsId::from_bits(self.labels));
        let sample = epoch_of(self.epoch).map_or(sample, |epoch| sample.epoch(epoch));
        let sample = sample.time(self.time_nanos).link(self.link.into());
        match self.flags {
            0 => Some(sample),
            PPROF_DECK_SAMPLE_TRUNCATED => Some(sample.truncated()),
            _ => None,
        }
    }
}

/// Makes a queue for stacks in `space`. All its room is allocated now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_queue_new(
    space: Option<&pprof_deck_space>,
    options: *const pprof_deck_queue_options,
    out: Option<&mut *mut pprof_deck_queue>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || unsafe {
        let (given, mut options) = (read_options(options)?, QueueOptions::new());
        for number in slice(given.numbers, given.numbers_len, "options.numbers")? {
            options = options.with_number(number.name.bytes("number.name")?, &number.unit.text("number.unit")?);
        }
        let options = with_limit(options, QueueOptions::with_max_memory, given.max_memory);
        let values = if given.values_len == 0 { 2 } else { given.values_len };
        SampleQueue::new(&required(space, "space")?.0, values, &options).map(pprof_deck_queue)
    })
}

/// Frees a queue, with the samples that were not drained.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_queue_free(queue: Option<Box<pprof_deck_queue>>) {
    free(queue);
}

/// The most addresses that a stack keeps; 0 for NULL. A deeper one keeps those nearest its leaf, under `[truncated]`.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_queue_max_depth(queue: Option<&pprof_deck_queue>) -> usize {
    queue.map_or(0, |queue| queue.0.max_depth())
}

/// Sets `*id` to a number that samples can carry for `labels`. The queue holds the set until the id is released.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_queue_register_labels(
    queue: Option<&pprof_deck_queue>,
    labels: Option<&pprof_deck_labels>,
    id: Option<&mut pprof_deck_labels_id>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let id = required(id, "id")?;
        *id = 0;
        *id = required(queue, "queue")?.0.register_labels(&required(labels, "labels")?.0).to_bits();
        Ok(())
    })
}

/// Frees a registered set, by the end of the next drain. The samples that were pushed before this call keep their
/// labels. An id is never used again: later samples with it have only their numbers, and are counted.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_queue_release_labels(
    queue: Option<&pprof_deck_queue>,
    id: pprof_deck_labels_id,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || required(queue, "queue").map(|queue| queue.0.release_labels(LabelsId::from_bits(id))))
}

/// Copies a sample in. Safe in a signal handler, and it leaves errno alone.
///
/// `PPROF_DECK_LIMIT_EXCEEDED` means that there was no room, and the values go under `[lost samples]`. A sample that
/// fails in another way counts as `PPROF_DECK_COUNTER_REFUSED_SAMPLE`. There is no error object, which would allocate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_queue_push(
    queue: Option<&pprof_deck_queue>,
    sample: *const pprof_deck_queued_sample,
) -> pprof_deck_status {
    let Some(queue) = queue else { return PPROF_DECK_INVALID_ARGUMENT };
    // SAFETY: the caller's contract.
    let sample = unsafe { checked_struct(sample).map(|sample| sample.checked()) };
    // No queue takes a sample without values, so this one has the refusal counted.
    let unreadable = QueuedSample::new(&[], &[]);
    match (queue.0.push(*sample.as_ref().ok().and_then(Option::as_ref).unwrap_or(&unreadable)), &sample) {
        (Pushed::Kept, _) => PPROF_DECK_OK,
        (Pushed::Lost, _) => PPROF_DECK_LIMIT_EXCEEDED,
        (_, Err(BadStruct::Newer)) => PPROF_DECK_UNSUPPORTED,
        _ => PPROF_DECK_INVALID_ARGUMENT,
    }
}

/// Stands for `count` samples that you lost, whose values add up to `values`. Safe in a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_queue_push_lost(
    queue: Option<&pprof_deck_queue>,
    count: u64,
    values: *const i64,
    values_len: usize,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    let values = unsafe { checked_slice(values, values_len) }.unwrap_or_default();
    match queue.map(|queue| queue.0.push_lost(count, values)) {
        Some(Pushed::Lost) => PPROF_DECK_OK,
        _ => PPROF_DECK_INVALID_ARGUMENT,
    }
}

/// Adds every sample whose push has returned, and the losses, to `builder`. `*kept` becomes the number of samples that
/// were not lost; `kept` may be NULL. On failure, the samples stay in the queue.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_queue_drain(
    queue: Option<&pprof_deck_queue>,
    builder: Option<&pprof_deck_builder>,
    kept: Option<&mut usize>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let mut ignored = 0;
        let kept = kept.unwrap_or(&mut ignored);
        *kept = 0;
        *kept = required(queue, "queue")?.0.drain(&mut *pprof_deck_builder::enter(builder)?)?;
        Ok(())
    })
}
