//! The same laws, on what real compilers make of the random programs.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::binary::{Binary, Instruction, TextSection};
use crate::laws::{self, usages};
use crate::program::{Program, programs};
use crate::runner::check;
use crate::source::{self, Language, MARK_PREFIX};
use crate::support::run;
use object::{BinaryFormat, Object, ObjectSection};
use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

/// Without columns, a marker and its call are at one place, as a runtime that records logical stacks has them.
const C_FLAGS: &str = "-O2 -g -gno-column-info -nostdlib";
const RUSTC: &str = r#"rustc "$PWD/app.rs" --edition=2024 --crate-type=cdylib -O -g -Cpanic=abort"#;
const LLD_LINK: &str = "lld-link-19 /dll /noentry /nodefaultlib /debug /out:app.bin";

/// `script` makes `app.bin` of the sources in its folder.
fn build(program: &Program, language: Language, script: &str, folder: &Path) -> Binary {
    let (marks, path) = (source::write(program, language, folder), folder.join("app.bin"));
    run(Command::new("bash").args(["-ec", script]).current_dir(folder).env("PWD", folder));
    let bytes = std::fs::read(&path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let section = file.section_by_name(".text").unwrap();
    let (address, end) = (section.address(), section.address() + section.size());
    let (start, file_offset) = match file.format() {
        BinaryFormat::Elf => (address & !0xfff, section.file_range().unwrap().0 & !0xfff),
        _ => (file.relative_address_base(), 0),
    };

    let windows = section.data().unwrap().windows(8).zip(0u64..);
    let found = windows.filter_map(|(bytes, at)| Some((bytes.strip_prefix(&MARK_PREFIX.to_le_bytes())?, at)));
    let found: Vec<_> =
        found.map(|(number, at)| (u32::from_le_bytes(number.try_into().unwrap()) as usize, at)).collect();
    // A compiler may make several copies of one.
    let offsets: HashMap<usize, u64> = found.iter().copied().collect();
    assert_eq!(offsets.len(), marks.len(), "the compiler dropped a mark");
    let instructions = found.iter().map(|&(number, at)| {
        let (frames, call_marks): (Vec<_>, Vec<_>) = marks[number].frames.iter().cloned().unzip();
        let markers = call_marks.iter().zip(0..).skip(1).filter_map(|(mark, depth)| Some((offsets[&(*mark)?], depth)));
        Instruction {
            offsets: at..at + 8,
            function: marks[number].function,
            entry: None,
            frames,
            markers: markers.collect(),
        }
    });
    Binary {
        text: TextSection { address, mapped: start..end.next_multiple_of(0x1000), file_offset },
        instructions: instructions.collect(),
        // The oracle does not follow split DWARF.
        has_dwarf: !folder.join("app.pdb").exists() && !script.contains("-gsplit-dwarf"),
        knows_columns: false,
        build_id: String::new(),
        path,
    }
}

fn check_scripts(language: Language, scripts: &[String]) {
    check(2, (programs(), usages()), |(program, usage)| {
        scripts.iter().try_for_each(|script| {
            let folder = tempfile::tempdir().unwrap();
            let binary = build(&program, language, script, &folder.path().canonicalize().unwrap());
            laws::hold(&[binary], &usage).map_err(|difference| format!("{script}: {difference}"))
        })
    });
}

fn check_c(compilers: &[&str]) {
    let script = |compiler| format!(r#"{compiler} {C_FLAGS} -shared "$PWD"/*.c -o app.bin"#);
    check_scripts(Language::C, &compilers.iter().map(script).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs gcc"]
fn c_from_gcc_gives_the_generated_frames() {
    check_c(&["gcc -fPIC -gdwarf-4", "gcc -fPIC -gdwarf-5 -gz", "gcc -fPIC -flto", "gcc -fPIC -gsplit-dwarf"]);
}

#[test]
#[ignore = "needs clang"]
fn c_from_clang_gives_the_generated_frames() {
    check_c(&[
        "clang-19 -fPIC -gdwarf-4",
        "clang-19 -fPIC -gdwarf-5 -ffunction-sections",
        "clang-19 -fPIC -gsplit-dwarf",
    ]);
}

#[test]
#[ignore = "needs mingw"]
fn c_from_mingw_gives_the_generated_frames() {
    check_c(&["x86_64-w64-mingw32-gcc -e 0 -Wl,--disable-runtime-pseudo-reloc"]);
}

#[test]
#[ignore = "needs clang and lld"]
fn c_from_lld_link_gives_the_generated_frames() {
    let script = |arch| format!(r#"clang-19 --target={arch}-pc-windows-msvc {C_FLAGS} -c "$PWD"/*.c; {LLD_LINK} *.o"#);
    check_scripts(Language::C, &["x86_64", "aarch64"].map(script));
}

#[test]
#[ignore = "needs Rust's std for Windows, and lld"]
fn rust_from_rustc_gives_the_generated_frames() {
    let windows = r#"--target=x86_64-pc-windows-msvc --sysroot "${PPROF_DECK_TOOLS:?}/windows-std" --emit=obj"#;
    let scripts =
        [format!("{RUSTC} -Clink-dead-code -o app.bin"), format!("{RUSTC} {windows} -o app.o; {LLD_LINK} app.o")];
    check_scripts(Language::Rust, &scripts);
}
