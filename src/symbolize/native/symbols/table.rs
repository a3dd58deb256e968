//! Answers addresses from the symbols, and improves the names that debug info gave.

use super::aliases::{self, PublicNames, is_mangled};
use super::list::{CodeSymbol, CodeSymbols};
use super::read;
use crate::files::{OpenFile, Outline, Search};
use crate::symbolize::native::backend::Resolver;
use crate::symbolize::native::table::{Batch, Function, Line, Name, Point};
use crate::{Result, escape_bytes};
use std::ops::Range;
use std::sync::Arc;

/// The code symbols of a module's files. Add it after the layers with debug info: it names what they left unanswered
/// or without a name.
#[derive(Default)]
pub(crate) struct SymbolTable {
    list: CodeSymbols,
    /// `None` until the list has been sorted.
    public_names: Option<PublicNames>,
}

impl SymbolTable {
    /// Adds the static and dynamic symbols of `file`. Returns how many.
    pub fn add(&mut self, file: &Arc<OpenFile>, outline: &Outline) -> Result<usize> {
        let before = self.list.symbols.len();
        self.public_names = None;
        read::add(&mut self.list, file, outline).inspect_err(|_| self.list.symbols.truncate(before))?;
        Ok(self.list.symbols.len() - before)
    }

    /// Where the code symbol or label with this name is.
    pub fn address_of(&mut self, name: &[u8]) -> Option<u64> {
        let found =
            self.list.symbols.iter().find(|symbol| *self.list.start_of_name(symbol, name.len() as u64 + 2) == *name);
        found.map(|symbol| symbol.address)
    }

    pub fn lacks_sizes(&self) -> bool {
        self.list.symbols.iter().any(|symbol| symbol.rank.sizeless)
    }

    /// Ends each symbol that has no size where the next function starts, even one without a symbol. `starts` are sorted.
    pub fn end_at(&mut self, starts: &[u64]) {
        read::end_at(&mut self.list.symbols, starts);
    }

    /// Drops the labels inside functions that have a symbol. `functions` are sorted.
    pub fn drop_labels_inside(&mut self, functions: &[Range<u64>]) {
        let starts: foldhash::HashSet<u64> = self.list.symbols.iter().map(|symbol| symbol.address).collect();
        self.list.symbols.retain(|symbol| {
            let around = functions[..functions.partition_point(|function| function.start < symbol.address)].last();
            let is_inside = |function: &Range<u64>| symbol.address < function.end && starts.contains(&function.start);
            !(symbol.rank.untyped && around.is_some_and(is_inside))
        });
    }

    /// The name of the ifunc whose code is at `address`, or else of whatever function starts there.
    pub fn ifunc_name(&mut self, address: u64) -> Option<Vec<u8>> {
        self.prepare();
        let all = &self.list.symbols[self.list.holder(address)?];
        let any_indirect = all.iter().any(|symbol| symbol.indirect);
        let best = aliases::best(&self.list, all.iter().filter(|symbol| symbol.indirect == any_indirect));
        (all[0].address == address).then(|| best.into_owned())
    }

    fn prepare(&mut self) {
        self.public_names.get_or_insert_with(|| {
            self.list.sort();
            PublicNames::new(&self.list)
        });
    }

    /// `points` are all in the function that has these symbols.
    fn answer(&self, symbols: &[CodeSymbol], points: &[Point], batch: &mut Batch<'_>) {
        let folded = aliases::are_folded(&self.list, symbols, batch);
        // Most points have all that they need from debug info, and then no name is read.
        let text = std::cell::LazyCell::new(|| aliases::best(&self.list, symbols));
        let (mut own, mut qualified): (Option<Name>, Option<Name>) = (None, None);
        // Compilers leave the linkage name out for local functions, or for all with line tables only.
        let mut last_checked = None;
        let mut lacks_linkage_name = |name: Name, batch: &Batch<'_>| match last_checked {
            Some((known, lacks)) if known == name => lacks,
            _ => last_checked.insert((name, !is_mangled(batch.text(name.system).as_bytes()) && is_mangled(&text))).1,
        };
        for &point in points {
            match batch.outermost(point).map(|function| function.name) {
                None => {
                    let name = *own.get_or_insert_with(|| batch.name(&text));
                    let function = batch.intern(Function { name, ..Function::default() });
                    batch.answer(point, [Line { function, ..Line::default() }], Some(symbols[0].address));
                }
                Some(name) if name.readable == 0 => {
                    let name = *own.get_or_insert_with(|| batch.name(&text));
                    batch.rename(point, name);
                }
                Some(name) if lacks_linkage_name(name, batch) => {
                    let name = *qualified.get_or_insert_with(|| batch.name(origin(&text)));
                    batch.rename(point, name);
                }
                Some(_) => {}
            }
            if folded {
                batch.set_folded(point);
            }
        }
    }
}

/// The name of the function that a compiler's clone or cold part was made from.
fn origin(mangled: &[u8]) -> &[u8] {
    let suffixes = [&b".cold"[..], b".isra.", b".constprop.", b".part.", b".lto_priv."];
    let end = suffixes.iter().filter_map(|suffix| memchr::memmem::find(mangled, suffix)).min();
    &mangled[..end.unwrap_or(mangled.len())]
}

/// The system names stay the internal ones.
fn show_public_names(names: &PublicNames, points: &[Point], batch: &mut Batch<'_>) {
    for &point in points {
        let mut depth = 0;
        while let Some(Function { name, .. }) = batch.function_at(point, depth) {
            if let Some(public) = names.get(batch.text(name.system).as_bytes()) {
                let readable = batch.string(&escape_bytes(public));
                batch.rename_at(point, depth, Name { readable, ..name });
            }
            depth += 1;
        }
    }
}

impl Resolver for SymbolTable {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, _: &mut Search<'_>) -> Result<()> {
        self.prepare();
        let (symbols, mut rest) = (&self.list.symbols, points);
        while let Some(first) = rest.first() {
            let mut len = 1;
            if let Some(group) = self.list.holder(first.address) {
                let next = symbols.get(group.end).map_or(u64::MAX, |next| next.address);
                let end = symbols[group.start].end.min(next);
                len = rest.iter().take_while(|point| point.address < end).count().max(1);
                self.answer(&symbols[group], &rest[..len], batch);
            }
            rest = &rest[len..];
        }
        if let Some(names) = self.public_names.as_ref().filter(|names| !names.is_empty()) {
            show_public_names(names, points, batch);
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.list.memory() + self.public_names.as_ref().map_or(0, PublicNames::memory)
    }
}
