//! The strings, and the values of attributes in the form of labels.

use super::rows::{self, decode_nested};
use crate::codec::allowance::{Allowance, HASH_ENTRY_BYTES};
use crate::codec::otlp::schema::proto::{self, any_value::Value};
use crate::codec::protobuf::message::{check_row_size, stored_text};
use crate::profile::LabelRow;
use crate::util::intern::Strings;
use crate::util::text::hex;
use crate::{Error, Result};

/// The value of an attribute, or one element if that is an array. Text is a number in [`StringTable::strings`].
#[derive(Clone, Copy)]
pub(super) struct AttributeItem {
    pub key: u32,
    pub unit: u32,
    pub text: u32,
    pub number: Option<i64>,
}

impl AttributeItem {
    pub fn label(self) -> LabelRow {
        let unit = if self.number.is_some() { self.unit } else { 0 };
        LabelRow { key: self.key, text: self.text, number: self.number.unwrap_or(0), unit }
    }
}

/// The file's strings, and the text that its attributes have in place.
pub(super) struct StringTable<'a> {
    pub allowance: &'a Allowance,
    /// These become the profile's string table.
    pub strings: Strings,
    /// Our number for each entry of the file's string table.
    table: Vec<u32>,
    /// How many values were maps, or arrays inside arrays, which a label cannot hold.
    pub left_out: u64,
}

impl<'a> StringTable<'a> {
    pub fn new(allowance: &'a Allowance) -> Self {
        Self { allowance, strings: Strings::default(), table: Vec::new(), left_out: 0 }
    }

    pub fn has_table(&self) -> bool {
        !self.table.is_empty()
    }

    pub fn push_to_table(&mut self, bytes: &[u8]) -> Result<()> {
        if self.table.is_empty() && !bytes.is_empty() {
            return Err(Error::malformed("the string table does not start with the empty string"));
        }
        check_row_size(bytes.len() as u64)?;
        let id = self.intern(&stored_text(bytes))?;
        self.table.push(id);
        Ok(())
    }

    pub fn intern(&mut self, text: &str) -> Result<u32> {
        self.allowance.take(text.len() + HASH_ENTRY_BYTES)?;
        Ok(self.strings.intern(text))
    }

    #[inline]
    pub fn at(&self, index: i32) -> Result<u32> {
        Ok(self.table[rows::index("string", index, self.table.len())? as usize])
    }

    pub fn is_true(&self, value: &AttributeItem) -> bool {
        &self.strings[value.text] == "true"
    }

    /// Appends the values of a resource's or a scope's attributes.
    pub fn key_values(&mut self, attributes: &[proto::KeyValue], out: &mut Vec<AttributeItem>) -> Result<()> {
        attributes.iter().try_for_each(|pair| {
            let key =
                if pair.key.is_empty() { self.at(pair.key_index)? } else { self.intern(&stored_text(&pair.key))? };
            self.values(key, 0, pair.value.as_ref(), out)
        })
    }

    /// Appends the value, or each element of an array.
    pub fn values(
        &mut self,
        key: u32,
        unit: u32,
        any: Option<&proto::AnyValue>,
        out: &mut Vec<AttributeItem>,
    ) -> Result<()> {
        match any.and_then(|any| any.value.as_ref()) {
            Some(Value::Array(array)) => array.values.iter().try_for_each(|bytes| {
                let element: proto::AnyValue = decode_nested(bytes, self.allowance)?;
                element.value.map_or(Ok(()), |value| self.scalar(key, unit, &value, out))
            }),
            Some(value) => self.scalar(key, unit, value, out),
            None => Ok(()),
        }
    }

    fn scalar(&mut self, key: u32, unit: u32, value: &Value, out: &mut Vec<AttributeItem>) -> Result<()> {
        let (text, number) = match value {
            &Value::Number(number) => (0, Some(number)),
            &Value::TextIndex(index) => (self.at(index)?, None),
            Value::Text(bytes) => (self.intern(&stored_text(bytes))?, None),
            Value::Flag(flag) => (self.intern(&flag.to_string())?, None),
            Value::Real(real) => (self.intern(&real.to_string())?, None),
            Value::Data(bytes) => (self.intern(&hex(bytes))?, None),
            Value::Array(_) | Value::Map(_) => {
                self.left_out += 1;
                return Ok(());
            }
        };
        self.allowance.take(size_of::<AttributeItem>())?;
        out.push(AttributeItem { key, unit, text, number });
        Ok(())
    }
}
