//! An executable's data as the loader would lay it out, with its pointers filled in.

use crate::files::id::file::BinaryFormat;
use crate::files::{OpenFile, Outline};
use crate::symbolize::native::pages::PagedFile;
use crate::symbolize::native::symbols::relocations::{Relocation, Relocations};
use std::cell::OnceCell;
use std::ops::Range;

/// The byte order and pointer size of the target.
#[derive(Clone, Copy)]
pub(super) struct WordFormat {
    big_endian: bool,
    pub size: usize,
}

impl WordFormat {
    /// The 32-bit number at a byte offset.
    #[inline]
    pub fn u32(self, bytes: &[u8], at: usize) -> Option<u32> {
        let bytes = *bytes.get(at..)?.first_chunk()?;
        Some(if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    /// The `index`th word.
    #[inline]
    pub fn get(self, bytes: &[u8], index: usize) -> Option<u64> {
        if self.size == 4 {
            return self.u32(bytes, index * 4).map(u64::from);
        }
        let bytes = *bytes.get(index * 8..)?.first_chunk()?;
        Some(if self.big_endian { u64::from_be_bytes(bytes) } else { u64::from_le_bytes(bytes) })
    }
}

pub(super) struct LoadedImage<'a> {
    pub pages: &'a PagedFile,
    pub outline: &'a Outline,
    pub words: WordFormat,
    /// The pointers that the dynamic loader sets, by their place.
    relocations: OnceCell<(Relocations, Vec<Relocation>)>,
}

impl<'a> LoadedImage<'a> {
    pub fn new(pages: &'a PagedFile, outline: &'a Outline) -> Self {
        let words = WordFormat { big_endian: outline.big_endian, size: if outline.wide { 8 } else { 4 } };
        Self { pages, outline, words, relocations: OnceCell::new() }
    }

    pub fn file(&self) -> &'a OpenFile {
        self.pages.file()
    }

    /// The part of the file from a link-time address to the end of its section.
    pub fn range_from(&self, address: u64) -> Option<Range<u64>> {
        self.outline.sections.iter().filter(|section| section.address != 0).find_map(|section| {
            let stored = section.stored.as_ref().filter(|stored| stored.end <= self.file().len())?;
            let start = stored.start.checked_add(address.checked_sub(section.address)?)?;
            (start < stored.end).then_some(start..stored.end)
        })
    }

    /// The `index`th word from `address`, as a number.
    pub fn number(&self, address: u64, index: usize) -> Option<u64> {
        self.words.get(self.pages.within(&self.range_from(address)?, (index * self.words.size) as u64), 0)
    }

    /// The `index`th word from `address`, as a link-time address.
    pub fn pointer(&self, address: u64, index: usize) -> Option<u64> {
        match self.number(address, index)? {
            // lld leaves the value to the relocation alone.
            0 => {
                let place = address.checked_add((index * self.words.size) as u64)?;
                let (tables, all) = self.relocations.get_or_init(|| {
                    let tables = Relocations::new(self.outline);
                    let all = tables.find(self.file(), |_| true, usize::MAX).unwrap_or_default();
                    (tables, all)
                });
                tables.target(self.pages, all[all.binary_search_by_key(&place, |relocation| relocation.slot).ok()?])
            }
            // A chained fixup has 36 bits of address, or of offset in the image, below the link to the next.
            word if BinaryFormat::of(self.file()) == Some(BinaryFormat::MachO) => {
                let (target, base) = (word & ((1 << 36) - 1), self.outline.sections.first()?.address & !0xffff_ffff);
                Some(if target < base { target + base } else { target })
            }
            word => Some(word),
        }
    }
}
