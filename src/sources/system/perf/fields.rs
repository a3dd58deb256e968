//! Reads numbers in the recording's byte order.

use crate::{Error, Result};

/// What is left of a record or a section.
#[derive(Clone, Copy, Default)]
pub(super) struct FieldReader<'a> {
    pub rest: &'a [u8],
    pub big_endian: bool,
}

#[cold]
pub(super) fn too_short() -> Error {
    Error::malformed("it is too short for its fields")
}

macro_rules! number {
    ($($type:ident),*) => {$(
        #[inline]
        pub fn $type(&mut self) -> Result<$type> {
            let (&bytes, rest) = self.rest.split_first_chunk().ok_or_else(too_short)?;
            self.rest = rest;
            Ok(if self.big_endian { $type::from_be_bytes(bytes) } else { $type::from_le_bytes(bytes) })
        }
    )*};
}

impl<'a> FieldReader<'a> {
    number!(u16, u32, u64);

    /// The next `count` items of `size` bytes.
    #[inline]
    pub fn take(&mut self, count: u64, size: usize) -> Result<Self> {
        let len = usize::try_from(count).ok().and_then(|count| count.checked_mul(size));
        let taken = len.and_then(|len| self.rest.split_off(..len)).ok_or_else(too_short)?;
        Ok(Self { rest: taken, ..*self })
    }

    /// A list of words that starts with its length.
    #[inline]
    pub fn word_list(&mut self) -> Result<Self> {
        let count = self.u64()?;
        self.take(count, 8)
    }

    /// What is left from `offset` on; nothing, if that is past the end.
    #[inline]
    pub fn starting_at(self, offset: usize) -> Self {
        Self { rest: self.rest.get(offset..).unwrap_or_default(), ..self }
    }

    /// The word that starts `offset` bytes on.
    #[inline]
    pub fn word_at(self, offset: usize) -> Option<u64> {
        self.starting_at(offset).words().next()
    }

    #[inline]
    pub fn words(self) -> impl Iterator<Item = u64> {
        let word = move |&bytes| if self.big_endian { u64::from_be_bytes(bytes) } else { u64::from_le_bytes(bytes) };
        self.rest.as_chunks().0.iter().map(word)
    }

    /// Up to the first NUL.
    pub fn text(self) -> &'a [u8] {
        &self.rest[..memchr::memchr(0, self.rest).unwrap_or(self.rest.len())]
    }

    /// A record's type, flags, and the length of its body.
    #[inline]
    pub fn record_head(&mut self) -> Result<(u32, u16, usize)> {
        let (kind, misc, size) = (self.u32()?, self.u16()?, self.u16()?);
        let len = size.checked_sub(8).ok_or_else(|| Error::malformed(format!("its size is {size} bytes")))?;
        Ok((kind, misc, len.into()))
    }
}
