//! Turns payloads, in the order of time, into a profiler's events.

use super::clr::Methods;
use super::columns::{SourceColumn, columns};
use super::header::TraceHeader;
use super::images::{ImageEvent, Images};
use super::merge::RecordOrigin;
use super::payload::{Payload, Phase};
use super::survey::{LateThreadName, Survey};
use crate::sources::shared::options::ImportOptions;
use crate::system::{Event, StackPart, Summary, SystemProfiler, ThreadSample};
use crate::{RawProfile, Result};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

/// The idle process and `System`.
const KERNEL_PIDS: [u32; 2] = [0, 4];
/// For processes, threads and images. Whoever reads a file can spare more than a profiler's host.
const MAX_TRACKING_BYTES: usize = 1 << 30;

pub(super) struct EventFeed<'a> {
    trace: &'a TraceHeader,
    options: &'a ImportOptions,
    profiler: SystemProfiler,
    /// By source.
    columns: Vec<SourceColumn>,
    /// All 0 between samples.
    values: Vec<i64>,
    pcs: Vec<u64>,
    images: Images,
    methods: Methods,
    /// By the number of the sample that each is to come before.
    late_names: BTreeMap<u64, LateThreadName>,
    samples: u64,
    has_stacks: bool,
    /// How many buffers said that events were lost before them.
    losses: u64,
}

impl<'a> EventFeed<'a> {
    pub fn new(trace: &'a TraceHeader, survey: &Survey, options: &'a ImportOptions) -> Result<Self> {
        let (columns, mut builder) = columns(survey)?;
        builder.set_max_memory(options.max_memory.unwrap_or(usize::MAX));
        let values = vec![0; builder.sample_types().len()];
        let mut profiler = SystemProfiler::new(builder)?;
        profiler.set_window(Duration::ZERO);
        profiler.set_kernel_pids(KERNEL_PIDS);
        profiler.set_kernel_start(survey.kernel_start(trace.pointer_len));
        profiler.set_timeline(options.timeline);
        profiler.set_clock(trace.start, trace.start_date.unwrap_or(SystemTime::UNIX_EPOCH));
        profiler.set_max_tracking_memory(MAX_TRACKING_BYTES);
        if let Some(pids) = &options.pids {
            profiler.set_pids(pids.iter().copied());
        }
        if survey.lacks_events || trace.lost_events > 0 || trace.lost_buffers > 0 {
            profiler.engine.expect_losses();
        }
        Ok(Self {
            trace,
            options,
            profiler,
            columns,
            values,
            pcs: Vec::new(),
            images: Images::default(),
            methods: Methods::default(),
            late_names: survey.late_names.clone(),
            samples: 0,
            has_stacks: false,
            losses: 0,
        })
    }

    #[inline]
    pub fn add(&mut self, ticks: u64, origin: RecordOrigin, payload: Payload<'_>) -> Result<()> {
        let (clock, cpu) = (self.trace.clock, origin.processor);
        let time = clock.nanoseconds(ticks);
        let about_image =
            matches!(payload, Payload::Image { .. } | Payload::ImageKey { .. } | Payload::ImagePdb { .. });
        if self.images.are_due(time, about_image) {
            self.send_images()?;
        }
        if origin.follows_loss {
            self.losses += 1;
            self.profiler.add(time, Event::lost_events(1))?;
        }
        match payload {
            Payload::Sample { source, tid, ip, count, interrupt } => {
                if let Some(LateThreadName { pid, tid, name }) = self.late_names.remove(&self.samples) {
                    self.profiler.add(time, Event::thread_name(pid, tid, name))?;
                }
                self.samples += 1;
                let Some(column) = self.column_of(source) else { return Ok(()) };
                let column = &self.columns[column];
                let index = column.index.unwrap_or(0);
                self.values[index] = i64::from(count) * column.weight;
                self.values[0] = count.into();
                let mut sample = ThreadSample::new(tid, ip, &self.values).with_cpu(cpu);
                if let Some(kind) = interrupt {
                    sample = sample.with_interrupt(kind);
                }
                if let Some(labels) = &column.labels {
                    sample = sample.with_labels(labels);
                }
                self.profiler.add(time, sample)?;
                self.values[index] = 0;
            }
            Payload::Stack { of, pcs } => {
                self.has_stacks = true;
                let part = StackPart::new(of.pid, of.tid, clock.nanoseconds(of.ticks), pcs.widen(&mut self.pcs));
                self.profiler.add(time, part.with_cpu(cpu))?;
            }
            Payload::KeyUse { of, kernel, key } => {
                self.has_stacks = true;
                let part = if kernel { StackPart::kernel_key } else { StackPart::user_key };
                self.profiler.add(time, part(of.pid, of.tid, clock.nanoseconds(of.ticks), key).with_cpu(cpu))?;
            }
            Payload::KeyDefinition { key, pcs } => {
                self.profiler.add(time, Event::key_definition(key, pcs.widen(&mut self.pcs)))?;
            }
            Payload::Interval { source, after, .. } => {
                if let Some(column) = self.column_of(source).filter(|_| after > 0) {
                    self.columns[column].set_interval(after);
                }
            }
            Payload::Process { phase, pid, name } => self.process(time, phase, pid, name)?,
            Payload::Thread { phase: Phase::End, pid, tid, .. } => {
                self.profiler.add(time, Event::thread_end(pid, tid))?
            }
            Payload::Thread { phase, pid, tid, name } => {
                let event = if phase == Phase::Start { Event::thread_start } else { Event::thread_rundown };
                self.profiler.add(time, event(pid, tid))?;
                if !name.is_empty() {
                    self.profiler.add(time, Event::thread_name(pid, tid, name.decode()))?;
                }
            }
            Payload::ThreadName { pid, tid, name } => {
                self.profiler.add(time, Event::thread_name(pid, tid, name.decode()))?
            }
            Payload::Image { phase, pid, range, time_stamp, path } => {
                self.images.add(time, ImageEvent { phase, pid, range, time_stamp, path: path.decode() });
            }
            Payload::ImageKey { pid, base, key } => self.images.set_key(time, (pid, base), key),
            Payload::ImagePdb { pid, base, build_id, path } => self.images.set_pdb(time, (pid, base), build_id, path),
            Payload::Method(method) if self.options.pids.as_ref().is_none_or(|pids| pids.contains(&method.pid)) => {
                self.methods.add(method).into_iter().try_for_each(|event| self.profiler.add(time, event))?;
            }
            Payload::Method(_) => {}
        }
        Ok(())
    }

    #[inline]
    fn column_of(&self, source: u32) -> Option<usize> {
        self.columns.binary_search_by_key(&source, |column| column.source).ok()
    }

    fn process(&mut self, time: u64, phase: Phase, pid: u32, name: &[u8]) -> Result<()> {
        self.methods.process(phase, pid);
        // Where a circular trace has lost a process's start, only its end has its name.
        let event =
            if phase == Phase::Start { Event::process_start(pid, name) } else { Event::process_name(pid, name) };
        self.profiler.add(time, event)?;
        if phase == Phase::End { self.profiler.add(time, Event::process_end(pid)) } else { Ok(()) }
    }

    fn send_images(&mut self) -> Result<()> {
        let (time, images) = self.images.take(self.trace.end_date);
        for (phase, pid, mapping) in images {
            self.methods.image(phase, pid, &mapping);
            let range = mapping.range();
            // An unload may be the first that we hear of an image, so it is its rundown too.
            let event = if phase == Phase::Start { Event::image_load } else { Event::image_rundown };
            self.profiler.add(time, event(pid, mapping))?;
            if phase == Phase::End {
                self.profiler.add(time, Event::image_unload(pid, range))?;
            }
        }
        Ok(())
    }

    /// `now` is the time of the last record, in ticks. `damage` says what was left out of the file.
    pub fn finish(mut self, now: u64, damage: Vec<String>) -> Result<(RawProfile, Summary)> {
        self.send_images()?;
        let TraceHeader { lost_events, lost_buffers, clock, .. } = *self.trace;
        let unplaced = u64::from(lost_events).saturating_sub(self.losses);
        self.profiler.add(clock.nanoseconds(now), Event::lost_events(unplaced))?;
        let (mut raw, summary) = self.profiler.finish();

        // Whoever gets the profile should learn that samples are missing from it.
        let lost = (lost_events > 0 || lost_buffers > 0 || self.losses > 0).then(|| {
            let events = unplaced + self.losses;
            format!("Windows lost {events} events and {lost_buffers} buffers; record with more or larger buffers")
        });
        for warning in damage.into_iter().chain(lost) {
            raw.add_comment(warning.clone());
            raw.add_note(warning);
        }
        if !self.has_stacks {
            raw.add_note(
                "the trace has no stacks; record with `wpr -start CPU`, or add `-stackwalk Profile` to xperf".into(),
            );
        }
        if !self.images.merged {
            let advice = "run `xperf -merge IN.etl OUT.etl` or `PerfView merge` on the machine that recorded it";
            raw.add_note(format!("the trace is not merged, so it has no PDB ids; {advice}"));
        }
        if self.methods.dropped > 0 {
            raw.add_note(format!("{} .NET methods have no name: the names are over their limit", self.methods.dropped));
        }
        Ok((raw, summary))
    }
}
