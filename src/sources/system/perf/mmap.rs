//! The records that tell of a mapping.

use super::abi::{CpuMode, kind, misc};
use super::fields::FieldReader;
use super::records::RecordHead;
use crate::files::{Inode, ModuleKind};
use crate::{Error, Result};
use std::ops::Range;

/// Readable, writable or both, but not executable.
const DATA_PROTECTIONS: Range<u32> = 1..4;

/// An MMAP or MMAP2 record.
pub(super) struct MmapRecord<'a> {
    pub pid: u32,
    pub mode: CpuMode,
    pub range: Range<u64>,
    pub offset: u64,
    pub path: &'a [u8],
    pub is_code: bool,
    /// An MMAP2 record has one or the other.
    pub build_id: Option<&'a [u8]>,
    pub inode: Option<Inode>,
}

impl<'a> MmapRecord<'a> {
    pub fn read(head: RecordHead, mut body: FieldReader<'a>) -> Result<Self> {
        let (pid, _tid, start, len, offset) = (body.u32()?, body.u32()?, body.u64()?, body.u64()?, body.u64()?);
        let (mode, mut is_code) = (CpuMode::of(head.misc), head.misc & misc::MMAP_DATA == 0);
        let (mut build_id, mut inode) = (None, None);
        if head.kind == kind::MMAP2 {
            if head.misc & misc::MMAP_BUILD_ID != 0 {
                let len = usize::from(body.take(4, 1)?.rest[0]);
                if len > 20 {
                    return Err(Error::malformed("its build id is longer than 20 bytes"));
                }
                build_id = Some(&body.take(20, 1)?.rest[..len]).filter(|id| id.iter().any(|&byte| byte != 0));
            } else {
                let (device, number, generation) = ((body.u32()?, body.u32()?), body.u64()?, body.u64()?);
                inode = (number != 0).then_some(Inode { generation, ..Inode::from_parts(device, number) });
            }
            // `perf inject --jit` puts the file's mode here, which has other bits, and perhaps not that for code.
            let (protection, _flags) = (body.u32()?, body.u32()?);
            is_code &= mode == CpuMode::Kernel || !DATA_PROTECTIONS.contains(&protection);
        }
        Ok(Self {
            pid,
            mode,
            range: start..start.saturating_add(len),
            offset,
            path: body.text(),
            is_code,
            build_id,
            inode,
        })
    }

    pub fn kind(&self) -> ModuleKind<'a> {
        ModuleKind::of_bytes(self.path)
    }

    pub fn file_name(&self) -> &'a [u8] {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }
}
