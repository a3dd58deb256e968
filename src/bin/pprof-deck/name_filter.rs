//! The `TEXT` of `--focus`, `--ignore` and `--hide`.

use crate::short::shortest;
use foldhash::HashMap;
use pprof_deck::SampleView;
use pprof_deck::report::stand_in_name;

/// Finds texts in functions' names, as they are stored or as `top` shows them.
pub struct NameFilter<'a> {
    texts: &'a [String],
    known: HashMap<String, bool>,
}

impl<'a> NameFilter<'a> {
    pub fn new(texts: &'a [String]) -> Self {
        Self { texts, known: HashMap::default() }
    }

    pub fn is_in_full_name(&self, name: &str) -> bool {
        self.texts.iter().any(|text| name.contains(text))
    }

    pub fn matches(&mut self, name: &str) -> bool {
        if let Some(&known) = self.known.get(name) {
            return known;
        }
        let found = self.is_in_full_name(name) || self.is_in_full_name(&shortest(name));
        self.known.insert(name.into(), found);
        found
    }

    /// Code without a name also goes by the name that `top` gives it.
    pub fn matches_stack(&mut self, sample: &SampleView<'_>) -> bool {
        sample.locations().any(|location| {
            location.frames().any(|frame| self.matches(frame.name()))
                || stand_in_name(&location).is_some_and(|name| self.matches(&name))
        })
    }
}
