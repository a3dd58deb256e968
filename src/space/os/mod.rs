//! Lists a live process's mappings. Each platform has a `current_process` and an `other_process`.

#[cfg(any(target_os = "linux", target_os = "android"))]
mod elf_loader;
#[cfg(target_os = "macos")]
#[path = "macos.rs"]
mod loader;
#[cfg(windows)]
#[path = "windows.rs"]
mod loader;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod loader_memory;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod procfs;

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "own_linux.rs")]
#[cfg_attr(any(windows, target_os = "macos"), path = "own_images.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "android", windows, target_os = "macos")), path = "unsupported.rs")]
mod platform;

pub(super) use platform::{current_process, other_process};
