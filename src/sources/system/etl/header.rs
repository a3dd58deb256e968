//! The trace's first record, Microsoft's `TRACE_LOGFILE_HEADER`, and the clock that it describes.

use super::buffer::{self, BufferHeader};
use super::record::{self, EtwRecord, EventId};
use crate::util::fields::Fields;
use crate::{Error, Result};
use std::time::{Duration, SystemTime};

/// How much of a file's start [`TraceHeader::parse`] needs.
pub(super) const START_LEN: usize = 1024;

const LOGFILE_HEADER: EventId = EventId::Kernel(0);
const MODE_CIRCULAR: u32 = 0x2;
const MODE_COMPRESSED: u32 = 0x400_0000;
const CLOCK_SYSTEM_TIME: u32 = 2;
const CLOCK_CPU_CYCLES: u32 = 3;
/// Windows counts the date in units of 100 ns from the year 1601. This is 1970.
const UNIX_EPOCH_FILETIME: u64 = 116_444_736_000_000_000;

pub(super) struct TraceHeader {
    pub clock: TickScale,
    /// Of the kernel.
    pub pointer_len: usize,
    /// The size of every buffer in the file, unless they are compressed.
    pub stride: Option<u64>,
    /// How many buffers the file must have; 0 if that is not known.
    pub buffers: u32,
    pub lost_events: u32,
    pub lost_buffers: u32,
    /// When the trace began, in nanoseconds of its clock.
    pub start: u64,
    pub start_date: Option<SystemTime>,
    pub end_date: Option<SystemTime>,
}

impl TraceHeader {
    pub fn parse(start: &[u8]) -> Result<Self> {
        if BufferHeader::parse(start).is_none() {
            return Err(Error::malformed("byte 0: the trace's first buffer is damaged"));
        }
        let records = &start[buffer::HEADER_LEN..];
        let record = EtwRecord::parse(&records[..record::len_of(records).unwrap_or(records.len())]);
        let header = record.filter(|record| record.id() == LOGFILE_HEADER).and_then(Self::of);
        header.ok_or_else(|| Error::malformed("the trace's header is cut short or damaged").at("byte 72"))
    }

    fn of(record: EtwRecord<'_>) -> Option<Self> {
        let fields = record.payload()?;
        // Two pointers and a time zone come before these.
        let late = fields.get(232 + 2 * record.pointer_len..)?;
        let clock = TickScale::new(match late.u32_at(24)? {
            CLOCK_SYSTEM_TIME => 10_000_000,
            CLOCK_CPU_CYCLES => u64::from(fields.u32_at(52)?) * 1_000_000,
            _ => late.u64_at(8)?,
        })?;
        let (buffer_len, mode) = (u64::from(fields.u32_at(0)?), fields.u32_at(32)?);
        Some(Self {
            pointer_len: Some(fields.u32_at(44)? as usize).filter(|len| matches!(len, 4 | 8))?,
            stride: Some(buffer_len).filter(|&len| mode & MODE_COMPRESSED == 0 && len >= START_LEN as u64),
            buffers: if mode & MODE_CIRCULAR == 0 { fields.u32_at(36)? } else { 0 },
            lost_events: fields.u32_at(48)?,
            lost_buffers: late.u32_at(28)?,
            start: clock.nanoseconds(record.time()),
            start_date: date(late.u64_at(16)?),
            end_date: date(fields.u64_at(16)?),
            clock,
        })
    }
}

fn date(filetime: u64) -> Option<SystemTime> {
    let nanoseconds = filetime.checked_sub(UNIX_EPOCH_FILETIME)?.checked_mul(100)?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(nanoseconds))
}

/// Turns ticks into nanoseconds without a division.
#[derive(Clone, Copy)]
pub(super) struct TickScale {
    /// The nanoseconds of a tick, times 2<sup>32</sup>.
    scale: u64,
}

impl TickScale {
    fn new(hertz: u64) -> Option<Self> {
        Some(Self { scale: (1_000_000_000u64 << 32).checked_div(hertz).filter(|&scale| scale > 0)? })
    }

    #[inline]
    pub fn nanoseconds(self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.scale)) >> 32).try_into().unwrap_or(u64::MAX)
    }
}
