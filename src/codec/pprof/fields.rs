//! Splits a stream of protobuf into its top-level fields, so that junk is refused at its first byte.

use crate::{Error, Result};
use std::io::{BufRead, BufReader, Read};

/// Protobuf's own limit on a message.
const MAX_BYTES: u64 = 2 << 30;
/// One sample, location or string. A stack of a million frames takes 3 MiB.
const MAX_FIELD_BYTES: u64 = 16 << 20;

pub(super) struct Fields<'a> {
    input: BufReader<&'a mut dyn Read>,
    position: u64,
    bytes: Vec<u8>,
}

pub(super) struct Field<'a> {
    pub number: u64,
    /// Where it starts in the uncompressed stream.
    pub position: u64,
    /// With its key and length.
    pub whole: &'a [u8],
    /// What follows the length, if it has one.
    pub payload: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        Self { input: BufReader::with_capacity(1 << 16, input), position: 0, bytes: Vec::new() }
    }

    pub fn next(&mut self) -> Result<Option<Field<'_>>> {
        self.position += self.bytes.len() as u64;
        self.bytes.clear();
        if self.input.fill_buf()?.is_empty() {
            return if self.position == 0 { Err(Error::malformed("the file is empty")) } else { Ok(None) };
        }
        let key = self.varint()?;
        let (number, wire_type) = (key >> 3, key & 7);
        let len = match wire_type {
            0 if number != 0 => self.varint().map(|_| 0)?,
            1 if number != 0 => 8,
            2 if number != 0 => self.varint()?,
            5 if number != 0 => 4,
            _ => return Err(self.fault("this is not profile.proto")),
        };
        if len > MAX_FIELD_BYTES {
            let message = format!("a field claims {len} bytes, and the limit is {} MiB", MAX_FIELD_BYTES >> 20);
            return Err(Error::limit(message).at(format_args!("byte {}", self.position)));
        }
        if self.position + len > MAX_BYTES {
            return Err(Error::limit(format!("the profile is over {} GiB uncompressed", MAX_BYTES >> 30)));
        }
        let start = self.bytes.len();
        self.take(len as usize)?;
        let payload = (wire_type == 2).then(|| &self.bytes[start..]);
        Ok(Some(Field { number, position: self.position, whole: &self.bytes, payload }))
    }

    fn take(&mut self, mut len: usize) -> Result<()> {
        while len > 0 {
            let buffered = self.input.fill_buf()?;
            let count = buffered.len().min(len);
            if count == 0 {
                return Err(self.fault("the profile is cut short"));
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
        Err(self.fault("this is not profile.proto"))
    }

    fn fault(&self, what: &str) -> Error {
        Error::malformed(what).at(format_args!("byte {}", self.position))
    }
}
