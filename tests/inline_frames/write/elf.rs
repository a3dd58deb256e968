//! An ELF file around some DWARF.

use super::{Choices, Compression, Container, Format, Section, zlib};
use crate::binary::TextSection;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Writer};
use object::{Endianness, elf};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

/// Neither is at the start of a page.
pub const TEXT_ADDRESS: u64 = 0x20_3340;
const TEXT_OFFSET: u64 = 0x1340;
const PAGE: u64 = 0x1000;

/// The file, where its code is, and its build id.
pub fn file(
    text_len: u64,
    debug: Vec<Section>,
    id: [u8; 16],
    format: &Format,
    choices: &mut Choices,
) -> (Vec<u8>, TextSection, String) {
    let is_big = format.container == Container::BigEndianElf;
    let word = |value: u32| if is_big { value.to_be_bytes() } else { value.to_le_bytes() };
    let note = [&word(4)[..], &word(16), &word(3), b"GNU\0", &id].concat();
    // Linkers leave a section alone if it would not shrink, so one file has both kinds.
    let debug = debug.into_iter().map(|section| match format.compression {
        _ if choices.one_in(8) => (section, false),
        Compression::None => (section, false),
        Compression::GnuZlib => (section.with_gnu_zlib(), false),
        Compression::Zlib | Compression::Zstd => (compressed(section, format, word, choices), true),
    });
    let debug: Vec<(Section, bool)> = debug.collect();

    let mut bytes = Vec::new();
    let mut writer =
        Writer::new(if is_big { Endianness::Big } else { Endianness::Little }, !format.is_32_bit, &mut bytes);
    writer.reserve_file_header();
    writer.reserve_program_headers(2);
    let note_offset = writer.reserve(note.len() as u64, 4);
    writer.reserve_until(TEXT_OFFSET + text_len);
    let note_header =
        SectionHeader { sh_type: elf::SHT_NOTE, sh_offset: note_offset, sh_addralign: 4, ..SectionHeader::default() };
    let plain = SectionHeader { sh_type: elf::SHT_PROGBITS, sh_addralign: 1, ..SectionHeader::default() };
    let sh_flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR;
    let text_header = SectionHeader { sh_flags, sh_addr: TEXT_ADDRESS, sh_offset: TEXT_OFFSET, ..plain.clone() };
    let text = vec![0x90; text_len as usize];
    let mut sections = vec![(".note.gnu.build-id", &note, note_header), (".text", &text, text_header)];
    for (Section { name, bytes }, is_compressed) in &debug {
        let sh_flags = if *is_compressed { elf::SHF_COMPRESSED } else { plain.sh_flags };
        let sh_offset = writer.reserve(bytes.len() as u64, 8);
        sections.push((name, bytes, SectionHeader { sh_flags, sh_offset, ..plain.clone() }));
    }
    let names: Vec<_> = sections.iter().map(|(name, ..)| writer.add_section_name(name.as_bytes())).collect();
    writer.reserve_null_section_index();
    sections.iter().for_each(|_| _ = writer.reserve_section_index());
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab().unwrap();
    writer.reserve_section_headers();

    let e_machine = match (is_big, format.is_32_bit) {
        (false, false) => elf::EM_X86_64,
        (false, true) => elf::EM_386,
        (true, false) => elf::EM_S390,
        (true, true) => elf::EM_PPC,
    };
    writer.write_file_header(&FileHeader { e_type: elf::ET_DYN, e_machine, ..FileHeader::default() }).unwrap();
    writer.write_align_program_headers();
    for (p_type, p_flags, p_offset, p_vaddr, p_filesz, p_align) in [
        (elf::PT_LOAD, elf::PF_R | elf::PF_X, TEXT_OFFSET, TEXT_ADDRESS, text_len, PAGE),
        (elf::PT_NOTE, elf::PF_R, note_offset, note_offset, note.len() as u64, 4),
    ] {
        let (p_paddr, p_memsz) = (p_vaddr, p_filesz);
        let header = ProgramHeader { p_type, p_flags, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align };
        writer.write_program_header(&header);
    }
    for (_, bytes, header) in &sections {
        writer.pad_until(header.sh_offset);
        writer.write(bytes);
    }
    writer.write_shstrtab();
    writer.write_null_section_header();
    for ((_, bytes, header), name) in sections.into_iter().zip(names) {
        let (sh_name, sh_size) = (writer.section_name_offset(Some(name)), bytes.len() as u64);
        writer.write_section_header(&SectionHeader { sh_name, sh_size, ..header });
    }
    writer.write_shstrtab_section_header();

    let mapped = TEXT_ADDRESS / PAGE * PAGE..(TEXT_ADDRESS + text_len).next_multiple_of(PAGE);
    let text = TextSection { address: TEXT_ADDRESS, mapped, file_offset: TEXT_OFFSET / PAGE * PAGE };
    (bytes, text, format!("{:02x}", id[0]).repeat(id.len()))
}

/// With the header that `SHF_COMPRESSED` calls for.
fn compressed(section: Section, format: &Format, word: impl Fn(u32) -> [u8; 4], choices: &mut Choices) -> Section {
    let len = section.bytes.len();
    let (kind, data) = if format.compression == Compression::Zlib {
        (1, zlib(&section.bytes))
    } else {
        // Linkers that compress in parallel write several frames.
        let frames = section.bytes.chunks(len.div_ceil(1 + choices.below(3)));
        (2, frames.flat_map(|frame| compress_to_vec(frame, CompressionLevel::Fastest)).collect())
    };
    let header = match (format.is_32_bit, format.container) {
        (true, _) => vec![kind, len as u32, 1],
        (false, Container::BigEndianElf) => vec![kind, 0, 0, len as u32, 0, 1],
        (false, _) => vec![kind, 0, len as u32, 0, 1, 0],
    };
    Section { bytes: header.into_iter().flat_map(word).chain(data).collect(), ..section }
}
