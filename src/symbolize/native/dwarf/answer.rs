//! The last step of a batch: reads the strings that its lookups lack, and gives the addresses their frames.

use super::super::table::{Batch, Function, Line, Name, Point};
use super::callee::{Callee, Declaration};
use super::digest::UnitDigest;
use super::line_program::SourcePosition;
use super::lookup::UnitLookup;
use super::reader::FileReader;
use super::texts::{BatchTexts, Text, TextPlace, Texts};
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
            /// Later, unless it is needed now: it is a whole symbol, which `names` has from then on.
            Once,
        }
        let mut wanted: Vec<(TextPlace, Need, u32)> = Vec::new();
        let path_need = if reader.file.is_compressed() { Need::NowAndLater } else { Need::Now };
        for (lookup, index) in lookups.iter().zip(0..) {
            let mut want = |text: &Text, need| {
                let unread = text.place().filter(|&place| self.read_ahead.get(place).is_none());
                wanted.extend(unread.map(|place| (place, need, index)));
            };
            lookup.new_paths.iter().flat_map(|(_, path)| &path.parts).for_each(|part| want(part, path_need));
            let unknown = |callees| declarations(lookup, callees).filter(|callee| !self.has_name_of(callee));
            unknown(&lookup.new_callees).flat_map(Declaration::texts).for_each(|text| want(text, Need::Now));
            for callee in unknown(&lookup.read_ahead) {
                let need = if callee.scopes.is_empty() { Need::Once } else { Need::Later };
                callee.texts().for_each(|text| want(text, need));
            }
        }
        wanted.sort_unstable();
        wanted.dedup_by(|(place, need, _), first| {
            if (first.0, first.1, *need) == (*place, Need::Now, Need::Later) {
                first.1 = Need::NowAndLater;
            }
            first.0 == *place
        });

        let (budget, mut own) = (reader.info.budget, Texts::default());
        for (place, need, index) in wanted {
            let (is_kept, size_before) = (need != Need::Now && budget.room() > 0, self.read_ahead.memory());
            if is_kept || need <= Need::Now {
                let texts = if is_kept { &mut self.read_ahead } else { &mut own };
                lookups[index as usize].fault.ok(reader.with_text(place, |text| texts.insert(place, text)));
            }
            if is_kept {
                budget.spend(self.read_ahead.memory() - size_before);
            }
        }
        own
    }

    /// Whether the function's name needs no string to be read.
    fn has_name_of(&self, callee: &Declaration) -> bool {
        callee.scopes.is_empty() && callee.symbol.place().is_some_and(|place| self.names.contains_key(&place))
    }

    /// Gives the lookups' new callees their names, and their new files their paths. `own` is from [`read`](Self::read).
    pub fn name(&mut self, lookups: &mut [UnitLookup<'_>], own: Texts, batch: &mut Batch<'_>) {
        let texts = BatchTexts { own: &own, kept: &self.read_ahead };
        for lookup in lookups {
            let Some(UnitDigest { entries: Some(entries), paths, .. }) = lookup.digest.as_deref_mut() else { continue };
            for (file, path) in std::mem::take(&mut lookup.new_paths) {
                paths.insert(file, batch.string(&crate::escape_bytes(&path.joined(texts))));
            }
            for &number in &lookup.new_callees {
                let Callee::Declared(callee) = &entries.callees[number as usize] else { continue };
                let mut demangle = || batch.name(texts.get(&callee.symbol));
                let mut name = match callee.symbol.place() {
                    Some(place) => *self.names.entry(place).or_insert_with(demangle),
                    None => demangle(),
                };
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
