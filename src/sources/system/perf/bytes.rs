//! Reads numbers in the recording's byte order.

use crate::{Error, Result};
use linux_perf_data::Endianness;

/// What is left of a record or a section.
#[derive(Clone, Copy)]
pub(super) struct Bytes<'a> {
    pub rest: &'a [u8],
    pub endian: Endianness,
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
            Ok(match self.endian {
                Endianness::LittleEndian => $type::from_le_bytes(bytes),
                Endianness::BigEndian => $type::from_be_bytes(bytes),
            })
        }
    )*};
}

impl<'a> Bytes<'a> {
    number!(u16, u32, u64);

    /// The next `count` items of `size` bytes.
    #[inline]
    pub fn take(&mut self, count: u64, size: usize) -> Result<Self> {
        let len = usize::try_from(count).ok().and_then(|count| count.checked_mul(size));
        let taken = len.and_then(|len| self.rest.split_off(..len)).ok_or_else(too_short)?;
        Ok(Self { rest: taken, ..*self })
    }

    #[inline]
    pub fn words(self) -> impl Iterator<Item = u64> {
        self.rest.as_chunks().0.iter().map(move |&word| match self.endian {
            Endianness::LittleEndian => u64::from_le_bytes(word),
            Endianness::BigEndian => u64::from_be_bytes(word),
        })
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
