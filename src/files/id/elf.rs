//! Finds an ELF image's GNU build id.
//!
//! A host that records without any symbolizer backend still needs it, and it may have to come from the process's
//! memory, so this reads the few headers itself.

const PT_NOTE: u64 = 4;
const NT_GNU_BUILD_ID: u64 = 3;
/// Real images have about a dozen program headers, and a few hundred bytes of notes.
const MAX_READ: u64 = 1 << 16;

/// The build id in hex. `read` fills a buffer from an offset in the image.
pub(crate) fn build_id(read: impl Fn(&mut [u8], u64) -> Option<()>) -> Option<String> {
    let bytes = |at: u64, len: u64| {
        let mut buffer = vec![0; len.min(MAX_READ) as usize];
        read(&mut buffer, at).map(|()| buffer)
    };
    let header = bytes(0, 64).filter(|header| header.starts_with(b"\x7fELF"))?;
    let (wide, big_endian) = (header[4] == 2, header[5] == 2);
    let number = |data: &[u8], at, len| number(data, at, len, big_endian);
    let word = |data: &[u8], at32, at64| if wide { number(data, at64, 8) } else { number(data, at32, 4) };

    let (entry_size, count) = if wide { (56, number(&header, 56, 2)?) } else { (32, number(&header, 44, 2)?) };
    let table = bytes(word(&header, 28, 32)?, count * entry_size)?;
    table.chunks_exact(entry_size as usize).filter(|entry| number(entry, 0, 4) == Some(PT_NOTE)).find_map(|entry| {
        let notes = bytes(word(entry, 4, 8)?, word(entry, 16, 32)?)?;
        id_in_notes(&notes, big_endian, if word(entry, 28, 48)? == 8 { 8 } else { 4 })
    })
}

/// The build id among a list of notes, in hex.
pub(crate) fn id_in_notes(mut notes: &[u8], big_endian: bool, align: usize) -> Option<String> {
    loop {
        let size = |at| number(notes, at, 4, big_endian).filter(|&size| size < MAX_READ).map(|size| size as usize);
        let (name_end, id_len) = (12 + size(0)?, size(4)?);
        let id_start = name_end.next_multiple_of(align);
        if number(notes, 8, 4, big_endian)? == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return Some(crate::util::text::hex(notes.get(id_start..id_start + id_len)?));
        }
        notes = notes.get((id_start + id_len).next_multiple_of(align)..)?;
    }
}

/// The number of `len` bytes at `at`.
pub(crate) fn number(data: &[u8], at: usize, len: usize, big_endian: bool) -> Option<u64> {
    let (field, shift_in) = (data.get(at..at + len)?.iter(), |sum: u64, &byte: &u8| sum << 8 | u64::from(byte));
    Some(if big_endian { field.fold(0, shift_in) } else { field.rev().fold(0, shift_in) })
}

/// The build id of an ELF file.
pub(crate) fn build_id_of_file(file: &std::fs::File) -> Option<String> {
    build_id(|buffer, at| crate::files::open::read_at(file, buffer, at))
}

/// False only if the file can be read, and starts otherwise.
pub(crate) fn may_be_elf(file: &std::fs::File) -> bool {
    let mut magic = [0; 4];
    crate::files::open::read_at(file, &mut magic, 0).is_none() || magic == *b"\x7fELF"
}
