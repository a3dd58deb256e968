//! Writes a snapshot in Chrome's trace-event JSON: a track for each thread, and a complete event for each call.

use super::Snapshot;
use super::block::{Exit, Record};
use super::capture::{Capture, ThreadHistory};
use super::profile::unnamed;
use super::tree::{TOO_DEEP, TracedFunction};
use crate::{Epoch, LabelValue, Labels, ProfileBuilder, Sample, StackKind, Symbolizer, escape_bytes};
use foldhash::{HashMap, HashSet};
use std::fmt;
use std::io::{self, BufWriter, Write};

/// A call that shows in the span. Its times are not cut to the span.
#[derive(Clone, Copy)]
struct Slice {
    /// Its place among its thread's calls.
    order: u64,
    callee: TracedFunction,
    epoch: u64,
    start: u64,
    /// `None` if it goes on after the span.
    end: Option<(u64, Exit)>,
}

impl Snapshot {
    /// Writes each call of the span in Chrome's trace-event JSON, which Perfetto and `chrome://tracing` show. `out`
    /// needs no buffer.
    ///
    /// `symbolizer` names the functions that are addresses.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_timeline(&self, mut out: impl Write, symbolizer: &(impl Symbolizer + ?Sized)) -> crate::Result<()> {
        Ok(write(self, &mut out, &symbolizer)?)
    }
}

fn write(snapshot: &Snapshot, out: &mut dyn Write, symbolizer: &dyn Symbolizer) -> io::Result<()> {
    let capture = &*snapshot.capture;
    // Two passes, so that the symbolizer is asked once and no more than one thread's slices are held.
    let mut callees = HashSet::default();
    for thread in &capture.threads {
        replay(snapshot, thread, |slice| _ = callees.insert((slice.callee, slice.epoch)));
    }
    let names = quoted_names(capture, callees, symbolizer);

    let mut out = BufWriter::with_capacity(1 << 16, out);
    let (span, complete) = (snapshot.span(), snapshot.complete_since());
    // As text, since JSON's readers round large numbers.
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":{{"start_ns":"{}","end_ns":"{}","#, span.start, span.end)?;
    write!(out, r#""complete_since_ns":"{complete}","min_duration_ns":"{}"}},"traceEvents":["#, snapshot.min_duration)?;
    let (mut tracks, mut slices, mut separator) = (Tracks::default(), Vec::new(), "");
    for thread in &capture.threads {
        slices.clear();
        replay(snapshot, thread, |slice| slices.push(slice));
        if slices.is_empty() {
            continue;
        }
        // Callers first: viewers nest calls with equal times by their order.
        slices.sort_unstable_by_key(|slice| slice.order);
        let track = tracks.claim(thread.id);
        writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
        write!(out, r#"{{"name":"thread_name","ph":"M","pid":1,"tid":{track},"#)?;
        write!(out, r#""args":{{"name":{}}}}}"#, Quoted(&escape_bytes(&thread.name)))?;
        for slice in &slices {
            write_slice(&mut out, snapshot, track, &names[&(slice.callee, slice.epoch)], slice)?;
        }
    }
    out.write_all(b"\n]}\n")?;
    out.flush()
}

fn write_slice(out: &mut impl Write, snapshot: &Snapshot, track: u64, name: &str, slice: &Slice) -> io::Result<()> {
    let (start, end) = (slice.start.max(snapshot.span.start), slice.end.map_or(snapshot.span.end, |(end, _)| end));
    let (at, duration) = (Microseconds(start - snapshot.span.start), Microseconds(end - start));
    write!(out, ",\n{{\"name\":{name},\"ph\":\"X\",\"pid\":1,\"tid\":{track},\"ts\":{at},\"dur\":{duration}")?;
    let how = match slice.end {
        None => Some("still open"),
        Some((_, Exit::Leave)) => None,
        Some((_, Exit::TailCall)) => Some("tail call"),
        Some((_, Exit::Unwind)) => Some("unwound"),
        Some((_, Exit::Mended)) => Some("mended"),
    };
    match (how, start - slice.start) {
        (None, 0) => write!(out, "}}"),
        (Some(how), 0) => write!(out, r#","args":{{"end":"{how}"}}}}"#),
        (None, before) => write!(out, r#","args":{{"ns_before_span":{before}}}}}"#),
        (Some(how), before) => write!(out, r#","args":{{"end":"{how}","ns_before_span":{before}}}}}"#),
    }
}

/// Hands over a thread's slices, each when it ends.
fn replay(snapshot: &Snapshot, thread: &ThreadHistory, mut found: impl FnMut(Slice)) {
    if snapshot.is_after(thread.start) {
        return;
    }
    let mut offer = |slice: Slice| {
        let end = slice.end.map_or(snapshot.span.end, |(end, _)| end);
        let shows = snapshot.holds(slice.start) || snapshot.overlap(slice.start, end) > 0;
        if shows && end.saturating_sub(slice.start) >= snapshot.min_duration {
            found(slice);
        }
    };
    let mut orders = 0..;
    let mut open = |callee, epoch, start| Slice { order: orders.next().unwrap_or(0), callee, epoch, start, end: None };
    let epoch = snapshot.capture.blocks(thread).next().map_or(0, |block| block.header.epoch);
    let base = thread.base.iter().map(|call| (TracedFunction::Function(call.function), call.entered));
    let base = base.chain(thread.too_deep.then_some((TracedFunction::TooDeep, thread.start)));
    let mut stack: Vec<Slice> = base.map(|(callee, start)| open(callee, epoch, start)).collect();
    'blocks: for block in snapshot.capture.blocks(thread) {
        for (time, record) in block.records() {
            let exit = match record {
                _ if snapshot.is_after(time) => break 'blocks,
                Record::Exit(exit, _) => exit,
                Record::DeepExit => Exit::Leave,
                Record::Enter(function) => {
                    stack.push(open(TracedFunction::Function(function), block.header.epoch, time));
                    continue;
                }
                Record::DeepEnter if stack.last().is_none_or(|top| top.callee != TracedFunction::TooDeep) => {
                    stack.push(open(TracedFunction::TooDeep, 0, time));
                    continue;
                }
                _ => continue,
            };
            if let Some(slice) = stack.pop() {
                offer(Slice { end: Some((time, exit)), ..slice });
            }
        }
    }
    stack.into_iter().for_each(offer);
}

/// The name of each callee in each epoch, as a JSON string.
fn quoted_names(
    capture: &Capture,
    callees: HashSet<(TracedFunction, u64)>,
    symbolizer: &dyn Symbolizer,
) -> HashMap<(TracedFunction, u64), String> {
    let callees: Vec<_> = callees.into_iter().collect();
    let mut builder = ProfileBuilder::with_types(vec![("index", "count").into()]);
    let mut names = Vec::new();
    for (index, &(callee, epoch)) in callees.iter().enumerate() {
        let TracedFunction::Function(function) = callee else {
            names.push(TOO_DEEP.to_owned());
            continue;
        };
        names.push(match (capture.names.get(&function), &capture.space) {
            (Some(name), _) => name.to_string(),
            (None, None) => unnamed(function),
            (None, Some(space)) => {
                // The label keeps the samples apart, and leads back to the callee.
                let (address, label) = ([function], Labels::default().with_number("index", index as i64, ""));
                let sample = Sample::new(space, &address, &[1]).kind(StackKind::Adjusted).labels(&label);
                _ = builder.add(sample.epoch(Epoch::from_bits(epoch)));
                format!("{function:#x}")
            }
        });
    }
    for sample in builder.take().resolve(symbolizer).samples() {
        if let (Some(LabelValue::Number(index, _)), Some(frame)) = (sample.label("index"), sample.frames().last()) {
            frame.name().clone_into(&mut names[index as usize]);
        }
    }
    callees.into_iter().zip(names).map(|(callee, name)| (callee, Quoted(&name).to_string())).collect()
}

/// Gives each thread its id for a track, unless an earlier thread had that or viewers cannot hold it.
#[derive(Default)]
struct Tracks {
    taken: HashSet<u64>,
    spares_used: u64,
}

impl Tracks {
    const FIRST_SPARE: u64 = 1 << 30;

    fn claim(&mut self, id: u64) -> u64 {
        if id < Self::FIRST_SPARE && self.taken.insert(id) {
            return id;
        }
        self.spares_used += 1;
        Self::FIRST_SPARE + self.spares_used
    }
}

/// Nanoseconds, shown in the format's unit with no rounding.
struct Microseconds(u64);

impl fmt::Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            _ if c.is_control() => write!(f, "\\u{:04x}", u32::from(c)),
            _ => write!(f, "{c}"),
        })?;
        f.write_str("\"")
    }
}
