//! The first bytes of a jitdump, which also say how to read the numbers in the rest.

use crate::files::id::elf::number;
use crate::{Error, Result};

const MAGIC: u32 = 0x4a69_5444;
const FLAG_TICKS: u64 = 1;
/// What V8 writes into the header's padding.
const V8_PADDING: u32 = 0xdead_beef;
const EM_386: u32 = 3;
const EM_ARM: u32 = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct DumpHeader {
    pub big_endian: bool,
    /// Where the records start.
    pub len: u32,
    /// As in ELF's `e_machine`.
    pub machine: u32,
    padding: u32,
    pid: u32,
    time: u64,
    flags: u64,
}

impl DumpHeader {
    pub const BYTES: usize = 40;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() < Self::BYTES {
            return Err(Error::malformed("too short for a jitdump; a runtime may hold its output back until it exits"));
        }
        let order = Self { big_endian: bytes.starts_with(&MAGIC.to_be_bytes()), ..Self::default() };
        let word = |at| order.u32(bytes, at).unwrap_or(0);
        let (version, len) = (word(4), word(8));
        if word(0) != MAGIC || (len as usize) < Self::BYTES {
            return Err(Error::malformed("not a jitdump"));
        }
        // perf writes 1, and its specification says 2 of the same layout.
        if version > 2 {
            return Err(Error::malformed(format!("a jitdump of version {version}; only 1 and 2 are known")));
        }
        let (time, flags) = order.u64(bytes, 24).zip(order.u64(bytes, 32)).unwrap_or_default();
        Ok(Self { len, machine: word(12), padding: word(16), pid: word(20), time, flags, ..order })
    }

    pub fn u32(&self, bytes: &[u8], at: usize) -> Option<u32> {
        number(bytes, at, 4, self.big_endian).map(|number| number as u32)
    }

    pub fn u64(&self, bytes: &[u8], at: usize) -> Option<u64> {
        number(bytes, at, 8, self.big_endian)
    }

    pub fn id(&self) -> String {
        format!("{:08x}{:016x}", self.pid, self.time)
    }

    pub fn counts_ticks(&self) -> bool {
        self.flags & FLAG_TICKS != 0
    }

    /// How much too high the addresses in V8's line tables are. `None` if another runtime wrote the dump.
    pub fn v8_line_bias(&self) -> Option<u64> {
        (self.padding == V8_PADDING).then_some(if matches!(self.machine, EM_386 | EM_ARM) { 0x34 } else { 0x40 })
    }
}
