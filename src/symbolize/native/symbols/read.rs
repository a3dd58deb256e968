//! Takes the code symbols out of ELF, COFF and Mach-O tables.

use super::list::{CodeSymbol, CodeSymbols, MAX_NAME_BYTES, NamePlace, Rank};
use super::relocations::for_each_entry;
use crate::Result;
use crate::files::id::file::{BinaryFormat, macho_headers};
use crate::files::id::macho::MachHeaders;
use crate::files::{OpenFile, Outline};
use crate::util::fields::Fields;
use object::read::coff::{CoffHeader, Symbol as _};
use object::read::elf::Sym;
use object::read::macho::Nlist;
use object::{Architecture, Endianness, LittleEndian, elf, macho, pe};
use std::ops::Range;
use std::sync::Arc;

const LC_SYMTAB: u32 = 2;
/// A COFF name of up to this length is in the symbol's own entry.
const SHORT_NAME_BYTES: u64 = 8;

/// Adds the static and dynamic symbols of `file`.
pub(super) fn add(list: &mut CodeSymbols, file: &Arc<OpenFile>, outline: &Outline) -> Result<()> {
    match BinaryFormat::of(file) {
        Some(BinaryFormat::Elf) => [".symtab", ".dynsym"].into_iter().try_for_each(|table| match outline.wide {
            true => add_elf::<elf::Sym64<Endianness>>(list, file, outline, table),
            false => add_elf::<elf::Sym32<Endianness>>(list, file, outline, table),
        }),
        Some(BinaryFormat::Pe) => add_coff(list, file, outline),
        _ => add_macho(list, file, outline),
    }
}

/// The addresses of the section with this index, if it is code.
fn code_section(outline: &Outline, index: usize) -> Option<Range<u64>> {
    let section = outline.sections.get(index).filter(|section| section.is_code)?;
    Some(section.address..section.address.saturating_add(section.size))
}

fn add_elf<S: Sym<Endian = Endianness>>(
    list: &mut CodeSymbols,
    file: &Arc<OpenFile>,
    outline: &Outline,
    table: &str,
) -> Result<()> {
    let Some((entries, link)) = outline.section(table).and_then(|table| Some((table.stored.clone()?, table.link)))
    else {
        return Ok(());
    };
    let names = outline.sections.get(link as usize).and_then(|names| names.stored.clone());
    let names = names.filter(|names| names.end <= file.len());
    let names = names.ok_or_else(|| file.damaged(format_args!("the names of {table}")))?;
    let (table, count) = (list.add_names(file, names, MAX_NAME_BYTES, false), entries.end - entries.start);
    let endian = if outline.big_endian { Endianness::Big } else { Endianness::Little };
    // The lowest bit of a 32-bit ARM function's address selects Thumb code.
    let mask = !u64::from(outline.architecture == Architecture::Arm);
    list.symbols.reserve((count.min(file.len()) / size_of::<S>() as u64).min(1 << 20) as usize);
    for_each_entry(file, entries, |entry: &S| {
        let (kind, offset) = (entry.st_type(), entry.st_name(endian));
        let (address, size): (u64, u64) = (entry.st_value(endian).into() & mask, entry.st_size(endian).into());
        let section = match entry.st_shndx(endian) {
            // The real number is in another table, and only the address matters here.
            elf::SHN_XINDEX => Some(address..address.saturating_add(size.max(1))).filter(|_| kind != elf::STT_NOTYPE),
            index => code_section(outline, index.0.into()),
        };
        if let Some(section) = section.filter(|section| section.contains(&address))
            && matches!(kind, elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE)
            && offset != 0
        {
            list.push(CodeSymbol {
                address,
                end: if size == 0 { section.end } else { address.saturating_add(size) },
                name: NamePlace { table, offset },
                rank: Rank { sizeless: size == 0, untyped: kind == elf::STT_NOTYPE, local: entry.is_local() },
                indirect: kind == elf::STT_GNU_IFUNC,
            });
        }
    })
}

fn add_coff(list: &mut CodeSymbols, file: &Arc<OpenFile>, outline: &Outline) -> Result<()> {
    let data = &file.for_object();
    // The header comes after the signature `PE\0\0`.
    let header = pe::ImageDosHeader::parse(data)
        .and_then(|dos| pe::ImageFileHeader::parse(data, &mut (u64::from(dos.nt_headers_offset()) + 4)))
        .map_err(|error| file.damaged(error))?;
    let (start, count) = (u64::from(header.pointer_to_symbol_table()), u64::from(header.number_of_symbols()));
    if start == 0 {
        return Ok(());
    }
    let (entries, underscored) =
        (start..start + count * pe::IMAGE_SIZEOF_SYMBOL as u64, outline.architecture == Architecture::I386);
    let short_names = list.add_names(file, entries.clone(), SHORT_NAME_BYTES, underscored);
    let long_names = list.add_names(file, entries.end..file.len(), MAX_NAME_BYTES, underscored);

    let (before, mut section_starts) = (list.symbols.len(), Vec::new());
    let (mut next_offset, mut extra_entries) = (0_u32, 0);
    for_each_entry(file, entries, |entry: &pe::ImageSymbol| {
        let offset = next_offset;
        next_offset = offset.wrapping_add(pe::IMAGE_SIZEOF_SYMBOL as u32);
        if extra_entries > 0 {
            extra_entries -= 1;
            return;
        }
        extra_entries = entry.number_of_aux_symbols;
        let index = usize::from(entry.section_number.get(LittleEndian)).checked_sub(1);
        let Some(section) = index.and_then(|index| code_section(outline, index)) else { return };
        let (address, class) = (section.start.saturating_add(entry.value().into()), entry.storage_class);
        let untyped = entry.derived_type() != pe::IMAGE_SYM_DTYPE_FUNCTION;
        let local = matches!(class, pe::IMAGE_SYM_CLASS_STATIC | pe::IMAGE_SYM_CLASS_LABEL);
        if untyped && local && extra_entries > 0 {
            section_starts.push(address);
        } else if section.contains(&address)
            && (local || matches!(class, pe::IMAGE_SYM_CLASS_EXTERNAL | pe::IMAGE_SYM_CLASS_WEAK_EXTERNAL))
        {
            let name = match entry.name {
                [0, 0, 0, 0, ..] => NamePlace { table: long_names, offset: entry.name.u32_at(4).unwrap_or(0) },
                _ => NamePlace { table: short_names, offset },
            };
            let rank = Rank { sizeless: true, untyped, local };
            list.push(CodeSymbol { address, end: section.end, name, rank, indirect: false });
        }
    })?;
    // No function goes on into the section of another object file.
    section_starts.sort_unstable();
    end_at(&mut list.symbols[before..], &section_starts);
    Ok(())
}

/// Ends each symbol that has no size at the next of `starts`, which are sorted.
pub(super) fn end_at(symbols: &mut [CodeSymbol], starts: &[u64]) {
    for symbol in symbols.iter_mut().filter(|symbol| symbol.rank.sizeless) {
        let next = starts.get(starts.partition_point(|&start| start <= symbol.address));
        symbol.end = next.map_or(symbol.end, |&next| next.min(symbol.end));
    }
}

fn add_macho(list: &mut CodeSymbols, file: &Arc<OpenFile>, outline: &Outline) -> Result<()> {
    type Entry = macho::Nlist64<LittleEndian>;
    let bytes = macho_headers(file).unwrap_or_default();
    let Some(command) = MachHeaders::parse(&bytes).and_then(|headers| headers.commands(LC_SYMTAB).next()) else {
        return Ok(());
    };
    let [start, count, names, names_len] = [8, 12, 16, 20].map(|at| u64::from(command.u32_at(at).unwrap_or(0)));
    if names + names_len > file.len() {
        return Err(file.damaged("the names of its symbols"));
    }
    let table = list.add_names(file, names..names + names_len, MAX_NAME_BYTES, true);
    for_each_entry(file, start..start + count * size_of::<Entry>() as u64, |entry: &Entry| {
        let (address, offset) = (entry.n_value(LittleEndian), entry.n_strx(LittleEndian));
        let index = usize::from(entry.n_sect).checked_sub(1).filter(|_| entry.is_definition() && offset != 0);
        if let Some(section) = index.and_then(|index| code_section(outline, index)).filter(|at| at.contains(&address)) {
            let rank = Rank { sizeless: true, untyped: false, local: !entry.n_type.contains(macho::N_EXT) };
            list.push(CodeSymbol {
                address,
                end: section.end,
                name: NamePlace { table, offset },
                rank,
                indirect: false,
            });
        }
    })
}
