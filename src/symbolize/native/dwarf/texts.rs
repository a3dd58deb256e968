//! Strings that are known by their place, so that a batch can read all of its own in one pass.
//!
//! Linkers merge equal strings, so those of one unit lie all over `.debug_str`. Reading each when it is met would jump
//! back and forth, which in a compressed section costs a restart every time.

use super::window::DwarfBytes;
use foldhash::HashMap;
use gimli::AttributeValue;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TextSection {
    Str,
    LineStr,
    /// `.debug_str` of the file that dwz shares between binaries.
    DwzStr,
    /// `.debug_str.dwo` of the `.dwp` file.
    PackageStr,
    /// The unit's part of `.debug_str_offsets`. The offset is an index there.
    StrOffsets,
    /// A copy of the strings in the header of the unit's line program.
    LineHeader,
}

/// A section and an offset in one word. Places sort by section, and then by offset.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TextPlace(u64);

impl TextPlace {
    const OFFSET_BITS: u32 = 56;
    const MAX_OFFSET: u64 = (1 << Self::OFFSET_BITS) - 1;

    pub fn new(section: TextSection, offset: u64) -> Self {
        Self((section as u64) << Self::OFFSET_BITS | offset.min(Self::MAX_OFFSET))
    }

    pub fn section(self) -> TextSection {
        use TextSection::*;
        [Str, LineStr, DwzStr, PackageStr, StrOffsets, LineHeader][(self.0 >> Self::OFFSET_BITS) as usize]
    }

    pub fn offset(self) -> u64 {
        self.0 & Self::MAX_OFFSET
    }
}

/// A string, or where it is.
#[derive(Clone)]
pub(super) enum Text {
    Inline(Box<[u8]>),
    Stored(TextPlace),
}

impl Default for Text {
    fn default() -> Self {
        Self::Inline(Box::default())
    }
}

impl Text {
    /// As its unit has it: only [`FileReader::locate`](super::reader::FileReader::locate) makes it mean the same
    /// everywhere. `None` if the value is no string.
    #[inline]
    pub fn of(value: AttributeValue<DwarfBytes<'_>>) -> Option<Self> {
        let (section, offset) = match value {
            AttributeValue::String(text) => return Some(Self::Inline(text.slice().into())),
            AttributeValue::DebugStrRef(at) => (TextSection::Str, at.0),
            AttributeValue::DebugStrRefSup(at) => (TextSection::DwzStr, at.0),
            AttributeValue::DebugLineStrRef(at) => (TextSection::LineStr, at.0),
            AttributeValue::DebugStrOffsetsIndex(index) => (TextSection::StrOffsets, index.0),
            _ => return None,
        };
        Some(Self::Stored(TextPlace::new(section, offset as u64)))
    }

    pub fn place(&self) -> Option<TextPlace> {
        if let Self::Stored(place) = self { Some(*place) } else { None }
    }

    /// The bytes that it holds on the heap.
    pub fn memory(&self) -> usize {
        if let Self::Inline(text) = self { text.len().next_multiple_of(16) } else { 0 }
    }
}

/// Strings that have been read, by their place.
#[derive(Default)]
pub(super) struct Texts {
    /// All of them, back to back. Blocks of one size never move, and leave no holes when they are freed.
    blocks: Vec<Vec<u8>>,
    /// The block, the start in it, and the length.
    places: HashMap<TextPlace, [u32; 3]>,
    bytes: usize,
}

impl Texts {
    const MAX_BLOCK_BYTES: usize = 64 << 10;

    pub fn insert(&mut self, place: TextPlace, text: &[u8]) {
        if self.blocks.last().is_none_or(|block| block.capacity() - block.len() < text.len()) {
            let len = self.bytes.clamp(512, Self::MAX_BLOCK_BYTES).max(text.len());
            self.blocks.push(Vec::with_capacity(len));
            self.bytes += len;
        }
        let last = self.blocks.len() - 1;
        self.places.insert(place, [last, self.blocks[last].len(), text.len()].map(|number| number as u32));
        self.blocks[last].extend_from_slice(text);
    }

    pub fn get(&self, place: TextPlace) -> Option<&[u8]> {
        let [block, start, len] = self.places.get(&place)?.map(|number| number as usize);
        Some(&self.blocks[block][start..start + len])
    }

    pub fn memory(&self) -> usize {
        self.bytes + self.places.capacity() * (size_of::<(TextPlace, [u32; 3])>() + 4)
    }
}

/// The strings that a batch can use.
#[derive(Clone, Copy)]
pub(super) struct BatchTexts<'t> {
    /// Those that it has read for itself.
    pub own: &'t Texts,
    /// Those that were read ahead of need.
    pub kept: &'t Texts,
}

impl<'t> BatchTexts<'t> {
    /// Empty if it could not be read.
    pub fn get(self, text: &'t Text) -> &'t [u8] {
        match text {
            Text::Inline(bytes) => bytes,
            &Text::Stored(place) => self.own.get(place).or_else(|| self.kept.get(place)).unwrap_or_default(),
        }
    }
}
