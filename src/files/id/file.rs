//! The format and the ids of an open file.

use super::{elf, macho, pdb, pe};
use crate::files::bytes::OpenFile;
use crate::files::section;
use crate::util::fields::Fields;
use object::read::macho::{FatArch, MachOFatFile};
use std::sync::Arc;

/// Java's class files have the magic number of a fat file, and then a version of 45 or more where this count is.
const MAX_SLICES: u8 = 32;
/// More than the headers of any real PE or Mach-O image.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// perf pads or cuts every id to 20 bytes.
const PERF_DIGITS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BinaryFormat {
    Elf,
    Pe,
    MachO,
}

impl BinaryFormat {
    pub fn of(file: &OpenFile) -> Option<Self> {
        match file.head() {
            [0x7f, b'E', b'L', b'F', ..] => Some(Self::Elf),
            [b'M', b'Z', ..] => Some(Self::Pe),
            head => (is_fat(head) || macho::MachHeaders::len(head).is_some()).then_some(Self::MachO),
        }
    }
}

fn is_fat(head: &[u8]) -> bool {
    matches!(*head, [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, 0..=MAX_SLICES, ..])
}

/// The images of a Mach-O file: itself, or one for each architecture of a fat one.
pub(crate) fn slices(file: &Arc<OpenFile>) -> Vec<Arc<OpenFile>> {
    fn fat<Arch: FatArch>(file: &OpenFile) -> Option<Vec<Arc<OpenFile>>> {
        let data = &file.for_object();
        let ranges = MachOFatFile::<Arch>::parse(data).ok()?.arches().iter().map(Arch::file_range);
        Some(ranges.filter_map(|(start, len)| file.part(start..start.checked_add(len)?).ok()).collect())
    }
    match is_fat(file.head()) {
        true => {
            fat::<object::macho::FatArch32>(file).or_else(|| fat::<object::macho::FatArch64>(file)).unwrap_or_default()
        }
        false => vec![file.clone()],
    }
}

/// The header and load commands of a thin Mach-O image, for [`macho::MachHeaders::parse`].
pub(crate) fn macho_headers(file: &OpenFile) -> Option<Vec<u8>> {
    file.read(0..(macho::MachHeaders::len(file.head())? as u64).min(MAX_HEADER_BYTES)).ok()
}

/// The start of a PE image up to the end of its section table, for [`pe::Headers::parse`].
pub(crate) fn pe_headers(file: &OpenFile) -> Option<Vec<u8>> {
    let whole = |len: u64| file.read(0..len.min(file.len())).ok().filter(|bytes| pe::Headers::parse(bytes).is_some());
    file.head().starts_with(b"MZ").then(|| whole(4096).or_else(|| whole(MAX_HEADER_BYTES)))?
}

/// What ties a PE image to its PDB.
pub(crate) fn code_view(file: &OpenFile) -> Option<pe::CodeView> {
    let bytes = pe_headers(file)?;
    let headers = pe::Headers::parse(&bytes)?;
    headers.code_view(|rva, len| {
        let at = headers.section_headers.chunks_exact(pe::SECTION_HEADER_LEN).find_map(|section| {
            let (start, stored_len, stored_at) = (section.u32_at(12)?, section.u32_at(16)?, section.u32_at(20)?);
            rva.checked_sub(start).filter(|&into| into < stored_len).map(|into| u64::from(stored_at) + u64::from(into))
        })?;
        file.read(at..at + len as u64).ok()
    })
}

/// A PE image's time stamp and size.
pub(crate) fn image_key(file: &OpenFile) -> Option<(u32, u32)> {
    Some(pe::Headers::parse(&pe_headers(file)?)?.key)
}

/// A file's build ids as a [`Mapping`](crate::Mapping) has them, in either case. A fat file has several.
pub(crate) fn build_ids(file: &Arc<OpenFile>) -> Vec<String> {
    match BinaryFormat::of(file) {
        Some(BinaryFormat::Elf) => elf_id(file).into_iter().collect(),
        Some(BinaryFormat::Pe) => code_view(file).map(|record| record.build_id).into_iter().collect(),
        Some(BinaryFormat::MachO) => slices(file)
            .iter()
            .filter_map(|slice| macho::MachHeaders::parse(&macho_headers(slice)?)?.build_id())
            .collect(),
        None => pdb::StreamDirectory::read(file).ok().and_then(|streams| streams.build_id(file)).into_iter().collect(),
    }
}

/// A debug file's note is sure to be found only by its section, and a binary's only by its segment.
fn elf_id(file: &OpenFile) -> Option<String> {
    elf::build_id(|buffer, at| file.read_into(at, buffer).ok()).or_else(|| {
        let outline = file.outline().ok()?;
        let notes = |name| section::read(file, &outline, name, 1 << 16).ok()?;
        [".note.gnu.build-id", ".notes"]
            .into_iter()
            .find_map(|name| elf::id_in_notes(&notes(name)?, outline.big_endian, 4))
    })
}

/// One spelling for all that mean the same id: lower case, and without the zeros that perf pads 8 or 16 bytes with.
pub(crate) fn canonical(id: &str) -> String {
    let is_padded = |&len: &usize| id.len() == PERF_DIGITS && id.as_bytes()[len..].iter().all(|&digit| digit == b'0');
    let len = [16, 32].into_iter().find(is_padded).unwrap_or(id.len());
    id.get(..len).unwrap_or(id).to_ascii_lowercase()
}

/// The error says how the ids differ.
pub(crate) fn check_build_id(ids: &[String], wanted: &str) -> Result<(), String> {
    let as_perf = |id: &str| id.bytes().chain([b'0'; PERF_DIGITS]).take(PERF_DIGITS).collect::<Vec<_>>();
    if ids.iter().any(|id| id.eq_ignore_ascii_case(wanted) || as_perf(id).eq_ignore_ascii_case(wanted.as_bytes())) {
        return Ok(());
    }
    let own = if ids.is_empty() { "(none)".to_owned() } else { ids.join(", ") };
    Err(format!("build id {own} is not the profile's {wanted}; add a debug dir that has the matching file"))
}

/// Whether two ids were made the same way, so that a difference means another build. Parca and OpenTelemetry put a hash
/// or Go's own id in the place of a GNU one, and only the length tells.
pub(crate) fn is_same_kind(own: &str, wanted: &str) -> bool {
    /// A GUID and an age of up to 7 digits.
    const PDB_DIGITS: std::ops::Range<usize> = 33..40;
    let lens = [own, wanted].map(|id| canonical(id).len());
    wanted.bytes().all(|digit| digit.is_ascii_hexdigit())
        && (lens[0] == lens[1] || lens.iter().all(|len| PDB_DIGITS.contains(len)))
}
