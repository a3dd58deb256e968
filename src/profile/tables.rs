//! The rows of a profile's flat tables. Text is a number in [`Symbols::strings`]; other references are indexes.

use super::log::Log;
use crate::util::intern::{Interner, Lists, Strings};
use crate::{Frame, LabelValue};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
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
    pub flags: MappingFlags,
}

impl MappingRow {
    /// Whether pprof, and we, leave its locations alone.
    pub fn is_symbolized(&self) -> bool {
        self.flags != MappingFlags::default()
    }
}

/// What a symbolizer has put into a mapping's locations.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct MappingFlags {
    pub has_functions: bool,
    pub has_filenames: bool,
    pub has_line_numbers: bool,
    pub has_inline_frames: bool,
}

impl MappingFlags {
    pub fn union(self, other: Self) -> Self {
        Self {
            has_functions: self.has_functions || other.has_functions,
            has_filenames: self.has_filenames || other.has_filenames,
            has_line_numbers: self.has_line_numbers || other.has_line_numbers,
            has_inline_frames: self.has_inline_frames || other.has_inline_frames,
        }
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

    /// The key and the value.
    pub fn pair<'a>(&self, strings: &'a Strings) -> (&'a str, LabelValue<'a>) {
        let value = match self.is_number() {
            true => LabelValue::Number(self.number, &strings[self.unit]),
            false => LabelValue::Text(&strings[self.text]),
        };
        (&strings[self.key], value)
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
            _ => self.plain_system_name(name),
        };
        let file = self.strings.intern(frame.file());
        self.functions.intern(FunctionRow { name, system_name, file, start_line: frame.start_line() })
    }

    /// The system name of a function of which only the name is known.
    #[inline]
    pub fn plain_system_name(&self, name: u32) -> u32 {
        if pprof_would_shorten(&self.strings[name]) { 0 } else { name }
    }

    pub fn line(&mut self, frame: &Frame<'_>) -> LineRow {
        LineRow { function: self.function(frame), line: frame.line(), column: frame.column() }
    }
}

/// Where a name equals its system name and looks like C++, pprof strips its `<…>` and `(…)`.
pub(crate) fn pprof_would_shorten(name: &str) -> bool {
    let bytes = name.as_bytes();
    memchr::memchr2(b'<', b'(', bytes).is_some()
        && (bytes.iter().any(|byte| b"<>[]".contains(byte)) || bytes.windows(2).any(|pair| pair == b"::"))
}
