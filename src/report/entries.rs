//! Turns a profile's frames into a report's entries: the functions, lines or modules that values add up to.

use super::code::{CodeKind, LabelKeys, ReportedFrame, address_name, in_brackets, module_name};
use super::name_filter::Hiding;
use super::namesakes::{self, Definition, PartKey};
use super::options::{Grouping, ReportOptions};
use crate::placeholder::Placeholder;
use crate::profile::{LineRow, LocationRow, MappingView};
use crate::util::intern::Strings;
use crate::util::text::{Printable, file_name};
use crate::{Frame, LabelValue, Profile};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// One function, line, module or label value. `name` and `file` are numbers in [`ReportEntries::texts`].
#[derive(Clone, Copy, Default)]
pub(super) struct ReportEntry {
    pub name: u32,
    pub file: u32,
    pub line: i64,
    pub kind: CodeKind,
    /// For a function whose name has no `::`, its source file and start line. Rust's `line-tables-only` gives inlined
    /// functions such names as `poll` and `{closure#0}`, and then only these say whose they are.
    pub source: (u32, i64),
}

#[derive(Clone, Default)]
pub(super) struct ReportEntries {
    /// Names and paths, with their control characters escaped.
    pub texts: Strings,
    pub list: Vec<ReportEntry>,
    /// The names of the frames that stand for labels, and not for functions.
    pub label_values: HashSet<u32>,
}

impl ReportEntries {
    /// See [`ReportEntry::source`]. The file is empty for any other entry.
    #[cfg(feature = "flamegraph")]
    pub fn source(&self, call: EntryCall) -> (&str, i64) {
        let (file, line) = self.list[call.entry()].source;
        (&self.texts[file], line)
    }

    pub fn frame(&self, call: EntryCall) -> Frame<'_> {
        let ReportEntry { name, file, line, .. } = self.list[call.entry()];
        Frame::new(&self.texts[name]).with_file(&self.texts[file]).with_line(line).with_inlined(call.is_inlined())
    }
}

/// A frame of a report's stack: the number of its entry, and in the lowest bit whether it is marked as inlined.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
struct ConvertedFrame {
    call: EntryCall,
    is_hidden: bool,
    /// Whether its entry is a whole module. Several calls of such an entry in a row are shown as one.
    is_module: bool,
}

/// Converts each location's frames once, however many stacks it is in.
pub(super) struct EntryMaker<'a> {
    pub entries: ReportEntries,
    profile: &'a Profile,
    options: &'a ReportOptions,
    mappings: Vec<MappingView<'a>>,
    /// Where the functions that share a name are defined.
    definitions: HashMap<PartKey, Definition<'a>>,
    hiding: Hiding,
    label_keys: LabelKeys,
    /// The number of each entry that has only a name, by that name; and of the others, by name, file and line.
    entries_by_name: Vec<Option<u32>>,
    entry_numbers: HashMap<(u32, u32, i64), u32>,
    /// The number in `entries.texts` of each of the profile's strings, once it is needed.
    string_numbers: Vec<Option<u32>>,
    frames: Vec<ConvertedFrame>,
    /// Each location's range of `frames`, outermost first; empty until a stack needs it.
    by_location: Vec<Range<usize>>,
}

impl<'a> EntryMaker<'a> {
    pub fn new(profile: &'a Profile, options: &'a ReportOptions) -> Self {
        let mappings: Vec<_> = profile.mappings().collect();
        let by_function = options.grouping == Grouping::Function;
        Self {
            entries: ReportEntries::default(),
            profile,
            options,
            definitions: if by_function { namesakes::definitions(profile, &mappings) } else { HashMap::default() },
            mappings,
            hiding: Hiding::new(profile, &options.hidden),
            label_keys: LabelKeys::of(profile),
            entries_by_name: Vec::new(),
            entry_numbers: HashMap::default(),
            string_numbers: vec![None; profile.symbols.strings.len()],
            frames: Vec::with_capacity(profile.locations.len()),
            by_location: vec![0..0; profile.locations.len()],
        }
    }

    /// Appends the calls of a stack of locations to `path`, root first. `path` is not left empty.
    pub fn add_stack(&mut self, stack: &[u32], path: &mut Vec<EntryCall>) {
        for &location in stack.iter().rev() {
            if self.by_location[location as usize].is_empty() {
                self.convert_location(location);
            }
            for frame in &self.frames[self.by_location[location as usize].clone()] {
                let is_repeat = frame.is_module && path.last() == Some(&frame.call);
                if !frame.is_hidden && !is_repeat {
                    path.push(frame.call);
                }
            }
        }
        if path.is_empty() {
            path.push(match stack.last() {
                Some(&root) => self.frames[self.by_location[root as usize].start].call,
                None => {
                    let name = self.text_number(Placeholder::NoStack.name());
                    self.call_of_name(name)
                }
            });
        }
    }

    /// The frame that stands for a label's value.
    pub fn label_call(&mut self, value: LabelValue<'a>) -> EntryCall {
        let name = match value {
            LabelValue::Text(text) => self.text_number(text),
            LabelValue::Number(number, _) => self.entries.texts.intern(&number.to_string()),
        };
        self.entries.label_values.insert(name);
        self.call_of_name(name)
    }

    fn call_of_name(&mut self, name: u32) -> EntryCall {
        EntryCall::new(self.entry_number(ReportEntry { name, ..ReportEntry::default() }, 0), false)
    }

    #[cold]
    fn convert_location(&mut self, id: u32) {
        let (location, start) = (&self.profile.locations[id as usize], self.frames.len());
        let lines = &self.profile.lines[location.lines];
        for depth in 0..lines.len().max(1) {
            let frame = self.convert_frame(location, lines.iter().nth_back(depth), depth > 0);
            self.frames.push(frame);
        }
        self.by_location[id as usize] = start..self.frames.len();
    }

    /// `line` is `None` for a location without frames.
    fn convert_frame(&mut self, location: &LocationRow, line: Option<&LineRow>, inlined: bool) -> ConvertedFrame {
        let (symbols, grouping) = (&self.profile.symbols, &self.options.grouping);
        let mapping = location.mapping.map(|id| self.mappings[id as usize]);
        let function = line.map(|line| symbols.functions[line.function as usize]).unwrap_or_default();
        let name_id = if function.name == 0 { function.system_name } else { function.name };
        let name = &symbols.strings[name_id];
        let frame = ReportedFrame { name, file: &symbols.strings[function.file], address: location.address, mapping };

        let mut entry = ReportEntry { kind: CodeKind::of(mapping), ..ReportEntry::default() };
        let (mut file_key, mut is_module) = (0, false);
        match (grouping, line) {
            (Grouping::Address, _) if name.is_empty() => {
                entry.name = self.text_number(&address_name(frame.address, mapping));
            }
            (Grouping::Address, _) => entry.name = self.string_number(name_id),
            (Grouping::Module, _) => {
                // A placeholder such as `[lost samples]` says more than `[unknown]`.
                let is_placeholder = mapping.is_none() && name.starts_with('[');
                entry.name = self.text_number(if is_placeholder { name } else { module_name(mapping) });
                is_module = true;
            }
            _ if frame.is_unnamed() => {
                entry.name = self.entries.texts.intern(&in_brackets(module_name(mapping)));
                is_module = true;
            }
            (Grouping::Function, Some(line)) => {
                entry.name = self.string_number(name_id);
                if let Some(&definition) = self.definitions.get(&(line.function, location.mapping)) {
                    (entry.file, entry.line) = (self.text_number(definition.file), definition.line);
                    file_key = entry.file;
                }
                let has_path = || name.split('<').next().is_some_and(|path| path.is_empty() || path.contains("::"));
                if function.file != 0 && !has_path() {
                    entry.source = (self.string_number(function.file), function.start_line);
                }
            }
            (Grouping::Line, Some(line)) => {
                entry.name = self.string_number(name_id);
                (entry.file, entry.line) = (self.string_number(function.file), line.line);
                // Two builds have their sources in different folders.
                file_key = self.text_number(file_name(frame.file));
            }
            _ => entry.name = self.string_number(name_id),
        }
        if self.label_keys.made(&frame) {
            self.entries.label_values.insert(entry.name);
        }
        let is_marked = inlined && self.options.inline_marks && !is_module;
        let call = EntryCall::new(self.entry_number(entry, file_key), is_marked);
        ConvertedFrame { call, is_hidden: self.hiding.hides(&frame), is_module }
    }

    fn text_number(&mut self, text: &str) -> u32 {
        // Without an early exit, this loop compiles to vector instructions.
        match text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
            true => self.entries.texts.intern(text),
            false => self.entries.texts.intern(&Printable(text).to_string()),
        }
    }

    /// The [`text_number`](Self::text_number) of one of the profile's strings.
    fn string_number(&mut self, id: u32) -> u32 {
        let known = self.string_numbers[id as usize];
        let number = known.unwrap_or_else(|| self.text_number(&self.profile.symbols.strings[id]));
        self.string_numbers[id as usize] = Some(number);
        number
    }

    /// `file_key` stands for the entry's file in telling it from others.
    fn entry_number(&mut self, entry: ReportEntry, file_key: u32) -> usize {
        let push = || {
            self.entries.list.push(entry);
            self.entries.list.len() as u32 - 1
        };
        if (file_key, entry.line) != (0, 0) {
            return *self.entry_numbers.entry((entry.name, file_key, entry.line)).or_insert_with(push) as usize;
        }
        self.entries_by_name.resize(self.entries.texts.len(), None);
        *self.entries_by_name[entry.name as usize].get_or_insert_with(push) as usize
    }
}
