//! From perf's names for code to mappings.

use super::header::Header;
use crate::Mapping;
use crate::util::text::{hex, path_from_bytes};
use std::ops::Range;

const KERNEL: &[u8] = b"[kernel.kallsyms]";

/// An MMAP or MMAP2 record.
pub(super) struct Mmap<'a> {
    pub pid: u32,
    pub range: Range<u64>,
    pub offset: u64,
    pub path: &'a [u8],
    pub build_id: Option<&'a [u8]>,
}

impl Mmap<'_> {
    fn build_id(&self, header: &Header, path: &[u8]) -> String {
        let own = self.build_id.filter(|id| id.iter().any(|&byte| byte != 0));
        own.map(hex).or_else(|| header.build_ids.get(path).cloned()).unwrap_or_default()
    }

    pub fn in_process(&self, header: &Header) -> Mapping {
        let anonymous = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon", "[heap]", "[stack"];
        if self.path.is_empty() || anonymous.iter().any(|name| self.path.starts_with(name.as_bytes())) {
            // A profile stores no pid, so the path says where the names are. With this offset, parts of a region that
            // has grown are alike.
            let map = format!("/tmp/perf-{}.map", self.pid);
            return Mapping::new(self.range.clone(), self.range.start, map).with_pid(self.pid);
        }
        let build_id = self.build_id(header, self.path);
        // Another file may have the path by now, and only a build id would tell.
        let path = self.path.strip_suffix(b" (deleted)").filter(|_| !build_id.is_empty()).unwrap_or(self.path);
        // .NET runs its JIT's code from such a file.
        let may_be_jit =
            build_id.is_empty() && (path.starts_with(b"/memfd:") || path.starts_with(b"/dev/shm/shm-dotnet"));
        let mapping = Mapping::new(self.range.clone(), self.offset, path_from_bytes(path)).with_build_id(build_id);
        if may_be_jit { mapping.with_pid(self.pid) } else { mapping }
    }

    pub fn in_kernel(&self, header: &Header) -> Mapping {
        if self.path.starts_with(KERNEL) {
            // The offset is the address of the symbol that the name ends with.
            let start = if self.range.contains(&self.offset) { self.offset } else { self.range.start };
            let mapping = Mapping::new(start..self.range.end, 0, path_from_bytes(self.path));
            return mapping.with_build_id(self.build_id(header, KERNEL));
        }
        // kallsyms knows `/lib/modules/…/snd-pcm.ko.xz` as `[snd_pcm]`.
        let file = self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let path = match memchr::memmem::find(file, b".ko") {
            Some(end) => {
                path_from_bytes(format!("[{}]", crate::escape_bytes(&file[..end]).replace('-', "_")).as_bytes())
            }
            None => path_from_bytes(self.path),
        };
        Mapping::new(self.range.clone(), 0, path).with_build_id(self.build_id(header, self.path))
    }
}
