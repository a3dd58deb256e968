//! The pointers that the dynamic loader sets in a 64-bit ELF file.

use crate::Result;
use crate::files::{OpenFile, Outline};
use crate::symbolize::native::pages::PagedFile;
use object::elf::{Rela64, Sym64};
use object::read::elf::{Rela, Sym};
use object::{Endianness, Pod};
use std::borrow::Cow;
use std::ops::Range;

/// Tables are read in steps of about this size, so that one buffer serves for all of them.
const STEP_BYTES: usize = 48 << 10;

/// The pointer at `slot` is set to `addend` past a dynamic symbol. If `symbol` is 0, it is past the load address.
#[derive(Clone, Copy)]
pub(crate) struct Relocation {
    pub slot: u64,
    pub symbol: u32,
    pub addend: i64,
}

/// Calls `visit` for each entry of a table in the file.
pub(super) fn for_each_entry<T: Pod>(file: &OpenFile, table: Range<u64>, mut visit: impl FnMut(&T)) -> Result<()> {
    let (step, mut buffer) = (STEP_BYTES - STEP_BYTES % size_of::<T>(), Vec::new());
    for at in table.clone().step_by(step) {
        buffer.clear();
        file.append(at..table.end.min(at.saturating_add(step as u64)), &mut buffer)?;
        let entries = object::pod::slice_from_bytes::<T>(&buffer, buffer.len() / size_of::<T>());
        entries.map_or(&[][..], |(entries, _)| entries).iter().for_each(&mut visit);
    }
    Ok(())
}

pub(crate) struct Relocations {
    endian: Endianness,
    /// Those for stubs come first: the other table can have millions.
    tables: Vec<Range<u64>>,
    symbols: Range<u64>,
    names: Range<u64>,
}

impl Relocations {
    pub fn new(outline: &Outline) -> Self {
        let stored = |name| outline.section(name).filter(|_| outline.wide)?.stored.clone();
        Self {
            endian: if outline.big_endian { Endianness::Big } else { Endianness::Little },
            tables: [".rela.plt", ".rela.iplt", ".rela.dyn", ".rela"].into_iter().filter_map(stored).collect(),
            symbols: stored(".dynsym").unwrap_or_default(),
            names: stored(".dynstr").unwrap_or_default(),
        }
    }

    /// The relocations whose slots are `wanted`, sorted by slot. Once there are `enough`, further tables are skipped.
    pub fn find(&self, file: &OpenFile, wanted: impl Fn(u64) -> bool, enough: usize) -> Result<Vec<Relocation>> {
        let (endian, mut found) = (self.endian, Vec::new());
        for table in &self.tables {
            if found.len() < enough {
                for_each_entry(file, table.clone(), |entry: &Rela64<Endianness>| {
                    let slot = entry.r_offset(endian);
                    if wanted(slot) {
                        found.push(Relocation {
                            slot,
                            symbol: entry.r_sym(endian, false),
                            addend: entry.r_addend(endian),
                        });
                    }
                })?;
            }
        }
        found.sort_by_key(|relocation| relocation.slot);
        Ok(found)
    }

    fn symbol<'a>(&self, pages: &'a PagedFile, index: u32) -> Option<&'a Sym64<Endianness>> {
        let bytes = pages.within(&self.symbols, u64::from(index) * size_of::<Sym64<Endianness>>() as u64);
        Some(object::pod::from_bytes(bytes).ok()?.0)
    }

    /// The link-time address that the slot points to, if that is in this file.
    pub fn target(&self, pages: &PagedFile, relocation: Relocation) -> Option<u64> {
        let base = match relocation.symbol {
            0 => 0,
            index => self.symbol(pages, index)?.st_value(self.endian),
        };
        Some(base.wrapping_add_signed(relocation.addend))
    }

    pub fn symbol_name<'a>(&self, pages: &'a PagedFile, index: u32) -> Option<Cow<'a, [u8]>> {
        let start = self.names.start.checked_add(self.symbol(pages, index)?.st_name(self.endian).into())?;
        Some(pages.text(start..self.names.end)).filter(|name| !name.is_empty())
    }
}
