//! The text of `perf script`: a line for each sample, and under it a line for each frame, leaf first.

use super::lines::Lines;
use super::named::NamedStacks;
use super::records;
use super::scanner::quoted;
use crate::profile::Header;
use crate::util::intern::Interner;
use crate::util::text::file_name;
use crate::{Error, Frame, Profile, Result, escape_bytes};

/// Each sample stores a value for each of them.
const MAX_EVENTS: usize = 32;
/// A thread's name has at most 15 bytes, so a sample's numbers start within this many words.
const MAX_NAME_WORDS: usize = 8;

/// `NAME [PID/]TID [[CPU]] [SECONDS:] [PERIOD] [EVENT:] REST`, with the seconds or the event or both.
struct SampleLine<'a> {
    name: &'a str,
    pid: Option<i64>,
    tid: i64,
    nanos: Option<i64>,
    period: Option<i64>,
    event: &'a str,
    /// The only frame, if there is no call chain; or a tracepoint's fields.
    rest: &'a str,
}

/// Takes the next word off `text`, if `parse` accepts it.
fn take<'a, T>(text: &mut &'a str, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    parse(word).inspect(|_| *text = rest.trim_start())
}

fn nanos(word: &str) -> Option<i64> {
    let (seconds, fraction) = word.strip_suffix(':')?.split_once('.')?;
    let scale = 10i64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let fraction = i64::from(fraction.parse::<u32>().ok()?) * scale;
    seconds.parse::<i64>().ok()?.checked_mul(1_000_000_000)?.checked_add(fraction)
}

impl<'a> SampleLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let spaces = line.match_indices([' ', '\t']).map(|(at, _)| at);
        let mut word_ends = spaces.filter(|&at| !line[..at].ends_with([' ', '\t'])).take(MAX_NAME_WORDS);
        word_ends.find_map(|end| Self::after_name(&line[..end], line[end..].trim_start()))
    }

    fn after_name(name: &'a str, mut rest: &'a str) -> Option<Self> {
        let (pid, tid) = take(&mut rest, |word| match word.split_once('/') {
            Some((pid, tid)) => Some((Some(pid.parse().ok()?), tid.parse().ok()?)),
            None => Some((None, word.parse().ok()?)),
        })?;
        take(&mut rest, |word| word.strip_prefix('[')?.strip_suffix(']')?.parse::<i32>().ok());
        let time = take(&mut rest, nanos);
        let period = take(&mut rest, |word| word.parse().ok());
        let event = take(&mut rest, |word| word.strip_suffix(':').filter(|_| nanos(word).is_none()));
        let is_whole = time.is_some() || event.is_some() && (rest.is_empty() || FrameLine::parse(rest).is_some());
        is_whole.then(|| Self { name, pid, tid, nanos: time, period, event: event.unwrap_or_default(), rest })
    }
}

/// Whether the line starts a sample. A title such as `Run 2 results:` does not.
pub(super) fn is_sample(line: &[u8]) -> bool {
    let is_event = |event: &str| event.contains([':', '-', '/']) || ["cycles", "instructions"].contains(&event);
    SampleLine::parse(&escape_bytes(line)).is_some_and(|sample| sample.nanos.is_some() || is_event(sample.event))
}

/// `ADDRESS [SYMBOL[+0xOFFSET]] [(MODULE)]`, where the module of an inlined call is `inlined`.
#[derive(Default)]
struct FrameLine {
    name: String,
    module: String,
    inlined: bool,
    /// From the line under it, with `-F +srcline`.
    source: Option<(String, i64)>,
}

/// Splits off a last word in brackets, which may have brackets and spaces in it.
fn split_bracketed(text: &str) -> (&str, &str) {
    let mut depth = 0i64;
    let start = text.bytes().rposition(|byte| {
        depth += i64::from(byte == b')') - i64::from(byte == b'(');
        depth == 0
    });
    let starts_word = |&at: &usize| text.ends_with(')') && (at == 0 || text[..at].ends_with([' ', '\t']));
    start.filter(starts_word).map_or((text, ""), |at| (text[..at].trim_end(), &text[at + 1..text.len() - 1]))
}

impl FrameLine {
    fn parse(mut line: &str) -> Option<Self> {
        let address = take(&mut line, |word| u64::from_str_radix(word, 16).ok())?;
        let (symbol, module) = split_bracketed(line);
        let is_offset = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let symbol = symbol.rsplit_once("+0x").filter(|(_, offset)| is_offset(offset)).map_or(symbol, |(name, _)| name);
        let (inlined, module) = (module == "inlined", module.trim_end_matches(" (deleted)"));
        let module = if inlined || module == "[unknown]" { "" } else { module };
        let name = match (symbol, file_name(module)) {
            ("", "") => format!("{address:#x}"),
            ("" | "[unknown]", file @ ("[kernel.kallsyms]" | "[vdso]")) => file.into(),
            ("" | "[unknown]", file) if !file.is_empty() => format!("[{file}]"),
            _ => symbol.into(),
        };
        Some(Self { name, module: module.into(), inlined, source: None })
    }

    /// Takes `FILE:LINE [(inlined)]`, or `MODULE[ADDRESS]` where perf has no line. Says whether it was either.
    fn read_source(&mut self, line: &str) -> bool {
        let (place, remark) = split_bracketed(line);
        self.inlined |= remark == "inlined";
        self.source = place.rsplit_once(':').and_then(|(file, line)| Some((file.into(), line.parse().ok()?)));
        self.source.is_some() || place.ends_with(']')
    }
}

/// A sample whose frames are still coming.
struct OpenSample {
    label_set: u32,
    /// Its event's sample type, and its period.
    weight: (u32, i64),
    /// The frame on the sample's own line. It counts only if no call chain follows.
    own_frame: Option<FrameLine>,
}

struct ScriptReader {
    stacks: NamedStacks,
    events: Interner<String>,
    sample: Option<OpenSample>,
    /// The last frame, which waits for its source line.
    frame: Option<FrameLine>,
    /// The earliest and latest time.
    span: Option<(i64, i64)>,
}

impl ScriptReader {
    fn line(&mut self, line: &str) -> Result<()> {
        if let Some(sample) = SampleLine::parse(line) {
            self.close_sample()?;
            // `--show-mmap-events` and the like print records that are no samples.
            let is_other = [sample.event, sample.rest].iter().any(|text| text.starts_with("PERF_RECORD_"));
            return if is_other { Ok(()) } else { self.open_sample(&sample) };
        }
        // Above the first sample, it is a title.
        let Some(sample) = &mut self.sample else { return Ok(()) };
        if let Some(frame) = FrameLine::parse(line) {
            sample.own_frame = None;
            return self.replace_frame(Some(frame));
        }
        let last = self.frame.as_mut().or(sample.own_frame.as_mut());
        if line.starts_with("PERF_RECORD_") || last.is_some_and(|frame| frame.read_source(line)) {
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
        let numbers: Vec<_> = line.pid.map(|pid| ("pid", pid)).into_iter().chain([("tid", line.tid)]).collect();
        let label_set = self.stacks.label_set(&numbers, &[("process", line.name)]);
        let weight = (column, line.period.unwrap_or(1));
        self.sample = Some(OpenSample { label_set, weight, own_frame: FrameLine::parse(line.rest) });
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
        self.replace_frame(sample.own_frame)?;
        self.replace_frame(None)?;
        self.stacks.close(sample.label_set, 1, sample.weight)
    }
}

pub(super) fn read(lines: &mut Lines<'_>) -> Result<Profile> {
    let mut reader =
        ScriptReader { stacks: NamedStacks::new(), events: Interner::default(), sample: None, frame: None, span: None };
    let (mut has_periods, mut notes, mut is_cut) = (false, Vec::new(), false);
    while let Some(line) = lines.next()? {
        if !line.starts_with(b"#") {
            let is_whole = line.ends_with(b")");
            reader.line(&escape_bytes(line))?;
            has_periods |= reader.sample.as_ref().is_some_and(|sample| sample.weight.1 != 1);
            is_cut = lines.ended() && !is_whole;
        }
    }
    reader.close_sample()?;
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
    Ok(reader.stacks.finish(Header { duration_nanos, default_sample_type, ..records::header(&types) }, notes))
}
