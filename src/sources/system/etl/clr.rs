//! Gives .NET methods the names that the runtime logs for them.
//!
//! A method's name may come long after its samples, in the rundown that ends a trace. So generated code is mapped by
//! *region*, as if it had always been there, and each region has a table that names are added to. Only a method that
//! takes the place of another gets a mapping of its own, from its time on.

use super::payload::{Method, Phase};
use crate::Mapping;
use crate::files::{Evidence, TracedFunctions};
use crate::system::Event;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Windows hands out addresses in these units, so generated code never shares one with an image.
const REGION_LEN: u64 = 1 << 16;
const MAX_METHOD_LEN: u64 = 16 << 20;
/// For all names together: over a million methods.
const MAX_BYTES: usize = 256 << 20;
/// What a name costs beside its text, and what a mapping costs.
const NAME_BYTES: usize = 96;
const MAPPING_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Methods {
    processes: HashMap<u32, ProcessCode>,
    mappings: CodeMappings,
    /// How many found no room.
    pub dropped: u64,
}

#[derive(Default)]
struct ProcessCode {
    /// By base address, each with its end. They have the methods that were compiled ahead of time.
    images: BTreeMap<u64, (u64, TracedFunctions)>,
    /// By start, each with its end: the methods compiled ahead of time whose image has not been logged yet.
    before_image: BTreeMap<u64, (u64, Arc<str>)>,
    /// By start.
    regions: BTreeMap<u64, CodeRegion>,
}

struct CodeRegion {
    first_methods: TracedFunctions,
    /// By start: the last method there that got a mapping of its own.
    later_methods: HashMap<u64, Arc<str>>,
}

/// Makes the mappings of generated code.
#[derive(Default)]
struct CodeMappings {
    /// Each gets its own range of offsets in the made-up file `[clr]`, so that a profile takes no two for one.
    next_offset: u64,
    bytes: usize,
}

impl CodeMappings {
    fn make(&mut self, range: Range<u64>, names: &TracedFunctions) -> Mapping {
        let offset = self.next_offset;
        (self.next_offset, self.bytes) = (offset + (range.end - range.start), self.bytes + MAPPING_BYTES);
        Mapping::new(range, offset, "[clr]").with_evidence(Evidence { traced: Some(names.clone()), ..Evidence::NONE })
    }
}

impl Methods {
    pub fn process(&mut self, phase: Phase, pid: u32) {
        let Some(old) = (phase != Phase::Rundown).then(|| self.processes.remove(&pid)).flatten() else { return };
        // The unloads of its images may follow its end, and be the first that we hear of them.
        if phase == Phase::End && !old.before_image.is_empty() {
            self.processes.insert(pid, ProcessCode { before_image: old.before_image, ..ProcessCode::default() });
        }
    }

    pub fn image(&mut self, phase: Phase, pid: u32, image: &Mapping) {
        let (process, range) = (self.processes.entry(pid).or_default(), image.range());
        while let Some((&start, _)) = process.regions.range(range.start & !(REGION_LEN - 1)..range.end).next() {
            process.regions.remove(&start);
        }
        let traced = &image.module().evidence().traced;
        while let Some((&start, (end, name))) = process.before_image.range(range.clone()).next() {
            traced.iter().for_each(|names| _ = names.add(start - range.start..end - range.start, name));
            process.before_image.remove(&start);
        }
        match traced {
            Some(names) if phase != Phase::End => process.images.insert(range.start, (range.end, names.clone())),
            _ => process.images.remove(&range.start),
        };
    }

    /// Returns the events that tell the profiler of new mappings.
    pub fn add(&mut self, Method { phase, pid, range, generated, class, name }: Method<'_>) -> Vec<Event<'static>> {
        let mut events = Vec::new();
        if range.is_empty() || range.end - range.start > MAX_METHOD_LEN || name.is_empty() {
            return events;
        }
        if self.mappings.bytes > MAX_BYTES {
            self.dropped += 1;
            return events;
        }
        let name: Arc<str> =
            if class.is_empty() { name.decode() } else { class.decode() + "." + &name.decode() }.into();
        self.mappings.bytes += NAME_BYTES + name.len();
        let process = self.processes.entry(pid).or_default();
        if let Some((base, (end, names))) = process.images.range(..range.end).next_back()
            && range.start < *end
        {
            names.add(range.start.saturating_sub(*base)..range.end - base, &name);
            return events;
        }
        if !generated {
            process.before_image.insert(range.start, (range.end, name));
            return events;
        }

        for start in (range.start & !(REGION_LEN - 1)..range.end).step_by(REGION_LEN as usize) {
            let whole = start..start.saturating_add(REGION_LEN);
            let region = process.regions.entry(start).or_insert_with(|| {
                let first_methods = TracedFunctions::default();
                events.push(Event::image_rundown(pid, self.mappings.make(whole.clone(), &first_methods)));
                CodeRegion { first_methods, later_methods: HashMap::default() }
            });
            let part = range.start.max(start)..range.end.min(whole.end);
            let is_named = match (phase, region.later_methods.get(&part.start)) {
                // Another method's own mapping may hide the region's table here.
                (Phase::Start, _) if !region.later_methods.is_empty() => false,
                (_, Some(later)) => *later == name,
                (_, None) => region.first_methods.add(part.start - start..part.end - start, &name),
            };
            if !is_named {
                let own = TracedFunctions::default();
                own.add(0..part.end - part.start, &name);
                region.later_methods.insert(part.start, name.clone());
                events.push(Event::image_load(pid, self.mappings.make(part, &own)));
            }
        }
        events
    }
}
