//! Adds up stacks that come as names, each with the module that it is in.

use crate::placeholder::Placeholder;
use crate::profile::{Header, LabelRow, LineRow, LocationRow, MappingFlags, MappingRow};
use crate::util::intern::{Interner, ListInterner};
use crate::{Counter, Diagnostics, Error, Frame, Profile, Result, TraceLink};

/// As deep as a builder keeps a stack.
const MAX_DEPTH: usize = 1 << 20;

/// When one of the samples that a key adds up was taken.
struct TimedSample {
    key: u32,
    time: i64,
    weight: i64,
}

pub(super) struct NamedStacks {
    /// Has all but the samples.
    profile: Profile,
    /// The path of each mapping.
    modules: Interner<u32>,
    chains: ListInterner<LineRow>,
    /// The mapping and the chain of each location.
    locations: Interner<(Option<u32>, u32)>,
    /// Each sample's locations, leaf first, and then its label set and its column.
    keys: ListInterner<u32>,
    /// The count and the weight of each key.
    sums: Vec<[i64; 2]>,
    timeline: Vec<TimedSample>,
    /// The sample that is being read, and its inlined calls that still wait for their caller.
    stack: Vec<u32>,
    inlined: Vec<LineRow>,
}

impl NamedStacks {
    pub fn new() -> Self {
        let (modules, chains, locations, keys, sums, timeline, stack, inlined) = Default::default();
        let profile = Profile::new(Header::default(), Diagnostics::default());
        Self { profile, modules, chains, locations, keys, sums, timeline, stack, inlined }
    }

    /// Adds the caller of the frames so far. An empty `module` is none.
    pub fn push(&mut self, frame: &Frame<'_>, module: &str) -> Result<()> {
        if self.stack.len() + self.inlined.len() == MAX_DEPTH {
            return Err(Error::limit(format!("the stack has more than {MAX_DEPTH} frames")));
        }
        self.inlined.push(self.profile.symbols.line(frame));
        if !frame.is_inlined() {
            self.close_location(module);
        }
        Ok(())
    }

    fn close_location(&mut self, module: &str) {
        let path = Some(self.profile.symbols.strings.intern(module)).filter(|&path| path != 0);
        let location = (path.map(|path| self.modules.intern(path)), self.chains.intern(&self.inlined));
        self.stack.push(self.locations.intern(location));
        self.inlined.clear();
    }

    /// The number of a set of labels, each sorted by key.
    pub fn label_set(&mut self, numbers: &[(&str, i64)], texts: &[(&str, &str)]) -> u32 {
        let strings = &mut self.profile.symbols.strings;
        let mut set = Vec::new();
        for &(key, number) in numbers {
            // Without a unit, pprof loses the number 0.
            let key = strings.intern(key);
            set.push(LabelRow { key, number, unit: key, ..LabelRow::default() });
        }
        for (key, text) in texts {
            set.push(LabelRow { key: strings.intern(key), text: strings.intern(text), ..LabelRow::default() });
        }
        set.sort_by(|a, b| strings[a.key].cmp(&strings[b.key]));
        self.profile.label_sets.intern(&set)
    }

    /// Ends a sample. `count` goes into the first sample type, and `weight` into the one at `column`, unless that is 0.
    pub fn close(&mut self, label_set: u32, count: i64, weight: (u32, i64)) -> Result<()> {
        self.add_up(label_set, count, weight).map(drop)
    }

    /// Ends a sample that counts once, and keeps its time.
    pub fn close_at(&mut self, time: i64, label_set: u32, weight: (u32, i64)) -> Result<()> {
        let key = self.add_up(label_set, 1, weight)?;
        self.timeline.push(TimedSample { key, time, weight: weight.1 });
        Ok(())
    }

    /// Returns the number of the sample's key.
    fn add_up(&mut self, label_set: u32, count: i64, (column, weight): (u32, i64)) -> Result<u32> {
        if self.stack.is_empty() && self.inlined.is_empty() {
            self.profile.diagnostics.add(Counter::EmptyStack, 1);
            self.push(&Frame::new(Placeholder::NoStack.name()), "")?;
        } else if !self.inlined.is_empty() {
            self.close_location("");
        }
        self.stack.extend([label_set, column]);
        let key = self.keys.intern(&self.stack) as usize;
        self.stack.clear();
        self.sums.resize(self.keys.len(), [0; 2]);
        for (sum, value) in self.sums[key].iter_mut().zip([count, weight]) {
            self.profile.diagnostics.add(Counter::Saturated, sum.checked_add(value).is_none().into());
            *sum = sum.saturating_add(value);
        }
        Ok(key as u32)
    }

    /// Moves the times that were kept, so that `old` becomes `new`.
    pub fn move_times(&mut self, old: i64, new: i64) {
        self.timeline.iter_mut().for_each(|sample| sample.time = sample.time.saturating_sub(old).saturating_add(new));
    }

    pub fn finish(self, header: Header, notes: Vec<String>) -> Profile {
        let mut profile = self.profile;
        (profile.header, profile.diagnostics.notes) = (header, notes);
        let flags = MappingFlags { has_functions: true, ..MappingFlags::default() };
        let named = |&path: &u32| MappingRow { path, flags, ..MappingRow::default() };
        profile.mappings = self.modules.iter().map(named).collect();
        for &(mapping, chain) in self.locations.iter() {
            let lines = profile.lines.push(self.chains[chain].iter().copied());
            profile.locations.push(LocationRow { mapping, address: 0, folded: false, lines });
        }
        let columns = profile.columns();
        let values = |count: i64, column: u32, weight: i64| {
            (0..columns).map(move |at| if at == 0 { count } else { weight * i64::from(at == column as usize) })
        };
        for (key, [count, weight]) in self.keys.iter().zip(self.sums) {
            let [stack @ .., label_set, column] = key else { continue };
            profile.samples.stacks.push(stack.iter().copied());
            profile.samples.labels.push(*label_set);
            profile.samples.values.extend(values(count, *column, weight));
        }
        for TimedSample { key, time, weight } in self.timeline {
            let [.., column] = self.keys[key] else { continue };
            profile.samples.log.push(key, time as u64, TraceLink::default(), values(1, column, weight));
        }
        profile.compact()
    }
}
