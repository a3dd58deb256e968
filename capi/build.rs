//! Gives the shared library its name, which a program that links it records in the place of the library's path.
//!
//! The name has no version, since a program keeps working with every later library. It is also the name of the file
//! that cargo makes, so programs run from the build folder too.

fn main() {
    let target = |key| std::env::var(key).unwrap_or_default();
    if target("CARGO_CFG_TARGET_VENDOR") == "apple" {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libpprof_deck_capi.dylib");
    } else if target("CARGO_CFG_TARGET_FAMILY") == "unix" {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libpprof_deck_capi.so");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
