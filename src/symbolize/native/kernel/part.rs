//! Tells the kernel's mappings from a process's.

use crate::files::Module;
use crate::util::text::{file_name, path_text};

/// What a mapping is, by its path.
pub(super) enum KernelPart {
    /// With the name of its base symbol, which may be empty.
    Image(String),
    /// As kallsyms names it in brackets.
    Module(String),
}

impl KernelPart {
    pub fn of(module: &Module) -> Option<Self> {
        const OF_PROCESSES: &[&str] =
            &["vdso", "vdso32", "vdsox32", "vsyscall", "vvar", "vectors", "sigpage", "uprobes", "heap", "stack"];
        const OF_NOBODY: &[&str] = &["anon", "anonymous", "unknown", "JIT"];
        let path = path_text(&module.path);
        if let Some(base) = path.strip_prefix("[kernel.kallsyms]") {
            return Some(Self::Image(base.to_owned()));
        }
        let name = match path.strip_prefix('[') {
            Some(rest) => {
                rest.strip_suffix(']').filter(|name| !OF_PROCESSES.contains(name) && !OF_NOBODY.contains(name))
            }
            None => [".ko", ".ko.gz", ".ko.xz", ".ko.zst"].iter().find_map(|end| file_name(&path).strip_suffix(end)),
        };
        let name = name?.replace('-', "_");
        let plain = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        plain.then_some(Self::Module(name))
    }
}

/// Whether kallsyms has this word in brackets for code that the kernel generates, and not for a module.
pub(super) fn is_pool(name: &str) -> bool {
    name == "bpf" || name.starts_with("__builtin__")
}
