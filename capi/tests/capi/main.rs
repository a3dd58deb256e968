//! The C API, called from Rust and from C.

#[cfg(target_os = "linux")]
mod c_program;
#[cfg(target_os = "linux")]
mod clr_calls;
#[cfg(target_os = "linux")]
mod clr_leaks;
#[cfg(target_os = "linux")]
mod dotnet;
#[cfg(target_os = "linux")]
mod from_c;
#[cfg(target_os = "linux")]
mod header;
#[cfg(target_os = "linux")]
mod leak_hunt;
#[cfg(all(target_os = "linux", feature = "native"))]
mod locator;
#[cfg(all(target_os = "linux", feature = "otlp"))]
mod scrub;
#[path = "../../../tests/support/mod.rs"]
mod support;
#[cfg(all(target_os = "linux", feature = "unwind"))]
mod system;
#[cfg(target_os = "linux")]
mod trace;
#[cfg(all(target_os = "linux", target_arch = "x86_64", feature = "unwind"))]
mod unwind;
