//! The sample types and labels that a recording's events get.

use super::abi::flag;
use super::attr::{Meaning, RecordedEvent};
use crate::Labels;
use foldhash::HashSet;

/// Each sample stores a value for each sample type. With more events than this, only their labels tell them apart.
const MAX_COLUMNS: usize = 32;

/// Where the samples of one event are counted.
#[derive(Default)]
pub(super) struct EventColumns {
    /// The sample type that sums its periods.
    pub own: Option<usize>,
    /// The sample type that sums the same event of all kinds of core.
    pub all_cores: Option<usize>,
    pub labels: Option<Labels>,
    /// What a sample stands for if it does not say; 0 if unknown.
    pub period: u64,
}

pub(super) struct Columns {
    /// In the header's order.
    pub events: Vec<EventColumns>,
    /// Each sample type's name and unit.
    pub types: Vec<(String, &'static str)>,
    /// The sample type for the time between a thread's switch records.
    pub off_cpu: Option<usize>,
    taken_names: HashSet<String>,
}

impl Columns {
    pub fn new(events: &[RecordedEvent]) -> Self {
        let mut columns =
            Self { events: Vec::new(), types: Vec::new(), off_cpu: None, taken_names: HashSet::default() };
        columns.add("samples", "count", 0);
        let count = events.iter().filter(|event| event.meaning != Meaning::Dummy).count();
        for (event, number) in events.iter().zip(1..) {
            if event.meaning == Meaning::Dummy {
                columns.events.push(EventColumns::default());
                continue;
            }
            let name = event.name.clone().unwrap_or_else(|| format!("event-{number}"));
            let own = (count <= MAX_COLUMNS).then(|| match event.meaning {
                Meaning::Clock if !columns.taken_names.contains("cpu") => columns.add("cpu", "nanoseconds", number),
                Meaning::Clock | Meaning::OffCpu => columns.add(&name, "nanoseconds", number),
                _ => columns.add(&name, "count", number),
            });
            let labels = (count > 1).then(|| Labels::new([("event", &name)]));
            columns.events.push(EventColumns { own, all_cores: None, labels, period: event.stated_period() });
        }
        if count <= MAX_COLUMNS {
            columns.add_sums_over_cores(events);
        }
        if events.iter().any(|event| event.is(flag::CONTEXT_SWITCH)) {
            columns.off_cpu = Some(columns.add("off_cpu", "nanoseconds", 0));
        }
        columns
    }

    /// A name that is taken gets `number` at its end.
    fn add(&mut self, name: &str, unit: &'static str, number: usize) -> usize {
        // Pyroscope and Parca split a profile's type at colons.
        let mut name = name.replace(':', "_");
        while !self.taken_names.insert(name.clone()) {
            name = format!("{name}-{number}");
        }
        self.types.push((name, unit));
        self.types.len() - 1
    }

    /// On a processor with several kinds of core, perf opens the event that the user asked for once on each kind.
    fn add_sums_over_cores(&mut self, events: &[RecordedEvent]) {
        let counted = events.iter().enumerate().filter(|(index, _)| self.events[*index].own.is_some());
        let split = Vec::from_iter(counted.filter_map(|(index, event)| Some((index, split_by_core(event)?))));
        for (first, (_, name)) in &split {
            let mut cores = HashSet::default();
            let same = split.iter().filter(|(index, (core, other))| {
                other == name && self.events[*index].all_cores.is_none() && cores.insert(core)
            });
            let members = Vec::from_iter(same.map(|&(index, _)| index));
            if members.len() > 1 && members[0] == *first {
                let sum = self.add(name, "count", 0);
                members.into_iter().for_each(|index| self.events[index].all_cores = Some(sum));
            }
        }
    }
}

/// Its kind of core, and its name without that. `cpu_core/cycles:P/` and `cpu_core/cycles/P` are both `cycles:P`.
fn split_by_core(event: &RecordedEvent) -> Option<(String, String)> {
    let name = event.name.as_deref().filter(|_| event.meaning == Meaning::Count)?;
    // A generic event with settings, such as `cycles/period=9/`, has two slashes as well.
    match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        [core, name, modifiers] if is_core(core) => {
            let colon = if modifiers.is_empty() || modifiers.starts_with(':') { "" } else { ":" };
            Some((core.into(), format!("{name}{colon}{modifiers}")))
        }
        _ => Some((event.kind_of_core()?.to_string(), name.into())),
    }
}

/// Whether the kernel has this name for the counters of a kind of core: Intel's, Arm's or Apple's.
fn is_core(unit: &str) -> bool {
    ["cpu_", "armv", "apple_"].iter().any(|start| unit.starts_with(start))
}
