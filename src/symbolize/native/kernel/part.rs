//! Tells the kernel's mappings from a process's.

use crate::files::{Module, ModuleKind};

/// What a mapping is, by its path.
pub(super) enum KernelPart {
    /// With the name of its base symbol, which may be empty.
    Image(String),
    /// As kallsyms names it in brackets.
    Module(String),
}

impl KernelPart {
    pub fn of(module: &Module) -> Option<Self> {
        match module.kind() {
            ModuleKind::Kernel { base } => Some(Self::Image(base.to_owned())),
            ModuleKind::KernelModule { name, .. } => Some(Self::Module(name.replace('-', "_"))),
            _ => None,
        }
    }
}

/// Whether kallsyms has this word in brackets for code that the kernel generates, and not for a module.
pub(super) fn is_generated_code(name: &str) -> bool {
    name == "bpf" || name.starts_with("__builtin__")
}
