//! Turns the kernel's records, in order, into a profiler's events.

use super::abi::{CpuMode, has, kind, misc};
use super::binary_match::BinaryMatcher;
use super::fields::FieldReader;
use super::header::RecordingHeader;
use super::huge_pages;
use super::images::ImageMaker;
use super::jit::JitProcesses;
use super::mmap::MmapRecord;
use super::rounds::KernelRecord;
use super::sample::SampleRecord;
use super::sampling::Sampling;
use crate::files::jitdump::pid_in_name;
use crate::sources::shared::options::ImportOptions;
use crate::sources::shared::perf_events::EventMeaning;
use crate::system::clock::TimeSpan;
use crate::system::event::Event;
use crate::system::sample::NO_ID;
use crate::system::summary::Summary;
use crate::util::text::path_from_bytes;
use crate::{Mapping, RawProfile, Result};
use std::time::{Duration, SystemTime};

const KSYMBOL_UNREGISTER: u16 = 1;
/// `perf record --off-cpu` ends with the sums of the whole recording. It gives them times from here on, to sort last.
const AFTER_THE_END: u64 = u64::MAX << 32;

pub(super) struct Converter {
    sampling: Sampling,
    images: ImageMaker,
    jits: JitProcesses,
    binary: Option<BinaryMatcher>,
    end_time: Option<SystemTime>,
    /// The times of the first and the newest record.
    start: Option<u64>,
    now: u64,
    has_named_idle: bool,
}

impl Converter {
    pub fn new(header: &RecordingHeader, options: &ImportOptions) -> Result<Box<Self>> {
        let mut sampling = Sampling::new(header, options)?;
        let profiler = &mut sampling.counts.profiler;
        profiler.set_timeline(options.timeline && header.events.iter().any(|event| event.has(has::TIME)));
        if has_off_cpu_event(header) {
            // Its sums need the processes that have ended.
            profiler.set_max_stack_delay(Duration::MAX);
        }
        Ok(Box::new(Self {
            sampling,
            images: ImageMaker::new(header, options),
            jits: JitProcesses::new(options.symbolizer().search_options()),
            binary: options.binary.as_deref().map(BinaryMatcher::open).transpose()?,
            end_time: options.time,
            start: None,
            now: 0,
            has_named_idle: false,
        }))
    }

    #[inline]
    fn add(&mut self, time: u64, event: Event<'_>) -> Result<()> {
        self.sampling.counts.profiler.add(time, event)
    }

    #[inline]
    pub fn record(&mut self, header: &RecordingHeader, record: &KernelRecord, body: &[u8]) -> Result<()> {
        let (event, flags, mut body) = (&header.events[record.event], record.head.misc, header.fields(body));
        // perf makes up records for what was there before it began.
        let made_up = record.time == Some(0);
        let own_time = record.time.filter(|time| (1..AFTER_THE_END).contains(time));
        let time = own_time.unwrap_or(self.now);
        (self.start, self.now) = (self.start.or(own_time), self.now.max(time));
        match record.head.kind {
            kind::SAMPLE => {
                let is_sum = record.time.is_some_and(|time| time >= AFTER_THE_END);
                let mut sample = SampleRecord::read(event, body)?;
                // Some versions of the BPF program behind `--off-cpu` put each id in the other's place.
                let machine = &mut self.sampling.counts.profiler.engine.machine;
                if event.meaning == EventMeaning::OffCpu
                    && !machine.has_process(sample.pid)
                    && machine.has_process(sample.tid)
                    && !is_sum
                {
                    (sample.pid, sample.tid) = (sample.tid, sample.pid);
                }
                if sample.pid == 0 && !std::mem::replace(&mut self.has_named_idle, true) {
                    self.add(time, Event::process_name(0, "swapper"))?;
                }
                self.load_jit_code(sample.pid, time)?;
                self.sampling.sample(header, record, &sample, self.now, (!is_sum).then_some(time))?;
            }
            kind::CALLCHAIN_DEFERRED => self.sampling.deferred_chain(event, time, body)?,
            kind::SWITCH | kind::SWITCH_CPU_WIDE => self.sampling.switch(event, flags, time, body),
            kind::MMAP | kind::MMAP2 => self.mmap(header, time, &MmapRecord::read(record.head, body)?, made_up)?,
            kind::KSYMBOL => self.generated_code(time, body)?,
            kind::COMM => self.name(time, flags, body)?,
            kind::FORK | kind::EXIT => {
                let (pid, parent_pid, tid, parent_tid) = (body.u32()?, body.u32()?, body.u32()?, body.u32()?);
                if record.head.kind == kind::EXIT {
                    self.exit(time, pid, tid)?;
                } else if made_up || flags & misc::FORK_EXEC != 0 {
                    self.add(time, Event::thread_rundown(pid, tid))?;
                } else {
                    self.sampling.begin_thread(tid);
                    self.load_jit_code(parent_pid, time)?;
                    self.add(time, Event::fork(parent_pid, parent_tid, pid, tid))?;
                }
            }
            kind::LOST => {
                let (_id, count, findings) = (body.u64()?, body.u64()?, &mut self.sampling.findings);
                findings.overruns = findings.overruns.saturating_add(count);
                self.sampling.counts.add_lost(time, count, true)?;
            }
            kind::LOST_SAMPLES if flags & misc::LOST_TO_FILTER != 0 => {}
            kind::LOST_SAMPLES if own_time.is_none() => {
                let findings = &mut self.sampling.findings;
                findings.overruns_in_all = findings.overruns_in_all.saturating_add(body.u64()?);
            }
            kind::LOST_SAMPLES => self.sampling.counts.add_lost(time, body.u64()?, true)?,
            kind::THROTTLE => self.sampling.findings.throttles += 1,
            _ => {}
        }
        Ok(())
    }

    fn name(&mut self, time: u64, flags: u16, mut body: FieldReader<'_>) -> Result<()> {
        let (pid, tid, name) = (body.u32()?, body.u32()?, body.text());
        if flags & misc::COMM_EXEC != 0 {
            self.jits.close(pid);
            return self.add(time, Event::exec(pid, name));
        }
        if pid == tid {
            self.add(time, Event::process_name(pid, name))?;
        }
        self.add(time, Event::thread_name(pid, tid, name))
    }

    fn exit(&mut self, time: u64, pid: u32, tid: u32) -> Result<()> {
        self.sampling.end_thread(tid);
        if pid == tid {
            self.load_jit_code(pid, time)?;
        }
        self.add(time, Event::thread_end(pid, tid))?;
        if !self.sampling.counts.profiler.engine.machine.has_process(pid) {
            self.jits.close(pid);
        }
        Ok(())
    }

    fn mmap(&mut self, header: &RecordingHeader, time: u64, mmap: &MmapRecord<'_>, made_up: bool) -> Result<()> {
        let (pid, mapping) = match mmap.mode {
            // perf gives the kernel no addresses when it may not know them.
            _ if mmap.range.is_empty() => return Ok(()),
            CpuMode::Kernel if mmap.range.start == 0 && mmap.offset == 0 => return Ok(()),
            CpuMode::Kernel => {
                let mapping = self.images.in_kernel(header, mmap);
                (NO_ID, self.with_named_binary(mapping))
            }
            CpuMode::User if mmap.pid != NO_ID => match self.user_image(header, time, mmap)? {
                Some(mapping) => (mmap.pid, mapping),
                None => return Ok(()),
            },
            _ => return Ok(()),
        };
        let event = match (mmap.is_code, made_up) {
            (false, _) => Event::image_unload(pid, mapping.range()),
            (true, true) => Event::image_rundown(pid, mapping),
            (true, false) => Event::image_load(pid, mapping),
        };
        self.add(time, event)
    }

    /// `None` if the record is not to change the process's images.
    fn user_image(&mut self, header: &RecordingHeader, time: u64, mmap: &MmapRecord<'_>) -> Result<Option<Mapping>> {
        let mapping = self.images.in_process(header, mmap, time);
        if pid_in_name(mapping.path()).is_some() {
            self.jits.open(header, mmap.pid, mapping.path(), self.images.container(mmap.pid));
            return Ok(None);
        }
        self.load_jit_code(mmap.pid, time)?;
        let tree =
            self.sampling.counts.profiler.engine.machine.images(mmap.pid).map(|pin| pin.tree()).unwrap_or_default();
        // The kernel reports a JIT's whole region again whenever its protection changes.
        if mapping.pid().is_some() && tree.mappings(&mmap.range).any(|old| pid_in_name(old.path()).is_some()) {
            return Ok(None);
        }
        if !mmap.is_code {
            return Ok(Some(mapping));
        }
        let mapping = self.with_named_binary(mapping);
        Ok(Some(huge_pages::restored(&tree, &mapping).unwrap_or(mapping)))
    }

    fn with_named_binary(&mut self, mapping: Mapping) -> Mapping {
        match &mut self.binary {
            Some(binary) => binary.offer(mapping),
            None => mapping,
        }
    }

    pub fn begin_round(&mut self, header: &RecordingHeader) {
        if header.is_pipe {
            self.jits.reread();
        }
    }

    #[inline]
    fn load_jit_code(&mut self, pid: u32, time: u64) -> Result<()> {
        self.jits.catch_up(pid, time, &mut self.sampling.counts.profiler)
    }

    /// A BPF program or a trampoline comes or goes.
    fn generated_code(&mut self, time: u64, mut body: FieldReader<'_>) -> Result<()> {
        let (start, len, _kind, flags) = (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
        let range = start..start.saturating_add(len.into());
        let event = match flags & KSYMBOL_UNREGISTER != 0 || range.is_empty() {
            true => Event::image_unload(NO_ID, range),
            false => Event::image_load(NO_ID, Mapping::new(range, 0, path_from_bytes(body.text()))),
        };
        self.add(time, event)
    }

    pub fn finish(
        mut self: Box<Self>,
        header: &RecordingHeader,
        samples_of_unknown_events: u64,
    ) -> Result<(RawProfile, Summary)> {
        self.sampling.finish(self.now);
        let Sampling { counts, findings, .. } = &mut self.sampling;
        findings.samples_of_unknown_events = samples_of_unknown_events;
        counts.add_lost(self.now, findings.overruns_in_all.saturating_sub(findings.overruns), true)?;
        counts.add_lost(self.now, samples_of_unknown_events, false)?;
        counts.choose_default()?;
        let warning = findings.warning();
        let mut notes = Vec::from_iter(findings.notes(header).chain(counts.chain_notes.notes()));
        notes.extend(self.date(header));
        notes.extend(std::mem::take(&mut self.jits.notes));
        notes.extend(self.binary.as_ref().and_then(BinaryMatcher::note));

        let (mut raw, summary) = self.sampling.counts.profiler.finish();
        warning.into_iter().for_each(|warning| raw.add_comment(warning));
        notes.into_iter().for_each(|note| raw.add_note(note));
        Ok((raw, summary))
    }

    /// Gives the profile its span and its clock. Returns a note if its times are not times of day.
    fn date(&mut self, header: &RecordingHeader) -> Option<String> {
        let profiler = &mut self.sampling.counts.profiler;
        // Threads also wait before the first sample and after the last.
        if let Some(first) = self.start.filter(|_| self.sampling.findings.has_off_cpu_time || has_off_cpu_event(header))
        {
            profiler.engine.tally.stamp(Some(TimeSpan { first, last: self.now }));
        }
        let since_1970 = |wall| SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(wall));
        let reading = header.clock_reading().and_then(|(own, wall)| Some((own, since_1970(wall)?)));
        if let Some((own, wall)) = reading.or(self.end_time.map(|end| (self.now, end))) {
            profiler.set_clock(own, wall);
            return None;
        }
        profiler.set_clock(0, SystemTime::UNIX_EPOCH);
        if profiler.engine.tally.timeline {
            return Some(
                "the time of day is unknown, so times count from the machine's start; record with `-k mono`".into(),
            );
        }
        profiler.engine.flush();
        profiler
            .set_time(SystemTime::UNIX_EPOCH, profiler.engine.tally.span.map_or(Duration::ZERO, TimeSpan::duration));
        None
    }
}

fn has_off_cpu_event(header: &RecordingHeader) -> bool {
    header.events.iter().any(|event| event.meaning == EventMeaning::OffCpu)
}
