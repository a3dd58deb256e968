//! The symbols of a kallsyms file, by address.

use crate::space::kallsyms::{self, Symbol};
use crate::{Error, Result};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::ops::Range;

/// The smallest page. Modules start at page boundaries, and the list's last function is taken to end at one.
pub(super) const PAGE: u64 = 4096;

/// A symbol's *owner* is the number of its module, from 1, or this for the kernel itself.
pub(super) const KERNEL: u32 = 0;

pub(super) struct KernelFunction<'a> {
    pub entry: u64,
    pub name: &'a [u8],
    pub owner: u32,
}

struct SymbolRow {
    address: u64,
    /// In `names`. It is empty where code ends: at data, or at a label such as `_etext`.
    name: Range<u32>,
    owner: u32,
}

#[derive(Default)]
pub(super) struct KernelSymbols {
    rows: Vec<SymbolRow>,
    names: Vec<u8>,
    /// The number of each module, and the address of its first function.
    modules: HashMap<Vec<u8>, (u32, u64)>,
    /// The symbols that a mapping's path can name as its base.
    bases: Vec<(&'static str, u64)>,
    pub bad_lines: usize,
}

impl KernelSymbols {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let (mut list, mut symbols, mut any) = (Self::default(), Vec::new(), false);
        for line in kallsyms::lines(text) {
            let Some(symbol) = Symbol::parse(line) else {
                list.bad_lines += 1;
                continue;
            };
            any = true;
            // Absolute symbols are not addresses, and labels in assembly start no function.
            let skipped = matches!(symbol.kind, b'a' | b'A') || matches!(symbol.name, [b'$', ..] | [b'.', b'L', ..]);
            if symbol.address != 0 && !skipped {
                symbols.push(symbol);
            }
        }
        match (any, symbols.is_empty()) {
            (false, _) => return Err(Error::malformed("no line is \"ADDRESS TYPE NAME\"")),
            (true, true) => return Err(kallsyms::hidden_addresses()),
            (true, false) => {}
        }
        symbols.sort_by_key(|symbol| symbol.address);
        symbols.chunk_by(|a, b| a.address == b.address).for_each(|aliases| list.add(aliases));
        list.rows.shrink_to_fit();
        list.names.shrink_to_fit();
        Ok(list)
    }

    fn add(&mut self, aliases: &[Symbol<'_>]) {
        let is_base = |base: &&str| aliases.iter().any(|own| own.name == base.as_bytes() && own.module.is_empty());
        let address = aliases[0].address;
        self.bases.extend(["_text", "_stext"].into_iter().filter(is_base).map(|base| (base, address)));

        // The choice among aliases is perf's: strong, global, with the fewest underscores in front, the longest.
        let best = aliases.iter().filter(|symbol| symbol.is_code() && !ends_code(symbol.name)).min_by_key(|symbol| {
            let underscores = symbol.name.iter().take_while(|&&byte| byte == b'_').count();
            (matches!(symbol.kind, b'w' | b'W'), symbol.kind != b'T', underscores, Reverse(symbol.name.len()))
        });
        let (start, mut owner) = (self.names.len() as u32, KERNEL);
        if let Some(symbol) = best {
            self.names.extend(symbol.name);
            if !symbol.module.is_empty() {
                let new = (self.modules.len() as u32 + 1, address);
                let known = self.modules.get(symbol.module).copied();
                owner = known.unwrap_or_else(|| *self.modules.entry(symbol.module.to_vec()).or_insert(new)).0;
            }
        } else if self.rows.last().is_none_or(|row| row.name.is_empty()) {
            return;
        }
        self.rows.push(SymbolRow { address, name: start..self.names.len() as u32, owner });
    }

    pub fn base(&self, name: &str) -> Option<u64> {
        self.bases.iter().find(|base| base.0 == name).map(|base| base.1)
    }

    /// A module's number as an owner, and the address of its first function.
    pub fn module(&self, name: &str) -> Option<(u32, u64)> {
        self.modules.get(name.as_bytes()).copied()
    }

    /// The function at an address. The list has no sizes, so a function ends at the next
    /// symbol. `end` is where its module ends, if that is known.
    pub fn find(&self, address: u64, end: Option<u64>) -> Option<KernelFunction<'_>> {
        let next = self.rows.partition_point(|row| row.address <= address);
        let row = &self.rows[next.checked_sub(1)?];
        let followed = self.rows.get(next).is_some_and(|next| next.owner == row.owner || next.name.is_empty());
        let inside = followed || end.map_or(address / PAGE == row.address / PAGE, |end| address < end);
        let name = &self.names[row.name.start as usize..row.name.end as usize];
        (inside && !name.is_empty()).then_some(KernelFunction { entry: row.address, name, owner: row.owner })
    }

    pub fn memory(&self) -> usize {
        let modules: usize = self.modules.keys().map(|name| name.len() + 64).sum();
        self.rows.capacity() * size_of::<SymbolRow>() + self.names.capacity() + modules + self.bases.capacity() * 24
    }
}

fn ends_code(name: &[u8]) -> bool {
    matches!(name, b"_etext" | b"_einittext") || name.starts_with(b"__") && name.ends_with(b"_text_end")
}
