//! Edits that take frames out of stacks, or put frames in.

use crate::placeholder::Placeholder;
use crate::profile::logical::EditedEntry;
use crate::profile::{LocationRow, LocationView, Profile};
use crate::{Counter, Frame, LabelValue};
use foldhash::HashMap;

impl Profile {
    /// Keeps the frames that `keep` accepts; the values of the others count towards their callers. It is asked once
    /// for each frame of each distinct location.
    ///
    /// An address without a name has no frames, and stays. A stack that loses everything becomes `[no stack]`.
    pub fn retain_frames(&mut self, mut keep: impl FnMut(&Frame<'_>) -> bool) {
        let mut lines = Vec::new();
        let stays = (0..self.locations.len()).map(|id| {
            let row = self.locations[id];
            let frames = LocationView::new(self, &row).frames().zip(&self.lines[row.lines]);
            lines.extend(frames.filter(|(frame, _)| keep(frame)).map(|(_, &line)| line));
            let is_hidden = lines.is_empty() && !self.lines[row.lines].is_empty();
            self.locations[id] = LocationRow { lines: self.lines.push(lines.drain(..)), ..row };
            !is_hidden
        });
        let stays: Vec<bool> = stays.collect();
        let no_stack = self.push_placeholder(Placeholder::NoStack.name());
        self.change_stacks(|profile, _, stack| {
            let depth = stack.len();
            stack.retain(|entry| stays[entry.location as usize]);
            if stack.is_empty() && depth > 0 {
                stack.push(no_stack.into());
                profile.diagnostics.add(Counter::EmptyStack, 1);
            }
        });
        self.compact_in_place();
    }

    /// Puts a frame for each label with one of these keys at the root of its sample's stack, as `pprof -tagroot`
    /// does: the first key's is outermost, its name is the value, and its file is the key. The labels stay.
    ///
    /// A sample without the key gets no frame for it. The values of a key that repeats are joined by commas.
    pub fn labels_to_frames<K: AsRef<str>>(&mut self, keys: impl IntoIterator<Item = K>) {
        let keys: Vec<K> = keys.into_iter().collect();
        let (mut by_set, mut by_line) = (HashMap::<u32, Vec<u32>>::default(), HashMap::default());
        self.change_stacks(|profile, set, stack| {
            let roots = by_set.entry(set).or_insert_with(|| {
                let roots = keys.iter().rev().map(K::as_ref).filter_map(|key| {
                    let name = Some(profile.values_as_text(set, key)).filter(|name| !name.is_empty())?;
                    let line = profile.symbols.line(&Frame::new(&name).with_file(key));
                    Some(*by_line.entry(line).or_insert_with(|| profile.push_named_location(&[line])))
                });
                roots.collect()
            });
            stack.extend(roots.iter().map(|&root| EditedEntry::from(root)));
        });
        self.compact_in_place();
    }

    fn values_as_text(&self, set: u32, key: &str) -> String {
        let labels = self.label_sets[set].iter().map(|label| label.pair(&self.symbols.strings));
        let texts = labels.filter(|&(own, _)| own == key).map(|(_, value)| match value {
            LabelValue::Text(text) => text.to_owned(),
            LabelValue::Number(number, "" | "count") => number.to_string(),
            LabelValue::Number(number, unit) => format!("{number} {unit}"),
        });
        texts.collect::<Vec<_>>().join(",")
    }
}
