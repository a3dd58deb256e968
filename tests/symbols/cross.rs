//! Whole Windows and macOS binaries against llvm-symbolizer.

use crate::llvm::assert_agreement;
use crate::pe::oracle;
use crate::support::run;
use pprof_deck::NativeSymbolizer;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Freestanding C with loops, cold branches and calls inlined six deep, from several files.
fn program() -> String {
    let mut text = String::from("volatile int sink;\nvoid first(void) {}\n");
    for level in 0..7 {
        writeln!(text, "#line 1 \"level{level}.h\"").unwrap();
        for n in 0..10 {
            let call = |step: usize| match level {
                0 => format!("(sink ^ {step})"),
                _ => format!("f{}_{}(x + {step})", level - 1, (n * 3 + step) % 10),
            };
            let kind = if level == 6 { "" } else { "__attribute__((always_inline)) static inline " };
            let body = match (n + level) % 3 {
                0 => format!("if (__builtin_expect(x == {n}, 0))\n sink = {};\n return {} * 3;", call(1), call(2)),
                1 => format!("while (sink < x)\n x -= {};\n return x +\n {};", call(3), call(4)),
                _ => format!("sink = x;\n\n return {} - {n};", call(5)),
            };
            writeln!(text, "{kind}int f{level}_{n}(int x) {{\n {body}\n}}").unwrap();
        }
    }
    text + "int main(void) {\n return f6_0(sink);\n}\n"
}

/// Runs the commands in a folder with `a.c`, and compares the binary that they make.
fn compare(commands: &[&str], binary: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.c"), program()).unwrap();
    for words in commands.iter().map(|command| command.split(' ').collect::<Vec<_>>()) {
        run(Command::new(words[0]).args(&words[1..]).current_dir(&folder));
    }
    let binary = folder.path().join(binary);
    let inlined = match binary.with_extension("pdb").exists() {
        true => oracle::assert_agreement(&binary, 0.995),
        false => assert_agreement(&NativeSymbolizer::new(), &binary, &binary),
    };
    assert!(inlined > 1000, "{commands:?}");
}

#[test]
#[ignore = "needs clang, lld and llvm-symbolizer"]
fn pdbs_from_clang_agree_with_llvm_symbolizer() {
    for arch in ["x86_64", "i686", "aarch64"] {
        let compile =
            format!("clang-19 --target={arch}-pc-windows-msvc -O2 -g -gcodeview -ffreestanding -c a.c -o a.obj");
        compare(&[&compile, "lld-link-19 /debug /nodefaultlib /entry:main /subsystem:console a.obj"], "a.exe");
    }
}

#[test]
#[ignore = "needs clang and lld"]
fn cleanup_block_has_the_name_of_its_functions_public_symbol() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"extern "C" void __CxxFrameHandler3() {}
                    extern "C" void __std_terminate() {}
                    void (*volatile call)();
                    struct Guard { ~Guard() { call(); } };
                    extern "C" void guarded() { Guard guard; call(); }"#;
    std::fs::write(folder.path().join("a.cpp"), source).unwrap();
    let compile = "--target=x86_64-pc-windows-msvc -O2 -ffunction-sections -fexceptions -c a.cpp -o a.obj";
    run(Command::new("clang-19").args(compile.split(' ')).current_dir(&folder));
    let link = "/debug /nodefaultlib /entry:guarded /subsystem:console a.obj";
    run(Command::new("lld-link-19").args(link.split(' ')).current_dir(&folder));
    let loaded = crate::llvm::load(&folder.path().join("a.exe"));
    let (chains, notes) = loaded.ask(&NativeSymbolizer::new(), &[loaded.text.end - 1]);
    assert_eq!(crate::ask::chain_text(&chains[0]), "guarded", "{notes}");
}

#[test]
#[ignore = "needs mingw and llvm-symbolizer"]
fn dwarf_from_mingw_agrees_with_llvm_symbolizer() {
    // llvm-symbolizer names MinGW's startup code after the labels in it, and the first function after the linker's.
    compare(
        &[
            "x86_64-w64-mingw32-gcc -O2 -g -fno-toplevel-reorder -nostdlib -Dmain=start -e start -Wl,--build-id,--disable-runtime-pseudo-reloc a.c -o a.exe",
        ],
        "a.exe",
    );
}

#[test]
#[ignore = "needs clang, lld, dsymutil and llvm-symbolizer"]
fn dsyms_agree_with_llvm_symbolizer() {
    for arch in ["x86_64", "arm64"] {
        let compile =
            format!("clang-19 --target={arch}-apple-macos11 -O2 -g -ffreestanding -fno-stack-protector -c a.c");
        let link = format!("ld64.lld-19 -arch {arch} -platform_version macos 11.0 11.0 -e _main a.o -o a");
        compare(&[&compile, &link, "dsymutil-19 a"], "a");
    }
}

/// Generic code from std, inlined deep.
const RUST_PROGRAM: &str = r#"
use std::collections::{BTreeMap, BinaryHeap, HashMap};
fn main() {
    println!("{}", run(&std::env::args().collect::<String>()));
}
fn run(text: &str) -> String {
    let mut counts = HashMap::<String, usize>::new();
    text.split_whitespace().for_each(|word| *counts.entry(word.to_lowercase()).or_default() += 1);
    let mut words: Vec<_> = counts.into_iter().collect();
    words.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    let mut by_count: BTreeMap<_, _> = words.into_iter().map(|(word, count)| (count, word)).collect();
    by_count.remove(&text.len());
    format!("{:?}", by_count.into_values().collect::<BinaryHeap<_>>().into_sorted_vec())
}
"#;

#[test]
#[ignore = "needs Rust's std for Windows, wine's DLLs, lld and llvm-symbolizer"]
fn pdb_from_rustc_and_lld_follows_its_records() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.rs"), RUST_PROGRAM).unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci/windows/sdk.sh");
    run(Command::new("bash").arg(script).arg(folder.path().join("sdk")));
    let compile = "a.rs -O -g --edition=2024 --target=x86_64-pc-windows-msvc -Lnative=sdk -Clinker=lld-link-19 \
                   -Clinker-flavor=lld-link --sysroot";
    run(Command::new("rustc").args(compile.split(' ')).arg(windows_std()).current_dir(&folder));
    assert!(oracle::assert_agreement(&folder.path().join("a.exe"), 0.75) > 1000);
}

fn windows_std() -> PathBuf {
    let tools = std::env::var_os("PPROF_DECK_TOOLS").expect("PPROF_DECK_TOOLS is not set; see .ci/env");
    Path::new(&tools).join("windows-std")
}

/// Rust's own `std.dll`: code from rustc and MSVC, linked by Microsoft's linker.
fn rust_std() -> PathBuf {
    let files = std::fs::read_dir(windows_std().join("lib/rustlib/x86_64-pc-windows-msvc/lib")).unwrap();
    files.map(|file| file.unwrap().path()).find(|path| path.extension().is_some_and(|end| end == "dll")).unwrap()
}

#[test]
#[ignore = "needs Rust's std for Windows, and llvm-symbolizer"]
fn pdb_of_rust_std_follows_its_records() {
    assert!(oracle::assert_agreement(&rust_std(), 0.75) > 1000);
}

#[test]
#[ignore = "needs Rust's std for Windows"]
fn exports_of_rust_std_never_contradict_its_pdb() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("alone.dll");
    std::fs::copy(rust_std(), &copy).unwrap();
    let (with_pdb, alone) = (crate::llvm::load(&rust_std()), crate::llvm::load(&copy));
    let addresses = alone.spread(100_000);
    let [truth, exported] = [with_pdb, alone].map(|loaded| loaded.ask(&NativeSymbolizer::new(), &addresses).0);
    let mut named = 0;
    for ((address, truth), exported) in addresses.iter().zip(truth).zip(exported) {
        if let [export] = &exported[..] {
            let same = truth.last().is_some_and(|truth| truth.folded || truth.system_name == export.system_name);
            assert!(same, "{address:#x}: {export:?}, not {:?}", truth.last());
            named += 1;
        }
    }
    assert!(named > addresses.len() / 4, "{named}");
}
