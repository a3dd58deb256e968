//! Finds a library in an APK. Android maps those that are stored without compression straight from the zip file.

use crate::files::bytes::OpenFile;
use crate::files::search::Refusal;
use crate::util::fields::Fields;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

const END_RECORD: &[u8] = b"PK\x05\x06";
/// The end record, and the longest comment after it.
const MAX_END_BYTES: u64 = 22 + 0xffff;
const DIRECTORY_ENTRY: &[u8] = b"PK\x01\x02";
const DIRECTORY_ENTRY_LEN: usize = 46;
const LOCAL_HEADER_LEN: u64 = 30;
const STORED: u16 = 0;

pub(crate) fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["apk", "zip", "jar"].iter().any(|known| end.eq_ignore_ascii_case(known)))
}

/// The member that holds the byte at `offset`.
pub(super) fn member(archive: &OpenFile, offset: u64) -> Result<Arc<OpenFile>, Refusal> {
    let range = member_range(archive, offset).filter(|range| range.contains(&offset));
    let range = range.ok_or_else(|| format!("no uncompressed member of a zip file is at offset {offset:#x}"))?;
    archive.part(range).map_err(|error| error.to_string())
}

fn member_range(archive: &OpenFile, offset: u64) -> Option<Range<u64>> {
    let tail = archive.read(archive.len().saturating_sub(MAX_END_BYTES)..archive.len()).ok()?;
    let end = &tail[memchr::memmem::rfind(&tail, END_RECORD)?..];
    let (len, start) = (u64::from(end.u32_at(12)?), u64::from(end.u32_at(16)?));
    let directory = archive.read(start..start + len).ok()?;
    let mut rest = &directory[..];
    let entries = std::iter::from_fn(|| {
        let entry = Some(rest).filter(|rest| rest.starts_with(DIRECTORY_ENTRY))?;
        let texts = [28, 30, 32].into_iter().map(|at| entry.u16_at(at).map(usize::from)).sum::<Option<usize>>()?;
        rest = rest.get(DIRECTORY_ENTRY_LEN + texts..)?;
        Some((u64::from(entry.u32_at(42)?), entry.u16_at(10)?, u64::from(entry.u32_at(20)?)))
    });
    let (header, method, len) = entries.filter(|&(header, ..)| header <= offset).max()?;
    // The padding that aligns a library is only in its local header.
    let local = archive.read(header..header + LOCAL_HEADER_LEN).ok()?;
    let start = header + LOCAL_HEADER_LEN + u64::from(local.u16_at(26)?) + u64::from(local.u16_at(28)?);
    (method == STORED).then_some(start..start + len)
}
