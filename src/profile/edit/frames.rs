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
        self.filter_frames(
            |_, frame| frame.is_none_or(|frame| keep(&frame)),
            |profile, _| {
                profile.diagnostics.add(Counter::EmptyStack, 1);
                profile.push_placeholder(Placeholder::NoStack.name())
            },
        );
    }

    /// Keeps the frames that `keep` accepts. For a location without frames, it is asked with `None`. A stack that
    /// loses everything gets the location that `replace` returns for its old root.
    pub(crate) fn filter_frames(
        &mut self,
        mut keep: impl for<'a> FnMut(LocationView<'a>, Option<Frame<'a>>) -> bool,
        mut replace: impl FnMut(&mut Self, LocationRow) -> u32,
    ) {
        let (mut lines, mut stays) = (Vec::new(), Vec::with_capacity(self.locations.len()));
        for id in 0..self.locations.len() {
            let row = self.locations[id];
            let (location, old) = (LocationView::new(self, &row), &self.lines[row.lines]);
            let frames = location.frames().zip(old);
            lines.extend(frames.filter(|&(frame, _)| keep(location, Some(frame))).map(|(_, &line)| line));
            stays.push(if old.is_empty() { keep(location, None) } else { !lines.is_empty() });
            if !lines.is_empty() {
                self.locations[id].lines = self.lines.push(lines.drain(..));
            }
        }
        self.change_stacks(|profile, _, stack| {
            let root = stack.last().map(|entry| profile.locations[entry.location as usize]);
            stack.retain(|entry| stays[entry.location as usize]);
            if let Some(root) = root.filter(|_| stack.is_empty()) {
                stack.push(replace(profile, root).into());
            }
        });
        self.compact_in_place();
    }

    /// Adds a copy of a location without its inlined calls.
    pub(crate) fn push_outermost_frame(&mut self, row: LocationRow) -> u32 {
        let lines = self.lines[row.lines].last().copied().map_or(row.lines, |line| self.lines.push([line]));
        self.locations.push(LocationRow { lines, ..row });
        self.locations.len() as u32 - 1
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
