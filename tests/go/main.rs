//! Go binaries: the function table, and the deck against what the Go runtime says of the same stacks.
#![cfg(feature = "native")]

#[cfg(target_os = "linux")]
mod pgo;
#[cfg(target_os = "linux")]
mod program;
#[cfg(target_os = "linux")]
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod tiny;

/// Overwrites the magic number of Go's function table, so that only DWARF and the symbol table are left.
fn spoil_function_table(binary: &mut [u8]) {
    let header = |bytes: &[u8]| matches!(bytes, [0xf1, 0xff, 0xff, 0xff, 0, 0, 1 | 2 | 4, 4 | 8]);
    let at = binary.windows(8).position(header).unwrap();
    binary[at..at + 4].fill(0);
}
