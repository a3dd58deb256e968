//! Compares a whole binary with llvm-symbolizer.

use crate::ask::{Found, ask};
use crate::support::run;
use object::{BinaryFormat, Object, ObjectSection, ObjectSegment, SectionKind};
use pprof_deck::{Mapping, NativeSymbolizer};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

/// Differs from every link-time address and offset.
const LOAD_ADDRESS: u64 = 0x7a12_3400_0000;

/// A binary's `.text`, loaded away from where it was linked.
pub struct Loaded {
    pub module: Mapping,
    /// Link-time addresses.
    pub text: std::ops::Range<u64>,
    /// Run-time minus link-time address.
    pub bias: u64,
}

/// Maps an ELF, PE or thin Mach-O file as its loader would.
pub fn load(binary: &Path) -> Loaded {
    let bytes = std::fs::read(binary).unwrap_or_else(|error| panic!("{}: {error}", binary.display()));
    let object = object::File::parse(&*bytes).unwrap();
    let text =
        object.sections().filter(|section| section.kind() == SectionKind::Text).max_by_key(|s| s.size()).unwrap();
    let text = text.address()..text.address() + text.size();
    let segment = object.segments().find(|s| (s.address()..s.address() + s.size()).contains(&text.start)).unwrap();
    let (start, offset) = match object.format() {
        BinaryFormat::Elf => (segment.address() & !0xfff, segment.file_range().0 & !0xfff),
        BinaryFormat::Pe => (object.relative_address_base(), 0),
        _ => (segment.address(), 0),
    };
    let end = (segment.address() + segment.size()).next_multiple_of(0x1000);
    let module = Mapping::new(LOAD_ADDRESS + start..LOAD_ADDRESS + end, offset, binary);
    Loaded { module, text, bias: LOAD_ADDRESS }
}

impl Loaded {
    /// About `count` link-time addresses, spread evenly over the code.
    pub fn spread(&self, count: u64) -> Vec<u64> {
        self.text.clone().step_by(((self.text.end - self.text.start) / count) as usize | 1).collect()
    }

    /// Like [`ask`], for link-time addresses.
    pub fn ask(&self, symbolizer: &NativeSymbolizer, addresses: &[u64]) -> (Vec<Vec<Found>>, String) {
        ask(symbolizer, &self.module, &addresses.iter().map(|address| address + self.bias).collect::<Vec<_>>())
    }
}

/// llvm-symbolizer's frames for link-time addresses. Names are not demangled.
pub fn reference(binary: &Path, addresses: &[u64]) -> Vec<Vec<Found>> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(addresses.iter().map(|address| format!("{address:#x}\n")).collect::<String>().as_bytes()).unwrap();
    input.rewind().unwrap();
    let mut command = Command::new("llvm-symbolizer-19");
    let output = run(command.args(["--output-style=JSON", "--no-demangle", "--obj"]).arg(binary).stdin(input));
    let chains = output.lines().map(|line| {
        let answer: serde_json::Value = serde_json::from_str(line).unwrap();
        let frames = answer["Symbol"].as_array().unwrap_or_else(|| panic!("{line}")).iter().map(|frame| {
            let (text, number) = (|key| frame[key].as_str().unwrap().to_owned(), |key| frame[key].as_i64().unwrap());
            let (name, file) = (text("FunctionName"), text("FileName"));
            let (line, column, start_line) = (number("Line"), number("Column"), number("StartLine"));
            Found { system_name: name.clone(), name, file, line, column, start_line, folded: false }
        });
        frames.collect::<Vec<_>>()
    });
    chains.map(|chain| if chain.iter().all(|frame| frame.name.is_empty()) { Vec::new() } else { chain }).collect()
}

/// Whether two frames have the same symbol, file, line and column.
///
/// llvm-symbolizer takes the outermost name from the symbol table, where a clone has a suffix such as `.cold`, and
/// folded code has any of its names. Where there is no line, it takes the file from there too.
pub fn same_frame(ours: &Found, theirs: &Found) -> bool {
    let suffix = theirs.system_name.strip_prefix(&ours.system_name);
    let name = suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.')) || ours.folded;
    let file = |frame: &Found| frame.file.replace('\\', "/").replace("/./", "/").trim_start_matches("./").to_owned();
    name && ours.line == theirs.line && (ours.line == 0 || (file(ours), ours.column) == (file(theirs), theirs.column))
}

/// Asserts that at least 99.5% of up to 20,000 addresses across `binary` have the frames that llvm-symbolizer finds in
/// `reference_binary`, by the measure of `same`. Prints the differences. Returns how many have inline frames.
pub fn assert_agreement(
    symbolizer: &NativeSymbolizer,
    binary: &Path,
    reference_binary: &Path,
    same: impl Fn(&Found, &Found) -> bool,
) -> usize {
    let loaded = load(binary);
    let addresses = loaded.spread(20_000);
    let ((ours, notes), theirs) = (loaded.ask(symbolizer, &addresses), reference(reference_binary, &addresses));
    assert_eq!(theirs.len(), addresses.len());
    let (mut named, mut different) = (0, 0);
    for ((address, ours), theirs) in addresses.iter().zip(&ours).zip(&theirs) {
        named += usize::from(!ours.is_empty() || !theirs.is_empty());
        if ours.len() != theirs.len() || !ours.iter().zip(theirs).all(|(ours, theirs)| same(ours, theirs)) {
            different += 1;
            if different <= 5 {
                println!("{address:#x}\n  ours   {ours:?}\n  theirs {theirs:?}");
            }
        }
    }
    let summary = format!("{}: {different} of {named} named addresses differ", binary.display());
    println!("{summary}");
    assert!(named * 2 > addresses.len() && different * 200 <= named, "{summary}\n{notes}");
    ours.iter().filter(|chain| chain.len() > 1).count()
}
