//! ELF, from committed fixtures: one program, built in every way.

use crate::ask::{self, chain_text};
use crate::support::{assert_golden, project, reread};
use crate::{Row, llvm};
use object::{Object, ObjectSection, ObjectSegment};
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, Profile, ProfileBuilder, Sample, StackKind};
use std::fmt::Write;
use std::path::{Path, PathBuf};

pub const WITH_DWARF: [&str; 6] = [
    "leaf app.h:10 <- middle a.c:11 <- outer a.c:21",
    "middle a.c:12 <- outer a.c:21",
    "outer a.c:22",
    "init a.c:16",
    "init b.c:4",
    "other b.c:10",
];
pub const WITH_SYMBOLS: [&str; 6] = ["outer", "outer", "outer", "init", "init", "other"];
pub const UNNAMED: [&str; 6] = ["?"; 6];

pub fn fixture(name: &str) -> PathBuf {
    project("tests/fixtures/elf/bin").join(name)
}

/// A fixture as the kernel would map it.
pub struct Program {
    /// The executable segments.
    pub segments: Vec<Mapping>,
    /// The run-time address of each mark, by its number from 1.
    pub marks: Vec<u64>,
    pub build_id: String,
    pub bias: u64,
}

impl Program {
    pub fn new(name: &str) -> Self {
        let bytes = std::fs::read(fixture(name)).unwrap();
        let object = object::File::parse(&*bytes).unwrap();
        let bias = if object.kind() == object::ObjectKind::Executable { 0 } else { 0x5612_0000 };
        let segments = object.segments().filter(|segment| segment.permissions().executable()).map(|segment| {
            let (page, address) = (segment.align(), bias + segment.address());
            let range = address / page * page..(address + segment.size()).next_multiple_of(page);
            Mapping::new(range, segment.file_range().0 / page * page, fixture(name))
        });
        let words = object.section_by_name(".marks").unwrap().data().unwrap().as_chunks().0.iter();
        let read = if object.is_little_endian() { u32::from_le_bytes } else { u32::from_be_bytes };
        let words: Vec<u64> = words.map(|&word| read(word).into()).collect();
        let marks: std::collections::BTreeMap<_, _> = words.chunks(2).map(|pair| (pair[0], bias + pair[1])).collect();
        let build_id =
            object.build_id().unwrap().unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect();
        Self { segments: segments.collect(), marks: marks.into_values().collect(), build_id, bias }
    }

    /// The first segment, as if the file had been at `path`.
    pub fn at(&self, path: impl AsRef<Path>) -> Mapping {
        Mapping::new(self.segments[0].range(), self.segments[0].file_offset(), path.as_ref())
    }

    /// Asserts the frames of all the marks, and returns the notes.
    #[track_caller]
    pub fn expect(&self, symbolizer: &NativeSymbolizer, module: &Mapping, expected: &[&str], note: &str) -> String {
        let (chains, notes) = ask::ask(symbolizer, module, &self.marks);
        assert_eq!(chains.iter().map(|chain| chain_text(chain)).collect::<Vec<_>>(), expected, "{module:?}\n{notes}");
        assert!(notes.contains(note), "no {note:?} in\n{notes}");
        notes
    }
}

pub fn rows() -> Vec<Row> {
    let plain = "gcc5 gcc4-fixed gcc-dwarf64 gcc-lto gcc-two-segments clang5 clang4-fixed i686 thumb aarch64 powerpc s390x \
                 zlib zlib-gnu zstd dwo-gcc4/app dwo-gcc5/app";
    let mut table: Vec<(_, &[&str], _)> = plain.split(' ').map(|name| (name, &WITH_DWARF[..], "DWARF from")).collect();
    table.extend([
        ("dwp-clang4/app", &WITH_DWARF[..], "app.dwp"),
        ("dwp-clang5/app", &WITH_DWARF, "app.dwp"),
        ("dwz/app", &WITH_DWARF, "common.debug"),
        ("dwz5/app", &WITH_DWARF, "common.debug"),
        ("linked", &WITH_DWARF, "linked.debug"),
        ("odd", &["callee odd.c:3 <- caller odd.c:8"], "DWARF from"),
        ("symtab", &WITH_SYMBOLS, "found no debug info; looked for "),
        ("mini", &WITH_SYMBOLS, "MiniDebugInfo"),
        ("dynsym", &["outer", "outer", "outer", "?", "?", "other"], "exported symbols only"),
        ("stripped", &UNNAMED, ".build-id"),
    ]);
    let mut rows = Vec::new();
    for (name, texts, note) in table {
        let Program { segments, marks, build_id, .. } = Program::new(name);
        assert_eq!((marks.len(), segments.len()), (texts.len(), 1 + usize::from(name.contains("two"))), "{name}");
        rows.extend(segments.into_iter().map(|module| Row {
            what: format!("ELF {name}"),
            symbolizer: NativeSymbolizer::new(),
            expected:
                marks.iter().copied().zip(texts.iter().copied()).filter(|x| module.range().contains(&x.0)).collect(),
            module: module.with_build_id(&build_id),
            note,
        }));
    }
    rows
}

#[test]
fn names_are_demangled_by_their_own_language() {
    let program = Program::new("names");
    let (chains, _) = ask::ask(&NativeSymbolizer::new(), &program.segments[0], &program.marks);
    let (drop, deep) = ("core::ptr::drop_in_place<alloc::string::String>", format!("f(int{})", "*".repeat(3000)));
    let expected = [
        "(anonymous namespace)::single_thread",
        "ns::Box<int>::get(char const*)",
        drop,
        drop,
        "mycrate::run",
        &deep,
        "plain",
    ];
    assert_eq!(chains[..7].iter().map(|chain| &chain[0].name).collect::<Vec<_>>(), expected);
    assert_eq!(chains[1][0].system_name, "_ZN2ns3BoxIiE3getEPKc");
    assert_eq!(chains[2], chains[3], "an LTO suffix makes no second function");
}

#[test]
fn folded_code_is_marked_and_an_alias_is_not() {
    let program = Program::new("names");
    let (chains, _) = ask::ask(&NativeSymbolizer::new(), &program.segments[0], &program.marks[7..9]);
    let found: Vec<_> = chains.iter().map(|chain| (&*chain[0].name, chain[0].folded)).collect();
    assert_eq!(found, [("twin_a", true), ("grab", false)]);
}

#[test]
fn stubs_are_named_and_what_follows_the_last_symbol_is_not() {
    for name in ["names", "names-aarch64"] {
        let (program, bytes) = (Program::new(name), std::fs::read(fixture(name)).unwrap());
        let object = object::File::parse(&*bytes).unwrap();
        let end = |name| object.section_by_name(name).map(|at| program.bias + at.address() + at.size()).unwrap();
        let addresses = [end(".text") - 1, end(".text"), end(".plt") - 16, end(".plt") - 1, end(".plt")];
        let (chains, _) = ask::ask(&NativeSymbolizer::new(), &program.segments[0], &addresses);
        let texts: Vec<_> = chains.iter().map(|chain| chain_text(chain)).collect();
        assert_eq!(texts, ["last", "?", "imported@plt", "imported@plt", "?"], "{name}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn rust_names_are_those_of_rustc_demangle() {
    let loaded = llvm::load(&std::env::current_exe().unwrap());
    let (chains, _) = loaded.ask(&NativeSymbolizer::new(), &loaded.spread(5000));
    let rust = chains
        .iter()
        .flatten()
        .filter_map(|frame| Some((frame, rustc_demangle::try_demangle(&frame.system_name).ok()?)));
    assert!(rust.inspect(|(frame, reference)| assert_eq!(frame.name, format!("{reference:#}"))).count() > 1000);
}

pub fn describe(profile: &Profile) -> String {
    let mut text = String::new();
    for sample in profile.samples() {
        writeln!(text, "{:?}", sample.values()).unwrap();
        for location in sample.locations() {
            writeln!(text, "  {:#x}", location.address()).unwrap();
            for frame in location.frames() {
                let (name, file, start) = (frame.name(), frame.file(), frame.start_line());
                writeln!(text, "    {name} {file}:{}:{} (from line {start})", frame.line(), frame.column()).unwrap();
            }
        }
    }
    text
}

#[test]
fn profiles_match_their_goldens_whether_symbolized_at_once_or_later() {
    for name in ["gcc5", "clang4-fixed", "powerpc", "dynsym"] {
        let Program { segments, marks, build_id, .. } = Program::new(name);
        let space = AddressSpace::new();
        space.map(segments[0].clone().with_build_id(build_id)).unwrap();
        let raw = || {
            let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
            let stacks = [
                (StackKind::ExactLeaf, vec![marks[0], marks[5] + 1]),
                (StackKind::ExactLeaf, vec![marks[3], marks[4] + 1, 0x10]),
                (StackKind::Logical, vec![marks[1] + 1, marks[5] + 1]),
            ];
            for ((kind, stack), count) in stacks.iter().zip(1..) {
                builder.add(Sample::new(&space, stack, &[count]).kind(*kind)).unwrap();
            }
            builder.take()
        };
        let at_once = describe(&reread(&raw().resolve(&NativeSymbolizer::new())));
        assert_golden(&format!("elf/{name}.txt"), &at_once);
        assert_eq!(describe(&reread(&reread(&raw().resolve(&())).symbolize(&NativeSymbolizer::new()))), at_once);
    }
}
