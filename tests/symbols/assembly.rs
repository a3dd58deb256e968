//! Code that no compiler described: assembly that is not typed as a function, stubs, and glibc's aliases.

use crate::ask::{Found, ask, chain_text};
use crate::support::run;
use object::{Object, ObjectSection, ObjectSymbol};
use pprof_deck::{Mapping, NativeSymbolizer};
use std::path::Path;
use std::process::Command;

/// Runs `script` in a folder with these files, and returns the folder.
fn build(files: &[(&str, &str)], script: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    run(Command::new("sh").args(["-ec", script]).current_dir(&folder));
    folder
}

/// The frames that `binary` gives some bytes past each of the symbols or sections of `original`.
fn frames(original: &Path, binary: &Path, places: &[(&str, u64)]) -> Vec<Vec<Found>> {
    let bytes = std::fs::read(original).unwrap();
    let object = object::File::parse(&*bytes).unwrap();
    let address = |name: &str| {
        let symbol = object.symbols().chain(object.dynamic_symbols()).find(|symbol| symbol.name() == Ok(name));
        symbol.map_or_else(|| object.section_by_name(name).expect(name).address(), |symbol| symbol.address())
    };
    let addresses: Vec<u64> = places.iter().map(|&(name, past)| address(name) + past).collect();
    let start = object.relative_address_base();
    let range = if object.format() == object::BinaryFormat::Elf { 0..u64::MAX } else { start..start + (1 << 20) };
    ask(&NativeSymbolizer::new(), &Mapping::new(range, 0, binary), &addresses).0
}

fn texts(original: &Path, binary: &Path, places: &[(&str, u64)]) -> Vec<String> {
    frames(original, binary, places).iter().map(|chain| chain_text(chain)).collect()
}

const PLACES: [(&str, u64); 5] = [("typed", 0), ("inner", 1), ("untyped", 0), ("untyped", 3), ("hidden", 1)];

#[test]
#[ignore = "needs gcc and binutils"]
fn untyped_elf_code_has_its_own_name_and_no_other_codes() {
    let source = ".globl typed, untyped\n.type typed, @function\ntyped: nop\ninner: nop; ret\n.size typed, .-typed\n\
                  untyped: nop; nop; nop; ret\nhidden: .cfi_startproc; nop; ret; .cfi_endproc\n";
    let folder = build(&[("a.s", source)], "gcc -shared -nostdlib a.s -o a.so; strip a.so -o stripped.so");
    let (whole, stripped) = (folder.path().join("a.so"), folder.path().join("stripped.so"));
    assert_eq!(texts(&whole, &whole, &PLACES), ["typed", "typed", "untyped", "untyped", "hidden"]);
    assert_eq!(texts(&whole, &stripped, &PLACES), ["typed", "typed", "untyped", "untyped", "?"]);
}

#[test]
#[ignore = "needs MinGW, clang and lld"]
fn untyped_windows_code_has_its_own_name_and_no_other_codes() {
    let first = ".globl typed\n.def typed; .scl 2; .type 32; .endef\n.seh_proc typed\n\
                 typed: push %rbx\n.seh_pushreg %rbx\n.seh_endprologue\ninner: pop %rbx; ret\n.seh_endproc\n";
    // No `nop` in `untyped`: where only public symbols are known, that counts as the padding after a function.
    let folder = build(
        &[("a.s", first), ("b.s", ".globl untyped\nuntyped: clc; clc; clc; ret\n"), ("c.s", "hidden: nop; ret\n")],
        "x86_64-w64-mingw32-gcc -shared -nostdlib -e 0 a.s b.s c.s -o a.dll
         x86_64-w64-mingw32-strip -N hidden a.dll -o less.dll
         clang-19 --target=x86_64-pc-windows-msvc -c a.s b.s c.s
         lld-link-19 /dll /noentry /debug:dwarf /out:listed.dll a.o b.o c.o
         lld-link-19 /dll /noentry /debug /out:public.dll a.o b.o c.o",
    );
    for (original, binary, last) in [("a", "a", "hidden"), ("a", "less", "?"), ("listed", "public", "?")] {
        let [original, binary] = [original, binary].map(|name| folder.path().join(format!("{name}.dll")));
        assert_eq!(texts(&original, &binary, &PLACES), ["typed", "typed", "untyped", "untyped", last], "{binary:?}");
    }
}

/// In x86's decoration. `first` has lines but no procedure record, and a static function comes after it.
const PUBLICS: &str = r#"
    .cv_file 1 "a.s"
    .cv_func_id 0
    .globl _first, _last
_first: .cv_loc 0 1 7
    ret
.Lend: .p2align 4, 0xcc
_static: clc; ret
_last: ret
    .section .debug$S,"dr"
    .long 4
    .cv_linetable 0, _first, .Lend
    .cv_filechecksums
    .cv_stringtable
"#;

#[test]
#[ignore = "needs clang and lld"]
fn public_symbol_names_only_its_own_code_and_shows_that_a_procedure_is_folded() {
    let files = [
        ("a.s", PUBLICS),
        ("b.c", r#"asm("_next_file: clc; ret"); int described(void) { return 1; }"#),
        ("c.c", "int twin(void) { return 1; }"),
    ];
    let folder = build(
        &files,
        "cc='clang-19 --target=i686-pc-windows-msvc -O2 -ffunction-sections -fno-addrsig -c'
         $cc a.s c.c; $cc -g -gcodeview b.c
         link='lld-link-19 /dll /noentry /nodefaultlib /safeseh:no /opt:noref,icf a.o b.o c.o'
         $link /debug:dwarf /out:listed.dll; $link /debug /out:public.dll",
    );
    let places = ["_first", "_static", "_last", "_next_file", "_described"].map(|symbol| (symbol, 0));
    let found = frames(&folder.path().join("listed.dll"), &folder.path().join("public.dll"), &places);
    let texts = found.iter().map(|chain| chain_text(chain));
    assert_eq!(texts.collect::<Vec<_>>(), ["first a.s:7", "?", "last", "?", "described b.c:1"]);
    assert!(found[4][0].folded);
}

#[test]
#[ignore = "needs gcc, lld and a compiler for arm64"]
fn stub_of_an_ifunc_has_the_ifuncs_name() {
    let source = "static void fast(void) {}\nstatic void *a(void) { return fast; }\nstatic void *b(void) { return fast; }\n\
                  static void first(void) __attribute__((ifunc(\"a\")));\n\
                  static void second(void) __attribute__((ifunc(\"b\")));\nvoid _start(void) { first(); second(); }\n";
    for (compiler, section, stubs) in [
        ("gcc -static", ".plt", [0, 8]),
        ("gcc -shared", ".plt", [16, 32]),
        ("clang-19 -fuse-ld=lld -static", ".iplt", [0, 16]),
        ("aarch64-linux-gnu-gcc -static", ".plt", [0, 16]),
    ] {
        let folder = build(&[("a.c", source)], &format!("{compiler} -nostdlib a.c -o app"));
        let app = folder.path().join("app");
        let mut names = texts(&app, &app, &stubs.map(|at| (section, at + 4)));
        names.sort();
        assert_eq!(names, ["first@plt", "second@plt"], "{compiler}");
    }
}

#[test]
#[ignore = "needs gcc and glibc's debug file"]
fn glibcs_functions_have_their_public_names() {
    let libc = run(Command::new("gcc").arg("-print-file-name=libc.so.6"));
    let (libc, public) = (Path::new(libc.trim()), ["malloc", "free", "calloc", "read", "fwrite", "pthread_mutex_lock"]);
    let chains = frames(libc, libc, &public.map(|name| (name, 1)));
    let outermost: Vec<_> = chains.iter().map(|chain| chain.last().unwrap()).collect();
    assert_eq!(outermost.iter().map(|frame| &*frame.name).collect::<Vec<_>>(), public);
    assert!(outermost[0].system_name == "__GI___libc_malloc" && outermost[0].line > 0, "{:?}", outermost[0]);

    let places: Vec<_> = (0..4000).step_by(5).map(|past| ("malloc", past)).collect();
    let all = frames(libc, libc, &places).concat();
    assert_eq!(all.iter().find(|frame| frame.name.starts_with("__GI_") || frame.name == "__libc_free"), None);
}
