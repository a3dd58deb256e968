//! What the entries say of a function that is called, and the name that is made of it.

use super::super::table::{Batch, Function};
use super::texts::{BatchTexts, Text};
use crate::escape_bytes;
use gimli::DwTag;
use gimli::constants as dw;

/// A qualified name gets no further scopes once it has this many bytes.
const MAX_QUALIFIED_BYTES: usize = 64 << 10;

/// A function that a unit's code calls or is. It goes through these states in order, as far as it is needed.
pub(super) enum Callee {
    /// Only its entry's place is known.
    Unread,
    /// Its entries have been read, but not their strings.
    Declared(Declaration),
    /// As it is in the last file that it had a line in, with its number in the table of answers if it has one.
    Named(Function, Option<u32>),
}

/// The default is a function that could not be read, and has no name.
#[derive(Default)]
pub(super) struct Declaration {
    /// The linkage name, or else the plain one.
    pub symbol: Text,
    pub start_line: u32,
    pub wrapper: bool,
    /// For a plain name, the entries around it, innermost first.
    pub scopes: Box<[Description]>,
}

/// Each property comes from the first entry that has it, on the way from a use to the declaration.
#[derive(Default)]
pub(super) struct Description {
    pub tag: Option<DwTag>,
    pub linkage_name: Option<Text>,
    pub name: Option<Text>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub wrapper: bool,
    pub external: bool,
}

impl Description {
    /// Whether it is no function with a linkage name, which would have all its scopes in it.
    pub fn has_plain_name(&self) -> bool {
        self.linkage_name.is_none() || self.tag != Some(dw::DW_TAG_subprogram)
    }

    fn text(&self) -> Option<&Text> {
        if self.has_plain_name() { self.name.as_ref() } else { self.linkage_name.as_ref() }
    }

    /// How it is written in front of a name. `None` for a scope that is no part of names, such as a block. `is_called`
    /// says that the name is its `operator()`.
    fn as_scope(&self, is_called: bool, texts: BatchTexts<'_>, batch: &mut Batch<'_>) -> Option<String> {
        let text = self.text().map_or(&[][..], |text| texts.get(text));
        if !self.has_plain_name() {
            let function = batch.name(text);
            return Some(batch.text(function.readable).to_owned());
        }
        let name = escape_bytes(text);
        match self.tag.unwrap_or(dw::DW_TAG_null) {
            dw::DW_TAG_namespace if name.is_empty() => Some("(anonymous namespace)".into()),
            // Older versions of GCC call a closure's type `<lambda(int)>`.
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
                if name.is_empty() || name.starts_with("<lambda") =>
            {
                let what = if is_called || self.tag == Some(dw::DW_TAG_class_type) { "lambda" } else { "unnamed type" };
                Some(match (self.line, self.column) {
                    (Some(line), Some(column)) => format!("{{{what} at {line}:{column}}}"),
                    (Some(line), None) => format!("{{{what} at {line}}}"),
                    (None, _) => format!("{{{what}}}"),
                })
            }
            _ => Some(name.into_owned()).filter(|name| !name.is_empty()),
        }
    }
}

impl Declaration {
    /// All the strings of its name.
    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        [&self.symbol].into_iter().chain(self.scopes.iter().filter_map(Description::text))
    }

    /// GCC gives no linkage name to a function that other units cannot call, so every lambda is `operator()`. This
    /// makes `parse()::{lambda at 2:47}::operator()` of it. `None` if the function is in no scope.
    pub fn qualified_name(&self, texts: BatchTexts<'_>, batch: &mut Batch<'_>) -> Option<String> {
        self.scopes.first()?;
        let mut name = escape_bytes(texts.get(&self.symbol)).into_owned();
        let (is_call_operator, plain_len) = (name.starts_with("operator()"), name.len());
        for (depth, scope) in self.scopes.iter().enumerate() {
            if plain_len == 0 || name.len() > MAX_QUALIFIED_BYTES {
                break;
            }
            if let Some(prefix) = scope.as_scope(is_call_operator && depth == 0, texts, batch) {
                name = format!("{prefix}::{name}");
            }
        }
        (name.len() > plain_len).then_some(name)
    }

    /// The bytes that it holds on the heap.
    pub fn memory(&self) -> usize {
        size_of_val(&*self.scopes) + self.texts().map(Text::memory).sum::<usize>()
    }
}
