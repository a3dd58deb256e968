//! Picks among the names of one function that by which people know it: `malloc`, and not `__libc_malloc`.

use super::list::{CodeSymbol, CodeSymbols};
use crate::symbolize::native::table::Batch;
use foldhash::HashMap;
use std::borrow::Cow;

/// How many symbols of one address are compared.
const MAX_ALIASES: usize = 64;
/// No C library's names are as long.
const MAX_C_NAME_BYTES: usize = 128;

fn underscores(name: &[u8]) -> usize {
    name.iter().take_while(|&&byte| byte == b'_').count()
}

pub(super) fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}

/// The best of the symbols of one address, whatever their order in the file. They are sorted by rank.
pub(super) fn best<'a>(list: &'a CodeSymbols, aliases: impl IntoIterator<Item = &'a CodeSymbol>) -> Cow<'a, [u8]> {
    let mut aliases = aliases.into_iter().take(MAX_ALIASES).peekable();
    let rank = aliases.peek().map(|first| first.rank);
    let names = aliases.filter(|symbol| Some(symbol.rank) == rank).map(|symbol| list.name(symbol));
    names.min_by(|a, b| (underscores(a), a.len(), a).cmp(&(underscores(b), b.len(), b))).unwrap_or_default()
}

/// Whether the symbols of one address are of different functions, to which the linker gave the same code.
pub(super) fn are_folded(list: &CodeSymbols, aliases: &[CodeSymbol], batch: &mut Batch<'_>) -> bool {
    if aliases.len() == 1 {
        return false;
    }
    let best = best(list, aliases);
    // Aliases have the name inside them, or differ only in the kind of constructor.
    let stem = &best[underscores(&best)..];
    let functions = aliases.iter().take(MAX_ALIASES).filter(|symbol| !symbol.rank.sizeless && !symbol.rank.untyped);
    let mut others =
        functions.map(|symbol| list.name(symbol)).filter(|name| memchr::memmem::find(name, stem).is_none());
    others.any(|other| batch.name(&other).readable != batch.name(&best).readable)
}

/// The public name for each internal one. glibc defines `malloc` as `__GI___libc_malloc`, and that is all that its debug
/// info knows. Such a function has local and global symbols, and its internal names start with an underscore.
#[derive(Default)]
pub(super) struct PublicNames(HashMap<Box<[u8]>, Box<[u8]>>);

impl PublicNames {
    pub fn new(list: &CodeSymbols) -> Self {
        let mut names = HashMap::default();
        for aliases in list.symbols.chunk_by(|a, b| a.address == b.address) {
            let functions = || aliases.iter().take(MAX_ALIASES).filter(|symbol| !symbol.rank.untyped);
            let is_c_name = |symbol| {
                let name = list.start_of_name(symbol, MAX_C_NAME_BYTES as u64);
                name.len() < MAX_C_NAME_BYTES - 1 && !is_mangled(&name)
            };
            let has_both = !aliases[0].rank.local && functions().any(|symbol| symbol.rank.local);
            if !has_both || !aliases.iter().take(MAX_ALIASES).all(is_c_name) {
                continue;
            }
            let public = best(list, aliases);
            let internal =
                functions().map(|symbol| list.name(symbol)).filter(|name| name.starts_with(b"_") && *name != public);
            names.extend(internal.map(|name| (name.into(), (*public).into())));
        }
        Self(names)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, internal: &[u8]) -> Option<&[u8]> {
        self.0.get(internal).map(|public| &**public)
    }

    pub fn memory(&self) -> usize {
        /// Two names of a C library's, each on the heap.
        const NAME_BYTES: usize = 64;
        self.0.capacity() * (2 * size_of::<Box<[u8]>>() + NAME_BYTES)
    }
}
