//! The headers of the records in a buffer. Microsoft's `ntwmi.h` and `evntcons.h` have their layouts.

use crate::util::fields::Fields;

/// Enough of any record to tell its size, time and kind.
pub(super) const MAX_HEADER_LEN: usize = 80;

/// In byte 3: every record has the first bit, and all but a driver's debug messages have the second.
const IS_RECORD: u8 = 0x80;
const HAS_TYPE: u8 = 0x40;
/// In a kernel record's version: counter values, and a PEBS index, come between the header and the payload.
const COUNTER_VALUES: u16 = 0x0700;
const PEBS_INDEX: u16 = 0x8000;
/// In a manifest record's flags: a stack or other items come before the payload.
const HAS_ITEMS: u16 = 0x01;

/// A provider's GUID, as its 16 bytes read as one little-endian number.
pub(super) type Guid = u128;

/// The GUID that is written `a-b-c-rest`.
pub(super) const fn guid(a: u32, b: u16, c: u16, rest: u64) -> Guid {
    a as u128 | (b as u128) << 32 | (c as u128) << 48 | (rest.swap_bytes() as u128) << 64
}

/// What kind of event a record is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EventId {
    /// The group in the high byte, and the opcode in the low one.
    Kernel(u16),
    Classic(Guid, u8),
    Manifest(Guid, u16),
}

#[derive(Clone, Copy)]
enum HeaderType {
    System,
    Compact,
    PerfInfo,
    Classic,
    Manifest,
}

/// A record of a type that we can read. Its bytes may end after its header.
#[derive(Clone, Copy)]
pub(super) struct EtwRecord<'a> {
    bytes: &'a [u8],
    header_type: HeaderType,
    /// 4 or 8, as in the code that logged it.
    pub pointer_len: usize,
}

/// The header's type, and the length of a pointer.
#[inline]
fn type_of(bytes: &[u8]) -> Option<(HeaderType, usize)> {
    use HeaderType::*;
    let &[_, _, code, marker] = bytes.first_chunk()?;
    let known = match code {
        0x01 => (System, 4),
        0x02 => (System, 8),
        0x03 => (Compact, 4),
        0x04 => (Compact, 8),
        0x10 => (PerfInfo, 4),
        0x11 => (PerfInfo, 8),
        0x0a => (Classic, 4),
        0x14 => (Classic, 8),
        0x12 => (Manifest, 4),
        0x13 => (Manifest, 8),
        _ => return None,
    };
    (marker & (IS_RECORD | HAS_TYPE) == IS_RECORD | HAS_TYPE).then_some(known)
}

/// The length of the record of any type that `bytes` start with, without its padding. `None` if there is no whole one.
#[inline]
pub(super) fn len_of(bytes: &[u8]) -> Option<usize> {
    let (at, least) = match type_of(bytes) {
        Some((header @ (HeaderType::Classic | HeaderType::Manifest), _)) => (0, header.len()),
        Some((header, _)) => (4, header.len()),
        None => (bytes.get(3).filter(|&marker| marker & IS_RECORD != 0).map(|_| 0)?, 8),
    };
    Some(usize::from(bytes.u16_at(at)?)).filter(|len| (least..=bytes.len()).contains(len))
}

/// Whether `rest` of a buffer is only filling.
#[inline]
pub(super) fn is_end(rest: &[u8]) -> bool {
    rest.starts_with(&[0xff; 4]) || rest.iter().all(|&byte| byte == 0)
}

impl HeaderType {
    fn len(self) -> usize {
        match self {
            Self::System => 32,
            Self::Compact => 24,
            Self::PerfInfo => 16,
            Self::Classic => 48,
            Self::Manifest => MAX_HEADER_LEN,
        }
    }
}

impl<'a> EtwRecord<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header_type, pointer_len) = type_of(bytes).filter(|(header, _)| header.len() <= bytes.len())?;
        Some(Self { bytes, header_type, pointer_len })
    }

    /// In ticks of the trace's clock.
    #[inline]
    pub fn time(&self) -> u64 {
        self.bytes.u64_at(if let HeaderType::PerfInfo = self.header_type { 8 } else { 16 }).unwrap_or(0)
    }

    #[inline]
    pub fn id(&self) -> EventId {
        let provider = || self.bytes[24..].first_chunk().copied().map_or(0, Guid::from_le_bytes);
        match self.header_type {
            HeaderType::Classic => EventId::Classic(provider(), self.bytes[4]),
            HeaderType::Manifest => EventId::Manifest(provider(), self.bytes.u16_at(40).unwrap_or(0)),
            _ => EventId::Kernel(self.bytes.u16_at(6).unwrap_or(0)),
        }
    }

    /// The version of a kernel record's payload.
    pub fn kernel_version(&self) -> u8 {
        self.bytes[0]
    }

    /// The process that logged a classic or manifest record.
    pub fn pid(&self) -> u32 {
        self.bytes.u32_at(12).unwrap_or(0)
    }

    #[inline]
    pub fn payload(&self) -> Option<&'a [u8]> {
        let mut at = self.header_type.len();
        match self.header_type {
            HeaderType::Classic => {}
            HeaderType::Manifest => {
                // An item has a header of 8 bytes, whose last two fields say whether another follows, and its length.
                let mut more = self.bytes.u16_at(4)? & HAS_ITEMS != 0;
                while more {
                    more = self.bytes.u16_at(at + 4)? & 1 != 0;
                    at += 8 + usize::from(self.bytes.u16_at(at + 6)?).next_multiple_of(8);
                }
            }
            _ => {
                let version = self.bytes.u16_at(0)?;
                at += 8 * (usize::from((version & COUNTER_VALUES) >> 8) + usize::from(version & PEBS_INDEX != 0));
            }
        }
        self.bytes.get(at..)
    }
}
