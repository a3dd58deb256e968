//! The names of public symbols, held to llvm-undname.

use super::{BASE, module};
use crate::ask::ask;
use crate::support::{project, run};
use pprof_deck::NativeSymbolizer;
use std::path::Path;
use std::process::Command;

/// Links `source` without debug info, and gives each C++ function's symbol with the name that we show for it.
fn publics(source: &Path, target: &str) -> Vec<(String, String)> {
    let folder = tempfile::tempdir().unwrap();
    let tool = |name| {
        let mut command = Command::new(name);
        command.current_dir(&folder);
        command
    };
    let flags = ["-std=c++20", "-w", "-fno-exceptions", "-femit-all-decls", "-c", "-o", "a.obj"];
    run(tool("clang-19").arg(format!("--target={target}-pc-windows-msvc")).args(flags).arg(source));
    let flags = ["/dll", "/noentry", "/nodefaultlib", "/debug", "/force:unresolved", "/safeseh:no", "/base:0x10000000"];
    run(tool("lld-link-19").args(flags).args(["/map:a.map", "/out:a.dll", "a.obj"]));

    let map = std::fs::read_to_string(folder.path().join("a.map")).unwrap();
    let rows =
        map.split("Static symbols").next().unwrap().lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let (symbols, addresses): (Vec<String>, Vec<u64>) = rows
        .filter(|row| row.len() > 2 && row[0].starts_with("0001:") && row[1].starts_with('?'))
        .map(|row| (row[1].to_owned(), BASE + u64::from_str_radix(row[2], 16).unwrap() - 0x1000_0000))
        .unzip();
    let module = module(folder.path().join("a.dll"));
    let thread = std::thread::Builder::new().stack_size(if cfg!(debug_assertions) { 256 << 10 } else { 64 << 10 });
    let (chains, _) = thread.spawn(move || ask(&NativeSymbolizer::new(), &module, &addresses)).unwrap().join().unwrap();
    symbols.into_iter().zip(chains).map(|(symbol, chain)| (symbol, chain[0].name.clone())).collect()
}

#[test]
#[ignore = "needs clang, lld and llvm-undname"]
fn names_are_those_of_llvm_undname_without_the_signature() {
    // A PDB spells names without these keywords, and spaces them in its own way.
    let plain = |name: &str| {
        ["struct ", "union ", "enum ", " "].iter().fold(name.to_owned(), |text, word| text.replace(word, ""))
    };
    for target in ["x86_64", "i686"] {
        let found = publics(&project("tests/fixtures/names/decorated.cpp"), target);
        assert!(found.len() > 80, "{}", found.len());
        let printed = run(Command::new("llvm-undname-19").args(found.iter().map(|(symbol, _)| symbol)));
        let mut differences = Vec::new();
        for ((symbol, ours), answer) in found.iter().zip(printed.split("\n\n")) {
            let mut theirs = plain(answer.lines().nth(1).unwrap());
            // Where a template argument is an address, llvm-undname also prints its type.
            for (typed, bare) in [
                ("public:staticinta::S::count", "a::S::count"),
                ("void__cdecla::function(int)", "a::function"),
                ("public:int__cdecla::S::method(char)const", "a::S::method"),
                ("public:int__thiscalla::S::method(char)const", "a::S::method"),
                ("public:void__cdecla::Both::own(void)", "a::Both::own"),
                ("public:void__thiscalla::Both::own(void)", "a::Both::own"),
            ] {
                theirs = theirs[..1].to_owned() + &theirs[1..].replace(typed, bare);
            }
            let is_name = |convention| theirs.contains(&format!("{convention}{}(", plain(ours)));
            if !is_name("__cdecl") && !is_name("__thiscall") {
                differences.push(format!("{symbol}\n  ours   {ours}\n  theirs {theirs}"));
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }
}

#[test]
#[ignore = "needs clang and lld"]
fn deep_names_fit_a_small_stack() {
    let nested = |depth| format!("?f@{}b@@{}@@YAXXZ", "?$a@V".repeat(depth), "@@".repeat(depth - 1));
    let symbols = [nested(30), nested(5000), "?f@?0?".repeat(5000), format!("??$t@{}", "P6AX".repeat(5000))];
    let functions =
        symbols.iter().enumerate().map(|(n, symbol)| format!("void f{n}() asm(\"{symbol}\"); void f{n}() {{}}\n"));
    let source = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    std::fs::write(&source, functions.collect::<String>()).unwrap();
    let names: Vec<_> = publics(source.path(), "x86_64").into_iter().map(|(_, name)| name).collect();
    assert_eq!(names[0], format!("{}b>{}::f", "a<".repeat(30), " >".repeat(29)));
    assert!(names[1..] == symbols[1..]);
}
