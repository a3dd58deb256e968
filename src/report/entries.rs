//! Turns a profile's frames into a report's entries: the functions, lines or modules that values add up to.

use super::code::{CodeKind, address_name, in_brackets, is_only_an_address, module_name};
use super::namesakes::{self, Home, PartKey};
use super::options::{Grouping, ReportOptions};
use crate::placeholder::Placeholder;
use crate::profile::{LineRow, LocationRow, MappingView};
use crate::util::intern::Strings;
use crate::util::text::{Printable, file_name};
use crate::{Frame, LabelValue, Profile};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// Its texts are numbers in [`ReportEntries::texts`].
#[derive(Clone, Copy, Default)]
pub(super) struct ReportEntry {
    pub name: u32,
    pub file: u32,
    pub line: i64,
    pub kind: CodeKind,
}

#[derive(Clone, Default)]
pub(super) struct ReportEntries {
    /// Safe to print.
    pub texts: Strings,
    pub list: Vec<ReportEntry>,
}

impl ReportEntries {
    pub fn frame(&self, call: EntryCall) -> Frame<'_> {
        let ReportEntry { name, file, line, .. } = self.list[call.entry()];
        Frame::new(&self.texts[name]).with_file(&self.texts[file]).with_line(line).with_inlined(call.is_inlined())
    }
}

/// A frame of a report's stack: the number of its entry, and whether it is marked as inlined.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct EntryCall(u32);

impl EntryCall {
    pub fn new(entry: usize, inlined: bool) -> Self {
        Self((entry as u32) << 1 | u32::from(inlined))
    }

    pub fn entry(self) -> usize {
        self.0 as usize >> 1
    }

    pub fn is_inlined(self) -> bool {
        self.0 & 1 == 1
    }
}

/// What becomes of one frame of the profile.
#[derive(Clone, Copy)]
struct FrameStep {
    call: EntryCall,
    hidden: bool,
    /// Whether it stands for a whole module, so that a repeat says nothing.
    once: bool,
}

/// Works out each location's entries once, however many stacks it is in.
pub(super) struct EntryMaker<'a> {
    pub entries: ReportEntries,
    profile: &'a Profile,
    options: &'a ReportOptions,
    mappings: Vec<MappingView<'a>>,
    homes: HashMap<PartKey, Home<'a>>,
    label_keys: HashSet<&'a str>,
    /// An entry's number, by its name, its file and its line.
    numbers: HashMap<(u32, u32, i64), usize>,
    /// For a text of the profile, known by its address: the number of its printable form, and whether it is hidden.
    known_texts: HashMap<*const str, (u32, bool)>,
    steps: Vec<FrameStep>,
    /// Each location's range of `steps`, outermost first; empty until it is needed.
    by_location: Vec<Range<usize>>,
}

impl<'a> EntryMaker<'a> {
    pub fn new(profile: &'a Profile, options: &'a ReportOptions) -> Self {
        let mappings: Vec<_> = profile.mappings().collect();
        let homes = (options.grouping == Grouping::Function).then(|| namesakes::homes(profile, &mappings));
        let (entries, numbers, known_texts, steps) = Default::default();
        let (homes, by_location) = (homes.unwrap_or_default(), vec![0..0; profile.locations.len()]);
        let keys: HashSet<u32> = profile.label_sets.items().iter().map(|label| label.key).collect();
        let label_keys = keys.into_iter().filter(|&key| key != 0).map(|key| &profile.symbols.strings[key]).collect();
        Self { entries, profile, options, mappings, homes, label_keys, numbers, known_texts, steps, by_location }
    }

    /// Fills `path` with the calls of a stack of locations: root first, and at least one.
    pub fn of_stack(&mut self, stack: &[u32], path: &mut Vec<EntryCall>) {
        path.clear();
        for &location in stack.iter().rev() {
            let steps = self.steps_of(location);
            for step in self.steps[steps].iter().filter(|step| !step.hidden) {
                if !step.once || path.last() != Some(&step.call) {
                    path.push(step.call);
                }
            }
        }
        if path.is_empty() {
            path.push(match stack.last() {
                Some(&root) => self.steps[self.by_location[root as usize].start].call,
                None => self.of_text(Placeholder::NoStack.name()),
            });
        }
    }

    pub fn of_label(&mut self, value: Option<LabelValue<'a>>) -> EntryCall {
        match value {
            Some(LabelValue::Text(text)) => self.of_text(text),
            Some(LabelValue::Number(number, _)) => {
                let name = self.entries.texts.intern(&number.to_string());
                EntryCall::new(self.number(ReportEntry { name, ..ReportEntry::default() }, 0), false)
            }
            None => self.of_text("[none]"),
        }
    }

    fn of_text(&mut self, text: &'a str) -> EntryCall {
        let (name, _) = self.known_text(text);
        EntryCall::new(self.number(ReportEntry { name, ..ReportEntry::default() }, 0), false)
    }

    fn steps_of(&mut self, id: u32) -> Range<usize> {
        if self.by_location[id as usize].is_empty() {
            let (location, start) = (&self.profile.locations[id as usize], self.steps.len());
            let lines = &self.profile.lines[location.lines];
            for depth in 0..lines.len().max(1) {
                let step = self.step(location, lines.iter().nth_back(depth), depth > 0);
                self.steps.push(step);
            }
            self.by_location[id as usize] = start..self.steps.len();
        }
        self.by_location[id as usize].clone()
    }

    fn step(&mut self, location: &LocationRow, line: Option<&LineRow>, inlined: bool) -> FrameStep {
        let (symbols, grouping) = (&self.profile.symbols, &self.options.grouping);
        let mapping = location.mapping.map(|id| self.mappings[id as usize]);
        let mut entry = ReportEntry { kind: CodeKind::of(mapping), ..ReportEntry::default() };
        let named = line.and_then(|line| {
            let function = &symbols.functions[line.function as usize];
            let mut names = [function.name, function.system_name].into_iter().map(|text| &symbols.strings[text]);
            Some((names.find(|name| !name.is_empty())?, &symbols.strings[function.file], line))
        });
        let Some((name, file, line)) = named else {
            return self.unnamed_step(location.address, mapping, entry, inlined);
        };

        let ((printable, hidden), mut file_key) = (self.known_text(name), 0);
        if *grouping != Grouping::Address && file.is_empty() && is_only_an_address(name, mapping) {
            let step = self.unnamed_step(location.address, mapping, entry, inlined);
            return FrameStep { hidden: hidden || step.hidden, ..step };
        }
        // The frame of a label has its key for a file. A program is often named as its functions' namespace is.
        let hidden = hidden && !(mapping.is_none() && self.label_keys.contains(file));
        entry.name = printable;
        match grouping {
            Grouping::Function => {
                let home = self.homes.get(&(line.function, location.mapping)).copied().unwrap_or_default();
                (entry.file, entry.line) = (self.known_text(home.file).0, home.line);
                file_key = entry.file;
            }
            Grouping::Line => {
                (entry.file, entry.line) = (self.known_text(file).0, line.line);
                // Two builds have their sources in different folders.
                file_key = self.known_text(file_name(file)).0;
            }
            // A placeholder such as `[lost samples]` says more than `[unknown]`.
            Grouping::Module if mapping.is_some() || !name.starts_with('[') => {
                entry.name = self.known_text(module_name(mapping)).0;
            }
            _ => {}
        }
        let once = *grouping == Grouping::Module;
        let call = EntryCall::new(self.number(entry, file_key), inlined && self.options.inline_marks && !once);
        FrameStep { call, hidden, once }
    }

    fn unnamed_step(
        &mut self,
        address: u64,
        mapping: Option<MappingView<'a>>,
        entry: ReportEntry,
        inlined: bool,
    ) -> FrameStep {
        let (own_name, module) = (Printable(&address_name(address, mapping)).to_string(), module_name(mapping));
        let name = match self.options.grouping {
            Grouping::Address => own_name.clone(),
            Grouping::Module => Printable(module).to_string(),
            _ => in_brackets(module),
        };
        let hidden = self.is_hidden(&own_name) || name.starts_with('[') && self.options.hidden.contains(&name);
        let (name, once) = (self.entries.texts.intern(&name), self.options.grouping != Grouping::Address);
        let call = EntryCall::new(
            self.number(ReportEntry { name, ..entry }, 0),
            inlined && self.options.inline_marks && !once,
        );
        FrameStep { call, hidden, once }
    }

    fn known_text(&mut self, text: &'a str) -> (u32, bool) {
        if let Some(&known) = self.known_texts.get(&std::ptr::from_ref(text)) {
            return known;
        }
        let printable = Printable(text).to_string();
        let known = (self.entries.texts.intern(&printable), self.is_hidden(&printable));
        self.known_texts.insert(text, known);
        known
    }

    fn is_hidden(&self, name: &str) -> bool {
        self.options.hidden.iter().any(|text| name.contains(text))
    }

    /// `file_key` stands for the entry's file in telling it from others.
    fn number(&mut self, entry: ReportEntry, file_key: u32) -> usize {
        *self.numbers.entry((entry.name, file_key, entry.line)).or_insert_with(|| {
            self.entries.list.push(entry);
            self.entries.list.len() - 1
        })
    }
}
