//! The fields of a sample, as far as its call chain.

use super::bytes::Bytes;
use super::header::Source;
use crate::Result;
use crate::system::sample::NO_ID;
use linux_perf_data::linux_perf_event_reader::constants::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER};
use linux_perf_data::linux_perf_event_reader::{CpuMode, SampleFormat as Has};

/// The user part comes in a record of its own. The next entry is a cookie, not an address.
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;

/// The bits of `read_format`.
const TIMES: u64 = 0b11;
const ID: u64 = 1 << 2;
const GROUP: u64 = 1 << 3;
const LOST: u64 = 1 << 4;

/// One is filled in again for each sample.
#[derive(Default)]
pub(super) struct Fields {
    pub pid: u32,
    pub tid: u32,
    pub period: Option<u64>,
    /// The id and value of each counter that was read.
    pub counters: Vec<(u64, u64)>,
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
    pub deferred: bool,
    /// Whether it had addresses of a virtual machine or a hypervisor. They are left out.
    pub foreign: bool,
}

impl Fields {
    #[inline]
    pub fn read(&mut self, source: &Source, misc: u16, mut body: Bytes<'_>) -> Result<()> {
        let has = |field| source.attr.sample_format.contains(field);
        let count = |fields| u64::from((source.attr.sample_format & fields).bits().count_ones());
        body.take(count(Has::IDENTIFIER), 8)?;
        let ip = if has(Has::IP) { Some(body.u64()?) } else { None };
        (self.pid, self.tid) = if has(Has::TID) { (body.u32()?, body.u32()?) } else { (NO_ID, NO_ID) };
        body.take(count(Has::TIME | Has::ADDR | Has::ID | Has::STREAM_ID | Has::CPU), 8)?;
        self.period = if has(Has::PERIOD) { Some(body.u64()?) } else { None };
        self.counters.clear();
        if has(Has::READ) {
            self.read_counters(source.read_format, &mut body)?;
        }

        self.kernel.clear();
        self.user.clear();
        let own = match CpuMode::from_misc(misc) {
            CpuMode::Kernel => PERF_CONTEXT_KERNEL,
            CpuMode::User | CpuMode::Unknown => PERF_CONTEXT_USER,
            _ => PERF_CONTEXT_MAX,
        };
        (self.deferred, self.foreign) = (false, own == PERF_CONTEXT_MAX);
        let (depth, mut context) = (if has(Has::CALLCHAIN) { body.u64()? } else { 0 }, own);
        let mut chain = body.take(depth, 8)?;
        while !chain.rest.is_empty() {
            let entry = chain.u64()?;
            match context {
                // The user part is the last. Frame pointers can lead to any number there, also to a marker's.
                _ if entry == PERF_CONTEXT_USER => {
                    self.user.extend(chain.words());
                    break;
                }
                _ if entry >= PERF_CONTEXT_MAX => {
                    context = entry;
                    self.deferred |= entry == CONTEXT_USER_DEFERRED;
                }
                PERF_CONTEXT_KERNEL => self.kernel.push(entry),
                PERF_CONTEXT_USER => self.user.push(entry),
                CONTEXT_USER_DEFERRED => {}
                _ => self.foreign = true,
            }
        }
        // A chain starts with the ip, unless it leaves that side out.
        match own {
            PERF_CONTEXT_KERNEL if self.kernel.is_empty() => self.kernel.extend(ip),
            PERF_CONTEXT_USER if self.user.is_empty() => self.user.extend(ip),
            _ => {}
        }
        Ok(())
    }

    fn read_counters(&mut self, format: u64, body: &mut Bytes<'_>) -> Result<()> {
        let words = |fields: u64| u64::from((format & fields).count_ones());
        // A group starts with its size, and a single counter with its value.
        let first = body.u64()?;
        body.take(words(TIMES), 8)?;
        for _ in 0..if format & GROUP != 0 { first } else { 1 } {
            let value = if format & GROUP != 0 { body.u64()? } else { first };
            if format & ID != 0 {
                self.counters.push((body.u64()?, value));
            }
            body.take(words(LOST), 8)?;
        }
        Ok(())
    }
}
