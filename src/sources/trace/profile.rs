//! Turns a snapshot's call tree into samples.

use super::Snapshot;
use super::capture::Capture;
use super::tree::{CallTally, CallTree, END_FRAMES, TOO_DEEP, TracedFunction};
use crate::{Counter, Epoch, Frame, Labels, ProfileBuilder, RawProfile, Sample, Segment, StackKind};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::time::Duration;

impl Snapshot {
    /// Sums the span up by stack, with the values `calls/count` and `wall/nanoseconds` (self time) and the labels
    /// `thread` and `tid`.
    ///
    /// The profile's time and duration are the span's. Its comments and its diagnostics say how the calls ended, and
    /// what was mended, overwritten or not recorded.
    pub fn profile(&self) -> RawProfile {
        build(self)
    }
}

fn build(snapshot: &Snapshot) -> RawProfile {
    let (capture, tree) = (&*snapshot.capture, CallTree::new(snapshot));
    let mut builder = ProfileBuilder::with_types(vec![("calls", "count").into(), ("wall", "nanoseconds").into()]);
    builder.set_time(snapshot.start_date(), Duration::from_nanos(snapshot.span.end - snapshot.span.start));
    builder.set_max_depth(usize::MAX);

    let ids = unnamed_ids(capture, &tree);
    let entry = |callee| match callee {
        TracedFunction::TooDeep => TracedEntry::Name(TOO_DEEP),
        TracedFunction::Function(function) => match capture.names.get(&function).map(|name| &**name) {
            Some(name) => TracedEntry::Name(name),
            None => ids.get(&function).map_or(TracedEntry::Address(function), |id| TracedEntry::Name(id)),
        },
    };
    let shortened = rows_to_shorten(&tree, snapshot.max_frames);
    let (mut stack, mut labels, mut saturated) = (StackSegments::default(), (usize::MAX, Labels::default()), 0);
    for (row, &shortened) in tree.rows.iter().zip(&shortened) {
        let thread = &capture.threads[row.thread];
        if labels.0 != row.thread {
            let own = Labels::new([("thread", &thread.name)]).with_number("tid", thread.id as i64, "");
            labels = (row.thread, own);
        }
        if shortened {
            let inner = tree.stack(row.node).take(END_FRAMES).map(entry);
            let outer = tree.stack(tree.nodes[row.node].outer).map(entry);
            stack.fill(inner.chain([TracedEntry::Name("[frames left out]")]).chain(outer));
        } else {
            stack.fill(tree.stack(row.node).map(entry));
        }
        let values = [row.calls, row.nanoseconds].map(|value| i64::try_from(value).unwrap_or(i64::MAX));
        saturated += u64::from(values[1] as u64 != row.nanoseconds);
        let segments = stack.segments(capture);
        let sample = Sample::from_segments(&segments, &values).labels(&labels.1);
        let sample = sample.kind(StackKind::Adjusted).epoch(Epoch::from_bits(row.epoch));
        // It fails only for another number of values.
        _ = builder.add(if thread.truncated { sample.truncated() } else { sample });
    }
    let unrecorded = capture.unrecorded.iter().filter(|&&(time, _)| snapshot.holds(time)).map(|&(_, calls)| calls);
    if let calls @ 1.. = unrecorded.sum::<u64>() {
        let frames = [Frame::new("[too many threads]")];
        _ = builder.add(Sample::from_segments(&[Segment::named(&frames)], &[calls as i64, 0]));
    }

    let mut raw = builder.take();
    raw.count(Counter::Truncated, shortened.iter().filter(|&&shortened| shortened).count() as u64);
    raw.count(Counter::Saturated, saturated);
    report(snapshot, &tree.tally, &mut raw);
    raw
}

/// What to call the functions that have neither a name nor an address space.
fn unnamed_ids(capture: &Capture, tree: &CallTree) -> HashMap<u64, String> {
    let functions = (0..tree.nodes.len()).filter_map(|node| match tree.stack(node).next()? {
        TracedFunction::Function(id) if capture.space.is_none() && !capture.names.contains_key(&id) => Some(id),
        _ => None,
    });
    functions.map(|id| (id, unnamed(id))).collect()
}

pub(super) fn unnamed(function: u64) -> String {
    format!("function {function:#x}")
}

/// The stacks with the most time get their frames first.
fn rows_to_shorten(tree: &CallTree, max_frames: usize) -> Vec<bool> {
    let depth = |row: usize| tree.nodes[tree.rows[row].node].depth;
    let (mut deep, shallow): (Vec<_>, Vec<_>) = (0..tree.rows.len()).partition(|&row| depth(row) > 2 * END_FRAMES + 1);
    let mut left = shallow.into_iter().map(depth).fold(max_frames, usize::saturating_sub);
    deep.sort_by_key(|&row| Reverse(tree.rows[row].nanoseconds));
    let mut shortened = vec![false; tree.rows.len()];
    for row in deep {
        match left.checked_sub(depth(row)) {
            Some(rest) => left = rest,
            None => shortened[row] = true,
        }
    }
    shortened
}

enum TracedEntry<'a> {
    Name(&'a str),
    Address(u64),
}

/// A stack as runs of names and of addresses.
#[derive(Default)]
struct StackSegments<'a> {
    frames: Vec<Frame<'a>>,
    addresses: Vec<u64>,
    /// Whether it is of names, and its length.
    runs: Vec<(bool, usize)>,
}

impl<'a> StackSegments<'a> {
    fn fill(&mut self, entries: impl Iterator<Item = TracedEntry<'a>>) {
        self.frames.clear();
        self.addresses.clear();
        self.runs.clear();
        for entry in entries {
            let named = matches!(entry, TracedEntry::Name(_));
            match entry {
                TracedEntry::Name(name) => self.frames.push(Frame::new(name)),
                TracedEntry::Address(address) => self.addresses.push(address),
            }
            match self.runs.last_mut() {
                Some((kind, len)) if *kind == named => *len += 1,
                _ => self.runs.push((named, 1)),
            }
        }
    }

    fn segments<'s>(&'s self, capture: &'s Capture) -> Vec<Segment<'s>> {
        let (mut frames, mut addresses) = (&self.frames[..], &self.addresses[..]);
        let segments = self.runs.iter().filter_map(|&(named, len)| match named {
            true => Some(Segment::named(frames.split_off(..len)?)),
            false => Some(Segment::new(capture.space.as_ref()?, addresses.split_off(..len)?)),
        });
        segments.collect()
    }
}

/// Diagnostics are not stored, so the comments repeat them: a dump is often read far from its process.
fn report(snapshot: &Snapshot, tally: &CallTally, raw: &mut RawProfile) {
    let CallTally { inherited, entered, exits: [left, tail_calls, unwound, mended], open, .. } = *tally;
    let (capture, span, complete) = (&snapshot.capture, snapshot.span(), snapshot.complete_since());
    let mut notes = vec![
        format!("span: {} ns to {} ns, complete for all threads since {complete} ns", span.start, span.end),
        format!(
            "calls: {inherited} open before + {entered} entered = \
             {left} left + {tail_calls} tail calls + {unwound} unwound + {mended} mended + {open} still open"
        ),
    ];
    if capture.refused_threads > 0 {
        notes.push(format!("threads that found no room: {}; raise max_threads", capture.refused_threads));
    }
    for note in notes {
        raw.add_comment(note.clone());
        raw.add_note(note);
    }
    for (counter, count, comment) in [
        (Counter::StrayLeave, tally.unmatched, "ends that matched no call"),
        (Counter::BackwardTime, tally.backward_times, "times that went back"),
        (Counter::TooDeepCall, tally.too_deep, "calls too deep for the stack"),
        (Counter::OverwrittenCall, capture.overwritten_calls, "overwritten calls"),
        (Counter::UnrecordedCall, capture.unrecorded_calls, "unrecorded calls"),
    ] {
        raw.count(counter, count);
        if count > 0 {
            raw.add_comment(format!("{comment}: {count}"));
        }
    }
    raw.count(Counter::MissingLeave, mended);
}
