//! What is known of a module's file before it is looked for.

use super::evidence::Evidence;
use super::held::HeldFile;
use super::module_kind::{ModuleKind, without_deleted};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The inside of a [`Mapping`](crate::Mapping).
#[derive(Clone, Debug, Default)]
pub(crate) struct Module {
    /// The run-time addresses.
    pub range: Range<u64>,
    pub file_offset: u64,
    pub path: PathBuf,
    /// Empty if unknown.
    pub build_id: String,
    pub pid: Option<u32>,
    /// The file, if it was opened when it was mapped.
    pub file: Option<Arc<HeldFile>>,
    /// Behind a pointer, since a JIT has very many mappings and no evidence.
    pub evidence: Option<Arc<Evidence>>,
}

impl Module {
    pub fn build_id(&self) -> Option<&str> {
        Some(&*self.build_id).filter(|id| !id.is_empty())
    }

    pub fn evidence(&self) -> &Evidence {
        static NONE: Evidence = Evidence::NONE;
        self.evidence.as_deref().unwrap_or(&NONE)
    }

    /// Whether it was seen in a running process of this machine.
    pub fn is_live(&self) -> bool {
        self.evidence().live_range.is_some()
    }

    pub fn kind(&self) -> ModuleKind<'_> {
        ModuleKind::of_bytes(self.path.as_os_str().as_encoded_bytes())
    }

    /// The path that its file had, without the ` (deleted)` that Linux may have appended.
    pub fn file_path(&self) -> &Path {
        self.path.to_str().map_or(&self.path, |path| Path::new(without_deleted(path)))
    }

    /// Whether the path is more than a word for some kind of memory.
    pub fn has_path(&self) -> bool {
        self.kind().is_file()
    }

    /// Whether there is nothing to look for a binary by.
    pub fn is_anonymous(&self) -> bool {
        self.build_id.is_empty() && self.file.is_none() && !self.has_path() && self.kind() != ModuleKind::Vdso
    }

    /// Whether it is memory that a JIT may have put code in.
    pub fn may_be_jit_memory(&self) -> bool {
        self.build_id.is_empty() && (self.kind().is_anonymous() || self.kind() == ModuleKind::MemoryFile)
    }

    /// `jemalloc_pprof` and pprof write such a mapping for addresses that they have already translated.
    pub fn has_link_time_addresses(&self) -> bool {
        self.range == (0..u64::MAX) && self.file_offset == 0
    }

    /// Some programs copy their code to anonymous huge pages at the same addresses. If this mapping is such a copy,
    /// gives the neighbour that is a part of the same file, and the file offset that this mapping stands for.
    pub fn moved_from<'a>(&self, before: Option<&'a Self>, after: Option<&'a Self>) -> Option<(&'a Self, u64)> {
        let is_huge = self.kind() == ModuleKind::HugePages;
        let is_file = |part: &&Self| part.has_path();
        let offset = |part: &'a Self| {
            let distance = i128::from(self.range.start) - i128::from(part.range.start);
            Some((part, u64::try_from(i128::from(part.file_offset) + distance).ok()?))
        };
        let before = before.filter(|part| part.range.end == self.range.start).filter(is_file).and_then(offset);
        let after = after.filter(|part| part.range.start == self.range.end).filter(is_file).and_then(offset);
        match (before, after) {
            _ if self.has_path() => None,
            // The part after it may be of the next segment, whose offsets are shifted by a few pages.
            (Some(before), Some(after)) if before.0.path == after.0.path => Some(before),
            // Any other anonymous code next to a file is a JIT's.
            _ => after.filter(|_| is_huge),
        }
    }

    /// The run-time address of the symbol that a kernel's path ends with. perf puts it where the offset would be.
    pub fn kernel_base(&self) -> u64 {
        if self.file_offset == 0 { self.range.start } else { self.file_offset }
    }
}
