//! The fields of a sample, as far as its stack copy.

use super::abi::has;
use super::attr::RecordedEvent;
use super::fields::FieldReader;
use crate::Result;
use crate::sources::shared::perf_events::EventMeaning;
use crate::system::sample::NO_ID;

/// The bits of `read_format`.
const READ_TIMES: u64 = 0b11;
const READ_ID: u64 = 1 << 2;
const READ_GROUP: u64 = 1 << 3;
const READ_LOST: u64 = 1 << 4;

/// The bits of `branch_format` that add fields.
const BRANCH_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;

/// Which registers a sample has.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum RegisterSet {
    /// A kernel thread has no user-mode registers.
    #[default]
    None,
    Of64Bits,
    /// Those of a 32-bit process, or a layout that we do not know.
    Other,
}

#[derive(Default)]
pub(super) struct SampleRecord<'a> {
    /// 0 if unknown.
    pub ip: u64,
    pub pid: u32,
    pub tid: u32,
    pub period: Option<u64>,
    /// The id and value of each counter that was read.
    pub counters: smallvec::SmallVec<[(u64, u64); 2]>,
    pub chain: FieldReader<'a>,
    pub register_set: RegisterSet,
    /// A word for each bit of the event's mask.
    pub registers: FieldReader<'a>,
    /// How many bytes of the stack perf asked for.
    pub stack_size: u64,
    /// All that follows `stack_size`. In a body that was cut to its [useful length](Self::useful_len), the copy.
    pub stack: FieldReader<'a>,
}

impl<'a> SampleRecord<'a> {
    /// The length of the body without what follows the valid part of its stack copy, which is often most of it.
    #[inline]
    pub fn useful_len(event: &RecordedEvent, body: FieldReader<'a>) -> Result<usize> {
        if !event.has(has::STACK_USER) {
            return Ok(body.rest.len());
        }
        let Self { stack_size, mut stack, .. } = Self::read(event, body)?;
        if stack_size == 0 {
            return Ok(body.rest.len());
        }
        let start = body.rest.len() - stack.rest.len();
        stack.take(stack_size, 1)?;
        Ok(start + stack.u64()?.min(stack_size) as usize)
    }

    #[inline]
    pub fn read(event: &RecordedEvent, mut body: FieldReader<'a>) -> Result<Self> {
        let mut sample = Self::default();
        body.take(1, event.bytes_of(has::IDENTIFIER))?;
        sample.ip = if event.has(has::IP) { body.u64()? } else { 0 };
        (sample.pid, sample.tid) = if event.has(has::TID) { (body.u32()?, body.u32()?) } else { (NO_ID, NO_ID) };
        body.take(1, event.bytes_of(has::TIME | has::ADDR | has::ID | has::STREAM_ID | has::CPU))?;
        sample.period = if event.has(has::PERIOD) { Some(body.u64()?) } else { None };
        if event.has(has::READ) {
            sample.read_counters(event.read_format, &mut body)?;
        }
        if event.has(has::CALLCHAIN) {
            sample.chain = body.word_list()?;
        }
        if event.meaning == EventMeaning::OffCpu && event.has(has::RAW) {
            // The fields above are those of whichever thread ran perf's BPF program. The real ones are here.
            let _size = body.u32()?;
            (sample.pid, sample.tid, sample.period) = (body.u32()?, body.u32()?, Some(body.u64()?));
            (sample.ip, sample.chain) = (0, body.word_list()?);
        } else if event.has(has::REGS_USER | has::STACK_USER) {
            sample.read_user_state(event, body)?;
        }
        Ok(sample)
    }

    fn read_counters(&mut self, format: u64, body: &mut FieldReader<'_>) -> Result<()> {
        let words = |fields: u64| u64::from((format & fields).count_ones());
        // A group starts with its size, and a single counter with its value.
        let first = body.u64()?;
        body.take(words(READ_TIMES), 8)?;
        for _ in 0..if format & READ_GROUP != 0 { first } else { 1 } {
            let value = if format & READ_GROUP != 0 { body.u64()? } else { first };
            if format & READ_ID != 0 {
                self.counters.push((body.u64()?, value));
            }
            body.take(words(READ_LOST), 8)?;
        }
        Ok(())
    }

    /// `body` starts after the call chain.
    #[inline]
    fn read_user_state(&mut self, event: &RecordedEvent, mut body: FieldReader<'a>) -> Result<()> {
        if event.has(has::RAW) {
            let size = body.u32()?;
            body.take(size.into(), 1)?;
        }
        if event.has(has::BRANCH_STACK) {
            let (count, added) = (body.u64()?, |field| if event.branch_format & field != 0 { 8 } else { 0 });
            body.take(1, added(BRANCH_INDEX))?;
            body.take(count, 24 + added(BRANCH_COUNTERS))?;
        }
        let abi = if event.has(has::REGS_USER) { body.u64()? } else { 0 };
        if abi != 0 {
            self.registers = body.take(event.user_registers.count_ones().into(), 8)?;
            self.register_set = if abi == 2 { RegisterSet::Of64Bits } else { RegisterSet::Other };
        }
        // A later layout may have more registers before the stack.
        if event.has(has::STACK_USER) && abi <= 2 {
            self.stack_size = body.u64()?;
            self.stack = if self.stack_size > 0 { body } else { FieldReader::default() };
        }
        Ok(())
    }
}
