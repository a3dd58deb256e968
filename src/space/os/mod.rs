//! Lists a live process's mappings.
//!
//! Each platform's `Process::mappings` returns the same `Arc` as last time for a mapping that has not changed.

#[cfg(target_os = "macos")]
#[path = "macos.rs"]
mod loader;
#[cfg(windows)]
#[path = "windows.rs"]
mod loader;

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux.rs")]
#[cfg_attr(any(windows, target_os = "macos"), path = "own_images.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "android", windows, target_os = "macos")), path = "unsupported.rs")]
mod platform;

pub(super) use platform::Process;
