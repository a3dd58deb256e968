//! The kinds of line that `perf script` prints: a sample's, a frame's, and a frame's source line. `-F` chooses their fields.

use crate::files::module_kind::{KERNEL_PATH, VDSO_PATH, without_deleted};
use crate::sources::import::folded::is_comment;
use crate::util::text::file_name;
use std::borrow::Cow;

/// A thread's name has at most 8 words, and few fields come between it and the time or the event.
const MAX_WORDS_BEFORE: usize = 12;
/// perf prints a time with 6 or 9 digits after the point.
const MIN_FRACTION_DIGITS: usize = 6;
/// perf pads a period and an address to these widths, with the space before them. A thread id is narrower.
const PERIOD_WIDTH: usize = 11;
const ADDRESS_WIDTH: usize = 17;
/// The letters of `-F +misc`.
const MISC_FLAGS: &str = "KUHGgMESp";
const SPACES: [char; 2] = [' ', '\t'];

/// What marks the line of a sample. A text has one kind, so that no frame's name is taken for the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SampleMark {
    Time,
    Event,
}

/// `[NAME] [[PID/]TID] [[CPU]] [FLAGS] [SECONDS:] [PERIOD] [EVENT:] REST`, with the seconds or the event or both.
#[derive(Default)]
pub(super) struct SampleLine<'a> {
    pub name: &'a str,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub nanos: Option<i64>,
    pub period: Option<i64>,
    pub event: &'a str,
    /// The only frame, if there is no call chain, among other fields. It starts with its padding.
    rest: &'a str,
}

/// Each word, with the text before it and the text after it.
fn words(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let is_space = |byte: &u8| matches!(byte, b' ' | b'\t');
        let start = end + text[end..].bytes().take_while(is_space).count();
        end = start + text[start..].bytes().take_while(|byte| !is_space(byte)).count();
        (start < end).then(|| (&text[..start], &text[start..end], &text[end..]))
    })
}

/// Takes the first word off `text`, if `parse` accepts it.
fn take_first<'a, T>(text: &mut &'a str, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
    let (_, word, after) = words(text).next()?;
    parse(word).inspect(|_| *text = after)
}

/// Takes the last word off `text`, if `parse` accepts it and the text before it.
fn take_last<'a, T>(text: &mut &'a str, parse: impl FnOnce(&'a str, &'a str) -> Option<T>) -> Option<T> {
    let whole = text.trim_end_matches(SPACES);
    let (before, word) = whole.split_at(whole.rfind(SPACES).map_or(0, |space| space + 1));
    parse(before, word).inspect(|_| *text = before)
}

fn padded_width(before: &str, word: &str) -> usize {
    before.len() - before.trim_end_matches(SPACES).len() + word.len()
}

fn nanos(word: &str) -> Option<i64> {
    let (seconds, fraction) = word.strip_suffix(':')?.split_once('.')?;
    let scale = 10i64.pow(9u32.checked_sub(fraction.len().try_into().ok()?)?);
    let fraction = i64::from(fraction.parse::<u32>().ok()?) * scale;
    seconds.parse::<i64>().ok()?.checked_mul(1_000_000_000)?.checked_add(fraction)
}

fn ids(word: &str) -> Option<(Option<i64>, i64)> {
    match word.split_once('/') {
        Some((pid, tid)) => Some((Some(pid.parse().ok()?), tid.parse().ok()?)),
        None => Some((None, word.parse().ok()?)),
    }
}

fn is_cpu(word: &str) -> bool {
    word.strip_prefix('[').and_then(|word| word.strip_suffix(']')).is_some_and(|cpu| cpu.parse::<i32>().is_ok())
}

/// Whether a word that ends in a colon is surely an event, and no part of a title or a function's name.
fn is_surely_event(event: &str) -> bool {
    event.contains([':', '-', '/']) || ["cycles", "instructions"].contains(&event)
}

/// Whether the word starts one of the fields that follow a sample's frames: registers, instructions or branches.
pub(super) fn starts_extra_field(word: &str) -> bool {
    let is_branch = || word.starts_with("0x") && word.split(SPACES).next().is_some_and(|word| word.contains("/0x"));
    ["ABI:", "insn:", "ilen:"].iter().any(|start| word.starts_with(start)) || is_branch()
}

/// `--show-mmap-events` and the like print records that are no samples.
pub(super) fn is_other_record(line: &str) -> bool {
    line.starts_with("PERF_RECORD_") || line.contains(" PERF_RECORD_")
}

impl SampleMark {
    /// `None` unless the line starts a sample.
    pub fn of(line: &str) -> Option<Self> {
        let by_event = || SampleLine::parse(line, Self::Event).filter(SampleLine::is_certain);
        SampleLine::parse(line, Self::Time).map(|_| Self::Time).or_else(|| by_event().map(|_| Self::Event))
    }
}

impl<'a> SampleLine<'a> {
    /// `None` unless the line starts a sample. A thread's name may start as a comment does.
    pub fn of_text(line: &'a str, mark: SampleMark) -> Option<Self> {
        let sample = Self::parse(line, mark).filter(|_| !is_other_record(line))?;
        (!is_comment(line.as_bytes()) || sample.is_certain()).then_some(sample)
    }

    /// A name may be empty, or end in numbers, so the fields are read outwards from the mark.
    fn parse(line: &'a str, mark: SampleMark) -> Option<Self> {
        let mut marks = words(line).take(MAX_WORDS_BEFORE).filter(|(_, word, _)| word.ends_with(':'));
        marks.find_map(|(before, word, after)| match mark {
            SampleMark::Time => Self::around_time(before, word, after),
            SampleMark::Event => Self::around_event(before, word, after),
        })
    }

    /// False for a line that could also be a title or a comment, such as `Run 2 results:`.
    fn is_certain(&self) -> bool {
        self.nanos.is_some() || is_surely_event(self.event)
    }

    fn around_time(before: &'a str, time: &str, mut rest: &'a str) -> Option<Self> {
        let nanos = Some(nanos(time)?);
        let mut after_period = rest;
        let number = take_first(&mut after_period, |word| word.parse().ok());
        let event = take_first(&mut after_period, |word| word.strip_suffix(':'));
        // With no event after it, the number may be the address of the only frame.
        let is_address = words(rest).next().is_some_and(|(pad, word, _)| padded_width(pad, word) >= ADDRESS_WIDTH);
        let period = number.filter(|_| event.is_some() || !is_address);
        if period.is_some() || event.is_some() {
            rest = after_period;
        }
        let sample = Self { nanos, period, event: event.unwrap_or_default(), rest, ..Self::thread(before) };
        let is_precise = time.split_once('.').is_some_and(|(_, digits)| digits.len() > MIN_FRACTION_DIGITS);
        (sample.tid.is_some() || is_precise).then_some(sample)
    }

    fn around_event(mut before: &'a str, event: &'a str, rest: &'a str) -> Option<Self> {
        let period = take_last(&mut before, |before, word| {
            let last = before.trim_end_matches(SPACES).rsplit(SPACES).next().unwrap_or_default();
            let follows_ids = is_cpu(last) || ids(last).is_some_and(|(pid, _)| pid.is_some());
            word.parse().ok().filter(|_| follows_ids || padded_width(before, word) >= PERIOD_WIDTH)
        });
        let sample = Self { period, event: event.strip_suffix(':')?, rest, ..Self::thread(before) };
        let has_thread = sample.tid.is_some() && (!sample.name.is_empty() || is_surely_event(sample.event));
        (has_thread && (rest.is_empty() || sample.own_frame().is_some())).then_some(sample)
    }

    /// `[NAME] [[PID/]TID] [[CPU]] [FLAGS]`
    fn thread(mut text: &'a str) -> Self {
        take_last(&mut text, |mut before, word| {
            let are_flags = word.chars().all(|letter| MISC_FLAGS.contains(letter));
            take_last(&mut before, |_, last| (are_flags && (is_cpu(last) || ids(last).is_some())).then_some(()))
        });
        take_last(&mut text, |_, word| is_cpu(word).then_some(()));
        let (pid, tid) = take_last(&mut text, |_, word| ids(word)).unzip();
        Self { name: text.trim_end_matches(SPACES), pid: pid.flatten(), tid, ..Self::default() }
    }

    /// The frame on the sample's own line. A data address or a tracepoint's fields may come before it.
    pub fn own_frame(&self) -> Option<FrameLine<'a>> {
        let fields = words(self.rest).find(|(_, word, _)| starts_extra_field(word)).map_or(self.rest, |found| found.0);
        let fields = fields.trim_end_matches(SPACES);
        let is_frame = |&(before, word, after): &(&str, &str, &str)| {
            !after.is_empty() && address(word).is_some() && padded_width(before, word) >= ADDRESS_WIDTH
        };
        FrameLine::parse(&fields[words(fields).filter(is_frame).last().map_or(0, |(before, ..)| before.len())..])
    }
}

fn address(word: &str) -> Option<u64> {
    u64::from_str_radix(word, 16).ok()
}

/// `ADDRESS [SYMBOL[+0xOFFSET]] [(MODULE)]`, where the module of an inlined call is `inlined`.
pub(super) struct FrameLine<'a> {
    pub address: u64,
    pub name: Cow<'a, str>,
    /// Empty if unknown.
    pub module: &'a str,
    pub inlined: bool,
    /// Whether perf says that the address is in no mapping.
    pub is_unmapped: bool,
}

/// The line under a frame's, with `-F +srcline`: `FILE:LINE [(inlined)]`, or `MODULE[ADDRESS]` where perf has none.
pub(super) struct SrcLine<'a> {
    /// Empty if unknown.
    pub file: &'a str,
    pub line: i64,
    pub inlined: bool,
}

/// Splits off a last word in brackets, which may have brackets and spaces in it.
fn split_bracketed(text: &str) -> (&str, &str) {
    let mut depth = 0i64;
    let start = text.bytes().rposition(|byte| {
        depth += i64::from(byte == b')') - i64::from(byte == b'(');
        depth == 0
    });
    let starts_word = |&at: &usize| text.ends_with(')') && (at == 0 || text[..at].ends_with(SPACES));
    start.filter(starts_word).map_or((text, ""), |at| (text[..at].trim_end(), &text[at + 1..text.len() - 1]))
}

impl<'a> FrameLine<'a> {
    pub fn parse(mut line: &'a str) -> Option<Self> {
        let address = take_first(&mut line, address)?;
        let (symbol, module) = split_bracketed(line.trim_start());
        let is_offset = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let symbol = symbol.rsplit_once("+0x").filter(|(_, offset)| is_offset(offset)).map_or(symbol, |(name, _)| name);
        let (inlined, is_unmapped) = (module == "inlined", module == "[unknown]");
        let module = if inlined || is_unmapped { "" } else { without_deleted(module) };
        let name = match (symbol, file_name(module)) {
            ("", "") => format!("{address:#x}").into(),
            ("" | "[unknown]", file @ (KERNEL_PATH | VDSO_PATH)) => file.into(),
            ("" | "[unknown]", file) if !file.is_empty() => format!("[{file}]").into(),
            _ => symbol.into(),
        };
        Some(Self { address, name, module, inlined, is_unmapped })
    }
}

impl<'a> SrcLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (place, remark) = split_bracketed(line);
        let (file, line) = match place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))) {
            Some(("??", _)) => ("", 0),
            Some(known) => known,
            None => place.ends_with(']').then_some(("", 0))?,
        };
        Some(Self { file, line, inlined: remark == "inlined" })
    }
}

/// An event that `--header` lists.
pub(super) struct HeaderEvent<'a> {
    pub name: &'a str,
    /// Its `sample_max_stack`, or 0.
    pub max_stack: usize,
    /// Its `sample_stack_user`.
    pub copy_size: Option<u64>,
}

impl<'a> HeaderEvent<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.strip_prefix("# event : name = ")?.split(", ");
        let name = fields.next().filter(|name| !name.is_empty())?;
        let number = |start: &str| fields.clone().find_map(|field| field.strip_prefix(start)?.parse::<u32>().ok());
        let max_stack = number("sample_max_stack = ").unwrap_or(0) as usize;
        Some(Self { name, max_stack, copy_size: number("sample_stack_user = ").map(u64::from) })
    }
}

/// Whether most of these lines are frames, as when perf was asked for neither times nor events.
pub(crate) fn are_bare_frames(lines: &[&[u8]]) -> bool {
    let is_frame = |line: &[u8]| {
        let digits = line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
        (4..=16).contains(&digits) && matches!(line[digits..], [b' ', b'A'..=b'z', ..])
    };
    lines.len() > 2 && 2 * lines.iter().filter(|line| is_frame(line)).count() > lines.len()
}
