//! Lets the host rewrite each set of labels.

use crate::profile::{LOGICAL_KEY, LabelRow, Profile};
use crate::util::intern::Strings;
use crate::{LabelValue, Labels};
use foldhash::HashSet;

impl Profile {
    /// Replaces each sample's labels with what `change` makes of them. It is called once for each distinct set, the
    /// empty one included. Times and links are not labels, and stay.
    ///
    /// Another producer's sample may repeat a key. `change` then gets the set once with each of that key's values,
    /// and the sample has the labels of all the results.
    ///
    /// ```
    /// # let mut profile = pprof_deck::ProfileBuilder::new([("samples", "count")])?.take().resolve(&());
    /// profile.map_labels(|labels| labels.without("user").with_text("region", "eu-west"));
    /// # Ok::<(), pprof_deck::Error>(())
    /// ```
    pub fn map_labels(&mut self, mut change: impl FnMut(&Labels) -> Labels) {
        let (ours, mut seen) = (self.label_key(LOGICAL_KEY), HashSet::default());
        self.change_label_sets(|profile, set| {
            let strings = &mut profile.symbols.strings;
            let mut old: Vec<LabelRow> = set.extract_if(.., |label| Some(label.key) != ours).collect();
            old.sort_by_key(|label| &strings[label.key]);
            let by_key: Vec<&[LabelRow]> = old.chunk_by(|a, b| a.key == b.key).collect();
            seen.clear();
            for repeat in 0..by_key.iter().map(|values| values.len()).max().unwrap_or(1) {
                let given = by_key.iter().map(|values| values.get(repeat).unwrap_or(&values[0]).pair(strings));
                let changed = change(&Labels::from_stored(given));
                let rows = changed.iter().map(|(key, value)| row(key, value, strings));
                set.extend(rows.filter(|&row| seen.insert(row)));
            }
            set.sort_by_key(|label| (Some(label.key) == ours, &strings[label.key]));
        });
        self.give_each_key_one_unit();
        self.compact_in_place();
    }
}

fn row(key: &str, value: LabelValue<'_>, strings: &mut Strings) -> LabelRow {
    let key = strings.intern(key);
    match value {
        LabelValue::Text(text) => LabelRow { key, text: strings.intern(text), ..LabelRow::default() },
        LabelValue::Number(number, unit) => LabelRow { key, number, unit: strings.intern(unit), text: 0 },
    }
}
