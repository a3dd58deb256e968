//! Sets of labels.

use crate::escape_bytes;
use foldhash::fast::FixedState;
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// The value of a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LabelValue<'a> {
    /// Text.
    Text(&'a str),
    /// A number and its unit.
    Number(i64, &'a str),
}

/// A set of labels, one for each key. Make it once and use it for many samples: it knows its hash, and a clone is
/// cheap.
///
/// Text may be any bytes (see [`escape_bytes`]). Keys that start with `pprof_deck::` are reserved, and get a `_` in
/// front. pprof does not show a label whose text is empty.
///
/// ```
/// use pprof_deck::{LabelValue, Labels};
///
/// let labels = Labels::new([("thread", "worker-1")]).with_number("tid", 7, "");
/// assert_eq!(labels.iter().last(), Some(("tid", LabelValue::Number(7, "count"))));
/// ```
#[derive(Clone)]
pub struct Labels {
    hash: u64,
    /// The entries by key, in one allocation. Each is a tag, a key, a text or unit, and for a number its 8 bytes; a
    /// text is its length in 4 bytes, then itself.
    encoded: Arc<[u8]>,
}

const TEXT: u8 = 0;
const NUMBER: u8 = 1;
const RESERVED: &str = "pprof_deck::";

impl Labels {
    /// A set of text labels. Of two with one key, the later wins.
    pub fn new<K: AsRef<[u8]>, V: AsRef<[u8]>>(labels: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut encoded = Encoded::new();
        for (key, text) in labels {
            let before = std::mem::replace(&mut encoded, Encoded::new());
            push_with(&mut encoded, &before, key.as_ref(), text.as_ref(), None);
        }
        Self::sealed(&encoded)
    }

    /// A copy of this set, with `key` set to a text.
    #[must_use]
    #[inline]
    pub fn with_text(&self, key: impl AsRef<[u8]>, text: impl AsRef<[u8]>) -> Self {
        self.with(key.as_ref(), text.as_ref(), None)
    }

    /// A copy of this set, with `key` set to a number.
    ///
    /// pprof drops a 0 that has no unit, so an empty `unit` becomes `bytes` for the keys `bytes`, `request` and
    /// `alignment`, and `count` for others. It also allows one unit for each key: in a profile that has two, the key
    /// of the second becomes `key_unit`.
    #[must_use]
    #[inline]
    pub fn with_number(&self, key: impl AsRef<[u8]>, number: i64, unit: &str) -> Self {
        let unit = match (unit, key.as_ref()) {
            ("", b"bytes" | b"request" | b"alignment") => "bytes",
            ("", _) => "count",
            _ => unit,
        };
        self.with(key.as_ref(), unit.as_bytes(), Some(number))
    }

    /// The keys and values, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, LabelValue<'_>)> {
        decode_labels(&self.encoded)
    }

    /// The value of a key, which is spelled as [`iter`](Self::iter) shows it.
    pub fn get(&self, key: &str) -> Option<LabelValue<'_>> {
        self.iter().find_map(|(own, value)| (own == key).then_some(value))
    }

    /// A copy of this set without a key, which is spelled as [`iter`](Self::iter) shows it.
    #[must_use]
    pub fn without(&self, key: &str) -> Self {
        Self::from_stored(self.iter().filter(|&(own, _)| own != key))
    }

    /// A set of labels that are already as a profile stores them: sorted by key, each key once. Nothing is escaped.
    pub(crate) fn from_stored<'a>(labels: impl Iterator<Item = (&'a str, LabelValue<'a>)>) -> Self {
        let mut encoded = Encoded::new();
        labels.for_each(|(key, value)| match value {
            LabelValue::Text(text) => push_entry(&mut encoded, key.as_bytes(), text.as_bytes(), None),
            LabelValue::Number(number, unit) => push_entry(&mut encoded, key.as_bytes(), unit.as_bytes(), Some(number)),
        });
        Self::sealed(&encoded)
    }

    #[inline(always)]
    fn with(&self, key: &[u8], text: &[u8], number: Option<i64>) -> Self {
        let mut encoded = Encoded::new();
        push_with(&mut encoded, &self.encoded, key, text, number);
        Self::sealed(&encoded)
    }

    fn sealed(encoded: &[u8]) -> Self {
        Self { hash: FixedState::default().hash_one(encoded), encoded: encoded.into() }
    }

    /// The entries, for [`decode_labels`]. Equal sets have equal bytes.
    #[inline]
    pub(crate) fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    #[inline]
    pub(crate) fn hash_code(&self) -> u64 {
        self.hash
    }

    /// About how much memory the set holds.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + 32 + self.encoded.len()
    }
}

/// Entries that are being written. Short ones need no allocation.
struct Encoded {
    room: SmallVec<[u8; 128]>,
    len: usize,
}

impl Encoded {
    #[inline]
    fn new() -> Self {
        Self { room: SmallVec::from_buf([0; 128]), len: 0 }
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        self.room.resize(2 * len, 0);
    }
}

impl std::ops::Deref for Encoded {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.room[..self.len]
    }
}

/// The keys and values in [`Labels::encoded`].
pub(crate) fn decode_labels(mut encoded: &[u8]) -> impl Iterator<Item = (&str, LabelValue<'_>)> {
    let text = |bytes| std::str::from_utf8(bytes).unwrap_or_default();
    std::iter::from_fn(move || {
        let (key, value, number) = next_entry(&mut encoded)?;
        Some((text(key), number.map_or(LabelValue::Text(text(value)), |n| LabelValue::Number(n, text(value)))))
    })
}

#[inline]
fn next_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8], Option<i64>)> {
    let tag = *rest.split_off_first()?;
    let mut text = || {
        let len = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..len as usize)
    };
    let (key, value) = (text()?, text()?);
    let number = if tag == NUMBER { Some(i64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)) } else { None };
    Some((key, value, number))
}

/// Appends `entries` to `encoded`, with `key` set among them. It is inlined because keys are mostly literals, whose
/// checks and copies then cost next to nothing.
#[inline(always)]
fn push_with(encoded: &mut Encoded, entries: &[u8], key: &[u8], text: &[u8], number: Option<i64>) {
    if key.is_ascii() && text.is_ascii() && !key.starts_with(RESERVED.as_bytes()) {
        push_among(encoded, entries, key, text, number);
    } else {
        push_escaped(encoded, entries, key, text, number);
    }
}

#[inline(never)]
fn push_escaped(encoded: &mut Encoded, entries: &[u8], key: &[u8], text: &[u8], number: Option<i64>) {
    let (mut key, text) = (escape_bytes(key), escape_bytes(text));
    if key.starts_with(RESERVED) {
        key = format!("_{key}").into();
    }
    push_among(encoded, entries, key.as_bytes(), text.as_bytes(), number);
}

#[inline(always)]
fn push_among(encoded: &mut Encoded, entries: &[u8], key: &[u8], text: &[u8], number: Option<i64>) {
    let (mut rest, mut start, mut end) = (entries, 0, 0);
    while let Some((other, ..)) = next_entry(&mut rest).filter(|(other, ..)| other.iter().le(key)) {
        end = entries.len() - rest.len();
        if other != key {
            start = end;
        }
    }
    append(encoded, &entries[..start]);
    push_entry(encoded, key, text, number);
    append(encoded, &entries[end..]);
}

#[inline(always)]
fn push_entry(encoded: &mut Encoded, key: &[u8], text: &[u8], number: Option<i64>) {
    append(encoded, &[if number.is_some() { NUMBER } else { TEXT }]);
    append(encoded, &(key.len() as u32).to_le_bytes());
    append(encoded, key);
    append(encoded, &(text.len() as u32).to_le_bytes());
    append(encoded, text);
    if let Some(number) = number {
        append(encoded, &number.to_le_bytes());
    }
}

/// `SmallVec::extend_from_slice` is an insertion, which takes several times as long for a few bytes.
#[inline(always)]
fn append(encoded: &mut Encoded, piece: &[u8]) {
    let (start, end) = (encoded.len, encoded.len + piece.len());
    if end > encoded.room.len() {
        encoded.grow(end);
    }
    if !piece.is_empty() {
        encoded.room[start..end].copy_from_slice(piece);
    }
    encoded.len = end;
}

/// The empty set.
impl Default for Labels {
    fn default() -> Self {
        Self::sealed(&[])
    }
}

impl PartialEq for Labels {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.encoded, &other.encoded) || self.hash == other.hash && self.encoded == other.encoded
    }
}

impl Eq for Labels {}

impl Hash for Labels {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl std::fmt::Debug for Labels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
