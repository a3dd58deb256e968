//! Makes the profile of a text's samples.

use super::events::ScriptEvents;
use super::frames::{ScriptFrame, ScriptFrames};
use super::reader::{RowSums, SampleKey, ScriptSamples, TimedSample};
use crate::placeholder::Placeholder;
use crate::profile::{Header, LabelRow, LineRow, LocationRow, MappingFlags, MappingRow};
use crate::sources::import::{bind, records};
use crate::sources::shared::options::ImportOptions;
use crate::sources::shared::perf_chains::{ChainNotes, short_copy_note};
use crate::sources::shared::perf_events::EventColumns;
use crate::util::intern::{Interner, ListInterner, Strings};
use crate::util::text::path_from_text;
use crate::{Counter, Diagnostics, Frame, Mapping, Profile, TraceLink};
use foldhash::HashMap;

pub(super) fn make(samples: &ScriptSamples, options: &ImportOptions) -> Profile {
    let mut chain_notes = ChainNotes::default();
    let events = ScriptEvents::new(samples);
    let mut profile = Profile::new(header(samples, &events, options), Diagnostics::default());
    let (mut locations, mut labels) = (LocationMaker::new(samples), LabelMaker::new(samples));
    let (columns, mut stack) = (profile.columns(), Vec::new());
    for (key, &RowSums { samples: count, periods }) in samples.rows.iter().zip(&samples.sums) {
        let is_checked = key.length.user > 0 && !key.has_short_copy;
        chain_notes.add_checked(if is_checked { count as u64 } else { 0 }, key.length.user == 1 || key.has_junk);
        stack.clear();
        locations.add(&mut profile, &samples.stacks[key.stack], &mut stack);
        if key.has_short_copy {
            stack.push(locations.placeholder(&mut profile, Placeholder::Truncated));
            profile.diagnostics.add(Counter::Truncated, count as u64);
            profile.diagnostics.add(Counter::ShortStackCopy, count as u64);
        } else if stack.is_empty() {
            stack.push(locations.placeholder(&mut profile, Placeholder::NoStack));
            profile.diagnostics.add(Counter::EmptyStack, count as u64);
        } else if let Some((limit, addresses)) = events.cut_by(key) {
            stack.push(locations.placeholder(&mut profile, Placeholder::Truncated));
            profile.diagnostics.add(Counter::Truncated, count as u64);
            chain_notes.add_cut(limit, addresses, count as u64);
        }
        profile.samples.stacks.push(stack.iter().copied());
        let label_set = labels.label_set(&mut profile, key, events.columns_of(key));
        profile.samples.labels.push(label_set);
        profile.diagnostics.add(Counter::Saturated, i64::try_from(periods).is_err().into());
        profile.samples.values.extend(values(columns, events.columns_of(key), count, nearest_i64(periods)));
    }

    if let Some(first) = samples.span.as_ref().map(|span| *span.start()) {
        // Without a date, perf's clock stays. A time of 0 would mean none.
        let start = if profile.header.time_nanos > 0 { profile.header.time_nanos } else { first.max(1) };
        for &TimedSample { row, time, period } in &samples.timeline {
            let values = values(columns, events.columns_of(&samples.rows[row as usize]), 1, period);
            let time = time.saturating_sub(first).saturating_add(start);
            profile.samples.log.push(row, time as u64, TraceLink::default(), values);
        }
    }
    locations.finish(&mut profile);
    let all = samples.sums.iter().map(|sums| sums.samples as u64).sum();
    let short = profile.diagnostics.count(Counter::ShortStackCopy);
    profile.diagnostics.notes.extend(short_copy_note(short, all, samples.copy_size));
    profile.diagnostics.notes.extend(chain_notes.notes());
    profile.diagnostics.notes.extend(samples.may_be_cut.then(|| "the input may be cut short in its last line".into()));
    profile.compact()
}

fn nearest_i64(sum: i128) -> i64 {
    sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn values(columns: usize, event: Option<&EventColumns>, count: i64, periods: i64) -> impl Iterator<Item = i64> {
    let has_periods = event.map_or([None; 2], |event| [event.own, event.whole]);
    (0..columns)
        .map(move |column| if column == 0 { count } else { periods * i64::from(has_periods.contains(&Some(column))) })
}

/// As for perf.data, the default sample type is the first event that has samples. The period is its mean.
fn header(samples: &ScriptSamples, events: &ScriptEvents, options: &ImportOptions) -> Header {
    let types = Vec::from_iter(events.columns.types.iter().map(|(name, unit)| (name.as_str(), *unit)));
    let mut totals = vec![RowSums::default(); types.len()];
    for (key, sums) in samples.rows.iter().zip(&samples.sums) {
        if let Some(column) = events.columns_of(key).and_then(EventColumns::main) {
            totals[column].samples += sums.samples;
            totals[column].periods += sums.periods;
        }
    }
    let default = events.columns.main_columns().find(|&column| totals[column].periods > 0).unwrap_or(0);
    let mut header = Header {
        duration_nanos: samples.span.as_ref().map_or(0, |span| span.end().saturating_sub(*span.start())),
        default_sample_type: types[default].0.into(),
        period_type: Some(types[default].into()),
        period: nearest_i64(totals[default].periods / i128::from(totals[default].samples.max(1))).max(1),
        ..records::header(&types)
    };
    bind::set_missing_time(&mut header, options);
    header
}

/// Makes a location of each frame that is not inlined, with the inlined calls above it.
struct LocationMaker<'a> {
    table: &'a ScriptFrames,
    /// The number of each mapping's path in `table`.
    modules: Interner<u32>,
    /// By frame, the location that it has where nothing is inlined into it.
    alone: Vec<Option<u32>>,
    /// The frames of each other location, and that location.
    groups: ListInterner<u32>,
    group_locations: Vec<u32>,
    placeholders: HashMap<&'static str, u32>,
}

impl<'a> LocationMaker<'a> {
    fn new(samples: &'a ScriptSamples) -> Self {
        let (table, mut modules) = (&samples.table, Interner::default());
        let mut is_seen = vec![false; table.frames.len()];
        let frames =
            samples.stacks.items().iter().filter(|&&frame| !std::mem::replace(&mut is_seen[frame as usize], true));
        let paths = frames.map(|&frame| table.frames[frame as usize].module);
        paths.filter(|&path| path != 0).for_each(|path| _ = modules.intern(path));
        // The first mapping of a profile is its program.
        let is_program = |&&path: &&u32| Mapping::new(0..0, 0, path_from_text(&table.strings[path])).main_rank() > 0;
        let mut program_first = Interner::default();
        modules
            .iter()
            .find(is_program)
            .into_iter()
            .chain(modules.iter())
            .for_each(|&path| _ = program_first.intern(path));
        Self {
            table,
            modules: program_first,
            alone: vec![None; table.frames.len()],
            groups: ListInterner::default(),
            group_locations: Vec::new(),
            placeholders: HashMap::default(),
        }
    }

    fn add(&mut self, profile: &mut Profile, frames: &[u32], stack: &mut Vec<u32>) {
        let table = self.table;
        for group in frames.split_inclusive(|&frame| !table.frames[frame as usize].source.inlined) {
            let make = || location(profile, table, &self.modules, group);
            stack.push(match *group {
                [frame] => *self.alone[frame as usize].get_or_insert_with(make),
                _ => {
                    let number = self.groups.intern(group) as usize;
                    self.group_locations.extend((number == self.group_locations.len()).then(make));
                    self.group_locations[number]
                }
            });
        }
    }

    fn placeholder(&mut self, profile: &mut Profile, placeholder: Placeholder) -> u32 {
        *self.placeholders.entry(placeholder.name()).or_insert_with(|| {
            let line = profile.symbols.line(&Frame::new(placeholder.name()));
            push_location(profile, None, &[line])
        })
    }

    fn finish(self, profile: &mut Profile) {
        let flags = MappingFlags { has_functions: true, ..MappingFlags::default() };
        for &path in self.modules.iter() {
            let path = profile.symbols.strings.intern(&self.table.strings[path]);
            profile.mappings.push(MappingRow { path, flags, ..MappingRow::default() });
        }
    }
}

fn location(profile: &mut Profile, table: &ScriptFrames, modules: &Interner<u32>, frames: &[u32]) -> u32 {
    let (mut lines, mut mapping) = (Vec::new(), None);
    for ScriptFrame { name, module, source } in frames.iter().map(|&frame| table.frames[frame as usize]) {
        let frame = Frame::new(&table.strings[name]).with_file(&table.strings[source.file]).with_line(source.line);
        lines.push(profile.symbols.line(&frame));
        mapping = modules.find(&module);
    }
    push_location(profile, mapping, &lines)
}

fn push_location(profile: &mut Profile, mapping: Option<u32>, lines: &[LineRow]) -> u32 {
    let lines = profile.lines.push(lines.iter().copied());
    profile.locations.push(LocationRow { mapping, address: 0, folded: false, lines });
    profile.locations.len() as u32 - 1
}

/// Makes the labels of the rows, which it must get in their order.
struct LabelMaker<'a> {
    strings: &'a Strings,
    /// The text has only the names of threads. A process has the name of the thread whose id is its pid: the one that
    /// was seen last or, before that thread's first sample, the one that it has then.
    process_names: HashMap<i64, u32>,
    /// By the event, the process's name, the thread's name, the pid and the tid.
    sets: HashMap<([u32; 3], [Option<i64>; 2]), u32>,
}

impl<'a> LabelMaker<'a> {
    fn new(samples: &'a ScriptSamples) -> Self {
        let process_names = samples.rows.iter().rev().filter_map(process_name).collect();
        Self { strings: &samples.table.strings, process_names, sets: HashMap::default() }
    }

    fn label_set(&mut self, profile: &mut Profile, key: &SampleKey, event: Option<&EventColumns>) -> u32 {
        self.process_names.extend(process_name(key));
        let process = key.pid.and_then(|pid| self.process_names.get(&pid).copied()).unwrap_or(key.thread_name);
        *self.sets.entry(([key.event, process, key.thread_name], [key.pid, key.tid])).or_insert_with(|| {
            let (strings, mut set) = (&mut profile.symbols.strings, Vec::new());
            let event = event.and_then(|event| event.label.as_deref()).unwrap_or_default();
            let texts =
                [("event", event), ("process", &self.strings[process]), ("thread", &self.strings[key.thread_name])];
            for (key, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
                set.push(LabelRow { key: strings.intern(key), text: strings.intern(text), ..LabelRow::default() });
            }
            for (key, number) in
                [("pid", key.pid), ("tid", key.tid)].into_iter().filter_map(|(key, id)| Some((key, id?)))
            {
                // It is the unit that `Labels::with_number` gives these in perf.data.
                set.push(LabelRow { key: strings.intern(key), number, unit: strings.intern("count"), text: 0 });
            }
            set.sort_by(|a, b| strings[a.key].cmp(&strings[b.key]));
            profile.label_sets.intern(&set)
        })
    }
}

/// The pid and the name, if these samples are of a process's first thread.
fn process_name(key: &SampleKey) -> Option<(i64, u32)> {
    Some((key.pid.filter(|_| key.pid == key.tid)?, key.thread_name))
}
