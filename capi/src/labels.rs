//! Sets of labels.

use crate::input::{known_flags, pprof_deck_str, slice};
use crate::status::{create, free, invalid, pprof_deck_error, pprof_deck_status};
use pprof_deck::Labels;

/// In `pprof_deck_label.flags`: the value is `number`, and `text` is its unit.
pub const PPROF_DECK_LABEL_NUMBER: u32 = 1;

/// A key and its value. Final.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_label {
    /// The key.
    pub key: pprof_deck_str,
    /// The text; for a number its unit, where empty means `count`, or `bytes` if the key implies that.
    pub text: pprof_deck_str,
    /// The number.
    pub number: i64,
    /// `PPROF_DECK_LABEL_*`.
    pub flags: u32,
}

/// A set of labels, to make once and use for many samples. It never changes, so any threads may use it at once.
#[derive(Debug)]
pub struct pprof_deck_labels(pub(crate) Labels);

/// Makes a set. Of two labels with one key, the later wins.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_labels_new(
    labels: *const pprof_deck_label,
    labels_len: usize,
    out: Option<&mut *mut pprof_deck_labels>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || unsafe {
        let set = slice(labels, labels_len, "labels")?.iter().try_fold(Labels::default(), |set, label| {
            let key = label.key.bytes("label.key")?;
            match known_flags(label.flags, PPROF_DECK_LABEL_NUMBER, "label.flags")? {
                0 if label.number != 0 => Err(invalid("a label has a number, but not PPROF_DECK_LABEL_NUMBER")),
                0 => Ok(set.with_text(key, label.text.bytes("label.text")?)),
                _ => Ok(set.with_number(key, label.number, &label.text.text("label.text")?)),
            }
        });
        set.map(pprof_deck_labels)
    })
}

/// Frees a set. The samples that have it keep it.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_labels_free(labels: Option<Box<pprof_deck_labels>>) {
    free(labels);
}
