//! Compares a whole binary with llvm-symbolizer.

use crate::ask::{Found, ask};
use crate::support::run;
use object::{BinaryFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind};
use pprof_deck::{Mapping, NativeSymbolizer};
use std::collections::{BTreeMap, HashSet};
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

/// Whether two frames have the same symbol, file, line and column. Folded code may have any of its names.
pub fn same_frame(ours: &Found, theirs: &Found) -> bool {
    (is_clone_of(&theirs.system_name, &ours.system_name) || ours.folded) && same_place(ours, theirs)
}

/// Where there is no line, llvm-symbolizer takes the file from the symbol table.
fn same_place(ours: &Found, theirs: &Found) -> bool {
    let file = |frame: &Found| frame.file.replace('\\', "/").replace("/./", "/").trim_start_matches("./").to_owned();
    ours.line == theirs.line && (ours.line == 0 || (file(ours), ours.column) == (file(theirs), theirs.column))
}

/// Whether `symbol` is `name`, perhaps with a suffix such as `.cold` or `.llvm.123`.
fn is_clone_of(symbol: &str, name: &str) -> bool {
    symbol.strip_prefix(name).is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
}

/// A binary's symbols by address, as `object` reads them.
#[derive(Default)]
pub struct CodeSymbols {
    functions: BTreeMap<u64, Vec<String>>,
    labels: BTreeMap<u64, Vec<String>>,
}

impl CodeSymbols {
    pub fn read(binary: &Path) -> Self {
        let (bytes, mut all) = (std::fs::read(binary).unwrap(), Self::default());
        let object = object::File::parse(&*bytes).unwrap();
        // COFF has a symbol for each input section, such as `.ctors.65535`.
        let is_name =
            |symbol: &object::Symbol<'_, '_>| !symbol.is_undefined() && !symbol.name().unwrap().starts_with('.');
        for symbol in object.symbols().chain(object.dynamic_symbols()).filter(is_name) {
            let name = symbol.name().unwrap().split('@').next().unwrap();
            let name = name.strip_prefix('_').filter(|_| object.format() == BinaryFormat::MachO).unwrap_or(name);
            let list = if symbol.kind() == object::SymbolKind::Text { &mut all.functions } else { &mut all.labels };
            list.entry(symbol.address()).or_default().push(name.to_owned());
        }
        all
    }

    /// Whether the nearest function or label at or before `address` has this symbol, or a clone's form of it.
    pub fn names(&self, address: u64, name: &str) -> bool {
        let nearest = [&self.functions, &self.labels].map(|list| list.range(..=address).next_back());
        let function_start = nearest[0].map_or(0, |(start, _)| *start);
        let around = nearest.into_iter().flatten().filter(|(start, _)| **start >= function_start);
        around.flat_map(|(_, symbols)| symbols).any(|symbol| is_clone_of(symbol, name))
    }

    /// Whether one function has both symbols.
    fn are_aliases(&self, one: &str, other: &str) -> bool {
        self.functions.values().any(|symbols| [one, other].iter().all(|name| symbols.iter().any(|known| known == name)))
    }
}

pub fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

/// Every way in which our frames may differ from llvm-symbolizer's. It takes the outermost name from the symbol table,
/// and we take it from the debug info where that has a linkage name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    Same,
    /// Its outermost symbol has a suffix, such as `.cold`.
    CloneSuffix,
    /// The code has several symbols, and we show another.
    OtherSymbol,
    /// GCC's debug info has one name, `C4` or `D4`, for all the variants of a constructor or destructor.
    ConstructorVariant,
}

/// `None` if the difference is of no known kind.
fn difference(ours: &[Found], theirs: &[Found], address: u64, symbols: &CodeSymbols) -> Option<Difference> {
    let (Some((outermost, inlined)), Some(reference)) = (ours.split_last(), theirs.last()) else {
        return (ours.len() == theirs.len()).then_some(Difference::Same);
    };
    let same_places = ours.iter().zip(theirs).all(|(a, b)| same_place(a, b) && a.start_line == b.start_line);
    let same_calls = inlined.iter().zip(theirs).all(|(a, b)| is_clone_of(&b.system_name, &a.system_name));
    let demangled = |frame: &Found| cpp_demangle::Symbol::new(&frame.system_name).ok()?.demangle().ok();
    match &outermost.system_name {
        _ if ours.len() != theirs.len() || !same_places || !same_calls => None,
        name if *name == reference.system_name => Some(Difference::Same),
        name if is_clone_of(&reference.system_name, name) => Some(Difference::CloneSuffix),
        name if symbols.names(address, name) => Some(Difference::OtherSymbol),
        _ if demangled(outermost).is_some() && demangled(outermost) == demangled(reference) => {
            Some(Difference::ConstructorVariant)
        }
        _ => None,
    }
}

/// Whether the name that users see follows from a symbol that is not mangled.
fn is_shown_rightly(frame: &Found, outermost_at: Option<u64>, symbols: &CodeSymbols) -> bool {
    let (name, symbol) = (&*frame.name, &*frame.system_name);
    let is_public_name = || {
        symbol.strip_prefix("__GI_") == Some(name)
            || outermost_at.is_some_and(|address| symbols.names(address, name))
            || symbols.are_aliases(name, symbol)
    };
    !name.starts_with("__GI_") && (name == symbol || name.ends_with(&format!("::{symbol}")) || is_public_name())
}

/// Asserts that each of up to 20,000 addresses across `binary` has the frames that llvm-symbolizer finds in
/// `reference_binary`, but for a known [`Difference`]. Returns how many have inline frames.
pub fn assert_agreement(symbolizer: &NativeSymbolizer, binary: &Path, reference_binary: &Path) -> usize {
    let (loaded, symbols) = (load(binary), CodeSymbols::read(reference_binary));
    let addresses = loaded.spread(20_000);
    let ((ours, notes), theirs) = (loaded.ask(symbolizer, &addresses), reference(reference_binary, &addresses));
    assert_eq!(theirs.len(), addresses.len());
    let (mut counts, mut checked) = (BTreeMap::<_, usize>::new(), HashSet::new());
    for ((&address, ours), theirs) in addresses.iter().zip(&ours).zip(&theirs) {
        let is_shown = ours.iter().rev().enumerate().all(|(depth, frame)| {
            // The demanglers have oracles of their own.
            if is_mangled(&frame.system_name) {
                return !is_mangled(&frame.name);
            }
            !checked.insert((&frame.name, &frame.system_name))
                || is_shown_rightly(frame, (depth == 0).then_some(address), &symbols)
        });
        let kind = difference(ours, theirs, address, &symbols).filter(|_| is_shown);
        let count = counts.entry(kind).or_default();
        *count += 1;
        if kind.is_none() && count.is_power_of_two() {
            println!("{address:#x}\n  ours   {ours:?}\n  theirs {theirs:?}");
        }
    }
    let summary = format!("{}: {counts:?}", binary.display());
    println!("{summary}");
    let named = ours.iter().filter(|chain| !chain.is_empty()).count();
    assert!(named * 2 > addresses.len() && !counts.contains_key(&None), "{summary}\n{notes}");
    ours.iter().filter(|chain| chain.len() > 1).count()
}
