//! The last step of a batch: reads the strings that its lookups lack, and gives the addresses their frames.

use super::super::table::{Batch, Function, Line, Name, Point};
use super::callee::{Callee, Declaration};
use super::digest::UnitDigest;
use super::line_program::SourcePosition;
use super::lookup::UnitLookup;
use super::reader::FileReader;
use super::texts::{BatchTexts, Text, TextPlace, Texts};
use crate::util::parallel::ThreadPermits;
use crate::util::text::file_name;
use foldhash::HashMap;

/// What a file remembers of its strings. It can be dropped at any time.
#[derive(Default)]
pub(super) struct KnownTexts {
    /// Each symbol that is in the table of answers. Many units call the same function.
    names: HashMap<TextPlace, Name>,
    /// In a compressed file, the strings that later addresses in the sampled functions will need.
    read_ahead: Texts,
}

impl KnownTexts {
    /// Reads what the lookups need, in the order of the file, and returns what it does not keep.
    pub fn read(&mut self, lookups: &mut [UnitLookup<'_>], reader: &mut FileReader<'_>) -> Texts {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        enum Need {
            NowAndLater,
            Now,
            Later,
        }
        let mut wanted: Vec<(TextPlace, Need, u32)> = Vec::new();
        let path_need = if reader.file.is_compressed() { Need::NowAndLater } else { Need::Now };
        for (lookup, index) in lookups.iter().zip(0..) {
            let mut want = |text: &Text, need| {
                let unread = text.place().filter(|&place| self.read_ahead.get(place).is_none());
                wanted.extend(unread.map(|place| (place, need, index)));
            };
            lookup.new_paths.iter().flat_map(|(_, path)| &path.parts).for_each(|part| want(part, path_need));
            for (callees, need) in [(&lookup.new_callees, Need::Now), (&lookup.read_ahead, Need::Later)] {
                let unknown = declarations(lookup, callees).filter(|callee| self.name_of(callee).is_none());
                unknown.flat_map(Declaration::texts).for_each(|text| want(text, need));
            }
        }
        wanted.sort_unstable();
        wanted.dedup_by_key(|&mut (place, ..)| place);

        let (budget, mut own) = (reader.info.budget, Texts::default());
        for (place, need, index) in wanted {
            let (is_kept, size_before) = (need != Need::Now && budget.room() > 0, self.read_ahead.memory());
            if is_kept || need != Need::Later {
                let texts = if is_kept { &mut self.read_ahead } else { &mut own };
                lookups[index as usize].fault.ok(reader.with_text(place, |text| texts.insert(place, text)));
            }
            if is_kept {
                budget.spend(self.read_ahead.memory() - size_before);
            }
        }
        own
    }

    /// The function's name, if it needs no string to be read.
    fn name_of(&self, callee: &Declaration) -> Option<Name> {
        self.names.get(&callee.symbol.place().filter(|_| callee.scopes.is_empty())?).copied()
    }

    /// Gives the lookups' new callees their names, and their new files their paths. `own` is from [`read`](Self::read).
    pub fn name(&mut self, lookups: &mut [UnitLookup<'_>], own: Texts, batch: &mut Batch<'_>, permits: &ThreadPermits) {
        let texts = BatchTexts { own: &own, kept: &self.read_ahead };
        // All new symbols are demangled together, so that the threads can share the work.
        let all = lookups.iter().flat_map(|lookup| declarations(lookup, &lookup.new_callees));
        let is_new = |symbol: &&Text| match symbol {
            &&Text::Stored(place) => {
                !self.names.contains_key(&place) && self.names.insert(place, Name::default()).is_none()
            }
            Text::Inline(_) => true,
        };
        let symbols: Vec<&Text> = all.map(|callee| &callee.symbol).filter(is_new).collect();
        let mut inline_names = Vec::new();
        let names = batch.names(&Vec::from_iter(symbols.iter().map(|symbol| texts.get(symbol))), permits);
        for (symbol, name) in symbols.iter().zip(names) {
            match symbol.place() {
                Some(place) => _ = self.names.insert(place, name),
                None => inline_names.push(name),
            }
        }

        let mut inline_names = inline_names.into_iter();
        for lookup in lookups {
            let Some(UnitDigest { entries: Some(entries), paths, .. }) = lookup.digest.as_deref_mut() else { continue };
            for (file, path) in std::mem::take(&mut lookup.new_paths) {
                paths.insert(file, batch.string(&crate::escape_bytes(&path.joined(texts))));
            }
            for &number in &lookup.new_callees {
                let Callee::Declared(callee) = &entries.callees[number as usize] else { continue };
                let name = callee.symbol.place().map_or_else(|| inline_names.next(), |at| self.names.get(&at).copied());
                let mut name = name.unwrap_or_default();
                if let Some(qualified) = callee.qualified_name(texts, batch) {
                    name.readable = batch.string(&qualified);
                }
                let function = Function { name, file: 0, start_line: callee.start_line, wrapper: callee.wrapper };
                entries.declaration_bytes -= callee.memory();
                entries.callees[number as usize] = Callee::Named(function, None);
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.names.capacity() * (size_of::<(TextPlace, Name)>() + 4) + self.read_ahead.memory()
    }
}

/// Those of a lookup's callees with these numbers that are declared, and not named yet.
fn declarations<'l>(lookup: &'l UnitLookup<'_>, numbers: &'l [u32]) -> impl Iterator<Item = &'l Declaration> {
    let entries = lookup.digest.as_ref().and_then(|digest| digest.entries.as_ref());
    numbers.iter().filter_map(move |&number| match &entries?.callees[number as usize] {
        Callee::Declared(declaration) => Some(declaration),
        _ => None,
    })
}

/// `points` are the lookup's addresses. Its callees must have their names.
pub(super) fn answer(lookup: &mut UnitLookup<'_>, points: &[Point], batch: &mut Batch<'_>) {
    let Some(UnitDigest { entries: Some(entries), paths, .. }) = lookup.digest.as_deref_mut() else { return };
    let (mut start, mut lines) = (0, Vec::new());
    for (&point, &(end, entry)) in points.iter().zip(&lookup.chains) {
        let frames = &lookup.frames[std::mem::replace(&mut start, end)..end];
        if let [(None, SourcePosition::UNKNOWN)] = frames {
            continue;
        }
        lines.extend(frames.iter().enumerate().rev().map(|(depth, &(callee, at))| {
            let file = paths.get(&at.file).copied().unwrap_or(0);
            let function = match callee.map(|callee| &mut entries.callees[callee as usize]) {
                Some(Callee::Named(last, _)) if last.name.readable == 0 && depth > 0 => {
                    nameless_call(*last, file, batch)
                }
                // Nearly all of a function's lines are in one file.
                Some(Callee::Named(last, Some(number))) if last.file == file => *number,
                Some(Callee::Named(last, number)) => {
                    last.file = file;
                    *number.insert(batch.intern(*last))
                }
                _ => batch.intern(Function { file, ..Function::default() }),
            };
            Line { function, line: at.line, column: at.column.into() }
        }));
        batch.answer(point, lines.drain(..), entry);
    }
}

/// An inlined function whose name is lost, as in a missing dwz file. Symbol tables cannot name it, so its file must tell
/// it from others.
#[cold]
fn nameless_call(function: Function, file: u32, batch: &mut Batch<'_>) -> u32 {
    let name = match file_name(batch.text(file)) {
        "" => "[inlined]".to_owned(),
        source => format!("[inlined from {source}]"),
    };
    let name = batch.demangled("", &name);
    batch.intern(Function { name, file, ..function })
}
