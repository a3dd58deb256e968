//! The sections and segments of a binary or debug file, from its headers alone.

use super::bytes::OpenFile;
use crate::Result;
use crate::util::fields::Fields;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Architecture, Endianness, Object, ObjectSection, SectionKind, elf};
use std::ops::Range;

/// Section names are short, but a damaged table can give thousands of sections one long name.
const MAX_NAME_BYTES: usize = 64;

pub(crate) struct Outline {
    pub architecture: Architecture,
    pub big_endian: bool,
    /// Whether addresses have 64 bits.
    pub wide: bool,
    pub kind: ImageKind,
    /// In the order of the file's table. In ELF, a section's number is its index here.
    pub sections: Vec<Section>,
    /// Only in ELF.
    pub segments: Vec<LoadSegment>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ImageKind {
    /// An ELF program that is loaded at its link-time addresses.
    Fixed,
    /// A library or a position-independent program, and any PE or Mach-O image.
    Movable,
    /// An object file, a `.dwo` file or a kernel module.
    Unlinked,
}

pub(crate) struct Section {
    pub name: String,
    /// At link time; in PE, with the image base.
    pub address: u64,
    pub size: u64,
    /// Where its bytes are, compressed or not. Debug files keep the headers of code sections, but not their bytes.
    pub stored: Option<Range<u64>>,
    pub is_code: bool,
    pub is_writable: bool,
    /// Whether it starts with ELF's compression header.
    pub is_compressed: bool,
    /// ELF's `sh_link`: for a symbol table, the number of its string table.
    pub link: u32,
}

/// A `PT_LOAD`.
#[derive(Clone, Copy)]
pub(crate) struct LoadSegment {
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub align: u64,
    pub executable: bool,
}

impl OpenFile {
    /// Takes a few small reads. The error names the file.
    pub fn outline(&self) -> Result<Outline> {
        let outline = match self.head() {
            [0x7f, b'E', b'L', b'F', 1, ..] => of_elf::<elf::FileHeader32<Endianness>>(self),
            [0x7f, b'E', b'L', b'F', ..] => of_elf::<elf::FileHeader64<Endianness>>(self),
            _ => of_other(self),
        };
        outline.map_err(|error| self.damaged(error))
    }
}

impl Outline {
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    fn has_bytes_of(&self, names: &[&str]) -> bool {
        names.iter().filter_map(|name| self.section(name)).any(|section| section.stored.is_some() && section.size > 0)
    }

    pub fn has_dwarf(&self) -> bool {
        self.has_bytes_of(&[".debug_info", ".zdebug_info", "__debug_info", "__zdebug_info"])
    }

    /// Whether an ELF file has more symbols than those that it exports.
    pub fn has_symtab(&self) -> bool {
        self.has_bytes_of(&[".symtab"])
    }

    /// Whether this is a debug file, which has lost its code and the binary's offsets.
    pub fn is_detached(&self) -> bool {
        self.sections.iter().any(|section| section.is_code && section.stored.is_none())
    }
}

fn name_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME_BYTES)]).into_owned()
}

fn range_of((start, len): (u64, u64)) -> Range<u64> {
    start..start.saturating_add(len)
}

/// Not through `object::File`, which reads the symbol tables at once.
fn of_elf<Elf: FileHeader<Endian = Endianness>>(file: &OpenFile) -> object::Result<Outline> {
    let data = &file.for_object();
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let table = header.section_headers(endian, data)?;
    let names = match table.is_empty() {
        true => None,
        false => table.get(header.shstrndx(endian, data)? as usize),
    };
    let names = names.map(|names| names.data(endian, data)).transpose()?.unwrap_or_default();
    let sections = table.iter().map(|section| {
        let (flags, name) =
            (section.sh_flags(endian), names.get(section.sh_name(endian) as usize..).unwrap_or_default());
        Section {
            name: name_of(name[..name.len().min(MAX_NAME_BYTES)].text_at(0).unwrap_or_default()),
            address: section.sh_addr(endian).into(),
            size: section.sh_size(endian).into(),
            stored: section.file_range(endian).map(range_of),
            is_code: flags.contains(elf::SHF_EXECINSTR),
            is_writable: flags.contains(elf::SHF_WRITE),
            is_compressed: flags.contains(elf::SHF_COMPRESSED),
            link: section.sh_link(endian),
        }
    });
    let loads = header.program_headers(endian, data)?.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
    let segments = loads.map(|segment| LoadSegment {
        offset: segment.p_offset(endian).into(),
        address: segment.p_vaddr(endian).into(),
        file_size: segment.p_filesz(endian).into(),
        memory_size: segment.p_memsz(endian).into(),
        align: segment.p_align(endian).into(),
        executable: segment.p_flags(endian).contains(elf::PF_X),
    });
    Ok(Outline {
        architecture: match header.e_machine(endian) {
            elf::EM_X86_64 => Architecture::X86_64,
            elf::EM_AARCH64 => Architecture::Aarch64,
            elf::EM_386 => Architecture::I386,
            elf::EM_ARM => Architecture::Arm,
            _ => Architecture::Unknown,
        },
        big_endian: header.is_big_endian(),
        wide: header.is_class_64(),
        kind: match header.e_type(endian) {
            elf::ET_EXEC => ImageKind::Fixed,
            elf::ET_REL => ImageKind::Unlinked,
            _ => ImageKind::Movable,
        },
        sections: sections.collect(),
        segments: segments.collect(),
    })
}

fn of_other(file: &OpenFile) -> object::Result<Outline> {
    let data = &file.for_object();
    let object = object::File::parse(data)?;
    let sections = object.sections().map(|section| Section {
        name: name_of(section.name_bytes().unwrap_or_default()),
        address: section.address(),
        size: section.size(),
        stored: section.file_range().map(range_of),
        is_code: section.kind() == SectionKind::Text,
        is_writable: section.kind() == SectionKind::Data,
        is_compressed: false,
        link: 0,
    });
    Ok(Outline {
        architecture: object.architecture(),
        big_endian: !object.is_little_endian(),
        wide: object.is_64(),
        kind: ImageKind::Movable,
        sections: sections.collect(),
        segments: Vec::new(),
    })
}
