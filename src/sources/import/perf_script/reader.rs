//! Follows the lines of a text, and adds up the samples that have the same thread, event and frames.

use super::frames::{ChainLine, ScriptFrames};
use super::line::{HeaderEvent, SampleLine, SampleMark, is_other_record, starts_extra_field};
use crate::sources::import::lines::Lines;
use crate::sources::import::scanner::quoted;
use crate::sources::shared::perf_chains::CALLERS_CHECKED_FOR_JUNK;
use crate::sources::shared::perf_events::MAX_EVENTS;
use crate::util::intern::{Interner, ListInterner};
use crate::{Error, Result, escape_bytes};
use foldhash::HashMap;
use std::ops::RangeInclusive;

/// As deep as a builder keeps a stack.
const MAX_DEPTH: usize = 1 << 20;
const KERNEL_START: u64 = 0xffff << 48;
/// Where a return address is past the end of a stack copy, perf reads it as 0, and prints that minus 1.
const PAST_STACK_COPY: u64 = u64::MAX;

/// What the samples of one row have in common. Texts are numbers in [`ScriptFrames::strings`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SampleKey {
    pub thread_name: u32,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    /// 0 if the text does not name events.
    pub event: u32,
    pub has_period: bool,
    /// Its number in [`ScriptSamples::stacks`].
    pub stack: u32,
    pub length: ChainLength,
    /// Whether one of the first callers in user mode is in no mapping.
    pub has_junk: bool,
    /// Whether the stack goes on past perf's copy of it.
    pub has_short_copy: bool,
}

/// The number of addresses in a call chain. An inlined call has none of its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct ChainLength {
    pub all: u32,
    pub user: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RowSums {
    pub samples: i64,
    pub periods: i128,
}

pub(super) struct TimedSample {
    pub row: u32,
    pub time: i64,
    pub period: i64,
}

/// All that a text says.
#[derive(Default)]
pub(super) struct ScriptSamples {
    pub table: ScriptFrames,
    /// Numbers of frames, leaf first.
    pub stacks: ListInterner<u32>,
    /// In the order of their first samples.
    pub rows: Interner<SampleKey>,
    pub sums: Vec<RowSums>,
    pub timeline: Vec<TimedSample>,
    /// From the earliest time to the latest.
    pub span: Option<RangeInclusive<i64>>,
    /// The events of `--header` in their order, and then the others that samples name.
    pub events: Interner<u32>,
    /// The `sample_max_stack` of each event of the header, or 0.
    pub header_events: HashMap<u32, usize>,
    /// The largest `sample_stack_user` of the header's events.
    pub copy_size: Option<u64>,
    /// Whether the last line has no line feed, and does not end as a whole one would.
    pub may_be_cut: bool,
}

impl ScriptSamples {
    /// Returns the number of its name. `max_stack` is given for an event of the header.
    pub fn add_event(&mut self, name: &str, max_stack: Option<usize>) -> Result<u32> {
        let event = self.table.strings.intern(name);
        if let Some(max_stack) = max_stack {
            let known = self.header_events.entry(event).or_default();
            *known = max_stack.max(*known);
        }
        match self.events.intern(event) as usize {
            ..MAX_EVENTS => Ok(event),
            _ => Err(Error::limit(format!("there are more than {MAX_EVENTS} events"))),
        }
    }

    pub fn add_time(&mut self, time: i64) {
        self.span =
            Some(self.span.as_ref().map_or(time..=time, |span| time.min(*span.start())..=time.max(*span.end())));
    }

    /// Adds to the row that has `key` and the frames `stack`, and returns its number.
    pub fn add(&mut self, key: SampleKey, stack: &[u32], sums: RowSums) -> u32 {
        let row = self.rows.intern(SampleKey { stack: self.stacks.intern(stack), ..key });
        self.sums.resize(self.rows.len(), RowSums::default());
        self.sums[row as usize].samples += sums.samples;
        self.sums[row as usize].periods += sums.periods;
        row
    }
}

/// A sample whose frames are still coming.
struct OpenSample {
    key: SampleKey,
    period: i64,
    /// Its time, if that is to be kept.
    time: Option<i64>,
    /// The frame on the sample's own line. It counts only if no call chain follows.
    own_frame: Option<u32>,
    last_address: u64,
}

pub(super) struct ScriptReader {
    mark: SampleMark,
    keeps_times: bool,
    pub samples: ScriptSamples,
    open: Option<OpenSample>,
    /// The frames of `open` so far.
    stack: Vec<u32>,
}

impl ScriptReader {
    pub fn new(mark: SampleMark, keeps_times: bool) -> Self {
        Self { mark, keeps_times, samples: ScriptSamples::default(), open: None, stack: Vec::new() }
    }

    /// Reads to the end of `lines`, where a sample must end too.
    pub fn read(&mut self, lines: &mut Lines<'_>) -> Result<()> {
        while let Some(line) = lines.next()? {
            let may_be_half = !line.ends_with(b")") && !line.starts_with(b"#");
            match self.samples.table.cached(line) {
                Some(cached) => self.add_to_chain(cached, line)?,
                None => self.new_line(line)?,
            }
            self.samples.may_be_cut = may_be_half && lines.ended();
        }
        self.close_sample();
        Ok(())
    }

    fn new_line(&mut self, line: &[u8]) -> Result<()> {
        let text = &*escape_bytes(line);
        if let Some(sample) = SampleLine::of_text(text, self.mark) {
            self.close_sample();
            return self.open_sample(&sample);
        }
        if is_other_record(text) {
            self.close_sample();
        } else if let Some(event) = HeaderEvent::parse(text) {
            self.samples.add_event(event.name, Some(event.max_stack))?;
            self.samples.copy_size = self.samples.copy_size.max(event.copy_size);
        }
        // Above the first sample, it is a title. `-F +srccode` starts its lines with a bar.
        if self.open.is_none() || text.starts_with(['#', '|']) || starts_extra_field(text) {
            return Ok(());
        }
        let parsed = self.samples.table.parse(line, text).ok_or_else(|| unknown_line(line))?;
        self.add_to_chain(parsed, line)
    }

    fn open_sample(&mut self, line: &SampleLine<'_>) -> Result<()> {
        let event = self.samples.add_event(line.event, None)?;
        line.nanos.into_iter().for_each(|time| self.samples.add_time(time));
        let table = &mut self.samples.table;
        let key = SampleKey {
            thread_name: table.strings.intern(line.name),
            pid: line.pid,
            tid: line.tid,
            event,
            has_period: line.period.is_some(),
            stack: 0,
            length: ChainLength::default(),
            has_junk: false,
            has_short_copy: false,
        };
        self.open = Some(OpenSample {
            key,
            period: line.period.unwrap_or(1),
            time: line.nanos.filter(|_| self.keeps_times),
            own_frame: line.own_frame().map(|frame| table.add(&frame)),
            last_address: 0,
        });
        Ok(())
    }

    #[inline]
    fn add_to_chain(&mut self, parsed: ChainLine, line: &[u8]) -> Result<()> {
        let (Some(sample), table) = (&mut self.open, &mut self.samples.table) else { return Ok(()) };
        match parsed {
            ChainLine::Frame { .. } if self.stack.len() == MAX_DEPTH => {
                return Err(Error::limit(format!("the stack has more than {MAX_DEPTH} frames")));
            }
            ChainLine::Frame { address: PAST_STACK_COPY, is_unmapped: true, .. } => sample.key.has_short_copy = true,
            ChainLine::Frame { frame, address, is_unmapped } => {
                let is_inlined = |&callee: &u32| table.frames[callee as usize].source.inlined;
                if address != sample.last_address || !self.stack.last().is_some_and(is_inlined) {
                    end_location(&mut self.stack, table);
                    let ChainLength { all, user } = &mut sample.key.length;
                    sample.key.has_junk |= is_unmapped && (1..=CALLERS_CHECKED_FOR_JUNK).contains(&(*user as usize));
                    *user += u32::from(*user > 0 || address < KERNEL_START);
                    *all += 1;
                }
                sample.last_address = address;
                self.stack.push(frame);
            }
            ChainLine::Source(_) if sample.key.has_short_copy => {}
            ChainLine::Source(source) => {
                let frame = self.stack.last_mut().or(sample.own_frame.as_mut()).ok_or_else(|| unknown_line(line))?;
                *frame = table.with_source(*frame, source);
            }
        }
        Ok(())
    }

    fn close_sample(&mut self) {
        let Some(OpenSample { key, period, time, own_frame, .. }) = self.open.take() else { return };
        if self.stack.is_empty() {
            self.stack.extend(own_frame);
        }
        end_location(&mut self.stack, &mut self.samples.table);
        let row = self.samples.add(key, &self.stack, RowSums { samples: 1, periods: period.into() });
        self.samples.timeline.extend(time.map(|time| TimedSample { row, time, period }));
        self.stack.clear();
    }

    pub fn finish(mut self) -> ScriptSamples {
        self.samples.table.drop_cache();
        self.samples
    }
}

/// The last frame at an address is a real one. perf still calls it inlined if its name in DWARF is not its symbol's, as
/// with `work` and `work.constprop.0`.
#[inline]
fn end_location(stack: &mut [u32], table: &mut ScriptFrames) {
    if let Some(frame) = stack.last_mut() {
        *frame = table.not_inlined(*frame);
    }
}

#[cold]
fn unknown_line(line: &[u8]) -> Error {
    Error::malformed(format!("{} is neither a sample of perf script nor \"ADDRESS SYMBOL (MODULE)\"", quoted(line)))
}
