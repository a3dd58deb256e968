//! The library that Linux maps into each process. It is in no file, but ours is the same as every other process's.

use crate::files::bytes::OpenFile;
use crate::files::module::Module;
use crate::files::module_kind::ModuleKind;
use std::sync::Arc;

/// Whether a module without a build id is known to be this kernel's vDSO, for processes as wide as ours.
pub(crate) fn is_own(module: &Module) -> bool {
    let same_kernel = || module.is_live() || module.evidence().kernel_release.as_deref().is_some_and(is_running);
    let same_width = (module.range.end > 1 << 32) == cfg!(target_pointer_width = "64");
    module.kind() == ModuleKind::Vdso && (module.pid == Some(std::process::id()) || same_width && same_kernel())
}

/// Whether this host runs the kernel with this release.
pub(crate) fn is_running(release: &str) -> bool {
    std::fs::read_to_string("/proc/sys/kernel/osrelease").is_ok_and(|own| own.trim_end() == release)
}

#[cfg(any(target_os = "linux", target_os = "android"))]
pub(super) fn own_image() -> Option<Arc<OpenFile>> {
    #[cfg(target_pointer_width = "32")]
    use libc::Elf32_Ehdr as Header;
    #[cfg(target_pointer_width = "64")]
    use libc::Elf64_Ehdr as Header;

    // SAFETY: The kernel gives the address of the vDSO's header, or 0. It maps the whole image, which ends with its
    // section table, readable and for good.
    let bytes = unsafe {
        let start = libc::getauxval(libc::AT_SYSINFO_EHDR) as *const Header;
        let header = start.as_ref()?;
        let len = header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        std::slice::from_raw_parts(start.cast::<u8>(), len)
    };
    Some(OpenFile::from_bytes(bytes.to_vec(), crate::files::module_kind::VDSO_PATH))
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub(super) fn own_image() -> Option<Arc<OpenFile>> {
    None
}
