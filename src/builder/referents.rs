//! The epochs, label sets and named frames that a table's rows refer to by number.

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

/// A named frame, with its text in [`Referents::strings`].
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

/// An address space's id, an epoch of it, and its stretch.
type PinKey = (usize, Epoch, u64);

/// An address space that the table has pins of. Its current mappings cost nothing while the host holds it too.
struct HeldSpace {
    first_pin: usize,
    pins: usize,
    /// Of the epoch that was pinned last.
    size: TreeSize,
    is_paid_for: bool,
}

/// Each method that takes `room` returns a thing's number; or `None` if it is new, and would take `bytes` past `room`.
#[derive(Default)]
pub(super) struct Referents {
    pub pins: Vec<Pin>,
    pin_numbers: HashMap<PinKey, u32>,
    /// The pin that was asked for last. It is most often the next, too.
    last_pin: Option<(PinKey, u32)>,
    spaces: HashMap<usize, HeldSpace>,
    /// The number of spaces at which to look for those that only the table holds.
    audit_at: usize,
    pub label_sets: LabelSetTable,
    frames: Interner<NamedFrame>,
    strings: Strings,
    pub bytes: usize,
}

impl Referents {
    #[inline]
    fn spend(&mut self, bytes: usize, room: usize) -> Option<()> {
        self.bytes = Some(self.bytes.saturating_add(ENTRY_BYTES + bytes)).filter(|&total| total <= room)?;
        Some(())
    }

    #[inline(always)]
    pub fn pin(&mut self, space: &AddressSpace, epoch: Epoch, room: usize) -> Option<u32> {
        match self.last_pin {
            Some((key, number)) if key == (space.id(), epoch, space.stretch()) => Some(number),
            _ => self.other_pin(space, epoch, room),
        }
    }

    fn other_pin(&mut self, space: &AddressSpace, epoch: Epoch, room: usize) -> Option<u32> {
        let key = (space.id(), epoch, space.stretch());
        let number = self.pin_numbers.get(&key).copied().or_else(|| self.new_pin(key, space, room))?;
        self.last_pin = Some((key, number));
        Some(number)
    }

    /// A pin costs the mappings that its epoch does not share with the one pinned before it.
    fn new_pin(&mut self, key: PinKey, space: &AddressSpace, room: usize) -> Option<u32> {
        if self.spaces.len() > self.audit_at {
            self.pay_for_abandoned_spaces();
        }
        let pin = space.pin(key.1);
        let (size, number) = (pin.size(), self.pins.len());
        let before = self.spaces.get(&key.0).map_or(size, |held| held.size);
        self.spend(PIN_BYTES + size.bytes_beyond(before), room)?;
        let held =
            self.spaces.entry(key.0).or_insert(HeldSpace { first_pin: number, pins: 0, size, is_paid_for: false });
        held.pins += 1;
        if !pin.expired() {
            held.size = size;
        }
        self.pin_numbers.insert(key, number as u32);
        self.pins.push(pin);
        Some(number as u32)
    }

    /// The address spaces of processes that have ended stay alive for the table's sake alone.
    fn pay_for_abandoned_spaces(&mut self) {
        for held in self.spaces.values_mut().filter(|held| !held.is_paid_for) {
            let first = &self.pins[held.first_pin];
            if first.space.handles() == held.pins {
                held.is_paid_for = true;
                self.bytes = self.bytes.saturating_add(SPACE_BYTES + first.size().bytes());
            }
        }
        self.audit_at = self.spaces.len() + self.spaces.len() / 8;
    }

    #[inline]
    pub fn labels(&mut self, labels: &Labels, room: usize) -> Option<u32> {
        self.label_sets.number(labels, &mut self.bytes, room)
    }

    pub fn frame(&mut self, frame: &Frame<'_>, room: usize) -> Option<u32> {
        let named = NamedFrame {
            name: self.text(frame.name(), room)?,
            system_name: self.text(frame.system_name(), room)?,
            file: self.text(frame.file(), room)?,
            line: frame.line(),
            column: frame.column(),
            start_line: frame.start_line(),
            inlined: frame.is_inlined(),
        };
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

    /// The inverse of [`frame`](Self::frame).
    pub fn frame_of(&self, number: u64) -> Frame<'_> {
        let (named, text) = (self.frames[number as usize], &self.strings);
        let frame = Frame::new(&text[named.name]).with_system_name(&text[named.system_name]);
        let frame = frame.with_file(&text[named.file]).with_inlined(named.inlined);
        frame.with_line(named.line).with_column(named.column).with_start_line(named.start_line)
    }
}
