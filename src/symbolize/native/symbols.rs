//! Names from a symbol table: the fallback where there is no debug info, and the evidence that code was folded.

use super::backend::Resolver;
use super::table::{Batch, Function, Line, Name, Point};
use crate::Result;
use crate::files::OpenFile;
use crate::files::Search;
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SectionKind, SymbolKind};
use std::ops::Range;
use std::sync::Arc;

/// How many symbols before an address may be labels inside the one that holds it.
const MAX_NESTED: usize = 16;
/// How many symbols of one address are compared.
const MAX_ALIASES: usize = 64;

#[derive(Clone, Copy)]
struct Symbol {
    address: u64,
    end: u64,
    /// Where the name is in its file.
    name: usize,
    name_len: u32,
    file: u8,
    /// Of the symbols at one address, the one with the lowest rank names it.
    rank: u8,
}

/// The code symbols of a module's files. Add it after the layers with debug info: it names what they left unanswered
/// or without a name.
#[derive(Default)]
pub(super) struct SymbolTable {
    files: Vec<Arc<OpenFile>>,
    symbols: Vec<Symbol>,
    sorted: bool,
}

/// Debug files keep the headers of code sections, but not their contents.
pub(super) fn is_code<'a>(section: &impl ObjectSection<'a>) -> bool {
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
        _ => section.kind() == SectionKind::Text,
    }
}

impl SymbolTable {
    /// Adds the static and dynamic symbols of `file`. Returns how many.
    pub fn add(&mut self, file: &Arc<OpenFile>, _: &crate::files::Outline) -> Result<usize> {
        let object = file.object()?;
        let mut code: Vec<Range<u64>> = Vec::new();
        for section in object.sections().filter(is_code) {
            code.resize(section.index().0, 0..0);
            code.push(section.address()..section.address().saturating_add(section.size()));
        }
        let (before, elf) = (self.symbols.len(), object.format() == object::BinaryFormat::Elf);
        let underscored = object.format() == object::BinaryFormat::MachO
            || !elf && object.architecture() == object::Architecture::I386;
        // The lowest bit of a 32-bit ARM function's address selects Thumb code.
        let mask = !u64::from(object.architecture() == object::Architecture::Arm);
        for symbol in object.symbols().chain(object.dynamic_symbols()) {
            let Some(section) = symbol.section_index().and_then(|index| code.get(index.0)) else { continue };
            let (address, function) = (symbol.address() & mask, symbol.kind() == SymbolKind::Text);
            if !section.contains(&address)
                || !(function || matches!(symbol.kind(), SymbolKind::Unknown | SymbolKind::Label))
            {
                continue;
            }
            let Ok(name) = symbol.name_bytes() else { continue };
            let name = name.strip_prefix(b"_").filter(|_| underscored).unwrap_or(name);
            // `$x` and the like mark kinds of instruction, and `.L` starts an assembler's own label.
            if name.is_empty()
                || !function && matches!(name[0], b'$' | b'.')
                || !file.as_ptr_range().contains(&name.as_ptr())
            {
                continue;
            }
            let sizeless = symbol.size() == 0;
            // A label without a size may mark the end of something, so it names only its own address.
            let reach = if function || !elf { section.end } else { address + 1 };
            self.symbols.push(Symbol {
                address,
                end: if sizeless { reach } else { address.saturating_add(symbol.size()) },
                name: name.as_ptr() as usize - file.as_ptr() as usize,
                name_len: name.len() as u32,
                file: self.files.len() as u8,
                rank: u8::from(sizeless) << 2 | u8::from(!function) << 1 | u8::from(symbol.is_local()),
            });
        }
        if self.symbols.len() > before {
            self.files.push(file.clone());
            self.sorted = false;
        }
        Ok(self.symbols.len() - before)
    }

    /// Where the code symbol or label with this name is.
    pub fn address_of(&mut self, name: &[u8]) -> Option<u64> {
        self.symbols.iter().find(|symbol| self.name(symbol) == name).map(|symbol| symbol.address)
    }

    /// Ends each symbol where the next function starts, even one that has no symbol. `starts` are sorted.
    pub fn end_at(&mut self, starts: &[u64]) {
        for symbol in &mut self.symbols {
            let next = starts.get(starts.partition_point(|&start| start <= symbol.address));
            symbol.end = next.map_or(symbol.end, |&next| next.min(symbol.end));
        }
    }

    /// Without the version that some linkers append.
    fn name(&self, symbol: &Symbol) -> &[u8] {
        let name = &self.files[usize::from(symbol.file)][symbol.name..][..symbol.name_len as usize];
        let versioned = |&at: &usize| at > 0 && matches!(name[at + 1..], [b'@' | b'A'..=b'Z', ..]) && name[0] != b'?';
        memchr::memchr(b'@', name).filter(versioned).map_or(name, |at| &name[..at])
    }

    /// The symbols at the start of the function that holds `address`, best first.
    fn holder(&self, address: u64) -> Option<Range<usize>> {
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let (mut end, mut sizeless) = (after, None);
        for _ in 0..MAX_NESTED {
            let Some(last) = self.symbols[..end].last() else { break };
            let start = self.symbols[..end].partition_point(|symbol| symbol.address < last.address);
            match self.symbols[start] {
                best if address >= best.end => {}
                best if best.rank < 4 => return Some(start..end),
                // A symbol without a size reaches to the next, and gives way to a function that it is inside.
                _ if end == after => sizeless = Some(start..end),
                _ => {}
            }
            end = start;
        }
        sizeless
    }

    /// Picks the name by which people know the function, `malloc` and not `__libc_malloc`, whatever the table's order.
    /// Also says whether another function has the same code.
    fn choose(&self, group: Range<usize>, batch: &mut Batch<'_>) -> (&[u8], bool) {
        let group = &self.symbols[group];
        if let [only] = group {
            return (self.name(only), false);
        }
        let names = |rank: u8| group.iter().filter(move |s| s.rank <= rank).take(MAX_ALIASES).map(|s| self.name(s));
        let underscores = |name: &[u8]| name.iter().take_while(|&&byte| byte == b'_').count();
        let best = names(group[0].rank).min_by_key(|&name| (underscores(name), name.len(), name)).unwrap_or_default();
        // Aliases have the name inside them, or differ only in the kind of constructor.
        let stem = &best[underscores(best)..];
        let mut others = names(1).filter(|name| memchr::memmem::find(name, stem).is_none()).peekable();
        let readable = others.peek().is_some().then(|| batch.name(best).readable);
        (best, others.any(|other| Some(batch.name(other).readable) != readable))
    }
}

/// The name of the function that a compiler's clone or cold part was made from.
fn origin(mangled: &[u8]) -> &[u8] {
    let suffixes = [&b".cold"[..], b".isra.", b".constprop.", b".part.", b".lto_priv."];
    &mangled
        [..suffixes.iter().filter_map(|suffix| memchr::memmem::find(mangled, suffix)).min().unwrap_or(mangled.len())]
}

impl Resolver for SymbolTable {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, _: &mut Search<'_>) -> Result<()> {
        if !std::mem::replace(&mut self.sorted, true) {
            self.symbols.sort_unstable_by_key(|symbol| (symbol.address, symbol.rank, symbol.file, symbol.name));
            self.symbols.shrink_to_fit();
        }
        let mut rest = points;
        while let Some(first) = rest.first() {
            let Some(group) = self.holder(first.address) else {
                rest = &rest[1..];
                continue;
            };
            let symbol = self.symbols[group.start];
            let next = self.symbols.get(group.end).map_or(u64::MAX, |next| next.address);
            let inside;
            (inside, rest) = rest.split_at(rest.partition_point(|point| point.address < symbol.end.min(next)).max(1));
            let (text, folded) = self.choose(group, batch);
            let (mut own, mut qualified): (Option<Name>, Option<Name>) = (None, None);
            for &point in inside {
                match batch.outermost(point).map(|function| function.name) {
                    None => {
                        let name = *own.get_or_insert_with(|| batch.name(text));
                        let function = batch.intern(Function { name, ..Function::default() });
                        batch.answer(point, [Line { function, ..Line::default() }], Some(symbol.address));
                    }
                    Some(name) if name.readable == 0 => {
                        let name = *own.get_or_insert_with(|| batch.name(text));
                        batch.rename(point, name);
                    }
                    // Compilers leave the linkage name out for local functions, or for all with line tables only.
                    Some(name)
                        if name.readable == name.system && (text.starts_with(b"_Z") || text.starts_with(b"_R")) =>
                    {
                        let name = *qualified.get_or_insert_with(|| batch.name(origin(text)));
                        batch.rename(point, name);
                    }
                    Some(_) => {}
                }
                if folded {
                    batch.set_folded(point);
                }
            }
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.symbols.capacity() * size_of::<Symbol>() + self.files.iter().map(|file| file.memory()).sum::<usize>()
    }
}
