//! The epochs, label sets and named frames that a table's rows refer to by number.
//!
//! A row refers to an epoch through a *pin*, which keeps that epoch's mappings alive until the row is resolved. All
//! that the dictionary keeps alive counts towards the builder's memory limit.

use super::label_sets::LabelSetTable;
use crate::space::{Pin, TreeSize};
use crate::util::intern::{Interner, Strings};
use crate::{AddressSpace, Epoch, Frame, Labels};
use foldhash::HashMap;

/// What a pin, a string or a named frame costs in its vector and hash table, with their spare room.
const ENTRY_BYTES: usize = 96;
/// What a pin costs beyond that, with its epoch's own record.
const PIN_BYTES: usize = 160;
/// An address space without its mappings.
const SPACE_BYTES: usize = 512;

/// A named frame, with its text in [`RowDictionary::strings`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct NamedFrame {
    name: u32,
    system_name: u32,
    file: u32,
    line: i64,
    column: i64,
    start_line: i64,
    inlined: bool,
}

/// An address space's id, an epoch of it, and its interval.
type PinKey = (usize, Epoch, u64);

/// An address space that the table has pins of. Its current mappings cost nothing while the host holds it too.
#[derive(Clone)]
struct PinnedSpace {
    first_pin: usize,
    pins: usize,
    /// The size of the epoch that was pinned last.
    size: TreeSize,
    /// Set once the host has dropped the address space, so that its mappings live for this table alone.
    mappings_are_counted: bool,
}

/// Each method that takes `room` returns a thing's number; or `None` if it is new, and would take `bytes` past `room`.
#[derive(Clone, Default)]
pub(super) struct RowDictionary {
    pub pins: Vec<Pin>,
    pin_numbers: HashMap<PinKey, u32>,
    /// The pin that was asked for last. It is most often the next, too.
    last_pin: Option<(PinKey, u32)>,
    spaces: HashMap<usize, PinnedSpace>,
    /// The number of spaces at which to look for those that only the table holds.
    next_abandoned_check: usize,
    pub label_sets: LabelSetTable,
    frames: Interner<NamedFrame>,
    /// By [`outline`], the frame that was last seen with it. A right guess saves hashing the frame's text.
    guesses: Vec<u32>,
    strings: Strings,
    /// An estimate of the memory that all of this keeps alive.
    pub bytes: usize,
}

impl RowDictionary {
    /// Counts a new entry that owns `bytes`, unless that would pass `room`.
    #[inline]
    fn reserve(&mut self, bytes: usize, room: usize) -> Option<()> {
        self.bytes = Some(self.bytes.saturating_add(ENTRY_BYTES + bytes)).filter(|&total| total <= room)?;
        Some(())
    }

    #[inline(always)]
    pub fn pin(&mut self, space: &AddressSpace, epoch: Epoch, room: usize) -> Option<u32> {
        match self.last_pin {
            Some((key, number)) if key == (space.id(), epoch, space.interval()) => Some(number),
            _ => self.other_pin(space, epoch, room),
        }
    }

    fn other_pin(&mut self, space: &AddressSpace, epoch: Epoch, room: usize) -> Option<u32> {
        let key = (space.id(), epoch, space.interval());
        let number = self.pin_numbers.get(&key).copied().or_else(|| self.new_pin(key, space, room))?;
        self.last_pin = Some((key, number));
        Some(number)
    }

    /// A pin costs the mappings that its epoch does not share with the one pinned before it.
    fn new_pin(&mut self, key: PinKey, space: &AddressSpace, room: usize) -> Option<u32> {
        if self.spaces.len() > self.next_abandoned_check {
            self.count_abandoned_spaces();
        }
        let pin = space.pin(key.1);
        let (size, number) = (pin.size(), self.pins.len());
        let before = self.spaces.get(&key.0).map_or(size, |held| held.size);
        self.reserve(PIN_BYTES + size.bytes_beyond(before), room)?;
        let held = self.spaces.entry(key.0).or_insert(PinnedSpace {
            first_pin: number,
            pins: 0,
            size,
            mappings_are_counted: false,
        });
        held.pins += 1;
        if !pin.expired() {
            held.size = size;
        }
        self.pin_numbers.insert(key, number as u32);
        self.pins.push(pin);
        Some(number as u32)
    }

    /// Counts the mappings of each address space that only this table still holds, such as that of an ended process.
    fn count_abandoned_spaces(&mut self) {
        for held in self.spaces.values_mut().filter(|held| !held.mappings_are_counted) {
            let first = &self.pins[held.first_pin];
            if first.space.handles() == held.pins {
                held.mappings_are_counted = true;
                self.bytes = self.bytes.saturating_add(SPACE_BYTES + first.size().bytes());
            }
        }
        self.next_abandoned_check = self.spaces.len() + self.spaces.len() / 8;
    }

    #[inline]
    pub fn labels(&mut self, labels: &Labels, room: usize) -> Option<u32> {
        self.label_sets.number(labels, &mut self.bytes, room)
    }

    #[inline]
    pub fn frame(&mut self, frame: &Frame<'_>, room: usize) -> Option<u32> {
        let guess = self.guesses.get(outline(frame) & self.guesses.len().wrapping_sub(1));
        guess.copied().filter(|&number| self.is_frame(number, frame)).or_else(|| self.other_frame(frame, room))
    }

    #[inline]
    fn is_frame(&self, number: u32, frame: &Frame<'_>) -> bool {
        let named = &self.frames[number as usize];
        (named.line, named.column, named.start_line, named.inlined)
            == (frame.line(), frame.column(), frame.start_line(), frame.is_inlined())
            && self.strings.is(named.name, frame.name())
            && self.strings.is(named.file, frame.file())
            && self.strings.is(named.system_name, frame.system_name())
    }

    fn other_frame(&mut self, frame: &Frame<'_>, room: usize) -> Option<u32> {
        let named = NamedFrame {
            name: self.text(frame.name(), room)?,
            system_name: self.text(frame.system_name(), room)?,
            file: self.text(frame.file(), room)?,
            line: frame.line(),
            column: frame.column(),
            start_line: frame.start_line(),
            inlined: frame.is_inlined(),
        };
        let number = self.frames.find(&named).or_else(|| {
            self.reserve(0, room)?;
            Some(self.frames.intern(named))
        })?;
        let slots = (2 * self.frames.len()).next_power_of_two();
        self.guesses.resize(slots, 0);
        self.guesses[outline(frame) & (slots - 1)] = number;
        Some(number)
    }

    fn text(&mut self, text: &str, room: usize) -> Option<u32> {
        self.strings.find(text).or_else(|| {
            self.reserve(2 * text.len(), room)?;
            Some(self.strings.intern(text))
        })
    }

    #[inline]
    pub fn is_inlined(&self, number: u64) -> bool {
        self.frames[number as usize].inlined
    }

    /// The inverse of [`frame`](Self::frame).
    pub fn frame_of(&self, number: u64) -> Frame<'_> {
        let (named, text) = (self.frames[number as usize], &self.strings);
        let frame = Frame::new(&text[named.name]).with_system_name(&text[named.system_name]);
        let frame = frame.with_file(&text[named.file]).with_inlined(named.inlined);
        frame.with_line(named.line).with_column(named.column).with_start_line(named.start_line)
    }
}

/// A hash of what can be told of a frame without reading its text.
#[inline]
fn outline(frame: &Frame<'_>) -> usize {
    let sizes = (frame.name().len() as u64) << 20 ^ (frame.file().len() as u64) << 32;
    ((sizes ^ frame.line() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 38) as usize
}
