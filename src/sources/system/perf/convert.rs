//! Turns the kernel's records, in order, into a profiler's events.

use super::PerfOptions;
use super::bytes::{Bytes, too_short};
use super::columns::{Column, columns};
use super::header::Header;
use super::images::Mmap;
use super::rounds::Record;
use super::sample::Fields;
use super::seen::Seen;
use crate::system::sample::NO_ID;
use crate::system::{Event, Summary, SystemProfiler, ThreadSample};
use crate::util::text::path_from_bytes;
use crate::{Error, Mapping, RawProfile, Result};
use foldhash::HashMap;
use linux_perf_data::linux_perf_event_reader::constants::{PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_MMAP_BUILD_ID};
use linux_perf_data::linux_perf_event_reader::{AttrFlags, CpuMode, EventRecord, Mmap2FileId, RecordType};
use std::time::{Duration, SystemTime};

const PROT_EXEC: u32 = 4;
const KSYMBOL_UNREGISTER: u16 = 1;
/// A BPF filter dropped the samples, as it was asked to.
const MISC_LOST_TO_FILTER: u16 = 1 << 15;

pub(super) struct Converter {
    profiler: SystemProfiler,
    columns: Vec<Column>,
    /// The first event's sample type and unit.
    period_type: (String, String),
    fields: Fields,
    /// All 0 between samples.
    values: Vec<i64>,
    /// The last value of each counter, by id and, where each thread counts by itself, tid.
    counters: HashMap<(u64, u32), u64>,
    now: u64,
    seen: Seen,
}

impl Converter {
    pub fn new(header: &Header, options: &PerfOptions) -> Result<Self> {
        let (columns, mut builder) = columns(header)?;
        builder.set_max_memory(options.max_memory.unwrap_or(usize::MAX));
        let values = vec![0; builder.sample_types().len()];
        let (name, unit) = builder.sample_types().take(2).last().unwrap_or_default();
        let period_type = (name.to_owned(), unit.to_owned());
        let mut profiler = SystemProfiler::new(builder)?;
        profiler.set_window(Duration::ZERO);
        // Each record says whether it is the kernel's.
        profiler.set_kernel_start(u64::MAX);
        // Linux does not tell the idle loop from the interrupts that it serves.
        profiler.set_keep_idle(true);
        if let Some(pids) = &options.pids {
            profiler.set_pids(pids.iter().copied());
        }
        let (fields, counters, seen) = Default::default();
        Ok(Self { profiler, columns, period_type, fields, values, counters, now: 0, seen })
    }

    pub fn record(&mut self, header: &Header, record: &Record, body: &[u8]) -> Result<()> {
        let made_up = record.time == Some(0);
        let time = record.time.filter(|_| !made_up).unwrap_or(self.now);
        self.now = self.now.max(time);
        let mut bytes = header.bytes(body);
        match RecordType(record.kind) {
            RecordType::SAMPLE => return self.sample(header, record, time, bytes),
            RecordType::LOST_SAMPLES if record.misc & MISC_LOST_TO_FILTER != 0 => return Ok(()),
            RecordType::LOST_SAMPLES if made_up || record.time.is_none() => {
                self.seen.overruns_in_all = self.seen.overruns_in_all.saturating_add(bytes.u64()?);
                return Ok(());
            }
            RecordType::LOST_SAMPLES => return self.lost(time, bytes.u64()?),
            RecordType::KSYMBOL => return self.generated_code(time, bytes),
            // The parser would panic.
            RecordType::MMAP2 if record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 && body.get(32) > Some(&20) => {
                return Err(Error::malformed("its build id is longer than 20 bytes"));
            }
            _ => {}
        }
        let mode = CpuMode::from_misc(record.misc);
        match header.record(record.source, record.kind, record.misc, body).parse().map_err(|_| too_short())? {
            EventRecord::Fork(new) if made_up || record.misc & PERF_RECORD_MISC_FORK_EXEC != 0 => {
                self.profiler.add(time, Event::thread_rundown(new.pid as u32, new.tid as u32))
            }
            EventRecord::Fork(new) => {
                self.profiler.add(time, Event::fork(new.ppid as u32, new.ptid as u32, new.pid as u32, new.tid as u32))
            }
            EventRecord::Exit(old) => self.profiler.add(time, Event::thread_end(old.pid as u32, old.tid as u32)),
            EventRecord::Comm(comm) => {
                let (pid, tid, name) = (comm.pid as u32, comm.tid as u32, comm.name.as_slice());
                if comm.is_execve {
                    return self.profiler.add(time, Event::exec(pid, name));
                }
                if pid == tid {
                    self.profiler.add(time, Event::process_name(pid, &name))?;
                }
                self.profiler.add(time, Event::thread_name(pid, tid, name))
            }
            EventRecord::Mmap(map) => {
                let (range, path) = (map.address..map.address.saturating_add(map.length), &map.path.as_slice());
                let mmap = Mmap { pid: map.pid as u32, range, offset: map.page_offset, path, build_id: None };
                self.mmap(header, time, &mmap, mode, map.is_executable, made_up)
            }
            EventRecord::Mmap2(map) => {
                let (range, path) = (map.address..map.address.saturating_add(map.length), &map.path.as_slice());
                let build_id = if let Mmap2FileId::BuildId(id) = &map.file_id { Some(&id[..]) } else { None };
                let mmap = Mmap { pid: map.pid as u32, range, offset: map.page_offset, path, build_id };
                self.mmap(
                    header,
                    time,
                    &mmap,
                    mode,
                    mode == CpuMode::Kernel || map.protection & PROT_EXEC != 0,
                    made_up,
                )
            }
            EventRecord::Lost(lost) => {
                self.seen.overruns = self.seen.overruns.saturating_add(lost.count);
                self.lost(time, lost.count)
            }
            EventRecord::Throttle(_) => {
                self.seen.throttles += 1;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn mmap(
        &mut self,
        header: &Header,
        time: u64,
        mmap: &Mmap<'_>,
        mode: CpuMode,
        code: bool,
        old: bool,
    ) -> Result<()> {
        let (pid, mapping) = match mode {
            // perf gives the kernel no addresses when it may not know them.
            _ if mmap.range.is_empty() => return Ok(()),
            CpuMode::Kernel if mmap.range.start == 0 && mmap.offset == 0 => return Ok(()),
            CpuMode::Kernel => (NO_ID, mmap.in_kernel(header)),
            CpuMode::User | CpuMode::Unknown if mmap.pid != NO_ID => (mmap.pid, mmap.in_process(header)),
            _ => return Ok(()),
        };
        let event = match (code, old) {
            (false, _) => Event::image_unload(pid, mapping.range()),
            (true, true) => Event::image_rundown(pid, mapping),
            (true, false) => Event::image_load(pid, mapping),
        };
        self.profiler.add(time, event)
    }

    /// A BPF program or a trampoline comes or goes.
    fn generated_code(&mut self, time: u64, mut body: Bytes<'_>) -> Result<()> {
        let (start, len, _kind, flags) = (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
        let range = start..start.saturating_add(len.into());
        let event = match flags & KSYMBOL_UNREGISTER != 0 || range.is_empty() {
            true => Event::image_unload(NO_ID, range),
            false => Event::image_load(NO_ID, Mapping::new(range, 0, path_from_bytes(body.text()))),
        };
        self.profiler.add(time, event)
    }

    fn sample(&mut self, header: &Header, record: &Record, time: u64, body: Bytes<'_>) -> Result<()> {
        let (source, column) = (&header.sources[record.source], &self.columns[record.source]);
        self.fields.read(source, record.misc, body)?;
        self.seen.span = Some((self.seen.span.map_or(time, |(first, _)| first.min(time)), self.now));
        self.seen.foreign += u64::from(self.fields.foreign);
        self.seen.without_stacks |= !column.has_stacks;
        let deferred = self.fields.deferred.then_some("deferred call chains (--call-graph fp,defer)");
        let not_unwound = column.not_unwound.or(deferred);
        self.seen.not_unwound = self.seen.not_unwound.or(not_unwound);
        if self.fields.counters.is_empty() {
            return self.count(time, record.source, self.fields.period.unwrap_or(column.period), not_unwound.is_some());
        }
        // As in perf, each counter of the group that has moved gets a sample.
        let thread = if source.attr.flags.contains(AttrFlags::INHERIT) { self.fields.tid } else { 0 };
        for at in 0..self.fields.counters.len() {
            let (id, value) = self.fields.counters[at];
            let Some(&member) = header.by_id.get(&id) else { continue };
            let last = self.counters.insert((id, thread), value).unwrap_or(0);
            // It is lower in a new thread that has an old one's id.
            let period = value.checked_sub(last).unwrap_or(value);
            if period > 0 {
                self.count(time, member, period, not_unwound.is_some())?;
            }
        }
        Ok(())
    }

    #[inline]
    fn count(&mut self, time: u64, source: usize, period: u64, cut: bool) -> Result<()> {
        let (Fields { pid, tid, kernel, user, .. }, column) = (&self.fields, &self.columns[source]);
        if column.index == Some(1) {
            self.seen.first_event = (self.seen.first_event.0 + 1, self.seen.first_event.1.saturating_add(period));
        }
        let index = column.index.unwrap_or(0);
        self.values[index] = period.try_into().unwrap_or(i64::MAX);
        self.values[0] = 1;
        let mut sample = ThreadSample::new(*tid, 0, &self.values).with_pid(*pid).with_stack(kernel, user);
        if let Some(labels) = &column.labels {
            sample = sample.with_labels(labels);
        }
        if *pid == 0 && !self.seen.idle {
            self.seen.idle = true;
            self.profiler.add(time, Event::process_name(0, "swapper"))?;
        }
        self.profiler.add(time, sample.with_truncated(cut))?;
        self.values[index] = 0;
        Ok(())
    }

    /// Events share a buffer, so a loss has a weight only if there is just one.
    fn lost(&mut self, time: u64, count: u64) -> Result<()> {
        let mut values = vec![0; self.values.len()];
        let clamp = |value: u64| value.try_into().unwrap_or(i64::MAX);
        values[0] = clamp(count);
        if let [_, weight] = &mut values[..] {
            *weight = clamp(count.saturating_mul(self.period()));
        }
        self.profiler.add(time, Event::lost_samples(&values))
    }

    /// The first event's. Where the kernel varies it, this is its mean so far.
    fn period(&self) -> u64 {
        let (samples, sum) = self.seen.first_event;
        let stated = self.columns.iter().find(|column| column.index == Some(1)).map_or(0, |column| column.period);
        if stated > 0 { stated } else { sum / samples.max(1) }
    }

    pub fn finish(mut self, header: &Header) -> Result<(RawProfile, Summary)> {
        self.lost(self.now, self.seen.overruns_in_all.saturating_sub(self.seen.overruns))?;
        let period = self.period().max(1).try_into().unwrap_or(i64::MAX);
        self.profiler.set_period((&self.period_type.0, &self.period_type.1), period);
        let (first, last) = self.seen.span.unwrap_or_default();
        let start = Duration::from_nanos(header.wall_clock.map_or(0, |offset| offset.wrapping_add(first)));
        let start = SystemTime::UNIX_EPOCH.checked_add(start).unwrap_or(SystemTime::UNIX_EPOCH);
        self.profiler.set_time(start, Duration::from_nanos(last - first));

        let (mut raw, summary) = self.profiler.finish();
        self.seen.warning().into_iter().for_each(|warning| raw.add_comment(warning));
        self.seen.notes(header).for_each(|note| raw.add_note(note));
        Ok((raw, summary))
    }
}
