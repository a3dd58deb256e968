//! Splits a stream of protobuf into its top-level fields, so that junk is refused at its first byte.

use super::message::check_row_size;
use super::wire::{FIXED_32, FIXED_64, LENGTH_DELIMITED, VARINT};
use crate::codec::allowance::Allowance;
use crate::{Error, Result};
use std::io::{BufRead, BufReader, Read};

/// Protobuf's own limit on a message.
const MAX_BYTES: u64 = 2 << 30;

/// How large a field may be.
#[derive(Clone, Copy)]
pub(in crate::codec) enum FieldSize<'a> {
    /// Each is one row of a table.
    Row,
    /// As large as there is memory for.
    Any(&'a Allowance),
}

pub(in crate::codec) struct FieldStream<'a> {
    input: BufReader<&'a mut dyn Read>,
    /// The format's name, for errors.
    format: &'static str,
    size: FieldSize<'a>,
    position: u64,
    bytes: Vec<u8>,
}

pub(in crate::codec) struct StreamedField<'a> {
    pub number: u64,
    /// The field's bytes, with its key and length.
    pub whole: &'a [u8],
    /// What follows the length, if it has one.
    pub payload: Option<&'a [u8]>,
}

impl<'a> FieldStream<'a> {
    pub fn new(input: &'a mut dyn Read, format: &'static str, size: FieldSize<'a>) -> Self {
        Self { input: BufReader::with_capacity(1 << 16, input), format, size, position: 0, bytes: Vec::new() }
    }

    pub fn next(&mut self) -> Result<Option<StreamedField<'_>>> {
        self.position += self.bytes.len() as u64;
        self.bytes.clear();
        if self.input.fill_buf()?.is_empty() {
            return if self.position == 0 { Err(Error::malformed("the file is empty")) } else { Ok(None) };
        }
        let key = self.varint()?;
        let (number, wire_type) = (key >> 3, key as u8 & 7);
        let len = match wire_type {
            VARINT if number != 0 => self.varint().map(|_| 0)?,
            FIXED_64 if number != 0 => 8,
            LENGTH_DELIMITED if number != 0 => self.varint()?,
            FIXED_32 if number != 0 => 4,
            _ => return Err(self.wrong_format()),
        };
        if let FieldSize::Row = self.size {
            check_row_size(len).map_err(|error| error.at(format_args!("byte {}", self.position)))?;
        }
        if self.position.saturating_add(len) > MAX_BYTES {
            return Err(Error::limit(format!("the profile is over {} GiB uncompressed", MAX_BYTES >> 30)));
        }
        let start = self.bytes.len();
        self.take(len as usize)?;
        let payload = (wire_type == LENGTH_DELIMITED).then(|| &self.bytes[start..]);
        Ok(Some(StreamedField { number, whole: &self.bytes, payload }))
    }

    fn take(&mut self, mut len: usize) -> Result<()> {
        while len > 0 {
            let buffered = self.input.fill_buf()?;
            let count = buffered.len().min(len);
            if count == 0 {
                return Err(self.fault("the profile is cut short"));
            }
            if let FieldSize::Any(allowance) = self.size {
                allowance.check_temporary(self.bytes.len() + count)?;
            }
            self.bytes.extend_from_slice(&buffered[..count]);
            self.input.consume(count);
            len -= count;
        }
        Ok(())
    }

    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            self.take(1)?;
            let byte = self.bytes[self.bytes.len() - 1];
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(self.wrong_format())
    }

    /// The error for a field that the format cannot have.
    pub fn wrong_format(&self) -> Error {
        self.fault(&format!("this is not {}", self.format))
    }

    fn fault(&self, what: &str) -> Error {
        Error::malformed(what).at(format_args!("byte {}", self.position))
    }
}
