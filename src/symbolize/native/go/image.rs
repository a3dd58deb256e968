//! An executable's data as the loader would lay it out, with its pointers filled in.

use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionKind};
use std::cell::OnceCell;
use std::ops::Range;

/// The byte order and pointer size of the target.
#[derive(Clone, Copy)]
pub(super) struct Words {
    big_endian: bool,
    pub size: usize,
}

impl Words {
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

pub(super) struct Section {
    pub address: u64,
    /// Where it is in the file.
    pub bytes: Range<usize>,
    /// 0 if Go's linker puts the module's record here, 1 for other writable data, and `None` for the rest.
    pub search_order: Option<u8>,
}

pub(super) struct Image<'a> {
    pub data: &'a [u8],
    pub words: Words,
    pub sections: Vec<Section>,
    file: &'a object::File<'a>,
    /// The place and value of each pointer that the dynamic loader sets, by place.
    relocations: OnceCell<Vec<(u64, u64)>>,
}

impl<'a> Image<'a> {
    pub fn new(file: &'a object::File<'a>, data: &'a [u8]) -> Self {
        let sections = file.sections().filter(|section| section.address() != 0).filter_map(|section| {
            // `file` may be one slice of a fat Mach-O file, and then its offsets count from that slice.
            let own = section.data().ok()?;
            let start = own.as_ptr().addr().checked_sub(data.as_ptr().addr())?;
            let bytes = start..start + own.len();
            data.get(bytes.clone())?;
            let search_order = match section.name_bytes().unwrap_or_default() {
                b".go.module" | b"__go_module" | b".noptrdata" | b"__noptrdata" => Some(0),
                _ => (section.kind() == SectionKind::Data).then_some(1),
            };
            Some(Section { address: section.address(), bytes, search_order })
        });
        let words = Words { big_endian: !file.is_little_endian(), size: if file.is_64() { 8 } else { 4 } };
        Self { data, words, sections: sections.collect(), file, relocations: OnceCell::new() }
    }

    /// The part of the file from a link-time address to the end of its section.
    pub fn range_from(&self, address: u64) -> Option<Range<usize>> {
        self.sections.iter().find_map(|section| {
            let offset = usize::try_from(address.checked_sub(section.address)?).ok()?;
            (offset < section.bytes.len()).then(|| section.bytes.start + offset..section.bytes.end)
        })
    }

    /// The `index`th word from `address`, as a number.
    pub fn number(&self, address: u64, index: usize) -> Option<u64> {
        self.words.get(&self.data[self.range_from(address)?], index)
    }

    /// The `index`th word from `address`, as a link-time address.
    pub fn pointer(&self, address: u64, index: usize) -> Option<u64> {
        match self.number(address, index)? {
            // lld leaves the value to the relocation alone.
            0 => {
                let place = address.checked_add((index * self.words.size) as u64)?;
                let relocations = self.relocations.get_or_init(|| self.read_relocations());
                Some(relocations[relocations.binary_search_by_key(&place, |&(place, _)| place).ok()?].1)
            }
            // A chained fixup has 36 bits of address, or of offset in the image, below the link to the next.
            word if self.file.format() == object::BinaryFormat::MachO => {
                let (target, base) = (word & ((1 << 36) - 1), self.sections.first()?.address & !0xffff_ffff);
                Some(if target < base { target + base } else { target })
            }
            word => Some(word),
        }
    }

    fn read_relocations(&self) -> Vec<(u64, u64)> {
        let symbols = self.file.dynamic_symbol_table();
        let relocations = self.file.dynamic_relocations().into_iter().flatten().filter_map(|(place, relocation)| {
            let base = match relocation.target() {
                RelocationTarget::Symbol(index) => symbols.as_ref()?.symbol_by_index(index).ok()?.address(),
                _ => 0,
            };
            Some((place, base.wrapping_add_signed(relocation.addend())))
        });
        let mut relocations: Vec<_> = relocations.collect();
        relocations.sort_unstable();
        relocations
    }
}
