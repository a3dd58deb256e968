//! Takes frames off the leaf end of stacks.

use crate::Frame;
use crate::profile::{LocationRow, Profile};

impl Profile {
    /// Ends each stack at its innermost frame that is not `is_unwanted`. A stack that has none stays whole.
    pub(crate) fn without_leaf_frames(mut self, is_unwanted: fn(&Frame<'_>) -> bool) -> Self {
        let strings = &self.symbols.strings;
        let frames =
            self.symbols.functions.iter().map(|row| Frame::new(&strings[row.name]).with_file(&strings[row.file]));
        let unwanted: Vec<bool> = frames.map(|frame| is_unwanted(&frame)).collect();

        // What each location becomes as a leaf: itself, a copy without its innermost frames, or nothing.
        let mut as_leaf = Vec::with_capacity(self.locations.len());
        for location in 0..self.locations.len() {
            let row = self.locations[location];
            let lines = &self.lines[row.lines];
            as_leaf.push(match lines.iter().take_while(|line| unwanted[line.function as usize]).count() {
                0 => Some(location as u32),
                all if all == lines.len() => None,
                some => {
                    let lines = self.lines.push(lines[some..].to_vec());
                    self.locations.push(LocationRow { lines, ..row });
                    Some(self.locations.len() as u32 - 1)
                }
            });
        }
        self.change_stacks(|_, _, stack| {
            let mut entries = stack.iter().enumerate();
            if let Some((depth, leaf)) =
                entries.find_map(|(depth, entry)| Some((depth, as_leaf[entry.location as usize]?)))
            {
                stack.drain(..depth);
                stack[0].location = leaf;
            }
        });
        self.compact()
    }
}
