//! The rows of a profile's flat tables. Text is a number in [`Symbols::strings`]; other references are indexes.

use super::log::Log;
use crate::Frame;
use crate::util::intern::{Interner, Lists, Strings};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FunctionRow {
    pub name: u32,
    pub system_name: u32,
    pub file: u32,
    pub start_line: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LineRow {
    pub function: u32,
    pub line: i64,
    pub column: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LocationRow {
    pub mapping: Option<u32>,
    pub address: u64,
    pub folded: bool,
    /// Its list in [`Profile::lines`](super::Profile::lines). List 0 is empty.
    pub lines: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct MappingRow {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub path: u32,
    pub build_id: u32,
    /// Has functions, file names, line numbers and inline frames.
    pub flags: [bool; 4],
}

impl MappingRow {
    /// Whether pprof, and we, leave its locations alone.
    pub fn is_symbolized(&self) -> bool {
        self.flags.contains(&true)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LabelRow {
    pub key: u32,
    pub text: u32,
    pub number: i64,
    pub unit: u32,
}

impl LabelRow {
    pub fn is_number(&self) -> bool {
        self.text == 0 && (self.number != 0 || self.unit != 0)
    }
}

/// Samples, as parallel columns.
#[derive(Clone, Default)]
pub(crate) struct Samples {
    /// Locations, leaf first.
    pub stacks: Lists<u32>,
    /// One for each sample type of each sample.
    pub values: Vec<i64>,
    /// Lists in [`Profile::label_sets`](super::Profile::label_sets). List 0 is empty.
    pub labels: Vec<u32>,
    /// Empty unless samples came with times or links.
    pub log: Log,
}

/// Strings and functions.
#[derive(Clone, Default)]
pub(crate) struct Symbols {
    pub strings: Strings,
    pub functions: Interner<FunctionRow>,
}

impl Symbols {
    pub fn function(&mut self, frame: &Frame<'_>) -> u32 {
        let text = if frame.name().is_empty() { frame.system_name() } else { frame.name() };
        let name = self.strings.intern(text);
        let system_name = match frame.system_name() {
            other if !other.is_empty() && other != text => self.strings.intern(other),
            _ if pprof_would_shorten(text) => 0,
            _ => name,
        };
        let file = self.strings.intern(frame.file());
        self.functions.intern(FunctionRow { name, system_name, file, start_line: frame.start_line() })
    }

    pub fn line(&mut self, frame: &Frame<'_>) -> LineRow {
        LineRow { function: self.function(frame), line: frame.line(), column: frame.column() }
    }
}

/// Where a name equals its system name and looks like C++, pprof strips its `<…>` and `(…)`.
fn pprof_would_shorten(name: &str) -> bool {
    name.contains('<') || name.contains('(') && (name.contains(['>', '[', ']']) || name.contains("::"))
}
