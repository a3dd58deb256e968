//! Writes recordings as `perf record -o -` does, for the records that are hard to provoke.

use pprof_deck::Profile;
use pprof_deck::import::{self, ImportOptions};

pub const KERNEL: u16 = 1;
pub const USER: u16 = 2;
pub const IN_KERNEL: u64 = -128i64 as u64;
pub const IN_USER: u64 = -512i64 as u64;
pub const DEFERRED: u64 = -640i64 as u64;

/// The fields ip, pid and tid, time, and call chain.
pub const USUAL_FIELDS: u64 = 0x27;
const IDENTIFIER: u64 = 1 << 16;
const SAMPLE_ID_ALL: u32 = 18;

pub enum Field<'a> {
    Word(u64),
    Pair(u32, u32),
    Text(&'a str),
}
use Field::{Pair, Text, Word};

/// A `perf_event_attr`, and the event's name. Its period is 1,000.
#[derive(Clone, Copy)]
pub struct Attr {
    pub name: &'static str,
    pub class: u32,
    pub config: u64,
    pub fields: u64,
    /// The numbers of the flags that are set, in the order of the struct.
    pub flags: &'static [u32],
    pub registers: u64,
    pub clock: u32,
    pub max_stack: u16,
}

pub const CPU_CLOCK: Attr = Attr {
    name: "cpu-clock",
    class: 1,
    config: 0,
    fields: USUAL_FIELDS,
    flags: &[],
    registers: 0,
    clock: 0,
    max_stack: 0,
};

pub struct Pipe {
    pub bytes: Vec<u8>,
    big: bool,
    has_ids: bool,
    /// What the next records are of: the event's id, from 1, and the thread of process 5.
    pub event: u64,
    pub tid: u32,
}

impl Pipe {
    pub fn new(events: &[Attr]) -> Self {
        Self::in_order(false, events)
    }

    pub fn in_order(big: bool, events: &[Attr]) -> Self {
        let mut pipe = Self { bytes: Vec::new(), big, has_ids: events.len() > 1, event: 1, tid: 5 };
        pipe.number(u64::from_le_bytes(*b"PERFILE2"), 8);
        pipe.number(16, 8);
        for (event, id) in events.iter().zip(1..) {
            // C fills a bit field from the top bit on a big-endian machine.
            let flags = event.flags.iter().chain(&[SAMPLE_ID_ALL]).map(|&bit| 1 << if big { 63 - bit } else { bit });
            let fields = event.fields | if pipe.has_ids { IDENTIFIER } else { 0 };
            let words = [event.config, 1000, fields, 0, flags.sum(), 0, 0, 0, 0, event.registers].map(Word);
            let max_stack = u32::from(event.max_stack) << if big { 16 } else { 0 };
            let last = [Pair(0, event.clock), Word(0), Pair(0, max_stack), Word(id)];
            let attr = [Pair(event.class, 112)].into_iter().chain(words).chain(last);
            pipe.record(64, 0, &Vec::from_iter(attr));
            pipe.record(78, 0, &[Word(2), Word(id), Text(event.name)]);
        }
        pipe
    }

    fn number(&mut self, number: u64, len: usize) {
        let (big, little) = (number.to_be_bytes(), number.to_le_bytes());
        self.bytes.extend(if self.big { &big[8 - len..] } else { &little[..len] });
    }

    pub fn record(&mut self, kind: u32, misc: u16, fields: &[Field<'_>]) {
        let len = fields.iter().map(|field| if let Text(text) = field { text.len() / 8 * 8 + 8 } else { 8 });
        [(kind.into(), 4), (misc.into(), 2), (8 + len.sum::<usize>() as u64, 2)]
            .into_iter()
            .for_each(|(number, len)| self.number(number, len));
        for field in fields {
            match *field {
                Word(word) => self.number(word, 8),
                Pair(first, second) => [first, second].into_iter().for_each(|half| self.number(half.into(), 4)),
                Text(text) => self.bytes.extend(text.bytes().chain([0; 8]).take(text.len() / 8 * 8 + 8)),
            }
        }
    }

    /// A record of the kernel's that is not a sample.
    pub fn timed<'a>(&mut self, time: u64, kind: u32, misc: u16, fields: impl IntoIterator<Item = Field<'a>>) {
        let id = self.has_ids.then_some(Word(self.event));
        self.record(kind, misc, &Vec::from_iter(fields.into_iter().chain([Pair(5, self.tid), Word(time)]).chain(id)));
    }

    /// A section of the header that is one text. Little-endian only.
    pub fn feature(&mut self, number: u64, text: &str) {
        self.record(80, 0, &[Word(number), Text(&format!("{}\0\0\0{text}", char::from(text.len() as u8 + 1)))]);
    }

    pub fn exec(&mut self, time: u64, name: &str) {
        self.timed(time, 3, 1 << 13, [Pair(5, 5), Text(name)]);
    }

    pub fn exit(&mut self, time: u64) {
        self.timed(time, 4, 0, [Pair(5, 1), Pair(self.tid, 1), Word(time)]);
    }

    pub fn mmap(&mut self, time: u64, misc: u16, range: std::ops::Range<u64>, offset: u64, path: &str) {
        self.timed(
            time,
            1,
            misc,
            [Pair(5, 5), Word(range.start), Word(range.end - range.start), Word(offset), Text(path)],
        );
    }

    pub fn sample(&mut self, time: u64, misc: u16, ip: u64, chain: &[u64]) {
        self.sample_with(time, misc, ip, [chain.len() as u64].iter().chain(chain).copied().map(Word));
    }

    /// `rest` are the fields after the time.
    pub fn sample_with<'a>(&mut self, time: u64, misc: u16, ip: u64, rest: impl IntoIterator<Item = Field<'a>>) {
        let head =
            self.has_ids.then_some(Word(self.event)).into_iter().chain([Word(ip), Pair(5, self.tid), Word(time)]);
        self.record(9, misc, &Vec::from_iter(head.chain(rest)));
    }

    pub fn profile(&self) -> Profile {
        self.profile_with(&ImportOptions::new())
    }

    pub fn profile_with(&self, options: &ImportOptions) -> Profile {
        import::read(&self.bytes[..], options).unwrap().resolve(&())
    }
}
