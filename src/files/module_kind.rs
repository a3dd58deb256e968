//! What a mapping's path says of the code in it. Every list of special paths is here.

use crate::util::text::file_name;

/// perf's path for the Linux kernel. The name of the symbol at the mapping's start may follow it.
pub(crate) const KERNEL_PATH: &str = "[kernel.kallsyms]";
pub(crate) const VDSO_PATH: &str = "[vdso]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModuleKind<'a> {
    /// A program or a library.
    Binary,
    /// An empty path: anonymous memory in a process's map, or a module that a stored profile says nothing of.
    Unnamed,
    /// A word that stands for a path that is not known, such as `[unknown]`.
    Unknown,
    /// Memory without a file, where code is a JIT's.
    Anonymous,
    /// Anonymous too. Besides JITs, programs that copy their own code to huge pages run from there.
    HugePages,
    /// A file that exists only in memory: a library that was loaded from there if it has a build id, or else a JIT's.
    MemoryFile,
    /// A file that perf's tools show in place of a JIT's memory: a perf map, a jitdump, or `jitted-PID-N.so`.
    JitFile,
    /// The library that the kernel gives each process.
    Vdso,
    /// Other code of the kernel's that runs in user mode, such as `[vsyscall]` or the vDSO of another word size.
    KernelPage,
    /// The Linux kernel as kallsyms lists it. `base` is the symbol at the mapping's start, or empty.
    Kernel { base: &'a str },
    /// A Linux module, as `[name]` or as its `.ko` file. kallsyms writes each `-` of the name as `_`.
    KernelModule { name: &'a str, is_file: bool },
    /// `vmlinux`, the Windows kernel, or a Windows driver.
    KernelBinary,
    /// One BPF program or trampoline. perf gives each a mapping, whose path is the symbol.
    KernelGenerated,
}

impl<'a> ModuleKind<'a> {
    pub fn of(path: &'a str) -> Self {
        let path = without_deleted(path);
        if let Some(base) = path.strip_prefix(KERNEL_PATH) {
            return Self::Kernel { base };
        }
        if let Some(word) = path.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            return Self::of_word(word);
        }
        match path {
            "" => Self::Unnamed,
            // The kernel reports these to perf where it could not get the path.
            "//toolong" | "//enomem" => Self::Unknown,
            "//anon" | "/dev/zero" => Self::Anonymous,
            "/anon_hugepage" => Self::HugePages,
            // System V shared memory, with its key.
            _ if path.strip_prefix("/SYSV").is_some_and(|key| is_hex(key, 8)) => Self::Anonymous,
            // .NET maps its code from these, so as to have a writable view elsewhere.
            _ if path.starts_with("/memfd:") || path.starts_with("/dev/shm/shm-dotnet") => Self::MemoryFile,
            _ if is_generated_symbol(path) => Self::KernelGenerated,
            _ => Self::of_file(file_name(path)),
        }
    }

    /// As [`of`](Self::of), for a path that need not be UTF-8.
    pub fn of_bytes(path: &'a [u8]) -> Self {
        match std::str::from_utf8(path) {
            Ok(path) => Self::of(path),
            Err(_) => match ModuleKind::of(&String::from_utf8_lossy(path)) {
                ModuleKind::Anonymous => Self::Anonymous,
                ModuleKind::MemoryFile => Self::MemoryFile,
                ModuleKind::JitFile => Self::JitFile,
                _ => Self::Binary,
            },
        }
    }

    /// From what is between the brackets.
    fn of_word(word: &'a str) -> Self {
        match word {
            "vdso" => Self::Vdso,
            "vdso32" | "vdsox32" | "vsyscall" | "vvar" | "vectors" | "sigpage" | "uprobes" => Self::KernelPage,
            "kernel.vmlinux" => Self::Kernel { base: "" },
            "heap" | "stack" | "jit" | "JIT" => Self::Anonymous,
            _ if word.starts_with("anon") || word.starts_with("stack:") => Self::Anonymous,
            _ if word != "unknown" && is_module_name(word) => Self::KernelModule { name: word, is_file: false },
            _ => Self::Unknown,
        }
    }

    fn of_file(name: &'a str) -> Self {
        let is_numbered = |(start, end): (&str, &str)| {
            let number = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
            number.is_some_and(|number| number.starts_with(|first: char| first.is_ascii_digit()))
        };
        let module = [".ko", ".ko.gz", ".ko.xz", ".ko.zst"].iter().find_map(|end| name.strip_suffix(end));
        let is_driver = name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("sys"));
        if let Some(name) = module.filter(|name| is_module_name(name)) {
            Self::KernelModule { name, is_file: true }
        } else if is_driver || name == "vmlinux" || name.eq_ignore_ascii_case("ntoskrnl.exe") {
            Self::KernelBinary
        } else if [("perf-", ".map"), ("jit-", ".dump"), ("jitted-", ".so")].into_iter().any(is_numbered) {
            Self::JitFile
        } else {
            Self::Binary
        }
    }

    /// Whether the path is one that a file may be found at, or named for.
    pub fn is_file(self) -> bool {
        match self {
            Self::Binary | Self::MemoryFile | Self::JitFile | Self::KernelBinary => true,
            Self::KernelModule { is_file, .. } => is_file,
            _ => false,
        }
    }

    /// Whether the memory has no file behind it.
    pub fn is_anonymous(self) -> bool {
        matches!(self, Self::Unnamed | Self::Anonymous | Self::HugePages)
    }

    /// Whether the code runs in kernel mode.
    pub fn is_kernel(self) -> bool {
        matches!(self, Self::Kernel { .. } | Self::KernelModule { .. } | Self::KernelBinary | Self::KernelGenerated)
    }

    /// Whether the code is a JIT's. Memory that has a build id holds a library or a copy of one.
    pub fn is_jit(self, has_build_id: bool) -> bool {
        self == Self::JitFile || !has_build_id && matches!(self, Self::Anonymous | Self::HugePages | Self::MemoryFile)
    }
}

/// Linux appends this to the path of a file that has been deleted or replaced.
pub(crate) fn without_deleted(path: &str) -> &str {
    path.strip_suffix(" (deleted)").unwrap_or(path)
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_module_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn is_generated_symbol(path: &str) -> bool {
    let has_tag = |rest: &str| rest.split('_').next().is_some_and(|tag| is_hex(tag, 16));
    let generated = path.strip_prefix("bpf_prog_").is_some_and(has_tag)
        || ["bpf_trampoline_", "bpf_dispatcher_", "bpf__"].iter().any(|start| path.starts_with(start))
        || ["ftrace_trampoline", "kprobe_insn_page", "kprobe_optinsn_page"].contains(&path);
    generated && !path.contains(['/', '\\'])
}

#[cfg(test)]
mod tests {
    use super::ModuleKind::{self, *};

    #[test]
    fn special_paths_are_told_from_files_that_resemble_them() {
        let table: [(ModuleKind<'_>, &[&str]); 14] = [
            (Binary, &["/anon_hugepages/app", "/SYSVx/a", "/dev/zeroconf", "/a/perf-tools.map", "/a.ko.d/b", "[a]/b"]),
            (Unnamed, &[""]),
            (Unknown, &["[unknown]", "//toolong", "[page size compat]"]),
            (Anonymous, &["//anon", "/dev/zero (deleted)", "/SYSV0000002a", "[anon:v8]", "[stack:7]", "[jit]"]),
            (HugePages, &["/anon_hugepage", "/anon_hugepage (deleted)"]),
            (MemoryFile, &["/memfd:doublemapper (deleted)", "/dev/shm/shm-dotnet-7"]),
            (JitFile, &["/tmp/perf-7.map", "jit-7.dump", "/a/jitted-7-12.so"]),
            (Vdso, &["[vdso]"]),
            (KernelPage, &["[vsyscall]", "[vdso32]"]),
            (Kernel { base: "_text" }, &["[kernel.kallsyms]_text"]),
            (KernelModule { name: "stackglue", is_file: false }, &["[stackglue]"]),
            (KernelModule { name: "snd-pcm", is_file: true }, &["/lib/modules/6.1/snd-pcm.ko.xz"]),
            (KernelBinary, &["/boot/vmlinux", r"C:\Windows\NTFS.SYS", r"\SystemRoot\ntoskrnl.exe"]),
            (KernelGenerated, &["bpf_prog_0123456789abcdef_run", "ftrace_trampoline"]),
        ];
        for (kind, paths) in table {
            paths.iter().for_each(|path| assert_eq!(ModuleKind::of(path), kind, "{path}"));
        }
    }
}
