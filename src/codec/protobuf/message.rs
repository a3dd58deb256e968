//! Takes a message that is in memory apart, so that prost decodes one row at a time.
//!
//! prost cannot be told how much it may allocate, and would make a tree of the whole profile before any limit is
//! checked.

use super::wire::{FIXED_32, FIXED_64, LENGTH_DELIMITED, VARINT};
use crate::codec::allowance::Allowance;
use crate::{Error, Result, escape_bytes};
use prost::Message;
use std::borrow::Cow;

/// The most bytes of one sample, location or string. A stack of a million frames takes 3 MiB.
pub(in crate::codec) const MAX_ROW_BYTES: usize = 16 << 20;
/// The most that sample types, comments and the other small fields may take, encoded and as text.
const MAX_HEADER_BYTES: usize = 16 << 20;
/// Rows up to this size take too little memory to be worth an estimate.
const SMALL_ROW_BYTES: usize = 4096;

pub(in crate::codec) fn check_row_size(len: u64) -> Result<()> {
    if len > MAX_ROW_BYTES as u64 {
        return Err(Error::limit(format!("a field claims {len} bytes, and the limit is {} MiB", MAX_ROW_BYTES >> 20)));
    }
    Ok(())
}

pub(in crate::codec) fn check_header_size(bytes: usize) -> Result<()> {
    if bytes > MAX_HEADER_BYTES {
        return Err(Error::limit(format!("sample types and comments take over {} MiB", MAX_HEADER_BYTES >> 20)));
    }
    Ok(())
}

/// Valid text stays as it is, so what was escaped when it was written is not escaped again.
pub(in crate::codec) fn stored_text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| escape_bytes(bytes), Into::into)
}

/// Decodes a row into `message`, whose vectors are used again. The messages in its fields have no repeated fields.
#[inline]
pub(in crate::codec) fn decode_row<M: Message>(row: &[u8], message: &mut M, allowance: &Allowance) -> Result<()> {
    if row.len() > SMALL_ROW_BYTES {
        check_row_size(row.len() as u64)?;
        // A field becomes at most 32 bytes and a packed byte 8, in vectors that may be half full.
        allowance.check_temporary(64 * Fields::new(row).count() + 16 * row.len())?;
    }
    message.clear();
    message.merge(row).map_err(|error| Error::malformed(error.to_string()))
}

#[derive(Clone, Copy)]
pub(in crate::codec) enum Payload<'a> {
    /// 0 for a number of fixed width.
    Number(u64),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy)]
pub(in crate::codec) struct Field<'a> {
    pub number: u64,
    pub payload: Payload<'a>,
}

/// The fields of a message. It ends after the first error.
#[derive(Clone)]
pub(in crate::codec) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    pub fn new(message: &'a [u8]) -> Self {
        Self(message)
    }

    /// The fields that are still to come.
    #[cfg(any(feature = "import", feature = "otlp"))]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    fn varint(&mut self) -> Option<u64> {
        let len = 1 + self.0.iter().take(10).position(|&byte| byte < 0x80)?;
        Some(self.0.split_off(..len)?.iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
    }

    #[inline]
    fn field(&mut self) -> Option<Field<'a>> {
        let key = self.varint().filter(|key| key >> 3 != 0)?;
        let payload = match key as u8 & 7 {
            VARINT => self.varint().map(Payload::Number),
            FIXED_64 => self.0.split_off(..8).map(|_| Payload::Number(0)),
            LENGTH_DELIMITED => {
                self.varint().and_then(|len| self.0.split_off(..usize::try_from(len).ok()?)).map(Payload::Bytes)
            }
            FIXED_32 => self.0.split_off(..4).map(|_| Payload::Number(0)),
            _ => None,
        };
        Some(Field { number: key >> 3, payload: payload? })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.first()?;
        Some(self.field().ok_or_else(|| {
            self.0 = &[];
            Error::malformed("its fields are damaged or cut short")
        }))
    }
}
