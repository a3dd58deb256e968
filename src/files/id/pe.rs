//! Finds a PE image's ids: its time stamp and size, and the record that names its PDB.
//!
//! A Windows host that records without a symbolizer needs them from its own memory, and such a build does not have
//! `object`. So this reads those few fields itself. All else in an image is read through `object`.

use crate::util::fields::Fields;
use std::ops::Range;

const PE32: u16 = 0x10b;
const PE32_PLUS: u16 = 0x20b;
const DEBUG_DIRECTORY: usize = 6;
const DEBUG_ENTRY_LEN: usize = 28;
const DEBUG_TYPE_CODEVIEW: u32 = 2;
/// Linkers write about five entries.
const MAX_DEBUG_ENTRIES: usize = 64;
/// Room for the longest Windows path, in UTF-8.
const MAX_CODEVIEW_LEN: usize = 1 << 17;
pub(crate) const SECTION_HEADER_LEN: usize = 40;

pub(crate) struct Headers<'a> {
    /// The time stamp and `SizeOfImage`, under which symbol stores file the image.
    pub key: (u32, u32),
    pub section_headers: &'a [u8],
    directories: &'a [u8],
}

/// What ties an image to its PDB.
pub(crate) struct CodeView {
    pub build_id: String,
    /// As the linker recorded it. MinGW leaves it empty.
    pub pdb_path: Vec<u8>,
}

impl<'a> Headers<'a> {
    /// `start` is the start of the image.
    pub fn parse(start: &'a [u8]) -> Option<Self> {
        start.strip_prefix(b"MZ")?;
        let coff = start.get(start.u32_at(0x3c)? as usize..)?.strip_prefix(b"PE\0\0")?;
        let optional = coff.bytes_at(20, coff.u16_at(16)?.into())?;
        let directories = match optional.u16_at(0)? {
            PE32 => 96,
            PE32_PLUS => 112,
            _ => return None,
        };
        let count = optional.u32_at(directories - 4)?.min(16) as usize;
        Some(Self {
            key: (coff.u32_at(4)?, optional.u32_at(56)?),
            section_headers: coff.bytes_at(20 + optional.len(), usize::from(coff.u16_at(2)?) * SECTION_HEADER_LEN)?,
            directories: optional.bytes_at(directories, count * 8)?,
        })
    }

    /// The RVAs of a data directory; none if the image does not have it.
    fn directory(&self, index: usize) -> Range<u32> {
        let field = |at| self.directories.u32_at(index * 8 + at).unwrap_or(0);
        field(0)..field(0).saturating_add(field(4))
    }

    /// `read` gives a number of bytes from an RVA on.
    pub fn code_view<B: AsRef<[u8]>>(&self, read: impl Fn(u32, usize) -> Option<B>) -> Option<CodeView> {
        let directory = self.directory(DEBUG_DIRECTORY);
        let entries = read(directory.start, directory.len().min(MAX_DEBUG_ENTRIES * DEBUG_ENTRY_LEN))?;
        let entries = entries.as_ref().chunks_exact(DEBUG_ENTRY_LEN);
        entries.filter(|entry| entry.u32_at(12) == Some(DEBUG_TYPE_CODEVIEW)).find_map(|entry| {
            let record = read(entry.u32_at(20)?, (entry.u32_at(16)? as usize).min(MAX_CODEVIEW_LEN))?;
            let record = record.as_ref().strip_prefix(b"RSDS")?;
            Some(CodeView { build_id: build_id(record, record.u32_at(16)?)?, pdb_path: record.text_at(20)?.to_vec() })
        })
    }
}

/// A GUID and an age as a symbol store writes them: the GUID's first three fields are little-endian numbers.
pub(crate) fn build_id(guid: &[u8], age: u32) -> Option<String> {
    let (a, b, c, d) = (guid.u32_at(0)?, guid.u16_at(4)?, guid.u16_at(6)?, guid.u64_at(8)?.swap_bytes());
    Some(format!("{a:08X}{b:04X}{c:04X}{d:016X}{age:X}"))
}
