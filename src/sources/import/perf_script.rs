//! The text of `perf script`: a line for each sample, and under it a line for each frame, leaf first.

use super::lines::Lines;
use super::named::NamedStacks;
use super::scanner::quoted;
use super::script_junk::JunkCheck;
use super::script_line::{FrameLine, SampleLine, SampleMark, starts_extra_field};
use super::{bind, folded, records};
use crate::profile::Header;
use crate::sources::shared::options::ImportOptions;
use crate::util::intern::Interner;
use crate::{Error, Frame, Profile, Result, escape_bytes};

/// Each sample stores a value for each of them.
const MAX_EVENTS: usize = 32;

/// A sample whose frames are still coming.
struct OpenSample {
    label_set: u32,
    /// Its event's sample type, and its period.
    weight: (u32, i64),
    /// Its time, if that is to be kept.
    time: Option<i64>,
    /// The frame on the sample's own line. It counts only if no call chain follows.
    own_frame: Option<FrameLine>,
}

struct ScriptReader {
    mark: SampleMark,
    keeps_times: bool,
    stacks: NamedStacks,
    junk: JunkCheck,
    events: Interner<String>,
    sample: Option<OpenSample>,
    /// The last frame, which waits for its source line.
    frame: Option<FrameLine>,
    /// The earliest and latest time.
    span: Option<(i64, i64)>,
}

impl ScriptReader {
    fn line(&mut self, line: &str) -> Result<()> {
        // `--show-mmap-events` and the like print records that are no samples.
        if line.starts_with("PERF_RECORD_") || line.contains(" PERF_RECORD_") {
            return self.close_sample();
        }
        if let Some(sample) = SampleLine::parse(line, self.mark) {
            self.close_sample()?;
            return self.open_sample(&sample);
        }
        // Above the first sample, it is a title. `-F +srccode` starts its lines with a bar.
        let is_skipped = line.starts_with(['#', '|']) || starts_extra_field(line);
        let Some(sample) = self.sample.as_mut().filter(|_| !is_skipped) else { return Ok(()) };
        if let Some(frame) = FrameLine::parse(line) {
            sample.own_frame = None;
            self.junk.frame(line);
            return self.replace_frame(Some(frame));
        }
        let last = self.frame.as_mut().or(sample.own_frame.as_mut());
        if last.is_some_and(|frame| frame.read_source(line)) {
            return Ok(());
        }
        let shape = "neither a sample of perf script nor \"ADDRESS SYMBOL (MODULE)\"";
        Err(Error::malformed(format!("{} is {shape}", quoted(line.as_bytes()))))
    }

    fn open_sample(&mut self, line: &SampleLine<'_>) -> Result<()> {
        let event = if line.event.is_empty() && line.period.is_some() { "period" } else { line.event };
        let column = if event.is_empty() { 0 } else { self.events.intern(event.into()) + 1 };
        if self.events.len() > MAX_EVENTS {
            return Err(Error::limit(format!("there are more than {MAX_EVENTS} kinds of event")));
        }
        if let Some(time) = line.nanos {
            self.span = Some(self.span.map_or((time, time), |(start, end)| (start.min(time), end.max(time))));
        }
        let numbers: Vec<_> =
            [("pid", line.pid), ("tid", line.tid)].into_iter().filter_map(|(key, id)| Some((key, id?))).collect();
        let names = [("process", line.name), ("thread", line.name)];
        let label_set = self.stacks.label_set(&numbers, if line.name.is_empty() { &[] } else { &names });
        let weight = (column, line.period.unwrap_or(1));
        let time = line.nanos.filter(|_| self.keeps_times);
        self.sample = Some(OpenSample { label_set, weight, time, own_frame: line.own_frame() });
        Ok(())
    }

    fn replace_frame(&mut self, next: Option<FrameLine>) -> Result<()> {
        let Some(done) = std::mem::replace(&mut self.frame, next) else { return Ok(()) };
        let (file, line) = done.source.as_ref().filter(|(file, _)| file != "??").cloned().unwrap_or_default();
        let frame = Frame::new(&done.name).with_file(&file).with_line(line).with_inlined(done.inlined);
        self.stacks.push(&frame, &done.module)
    }

    fn close_sample(&mut self) -> Result<()> {
        let Some(sample) = self.sample.take() else { return Ok(()) };
        self.junk.end_chain();
        self.replace_frame(sample.own_frame)?;
        self.replace_frame(None)?;
        match sample.time {
            Some(time) => self.stacks.close_at(time, sample.label_set, sample.weight),
            None => self.stacks.close(sample.label_set, 1, sample.weight),
        }
    }
}

pub(crate) fn read(lines: &mut Lines<'_>, mark: SampleMark, options: &ImportOptions) -> Result<Profile> {
    let mut reader = ScriptReader {
        mark,
        keeps_times: options.timeline,
        stacks: NamedStacks::new(),
        junk: JunkCheck::default(),
        events: Interner::default(),
        sample: None,
        frame: None,
        span: None,
    };
    let (mut has_periods, mut notes, mut is_cut) = (false, Vec::new(), false);
    while let Some(line) = lines.next()? {
        // A thread's name may start with `#`.
        if !folded::is_comment(line) {
            let is_whole = line.ends_with(b")");
            reader.line(&escape_bytes(line))?;
            has_periods |= reader.sample.as_ref().is_some_and(|sample| sample.weight.1 != 1);
            is_cut = lines.ended() && !is_whole;
        }
    }
    reader.close_sample()?;
    notes.extend(reader.junk.note());
    notes.extend(is_cut.then(|| "the input may be cut short in its last line".to_owned()));

    let mut types = vec![("samples".to_owned(), "count")];
    for event in reader.events.iter() {
        let is_clock = has_periods && (event.starts_with("cpu-clock") || event.starts_with("task-clock"));
        let is_free = |name: &str| types.iter().all(|(taken, _)| taken != name);
        let mut name = if is_clock && is_free("cpu") { "cpu".into() } else { event.replace([':', '-'], "_") };
        while !is_free(&name) {
            name.push('_');
        }
        types.push((name, if is_clock { "nanoseconds" } else { "count" }));
    }
    let types: Vec<_> = types.iter().map(|(name, unit)| (name.as_str(), *unit)).collect();
    let duration_nanos = reader.span.map_or(0, |(start, end)| end.saturating_sub(start));
    let default_sample_type = types[types.len().min(2) - 1].0.into();
    let mut header = Header { duration_nanos, default_sample_type, ..records::header(&types) };
    bind::set_missing_time(&mut header, options);
    if let Some((first, _)) = reader.span {
        // Without a date, perf's clock stays. A time of 0 would mean none.
        reader.stacks.move_times(first, if header.time_nanos > 0 { header.time_nanos } else { first.max(1) });
    }
    Ok(reader.stacks.finish(header, notes))
}
