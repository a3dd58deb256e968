//! A PE image around some DWARF, or with the name of its PDB.

use super::{Format, Section};
use crate::binary::TextSection;
use object::pe;
use object::write::pe::{NtHeaders, Writer};

/// After the headers and `.rdata`. Its offset in the file is much lower.
const TEXT_RVA: u32 = 0x2000;
pub const AGE: u32 = 3;
const DEBUG_ENTRY_LEN: u32 = 28;
const DEBUG_TYPE_CODEVIEW: u32 = 2;

fn image_base(format: &Format) -> u64 {
    if format.is_32_bit { 0x1000_0000 } else { 0x1_8000_0000 }
}

pub fn text_address(format: &Format) -> u64 {
    image_base(format) + u64::from(TEXT_RVA)
}

/// The file, where its code is, and its build id.
pub fn file(
    text_len: u64,
    debug: Vec<Section>,
    (guid, pdb_path): ([u8; 16], &str),
    format: &Format,
) -> (Vec<u8>, TextSection, String) {
    let code_view = [b"RSDS", &guid[..], &AGE.to_le_bytes(), pdb_path.as_bytes(), &[0]].concat();
    let mut bytes = Vec::new();
    let mut writer = Writer::new(!format.is_32_bit, 0x1000, 0x200, &mut bytes);
    writer.reserve_dos_header();
    writer.reserve_nt_headers(16);
    writer.reserve_section_headers(2 + debug.len() as u16);
    let rdata = writer.reserve_rdata_section(DEBUG_ENTRY_LEN + code_view.len() as u32);
    writer.set_data_directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG, rdata.virtual_address, DEBUG_ENTRY_LEN);
    let [record_rva, record_offset] = [rdata.virtual_address, rdata.file_offset].map(|at| at + DEBUG_ENTRY_LEN);
    let entry = [0, 0, 0, DEBUG_TYPE_CODEVIEW, code_view.len() as u32, record_rva, record_offset];
    let text = writer.reserve_text_section(text_len as u32);
    assert_eq!(text.virtual_address, TEXT_RVA);
    let mut contents = vec![
        (rdata.file_offset, entry.into_iter().flat_map(u32::to_le_bytes).chain(code_view).collect()),
        (text.file_offset, vec![0x90; text_len as usize]),
    ];
    // A name of over 8 bytes is in the string table, which starts with its own length.
    let mut strings = vec![0; 4];
    for Section { name, bytes } in debug {
        let short_name = format!("/{:\0<7}", strings.len()).into_bytes().try_into().unwrap();
        strings.extend(name.bytes().chain([0]));
        let (flags, len) = (pe::IMAGE_SCN_CNT_INITIALIZED_DATA | pe::IMAGE_SCN_MEM_READ, bytes.len() as u32);
        contents.push((writer.reserve_section(short_name, flags, len, len).file_offset, bytes));
    }

    writer.write_empty_dos_header().unwrap();
    writer.write_nt_headers(headers(format));
    writer.write_section_headers();
    contents.iter().for_each(|(offset, bytes)| writer.write_section(*offset, bytes));
    let (symbol_table_field, image_len) = (writer.nt_headers_offset() as usize + 12, writer.virtual_len());
    // `object` writes no symbol table into an image. The strings follow an empty one.
    let (table_offset, strings_len) = (bytes.len() as u32, strings.len() as u32);
    bytes[symbol_table_field..][..4].copy_from_slice(&table_offset.to_le_bytes());
    bytes.extend(strings_len.to_le_bytes().iter().chain(&strings[4..]));

    let mapped = image_base(format)..image_base(format) + u64::from(image_len);
    let build_id = format!("{}{AGE:X}", format!("{:02X}", guid[0]).repeat(guid.len()));
    (bytes, TextSection { address: text_address(format), mapped, file_offset: 0 }, build_id)
}

/// The section headers of an image that has no DWARF: those of `.rdata` and `.text`.
pub fn section_headers(image: &[u8]) -> &[u8] {
    let start = image.windows(8).position(|name| name == b".rdata\0\0").unwrap();
    &image[start..][..2 * size_of::<pe::ImageSectionHeader>()]
}

fn headers(format: &Format) -> NtHeaders {
    NtHeaders {
        machine: if format.is_32_bit { pe::IMAGE_FILE_MACHINE_I386 } else { pe::IMAGE_FILE_MACHINE_AMD64 },
        time_date_stamp: 0,
        characteristics: pe::IMAGE_FILE_EXECUTABLE_IMAGE | pe::IMAGE_FILE_DLL,
        major_linker_version: 14,
        minor_linker_version: 0,
        address_of_entry_point: 0,
        image_base: image_base(format),
        major_operating_system_version: 6,
        minor_operating_system_version: 0,
        major_image_version: 0,
        minor_image_version: 0,
        major_subsystem_version: 6,
        minor_subsystem_version: 0,
        subsystem: pe::IMAGE_SUBSYSTEM_WINDOWS_CUI,
        dll_characteristics: pe::IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE,
        size_of_stack_reserve: 0,
        size_of_stack_commit: 0,
        size_of_heap_reserve: 0,
        size_of_heap_commit: 0,
    }
}
