//! The attribute table, and the strings that it and the profiles' headers need.

use crate::codec::otlp::schema::{attribute, value};
use crate::codec::protobuf::wire::Wire;
use crate::util::intern::{ListInterner, Strings};

/// Text is always written in place: Pyroscope drops a value that is an index into the string table.
#[derive(Clone, Copy)]
pub(super) enum AttributeValue<'a> {
    Text(&'a str),
    Number(i64),
    Flag(bool),
    /// Its elements are not arrays.
    Array(&'a [AttributeValue<'a>]),
}

impl AttributeValue<'_> {
    fn put(self, wire: &mut Wire<'_>) {
        match self {
            Self::Text(text) => wire.bytes(value::TEXT, text.as_bytes()),
            Self::Number(number) => wire.present_number(value::NUMBER, number as u64),
            Self::Flag(flag) => wire.present_number(value::FLAG, flag.into()),
            Self::Array(elements) => wire.nested(value::ARRAY, |array| {
                elements.iter().for_each(|element| array.nested(value::ELEMENT, |any| element.put(any)));
            }),
        }
    }
}

/// Writes an attribute of a resource or a scope, which is in no table.
pub(super) fn put_key_value(wire: &mut Wire<'_>, field: u8, key: &str, value: AttributeValue<'_>) {
    wire.nested(field, |pair| {
        pair.bytes(attribute::KEY, key.as_bytes());
        pair.nested(attribute::VALUE, |any| value.put(any));
    });
}

pub(super) struct AttributeTable {
    /// The start of the string table.
    pub strings: Strings,
    /// Each attribute, as it is written.
    pub table: ListInterner<u8>,
    scratch: Vec<u8>,
}

impl Default for AttributeTable {
    fn default() -> Self {
        let mut table = ListInterner::default();
        table.intern(&[]);
        Self { strings: Strings::default(), table, scratch: Vec::new() }
    }
}

impl AttributeTable {
    /// Returns its index.
    pub fn add(&mut self, key: &str, value: AttributeValue<'_>, unit: &str) -> u32 {
        self.scratch.clear();
        let mut wire = Wire::new(&mut self.scratch);
        wire.number(attribute::KEY, self.strings.intern(key).into());
        wire.nested(attribute::VALUE, |any| value.put(any));
        wire.number(attribute::UNIT, self.strings.intern(unit).into());
        drop(wire);
        self.table.intern(&self.scratch)
    }
}
