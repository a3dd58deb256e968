//! The sample types and labels that perf's events get, whether they come from perf.data or from `perf script`.
//!
//! The first sample type, `samples`, counts the samples of all events. Each event also sums its periods in a type that
//! has its name. Two rules add to that, and neither depends on the order of the events, which the text does not show:
//!
//! 1. One clock is called `cpu`. Of several, it is the one with the shortest name, such as the one without modifiers.
//! 2. Events that are parts of one also add up in a type of their own, which is then the one to show. These are the
//!    copies of an event on each kind of core, and the user and kernel time of one clock, whose sum is `cpu`.

use crate::profile::sample_type::without_colons;
use foldhash::HashSet;

/// Every tracepoint of a kernel at once is about 3,000.
pub(crate) const MAX_EVENTS: usize = 1 << 14;
/// Each sample stores a value for each sample type. With more events than this, only their labels tell them apart.
const MAX_COLUMNS: usize = 32;

/// What an event's samples stand for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum EventMeaning {
    /// Any event that we know nothing special of.
    #[default]
    Count,
    /// Nanoseconds on a processor.
    Clock,
    /// A thread leaves its processor.
    Switch,
    /// Nanoseconds of waiting, from `perf record --off-cpu`.
    OffCpu,
    /// Nothing. perf adds this event to learn of mappings and threads.
    Dummy,
}

impl EventMeaning {
    /// What the name alone tells. Modifiers follow it after a colon, and settings after a slash.
    pub fn of_name(name: &str) -> Self {
        match name.split([':', '/']).next() {
            Some("cpu-clock" | "task-clock") => Self::Clock,
            Some("offcpu-time") => Self::OffCpu,
            Some("dummy") => Self::Dummy,
            _ if name.starts_with("sched:sched_switch") => Self::Switch,
            _ => Self::Count,
        }
    }
}

pub(crate) struct PerfEvent {
    pub name: String,
    pub meaning: EventMeaning,
    /// The number of the kind of core that it counts on, where the name may not say.
    pub kind_of_core: Option<u64>,
}

/// Where the samples of one event are counted.
#[derive(Default)]
pub(crate) struct EventColumns {
    /// The sample type that sums its periods.
    pub own: Option<usize>,
    /// The sample type that sums it with the other parts of one event.
    pub whole: Option<usize>,
    /// The value of the label `event`, if there are several events.
    pub label: Option<String>,
}

impl EventColumns {
    /// The sample type that has all that the user meant by the event.
    pub fn main(&self) -> Option<usize> {
        self.whole.or(self.own)
    }
}

#[derive(Default)]
pub(crate) struct PerfColumns {
    /// One for each event.
    pub events: Vec<EventColumns>,
    /// Each sample type's name and unit.
    pub types: Vec<(String, &'static str)>,
}

impl PerfColumns {
    pub fn new(events: &[PerfEvent]) -> Self {
        let mut columns = Self::default();
        columns.add("samples", "count", 0);
        let count = events.iter().filter(|event| event.meaning != EventMeaning::Dummy).count();
        let clocks = Vec::from_iter((0..events.len()).filter(|&index| events[index].meaning == EventMeaning::Clock));
        let is_split_clock = matches!(clocks[..], [a, b] if are_user_and_kernel(&events[a].name, &events[b].name));
        let cpu = clocks.iter().min_by_key(|&&index| (events[index].name.len(), &events[index].name));

        for (index, PerfEvent { name, meaning, .. }) in events.iter().enumerate() {
            let is_real = *meaning != EventMeaning::Dummy;
            let own = (is_real && count <= MAX_COLUMNS).then(|| match meaning {
                _ if cpu == Some(&index) && !is_split_clock => columns.add("cpu", "nanoseconds", index + 1),
                EventMeaning::Clock | EventMeaning::OffCpu => columns.add(name, "nanoseconds", index + 1),
                _ => columns.add(name, "count", index + 1),
            });
            columns.events.push(EventColumns { own, whole: None, label: (is_real && count > 1).then(|| name.clone()) });
        }
        if count <= MAX_COLUMNS {
            if is_split_clock {
                columns.add_whole("cpu", "nanoseconds", &clocks);
            }
            columns.add_sums_over_cores(events);
        }
        columns
    }

    /// Returns the new sample type's index. A name that is taken gets `number` at its end.
    pub fn add(&mut self, name: &str, unit: &'static str, number: usize) -> usize {
        let mut name = without_colons(name);
        while self.types.iter().any(|(taken, _)| *taken == name) {
            name = format!("{name}-{number}");
        }
        self.types.push((name, unit));
        self.types.len() - 1
    }

    fn add_whole(&mut self, name: &str, unit: &'static str, parts: &[usize]) {
        let whole = self.add(name, unit, 0);
        parts.iter().for_each(|&index| self.events[index].whole = Some(whole));
    }

    /// On a processor with several kinds of core, perf opens the event that the user asked for once on each kind.
    fn add_sums_over_cores(&mut self, events: &[PerfEvent]) {
        let split =
            Vec::from_iter(events.iter().enumerate().filter_map(|(index, event)| Some((index, by_core(event)?))));
        for (first, (_, name)) in &split {
            let mut cores = HashSet::default();
            let same = split.iter().filter(|(index, (core, other))| {
                other == name && self.events[*index].whole.is_none() && cores.insert(core)
            });
            let parts = Vec::from_iter(same.map(|&(index, _)| index));
            if parts.len() > 1 && parts[0] == *first {
                self.add_whole(name, "count", &parts);
            }
        }
    }

    /// The main sample type of each event, in the events' order.
    pub fn main_columns(&self) -> impl Iterator<Item = usize> {
        self.events.iter().filter_map(EventColumns::main)
    }
}

fn are_user_and_kernel(a: &str, b: &str) -> bool {
    let is_pair =
        |user: &str, kernel: &str| user.strip_suffix(":u").is_some_and(|name| kernel.strip_suffix(":k") == Some(name));
    is_pair(a, b) || is_pair(b, a)
}

/// Its kind of core, and its name without that. `cpu_core/cycles:P/` and `cpu_core/cycles/P` are both `cycles:P`.
fn by_core(event: &PerfEvent) -> Option<(String, String)> {
    let name = Some(&event.name).filter(|_| event.meaning == EventMeaning::Count)?;
    // A generic event with settings, such as `cycles/period=9/`, has two slashes as well.
    match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        [core, name, modifiers] if is_core(core) => {
            let colon = if modifiers.is_empty() || modifiers.starts_with(':') { "" } else { ":" };
            Some((core.into(), format!("{name}{colon}{modifiers}")))
        }
        _ => Some((event.kind_of_core?.to_string(), name.into())),
    }
}

/// Whether the kernel has this name for the counters of a kind of core: Intel's, Arm's or Apple's.
fn is_core(unit: &str) -> bool {
    ["cpu_", "armv", "apple_"].iter().any(|start| unit.starts_with(start))
}
