//! The `TEXT` of `--focus`, `--ignore` and `--hide`.

use crate::short::shortest;
use foldhash::HashMap;
use pprof_deck::SampleView;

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

    /// Code without a name also goes by the name that `top` gives it: its file's in brackets, or `[unknown]`.
    pub fn matches_stack(&mut self, sample: &SampleView<'_>) -> bool {
        sample.locations().any(|location| {
            let file = location.mapping().and_then(|mapping| mapping.path().rsplit(['/', '\\']).next());
            let file = file.filter(|file| !file.is_empty());
            location.frames().any(|frame| self.matches(frame.name()))
                || location.frames().all(|frame| is_address(frame.name(), file))
                    && self.matches(&format!("[{}]", file.unwrap_or("unknown")))
        })
    }
}

/// `0x7f12`, or `file+0x12`.
fn is_address(name: &str, file: Option<&str>) -> bool {
    let number = file.map_or(Some(name), |file| name.strip_prefix(file)?.strip_prefix('+'));
    number.is_some_and(|number| number.starts_with("0x"))
}
