//! One interval's distinct samples, and the epochs, label sets and named frames that their rows refer to by number.

use super::Labels;
use super::counts::{BEYOND_BUDGET, Counts, Spare};
use super::row::{Head, Part, Placeholder, Row};
use crate::space::Pin;
use crate::util::intern::{Interner, Strings};
use crate::{AddressSpace, Counter, Diagnostics, Epoch, Frame};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use std::hash::{BuildHasher, Hash, Hasher};

/// What a pin, a label set, a string or a named frame costs in its vector and hash table, with their spare room.
const ENTRY_BYTES: usize = 96;

/// What makes a sample distinct.
#[derive(Clone, Copy)]
pub(super) struct Key<'a, P> {
    pub parts: P,
    pub part_count: usize,
    /// The number of entries in all the parts.
    pub depth: usize,
    pub root: Option<Placeholder>,
    pub labels: Option<&'a Labels>,
}

pub(crate) struct Table {
    columns: usize,
    counts: Counts,
    names: Names,
    hasher: RandomState,
}

impl Table {
    pub(super) fn new(columns: usize, expected_rows: usize, spare: &Spare) -> Self {
        let counts = Counts::new(columns, expected_rows, spare);
        Self { columns, counts, names: Names::default(), hasher: RandomState::default() }
    }

    /// Adds `values` to the key's row. Returns false if that is new, and would take the table past `max_bytes`.
    #[inline(always)]
    pub(super) fn add<'a>(
        &mut self,
        key: Key<'_, impl Iterator<Item = Part<'a>>>,
        values: &[i64],
        max_bytes: usize,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let (names, mut hasher, mut expired) = (&mut self.names, self.hasher.build_hasher(), false);
        let len = values.len() + 1 + key.part_count + key.depth;
        let counted = self.counts.add(len, diagnostics, |row, row_bytes| {
            let room = max_bytes.saturating_sub(row_bytes);
            let labels = key.labels.map_or(Some(0), |labels| Some(names.labels(labels, room)? + 1))?;
            row.extend(values.iter().map(|&value| value as u64));
            row.push(Head::new(labels, key.root.map_or(0, |root| root as u8), key.part_count).0);
            hasher.write_u32(labels);
            for part in key.parts {
                match part {
                    Part::Pcs { space, epoch, pcs, .. } => {
                        let pin = names.pin(space, epoch, room)?;
                        expired |= names.pins[pin as usize].expired();
                        let head = Head::new(pin, part.tag(), pcs.len()).0;
                        hasher.write_u64(head);
                        u64::hash_slice(pcs, &mut hasher);
                        row.push(head);
                        row.extend_from_slice(pcs);
                    }
                    Part::Named(frames) => {
                        row.push(Head::new(0, part.tag(), frames.len()).0);
                        for frame in frames {
                            let number = names.frame(frame, room)?;
                            hasher.write_u32(number);
                            row.push(number.into());
                        }
                    }
                }
            }
            Some((
                (hasher.finish() >> 32) as u32,
                if max_bytes == BEYOND_BUDGET { max_bytes } else { max_bytes.saturating_sub(names.bytes) },
            ))
        });
        if expired && counted {
            diagnostics.add(Counter::ExpiredEpoch, 1);
        }
        counted
    }

    /// Counts the samples that still wait. Only then are all rows there to be read.
    pub(super) fn flush(&mut self, diagnostics: &mut Diagnostics) {
        self.counts.flush(diagnostics);
    }

    /// In the order of first sight.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = self.counts.words();
        std::iter::from_fn(move || Row::split_off(&mut rest, self.columns))
    }

    /// The number of rows, and a bound on the number of their entries.
    pub fn size(&self) -> (usize, usize) {
        (self.counts.rows(), self.counts.words().len() - self.counts.rows() * self.columns)
    }

    pub fn pins(&self) -> &[Pin] {
        &self.names.pins
    }

    pub fn label_sets(&self) -> &[Labels] {
        &self.names.labels
    }

    pub fn frame(&self, number: u64) -> Frame<'_> {
        let Named { text, numbers: [line, column, start_line], inlined } = self.names.frames[number as usize];
        let [name, system_name, file] = text.map(|id| &self.names.strings[id]);
        let frame = Frame::new(name).with_system_name(system_name).with_file(file).with_inlined(inlined);
        frame.with_line(line).with_column(column).with_start_line(start_line)
    }
}

/// A named frame, with its text in [`Names::strings`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Named {
    /// Name, system name and file.
    text: [u32; 3],
    /// Line, column and start line.
    numbers: [i64; 3],
    inlined: bool,
}

/// Each method returns a thing's number; or `None` if it is new, and would take `bytes` past `room`.
#[derive(Default)]
struct Names {
    pins: Vec<Pin>,
    pin_numbers: HashMap<(usize, Epoch), u32>,
    /// The pin that was asked for last. It is most often the next, too.
    last_pin: Option<((usize, Epoch), u32)>,
    labels: Interner<Labels>,
    frames: Interner<Named>,
    strings: Strings,
    bytes: usize,
}

impl Names {
    fn spend(&mut self, bytes: usize, room: usize) -> Option<()> {
        self.bytes = Some(self.bytes + ENTRY_BYTES + bytes).filter(|&total| total <= room)?;
        Some(())
    }

    #[inline(always)]
    fn pin(&mut self, space: &AddressSpace, epoch: Epoch, room: usize) -> Option<u32> {
        match self.last_pin {
            Some((key, number)) if key == (space.id(), epoch) => Some(number),
            _ => self.other_pin(space, epoch, room),
        }
    }

    fn other_pin(&mut self, space: &AddressSpace, epoch: Epoch, room: usize) -> Option<u32> {
        let key = (space.id(), epoch);
        let number = self.pin_numbers.get(&key).copied().or_else(|| {
            self.spend(0, room)?;
            self.pin_numbers.insert(key, self.pins.len() as u32);
            self.pins.push(space.pin(epoch));
            Some(self.pins.len() as u32 - 1)
        })?;
        self.last_pin = Some((key, number));
        Some(number)
    }

    #[inline]
    fn labels(&mut self, labels: &Labels, room: usize) -> Option<u32> {
        self.labels.find(labels).or_else(|| {
            self.spend(labels.bytes(), room)?;
            Some(self.labels.intern(labels.clone()))
        })
    }

    fn frame(&mut self, frame: &Frame<'_>, room: usize) -> Option<u32> {
        let text =
            [self.text(frame.name(), room)?, self.text(frame.system_name(), room)?, self.text(frame.file(), room)?];
        let named =
            Named { text, numbers: [frame.line(), frame.column(), frame.start_line()], inlined: frame.is_inlined() };
        self.frames.find(&named).or_else(|| {
            self.spend(0, room)?;
            Some(self.frames.intern(named))
        })
    }

    fn text(&mut self, text: &str, room: usize) -> Option<u32> {
        self.strings.find(text).or_else(|| {
            self.spend(2 * text.len(), room)?;
            Some(self.strings.intern(text))
        })
    }
}
