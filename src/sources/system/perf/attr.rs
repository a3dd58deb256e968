//! One of the events that were recorded, and where its records keep their time and their id.

use super::abi::{flag, has, kind};
use super::fields::FieldReader;
use crate::sources::shared::perf_chains::{ChainLimit, OFF_CPU_LIMIT};
use crate::sources::shared::perf_events::EventMeaning;
use crate::{Error, Result};

/// The size of the first version of the attributes. Later ones only add to it.
const FIRST_SIZE: u32 = 64;

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const HARDWARE_CACHE: u32 = 3;

const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const CONTEXT_SWITCHES: u64 = 3;
const DUMMY: u64 = 9;
const BPF_OUTPUT: u64 = 10;

pub(super) struct RecordedEvent {
    pub name: Option<String>,
    pub meaning: EventMeaning,
    /// The attribute `type`.
    class: u32,
    config: u64,
    /// Or, with [`flag::FREQUENCY`], the samples in a second.
    period: u64,
    sample_fields: u64,
    pub read_format: u64,
    flags: u64,
    pub branch_format: u64,
    /// A bit for each register that its samples have.
    pub user_registers: u64,
    clock: u32,
    /// The most addresses in a call chain; 0 if perf left that to the kernel.
    max_stack: u16,
}

impl RecordedEvent {
    /// Reads a `perf_event_attr`, and steps over it. Kinds of event, flags and clocks that we do not know are no error.
    pub fn read(bytes: &mut FieldReader<'_>) -> Result<Self> {
        let mut head = *bytes;
        let (class, size) = (head.u32()?, head.u32()?);
        if (1..FIRST_SIZE).contains(&size) {
            return Err(Error::malformed(format!("an event's attributes have only {size} bytes")));
        }
        let fields = bytes.take(size.max(FIRST_SIZE).into(), 1)?;
        let word = |offset| fields.word_at(offset).unwrap_or(0);
        let mut event = Self {
            name: None,
            meaning: EventMeaning::Count,
            class,
            config: word(8),
            period: word(16),
            sample_fields: word(24),
            read_format: word(32),
            // The flags are a C bit field, which a big-endian machine fills from the top bit.
            flags: if fields.big_endian { word(40).reverse_bits() } else { word(40) },
            branch_format: word(72),
            user_registers: word(80),
            clock: fields.starting_at(92).u32().unwrap_or(0),
            max_stack: fields.starting_at(108).u16().unwrap_or(0),
        };
        event.set_name(None);
        Ok(event)
    }

    pub fn set_name(&mut self, name: Option<String>) {
        self.meaning = match (self.class, self.config, EventMeaning::of_name(name.as_deref().unwrap_or_default())) {
            (SOFTWARE, CPU_CLOCK | TASK_CLOCK, _) => EventMeaning::Clock,
            (SOFTWARE, CONTEXT_SWITCHES, _) => EventMeaning::Switch,
            (SOFTWARE, DUMMY, _) => EventMeaning::Dummy,
            (SOFTWARE, BPF_OUTPUT, EventMeaning::OffCpu) => EventMeaning::OffCpu,
            (.., EventMeaning::Switch) => EventMeaning::Switch,
            _ => EventMeaning::Count,
        };
        self.name = name;
    }

    /// Whether its samples have any of these [fields](has).
    #[inline]
    pub fn has(&self, fields: u64) -> bool {
        self.sample_fields & fields != 0
    }

    /// The size of those of these one-word fields that it has.
    #[inline]
    pub fn bytes_of(&self, fields: u64) -> usize {
        8 * (self.sample_fields & fields).count_ones() as usize
    }

    /// Whether any of these [flags](flag) is set.
    #[inline]
    pub fn is(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// What a sample stands for if it does not say; 0 if unknown.
    pub fn stated_period(&self) -> u64 {
        match self.is(flag::FREQUENCY) {
            false => self.period,
            true if self.meaning == EventMeaning::Clock => 1_000_000_000u64.checked_div(self.period).unwrap_or(0),
            true => 0,
        }
    }

    /// The number of addresses at which its call chains are cut, if it says.
    #[inline]
    pub fn stated_chain_limit(&self) -> Option<(ChainLimit, usize)> {
        match (self.meaning, self.max_stack) {
            (EventMeaning::OffCpu, _) => Some((ChainLimit::OffCpu, OFF_CPU_LIMIT)),
            (_, 0) => None,
            (_, addresses) => Some((ChainLimit::Event, addresses.into())),
        }
    }

    /// The id of the clock that `perf record -k` chose.
    pub fn clock(&self) -> Option<u32> {
        self.is(flag::USE_CLOCK).then_some(self.clock)
    }

    /// For a generic hardware event on a processor with several kinds of core, the number of its kind.
    pub fn kind_of_core(&self) -> Option<u64> {
        Some(self.config >> 32).filter(|&pmu| pmu != 0 && matches!(self.class, HARDWARE | HARDWARE_CACHE))
    }

    #[inline]
    pub fn time_of(&self, kind: u32, body: FieldReader<'_>) -> Option<u64> {
        match kind {
            _ if !self.has(has::TIME) => None,
            kind::SAMPLE => body.word_at(self.bytes_of(has::IDENTIFIER | has::IP | has::TID)),
            _ => self.trailer(body, has::TIME | has::ID | has::STREAM_ID | has::CPU | has::IDENTIFIER)?.word_at(0),
        }
    }

    #[inline]
    pub fn id_of(&self, kind: u32, body: FieldReader<'_>) -> Option<u64> {
        match kind {
            kind::SAMPLE if self.has(has::IDENTIFIER) => body.word_at(0),
            _ if self.has(has::IDENTIFIER) => self.trailer(body, has::IDENTIFIER)?.word_at(0),
            _ if !self.has(has::ID) => None,
            kind::SAMPLE => body.word_at(self.bytes_of(has::IP | has::TID | has::TIME | has::ADDR)),
            _ => self.trailer(body, has::ID | has::STREAM_ID | has::CPU)?.word_at(0),
        }
    }

    /// The pid and the tid at the end of a record that is not a sample.
    pub fn thread_of(&self, body: FieldReader<'_>) -> Option<(u32, u32)> {
        let all = has::TID | has::TIME | has::ID | has::STREAM_ID | has::CPU | has::IDENTIFIER;
        let mut trailer = self.trailer(body, all).filter(|_| self.has(has::TID))?;
        trailer.u32().ok().zip(trailer.u32().ok())
    }

    /// Records other than samples end with some of a sample's fields. `last_fields` are the last of those.
    #[inline]
    fn trailer<'a>(&self, body: FieldReader<'a>, last_fields: u64) -> Option<FieldReader<'a>> {
        let start = body.rest.len().checked_sub(self.bytes_of(last_fields)).filter(|_| self.is(flag::SAMPLE_ID_ALL))?;
        Some(FieldReader { rest: &body.rest[start..], ..body })
    }
}
