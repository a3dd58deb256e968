//! The DWARF reader on its worst days: deep entries and low limits.
#![cfg(target_os = "linux")]

use crate::llvm::load;
use crate::support::run;
use pprof_deck::{AddressSpace, NativeSymbolizer};
use std::process::Command;

/// One function, with `DEPTH` calls inlined in each other. Their origin is in `DEPTH` namespaces, and refers to itself.
const DEEP_UNIT: &str = r#"
    .text
    .globl _start
_start: nop
    ret
.Lend:
    .section .debug_abbrev,""
    .uleb128 1, 0x11, 1, 0x11, 0x01, 0x12, 0x01, 0, 0
    .uleb128 2, 0x2e, 1, 0x11, 0x01, 0x12, 0x01, 0x03, 0x08, 0, 0
    .uleb128 3, 0x1d, 1, 0x11, 0x01, 0x12, 0x01, 0x31, 0x13, 0, 0
    .uleb128 4, 0x39, 1, 0x03, 0x08, 0, 0
    .uleb128 5, 0x2e, 0, 0x03, 0x08, 0, 0
    .uleb128 6, 0x2e, 0, 0x03, 0x08, 0x47, 0x13, 0, 0
    .byte 0
    .section .debug_info,""
0:  .long 2f - 1f
1:  .short 4
    .long 0
    .byte 8, 1
    .quad _start, .Lend
    .byte 2
    .quad _start, .Lend
    .asciz "outer"
    .rept DEPTH
    .byte 3
    .quad _start, .Lend
    .long .Lcircle - 0b
    .endr
    .byte 3
    .quad _start, .Lend
    .long .Lnested - 0b
    .fill DEPTH + 2, 1, 0
    .rept DEPTH
    .byte 4, 'n', 0
    .endr
.Lnested: .byte 5, 'f', 0
.Lcircle: .byte 6, 'g', 0
    .long .Lcircle - 0b
    .fill DEPTH + 1, 1, 0
2:
"#;

#[test]
#[ignore = "needs gcc"]
fn deep_and_circular_entries_are_read_on_a_small_stack() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("deep.s"), DEEP_UNIT.replace("DEPTH", "70000")).unwrap();
    run(Command::new("gcc").args(["-nostdlib", "deep.s", "-o", "deep"]).current_dir(&folder));
    let loaded = load(&folder.path().join("deep"));
    let thread = std::thread::Builder::new().stack_size(if cfg!(debug_assertions) { 256 << 10 } else { 64 << 10 });
    let ask = move || loaded.ask(&NativeSymbolizer::new(), &[loaded.text.start]).0.remove(0);
    let chain = thread.spawn(ask).unwrap().join().unwrap();
    let names = [0, 1, chain.len() - 1].map(|depth| &*chain[depth].name);
    assert_eq!((chain.len(), names), (10_000, [&*format!("{}f", "n::".repeat(32)), "g", "outer"]));
}

#[test]
#[ignore = "needs libc6-dbg"]
fn compressed_sections_over_the_limit_give_the_same_frames_without_being_read_again() {
    let live = AddressSpace::current_process().unwrap().mappings();
    let loaded = load(live.iter().find(|mapping| mapping.path().ends_with("libc.so.6")).unwrap().path());
    // Its sections take about 8 MiB when decompressed.
    let (addresses, limited) = (loaded.spread(400), NativeSymbolizer::new().with_max_debug_memory(3 << 20));
    loaded.ask(&limited, &addresses.iter().copied().step_by(2).collect::<Vec<_>>());
    let ((chains, notes), (expected, _)) =
        (loaded.ask(&limited, &addresses), loaded.ask(&NativeSymbolizer::new(), &addresses));
    assert!(chains == expected && chains.iter().filter(|chain| chain.len() > 1).count() > 20);
    assert!(!notes.contains("read again"), "{notes}");
}
