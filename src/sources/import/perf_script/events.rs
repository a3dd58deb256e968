//! Which events a text has, in which order, and where their call chains are cut.

use super::reader::{ChainLength, SampleKey, ScriptSamples};
use crate::sources::shared::perf_chains::{ChainLimit, OFF_CPU_LIMIT, is_likely_limit};
use crate::sources::shared::perf_events::{EventColumns, EventMeaning, PerfColumns, PerfEvent};
use foldhash::{HashMap, HashSet};

pub(super) struct ScriptEvents {
    pub columns: PerfColumns,
    /// By the number of its name in the text: an event's index in `columns`.
    indexes: HashMap<u32, usize>,
    /// For each event, the limit on its chains, if that is known.
    stated_limits: Vec<Option<(ChainLimit, usize)>>,
    /// The longest chain, and the longest user part, of the events without a stated limit.
    longest: ChainLength,
}

impl ScriptEvents {
    pub fn new(samples: &ScriptSamples) -> Self {
        let ScriptSamples { table, rows, header_events, .. } = samples;
        let lacks_period = HashSet::from_iter(rows.iter().filter(|key| !key.has_period).map(|key| key.event));
        let meaning = |event: u32| EventMeaning::of_name(&table.strings[event]);

        // Where `-F` leaves the events' names out, the header may show that there was only one.
        let mut listed = header_events.keys().copied().filter(|&event| meaning(event) != EventMeaning::Dummy);
        let has_nameless = samples.events.find(&0).is_some();
        let nameless = listed.next().filter(|_| has_nameless && listed.next().is_none()).unwrap_or(0);
        let lacks_period = |event| lacks_period.contains(&event) || event == nameless && lacks_period.contains(&0);
        let mut order = Vec::from_iter(samples.events.iter().copied().filter(|&event| match event {
            0 => nameless == 0 && !lacks_period(0),
            _ => !has_nameless || nameless != 0 || !header_events.contains_key(&event),
        }));
        // The order of the first samples is chance. Without a header, time comes first, and then the names decide.
        order.sort_by_key(|&event| {
            let name = &table.strings[event];
            (!header_events.contains_key(&event))
                .then(|| (meaning(event) != EventMeaning::Clock, !name.contains("cycles"), name))
        });

        let events = order.iter().map(|&event| PerfEvent {
            name: if event == 0 { "period" } else { &table.strings[event] }.into(),
            meaning: match meaning(event) {
                EventMeaning::Clock | EventMeaning::OffCpu if lacks_period(event) => EventMeaning::Count,
                meaning => meaning,
            },
            kind_of_core: None,
        });
        let stated_limits = order.iter().map(|&event| match (meaning(event), header_events.get(&event)) {
            (EventMeaning::OffCpu, _) => Some((ChainLimit::OffCpu, OFF_CPU_LIMIT)),
            (_, Some(&addresses @ 1..)) => Some((ChainLimit::Event, addresses)),
            _ => None,
        });
        let mut indexes = HashMap::from_iter(order.iter().copied().zip(0..));
        indexes.extend(indexes.get(&nameless).map(|&index| (0, index)));
        let mut events = Self {
            columns: PerfColumns::new(&Vec::from_iter(events)),
            indexes,
            stated_limits: stated_limits.collect(),
            longest: ChainLength::default(),
        };
        for key in rows.iter() {
            if events.stated_limit(key).is_none() {
                let ChainLength { all, user } = events.longest;
                events.longest = ChainLength { all: all.max(key.length.all), user: user.max(key.length.user) };
            }
        }
        events
    }

    /// `None` for samples that have neither an event nor a period.
    pub fn columns_of(&self, key: &SampleKey) -> Option<&EventColumns> {
        self.indexes.get(&key.event).map(|&index| &self.columns.events[index])
    }

    fn stated_limit(&self, key: &SampleKey) -> Option<(ChainLimit, usize)> {
        self.stated_limits[*self.indexes.get(&key.event)?]
    }

    /// The limit that cut these samples' chain, if one did. The kernel limits a whole chain, but perf limits the user
    /// part by itself where it unwinds a stack copy.
    pub fn cut_by(&self, key: &SampleKey) -> Option<(ChainLimit, usize)> {
        let [all, user] = [key.length.all, key.length.user].map(|addresses| addresses as usize);
        if let Some(stated) = self.stated_limit(key) {
            return (stated.1 == all).then_some(stated);
        }
        let is_limit = |&(own, longest): &(usize, u32)| own == longest as usize && is_likely_limit(own);
        let (addresses, _) = [(all, self.longest.all), (user, self.longest.user)].into_iter().find(is_limit)?;
        Some((ChainLimit::Kernel, addresses))
    }
}
