//! Reads DWARF's numbers and strings from a slice.

/// Why a unit was not read. It is small, because every read returns one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    CutShort,
    UnknownForm,
    UnknownAbbreviation,
    BadHeader,
    BadReference,
    BadRanges,
    BadLineTable,
    /// Sound, but left to addr2line.
    NotCovered,
    /// The unit is split, and nobody has looked for a `.dwp` yet.
    NeedsPackage,
}

pub(super) type Parsed<T> = Result<T, Fault>;

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::CutShort => "an entry runs past its section or unit",
            Self::UnknownForm => "an attribute has an unknown form",
            Self::UnknownAbbreviation => "an entry has an unknown abbreviation",
            Self::BadHeader => "its header is not that of DWARF 2 to 5",
            Self::BadReference => "a reference leads nowhere",
            Self::BadRanges => "a range list cannot be read",
            Self::BadLineTable => "its line table cannot be read",
            Self::NotCovered | Self::NeedsPackage => "it is of a kind that is not supported",
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    /// May be past the end, which the next read finds.
    pub at: usize,
    big_endian: bool,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], at: u64, big_endian: bool) -> Self {
        Self { bytes, at: at.min(bytes.len() as u64) as usize, big_endian }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.at >= self.bytes.len()
    }

    #[inline]
    pub fn skip(&mut self, len: u64) -> Parsed<()> {
        if len > self.bytes.len().saturating_sub(self.at) as u64 {
            return Err(Fault::CutShort);
        }
        self.at += len as usize;
        Ok(())
    }

    #[inline]
    pub fn byte(&mut self) -> Parsed<u8> {
        let byte = *self.bytes.get(self.at).ok_or(Fault::CutShort)?;
        self.at += 1;
        Ok(byte)
    }

    /// A number of 1 to 8 bytes.
    #[inline]
    pub fn number(&mut self, len: u8) -> Parsed<u64> {
        let unused = 64 - 8 * u32::from(len);
        let Some(&word) = self.bytes.get(self.at..).and_then(|rest| rest.first_chunk()) else {
            return self.last_number(len);
        };
        self.at += usize::from(len);
        Ok(if self.big_endian {
            u64::from_be_bytes(word) >> unused
        } else {
            u64::from_le_bytes(word) << unused >> unused
        })
    }

    #[cold]
    fn last_number(&mut self, len: u8) -> Parsed<u64> {
        (0..len).try_fold(0, |sum, place| {
            let byte = u64::from(self.byte()?);
            Ok(if self.big_endian { sum << 8 | byte } else { sum | byte << (8 * place) })
        })
    }

    #[inline]
    pub fn unsigned(&mut self) -> Parsed<u64> {
        Ok(self.leb128()?.0)
    }

    #[inline]
    pub fn signed(&mut self) -> Parsed<i64> {
        let (value, bits) = self.leb128()?;
        let unused = 64u32.saturating_sub(bits);
        Ok((value << unused) as i64 >> unused)
    }

    /// The value, and how many bits it was written with. Bits past the 64th are dropped.
    #[inline]
    fn leb128(&mut self) -> Parsed<(u64, u32)> {
        let mut byte = self.byte()?;
        let (mut value, mut bits) = (u64::from(byte & 0x7f), 7u32);
        while byte >= 0x80 {
            byte = self.byte()?;
            value |= u64::from(byte & 0x7f).checked_shl(bits).unwrap_or(0);
            bits = bits.saturating_add(7);
        }
        Ok((value, bits))
    }

    /// Up to the next NUL.
    #[inline]
    pub fn string(&mut self) -> Parsed<&'a [u8]> {
        let rest = self.bytes.get(self.at..).ok_or(Fault::CutShort)?;
        let len = memchr::memchr(0, rest).ok_or(Fault::CutShort)?;
        self.at += len + 1;
        Ok(&rest[..len])
    }
}
