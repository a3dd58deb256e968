//! Counts distinct samples: rows in one flat vector, under an open-addressing index.
//!
//! A row's key and values are next to each other, so a sample seen before touches one slot and one run of memory.

use super::Labels;
use super::row::{Head, Part, Placeholder};
use crate::intern::{Interner, Strings};
use crate::space::Pin;
use crate::{Counter, Diagnostics, Epoch, Frame, StackKind};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use std::hash::{BuildHasher, Hash, Hasher};

/// What makes a sample distinct.
#[derive(Clone, Copy)]
pub(super) struct Key<'a, P> {
    pub parts: P,
    pub part_count: usize,
    pub root: Option<Placeholder>,
    pub labels: Option<&'a Labels>,
}

/// A named frame, with its text in the table's strings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Named {
    /// Name, system name and file.
    text: [u32; 3],
    /// Line, column and start line.
    numbers: [i64; 3],
    inlined: bool,
}

#[derive(Default)]
pub(crate) struct Table {
    columns: usize,
    words: Vec<u64>,
    /// The top half of a row's hash, then its place in `words` plus 1; or 0. At most half are in use.
    slots: Vec<u64>,
    rows: usize,
    hasher: RandomState,
    pins: Vec<Pin>,
    pin_numbers: HashMap<(usize, Epoch), u32>,
    any_expired: bool,
    labels: Interner<Labels>,
    frames: Interner<Named>,
    strings: Strings,
    /// The memory of everything but `words` and `slots`.
    side_bytes: usize,
}

const MIN_SLOTS: usize = 64;
/// What a pin, a label set or a named frame costs in its vector and hash table, with their spare room.
const ENTRY_BYTES: usize = 128;

impl Table {
    pub(super) fn new(columns: usize) -> Self {
        Self { columns, slots: vec![0; MIN_SLOTS], ..Self::default() }
    }

    /// An empty table with room for as much as this one holds: the next interval is like the last.
    pub(super) fn successor(&self) -> Self {
        let slots = vec![0; (2 * self.rows).next_power_of_two().max(MIN_SLOTS)];
        Self { columns: self.columns, slots, words: Vec::with_capacity(self.words.len()), ..Self::default() }
    }

    /// Adds `values` to the key's row. Returns false if that is new, and would take the table past `max_bytes`.
    #[inline(always)]
    pub(super) fn add<'a>(
        &mut self,
        key: Key<'_, impl Iterator<Item = Part<'a>> + Clone>,
        values: &[i64],
        max_bytes: usize,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let hash = self.hash(&key) >> 32;
        let mask = self.slots.len() - 1;
        let mut index = hash as usize & mask;
        let at = loop {
            let slot = self.slots[index];
            if slot == 0 {
                match self.insert(key, hash, max_bytes) {
                    Some(at) => break at,
                    None => return false,
                }
            }
            let at = slot as u32 as usize - 1;
            if slot >> 32 == hash && self.matches(at, &key) {
                break at;
            }
            index = (index + 1) & mask;
        };
        for (sum, &value) in self.words[at + 1..].iter_mut().zip(values) {
            *sum = diagnostics.add_up(*sum as i64, value) as u64;
        }
        if self.any_expired && self.row(at).0.runs().any(|run| self.is_expired(run)) {
            diagnostics.add(Counter::ExpiredEpoch, 1);
        }
        true
    }

    fn is_expired(&self, run: Run<'_>) -> bool {
        matches!(run, Run::Pcs { pin, .. } if self.pins[pin].expired())
    }

    #[inline(always)]
    fn hash<'a>(&self, key: &Key<'_, impl Iterator<Item = Part<'a>> + Clone>) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        if let Some(labels) = key.labels {
            labels.hash(&mut hasher);
        }
        for part in key.parts.clone() {
            match part {
                Part::Pcs { epoch, kind, pcs, .. } => {
                    hasher.write_u64(epoch.to_bits() ^ (kind as u64) << 62);
                    u64::hash_slice(pcs, &mut hasher);
                }
                Part::Named(frames) => {
                    frames.iter().for_each(|frame| (text_of(frame), numbers_of(frame)).hash(&mut hasher));
                }
            }
        }
        hasher.finish()
    }

    #[inline(always)]
    fn matches<'a>(&self, at: usize, key: &Key<'_, impl Iterator<Item = Part<'a>> + Clone>) -> bool {
        let head = Head(self.words[at]);
        if !head.is(key.root.map_or(0, |root| root as u8), key.part_count) || self.labels_of(head) != key.labels {
            return false;
        }
        let mut at = at + 1 + self.columns;
        key.parts.clone().all(|part| {
            let head = Head(self.words[at]);
            let entries = &self.words[at + 1..][..head.len()];
            at += 1 + entries.len();
            head.is(part.tag(), part.len())
                && match part {
                    Part::Pcs { space, epoch, pcs, .. } => {
                        let pin = &self.pins[head.number()];
                        pin.epoch == epoch && pin.space.id() == space.id() && entries == pcs
                    }
                    Part::Named(frames) => entries.iter().zip(frames).all(|(&number, frame)| {
                        let named = &self.frames[number as usize];
                        (named.numbers, named.inlined) == (numbers_of(frame), frame.is_inlined())
                            && named.text.map(|id| &self.strings[id]) == text_of(frame)
                    }),
                }
        })
    }

    /// Appends a row of zeros, and returns its place.
    #[inline(never)]
    fn insert<'a>(
        &mut self,
        key: Key<'_, impl Iterator<Item = Part<'a>> + Clone>,
        hash: u64,
        max_bytes: usize,
    ) -> Option<usize> {
        let at = self.words.len();
        let end = at + 1 + self.columns + key.parts.clone().map(|part| 1 + part.len()).sum::<usize>();
        let slots = if 2 * (self.rows + 1) > self.slots.len() { 2 * self.slots.len() } else { self.slots.len() };
        // As if the labels, pins and frames were all new.
        let side = key.parts.clone().fold(key.labels.map_or(0, |labels| ENTRY_BYTES + labels.bytes()), |sum, part| {
            sum + match part {
                Part::Pcs { .. } => ENTRY_BYTES,
                Part::Named(frames) => frames.iter().flat_map(text_of).map(|text| ENTRY_BYTES + text.len()).sum(),
            }
        });
        let room = max_bytes.checked_sub(8 * slots + self.side_bytes + side)? / 8;
        if end > room {
            return None;
        }
        if end > self.words.capacity() {
            self.words.reserve_exact((2 * end).min(room) - at);
        }
        if slots > self.slots.len() {
            let old = std::mem::replace(&mut self.slots, vec![0; slots]);
            old.into_iter().filter(|&slot| slot != 0).for_each(|slot| self.place(slot));
        }
        self.place(hash << 32 | (at as u64 + 1));
        self.rows += 1;

        let labels = key.labels.map_or(0, |labels| self.intern_labels(labels) + 1);
        self.words.push(Head::new(labels, key.root.map_or(0, |root| root as u8), key.part_count).0);
        self.words.resize(at + 1 + self.columns, 0);
        for part in key.parts {
            match part {
                Part::Pcs { space, epoch, pcs, .. } => {
                    let pin = *self.pin_numbers.entry((space.id(), epoch)).or_insert_with(|| {
                        let pin = space.pin(epoch);
                        self.any_expired |= pin.expired();
                        self.side_bytes += ENTRY_BYTES;
                        self.pins.push(pin);
                        self.pins.len() as u32 - 1
                    });
                    self.words.push(Head::new(pin, part.tag(), pcs.len()).0);
                    self.words.extend_from_slice(pcs);
                }
                Part::Named(frames) => {
                    self.words.push(Head::new(0, part.tag(), frames.len()).0);
                    for frame in frames {
                        let number = self.intern_frame(frame);
                        self.words.push(number.into());
                    }
                }
            }
        }
        Some(at)
    }

    #[inline]
    fn place(&mut self, slot: u64) {
        let mask = self.slots.len() - 1;
        let mut index = (slot >> 32) as usize & mask;
        while self.slots[index] != 0 {
            index = (index + 1) & mask;
        }
        self.slots[index] = slot;
    }

    fn intern_labels(&mut self, labels: &Labels) -> u32 {
        let known = self.labels.len();
        let number = self.labels.intern(labels.clone());
        self.side_bytes += (self.labels.len() - known) * (ENTRY_BYTES + labels.bytes());
        number
    }

    fn intern_frame(&mut self, frame: &Frame<'_>) -> u32 {
        let size = |table: &Self| 2 * table.strings.bytes() + ENTRY_BYTES * (table.frames.len() + table.strings.len());
        let before = size(self);
        let text = text_of(frame).map(|text| self.strings.intern(text));
        let number = self.frames.intern(Named { text, numbers: numbers_of(frame), inlined: frame.is_inlined() });
        self.side_bytes += size(self) - before;
        number
    }

    #[inline]
    fn labels_of(&self, head: Head) -> Option<&Labels> {
        self.labels.get(head.number().wrapping_sub(1))
    }

    /// The row at `at`, and the place of the next.
    #[inline]
    fn row(&self, at: usize) -> (Row<'_>, usize) {
        let (head, first) = (Head(self.words[at]), at + 1 + self.columns);
        let end = (0..head.len()).fold(first, |at, _| at + 1 + Head(self.words[at]).len());
        (Row { head, values: &self.words[at + 1..first], segments: &self.words[first..end] }, end)
    }

    /// In the order of first sight.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut at = 0;
        (0..self.rows).map(move |_| {
            let row;
            (row, at) = self.row(at);
            row
        })
    }

    /// The number of rows, and a bound on the number of their entries.
    pub fn size(&self) -> (usize, usize) {
        (self.rows, self.words.len() - self.rows * self.columns)
    }

    pub fn pins(&self) -> &[Pin] {
        &self.pins
    }

    pub fn label_sets(&self) -> &[Labels] {
        &self.labels
    }

    pub fn frame(&self, number: u64) -> Frame<'_> {
        let Named { text: [name, system_name, file], numbers: [line, column, start_line], inlined } =
            self.frames[number as usize];
        let frame = Frame::new(&self.strings[name]).with_system_name(&self.strings[system_name]);
        let frame = frame.with_file(&self.strings[file]).with_inlined(inlined);
        frame.with_line(line).with_column(column).with_start_line(start_line)
    }
}

fn text_of<'a>(frame: &Frame<'a>) -> [&'a str; 3] {
    [frame.name(), frame.system_name(), frame.file()]
}

fn numbers_of(frame: &Frame<'_>) -> [i64; 3] {
    [frame.line(), frame.column(), frame.start_line()]
}

/// A distinct sample in a [`Table`].
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    head: Head,
    values: &'a [u64],
    segments: &'a [u64],
}

/// A stored segment.
#[derive(Clone, Copy)]
pub(crate) enum Run<'a> {
    /// `pin` is an index into [`Table::pins`].
    Pcs { pin: usize, kind: StackKind, pcs: &'a [u64] },
    /// Numbers for [`Table::frame`].
    Named(&'a [u64]),
}

impl<'a> Row<'a> {
    /// An index into [`Table::label_sets`].
    pub fn labels(self) -> Option<usize> {
        self.head.number().checked_sub(1)
    }

    pub fn root(self) -> Option<Placeholder> {
        self.head.placeholder()
    }

    pub fn values(self) -> impl Iterator<Item = i64> {
        self.values.iter().map(|&word| word as i64)
    }

    pub fn runs(self) -> impl Iterator<Item = Run<'a>> {
        let mut rest = self.segments;
        std::iter::from_fn(move || {
            let head = Head(*rest.split_off_first()?);
            let entries = rest.split_off(..head.len())?;
            Some(head.kind().map_or(Run::Named(entries), |kind| Run::Pcs { pin: head.number(), kind, pcs: entries }))
        })
    }
}
