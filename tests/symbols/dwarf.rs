//! The DWARF reader on its worst days: deep entries, rare forms and low limits.
#![cfg(target_os = "linux")]

use crate::ask::{Found, chain_text};
use crate::llvm::{load, reference};
use crate::support::run;
use pprof_deck::{AddressSpace, NativeSymbolizer};
use std::process::Command;

/// A folder with the file `program`.
fn assembled(source: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("unit.s"), source).unwrap();
    run(Command::new("gcc").args(["-nostdlib", "unit.s", "-o", "program"]).current_dir(&folder));
    folder
}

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
    let folder = assembled(&DEEP_UNIT.replace("DEPTH", "70000"));
    let loaded = load(&folder.path().join("program"));
    let thread = std::thread::Builder::new().stack_size(if cfg!(debug_assertions) { 256 << 10 } else { 64 << 10 });
    let ask = move || loaded.ask(&NativeSymbolizer::new(), &[loaded.text.start]).0.remove(0);
    let chain = thread.spawn(ask).unwrap().join().unwrap();
    let names = [0, 1, chain.len() - 1].map(|depth| &*chain[depth].name);
    assert_eq!((chain.len(), names), (10_000, [&*format!("{}f", "n::".repeat(32)), "g", "outer"]));
}

/// DWARF 5, of C++. `_start` has 8 bytes, and inlines `inner` at each even one. Its origin has another name. The code
/// after it has lines, but no entry. The unit ends in `NULLS` null entries, where two are due.
const RARE_UNIT: &str = r#"
    .text
    .globl _start
    .file 1 "a.c"
    .type _start, @function
_start: .loc 1 5
    .rept 8
    nop
    .endr
    .type thunk, @function
thunk: .loc 1 9
    ret
.Lend:
    .section .debug_abbrev,""
    .uleb128 1, 0x11, 1, 0x11, 0x01, 0x12, 0x01, 0x10, 0x17, 0x73, 0x17, 0x13, 0x0b, 0, 0
    .uleb128 2, 0x2e, 1, 0x11, 0x01, 0x12, 0x01, 0x31, 0x13, 0x6e, 0x08, 0, 0
    .uleb128 3, 0x1d, 0, 0x55, 0x17, 0x6e, 0x08, 0x58, 0x0b, 0x59, 0x0b, 0, 0
    .uleb128 4, 0x2e, 0, 0x6e, 0x08, 0, 0
    .uleb128 5, 0x11, 0, 0, 0
    .byte 0
    .section .debug_addr,""
    .long 4 + 4 * 8, 0x080005
.Laddresses: .quad _start, _start + 1, _start + 2, _start + 3
    .section .debug_rnglists,""
    .long 2f - 1f
1:  .long 0x080005, 0
.Llist:
    .byte 2, 0, 1           # startx_endx
    .byte 3, 2, 1           # startx_length
    .byte 1, 3              # base_addressx
    .byte 4, 1, 2, 4, 3, 4  # offset_pair, twice
    .byte 0
2:  .section .debug_line,""
.Llines:
    .section .debug_info,""
    .long 9, 0x08010005, 0  # An empty unit first, so that ours does not start at 0
    .byte 5
0:  .long 2f - 1f
1:  .long 0x08010005, 0
    .byte 1
    .quad _start, .Lend
    .long .Llines, .Laddresses
    .byte 4
.Lorigin: .byte 4
    .asciz "origin"
    .byte 2
    .quad _start, thunk
    .long .Lorigin - 0b
    .asciz "_start"
    .byte 3
    .long .Llist
    .asciz "inner"
    .byte 1, 2
    .fill NULLS, 1, 0
2:
"#;

#[test]
#[ignore = "needs gcc and llvm-symbolizer"]
fn unit_in_rare_forms_gives_its_frames_however_it_ends() {
    let texts = |chains: Vec<Vec<Found>>| Vec::from_iter(chains.iter().map(|chain| chain_text(chain)));
    let expected = [["inner a.c:5 <- _start a.c:2", "_start a.c:5"].repeat(4), vec!["thunk a.c:9"]].concat();
    for nulls in ["2", "0", "7"] {
        let folder = assembled(&RARE_UNIT.replace("NULLS", nulls));
        let program = folder.path().join("program");
        let (loaded, symbolizer) = (load(&program), NativeSymbolizer::new());
        let addresses = Vec::from_iter(loaded.text.clone());
        assert_eq!(texts(reference(&program, &addresses)), expected);
        assert_eq!(texts(loaded.ask(&NativeSymbolizer::new(), &addresses).0), expected, "{nulls} nulls");
        // After the thunk, the function is decoded by itself.
        loaded.ask(&symbolizer, &addresses[8..]);
        assert_eq!(texts(loaded.ask(&symbolizer, &addresses).0), expected, "{nulls} nulls, in a later batch");
    }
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
