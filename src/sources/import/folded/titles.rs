//! Tells the title and the footer that people add to folded stacks from the stacks themselves.
//!
//! `CPU profile, May 2025` has the same form as `GC task 5`, a stack of one frame. Such a line can be a title only in
//! the *margins*: above the first stack that has callers, or below the last. There it is one if no other stack has its
//! name as a frame, and one of these holds:
//!
//! | Sign | Example |
//! |---|---|
//! | It is written as prose | `Samples: 30`, `Checkout, May 2025`, `Page 1 of 2` |
//! | It has several words, and a blank line or a rule sets it off | `Host web 12` |
//! | It states the total of all the others | `total 30` |
//! | It lies further out than another title | |
//!
//! Any other line of several plain words in a margin is a stack, and a note says so.

use super::count::FoldedCount;
use super::frames::FoldedStacks;
use crate::Error;
use crate::sources::import::scanner::quoted;
use std::collections::VecDeque;

/// The most lines with a number that a title or a footer has.
const MAX_LINES: usize = 16;
const TOTAL_WORDS: [&str; 4] = ["total", "totals", "sum", "samples"];
/// Words that titles have, and the names of threads and functions do not.
const PROSE_WORDS: &str = "profile report stacks page of on at from generated recorded captured exported january \
    february march april may june july august september october november december jan feb mar apr jun jul aug sep oct \
    nov dec";

/// A line of one name and a count.
pub(super) struct StackLine {
    pub text: Vec<u8>,
    pub number: u64,
    /// The number that [`FoldedStacks`] gave it.
    pub stack: u32,
    pub count: FoldedCount,
}

#[derive(Default)]
pub(super) struct Margins {
    top: Vec<StackLine>,
    bottom: VecDeque<StackLine>,
    /// The numbers of the first and the last line with callers.
    body: Option<(u64, u64)>,
    /// How many stacks follow a blank line, a comment or other text, and the number of the last stack's line.
    gaps: u64,
    last_stack: u64,
    /// The first line without a count above the body, quoted.
    title: Option<String>,
    /// The first such line below the body: its quoted text, its number, and the error in case it is no footer.
    footer: Option<(String, u64, Error)>,
    /// The numbers of the last line without a count above the body, and of the last of all.
    last_title: u64,
    last_text: u64,
}

impl Margins {
    fn see_stack(&mut self, number: u64) {
        self.gaps += u64::from(self.last_stack != 0 && number > self.last_stack + 1);
        self.last_stack = number;
    }

    pub fn see_callers(&mut self, number: u64) {
        self.see_stack(number);
        self.body = Some((self.body.map_or(number, |(first, _)| first), number));
        self.bottom.clear();
    }

    pub fn see_single_name(&mut self, line: StackLine) {
        self.see_stack(line.number);
        if self.body.is_some() {
            self.bottom.drain(..self.bottom.len().saturating_sub(MAX_LINES - 1));
            self.bottom.push_back(line);
        } else if self.top.len() < MAX_LINES {
            self.top.push(line);
        }
    }

    /// Takes a line that has neither callers nor a count.
    pub fn see_text(&mut self, line: &[u8], number: u64, error: Error) {
        self.last_text = number;
        if self.body.is_none() && self.top.len() < MAX_LINES {
            self.title.get_or_insert_with(|| quoted(line));
            self.last_title = number;
        } else {
            self.footer.get_or_insert_with(|| (quoted(line), number, error));
        }
    }

    /// The number and the error of a line without a count that has turned out to be no footer, because stacks follow
    /// it or because it is the start of a stack that was cut. `is_cut` says that the last line had no line feed.
    pub fn take_misplaced_text(&mut self, is_cut: bool) -> Option<(u64, Error)> {
        let (text, number, _) = self.footer.as_ref()?;
        let stacks_follow = self.body.is_none_or(|(_, last)| last > *number)
            || self.bottom.len() == MAX_LINES && self.bottom[0].number > *number;
        let is_set_off = self.body.is_some_and(|(_, last)| *number > last.max(self.last_stack) + 1);
        let is_cut_stack = is_cut && self.last_text == *number && !is_set_off && !text.contains(' ');
        self.footer.take_if(|_| stacks_follow || is_cut_stack).map(|(_, number, error)| (number, error))
    }

    /// The lines with a count that are no stacks, and notes on what was skipped or is in doubt. `counted_lines` and
    /// `total` are of all the lines with a count.
    pub fn settle(self, stacks: &FoldedStacks, counted_lines: u64, total: f64) -> (Vec<StackLine>, Vec<String>) {
        let mut notes = Vec::from_iter(self.title.map(|text| format!("skipped {text} as a title")));
        notes.extend(self.footer.as_ref().map(|(text, ..)| format!("skipped {text} as a footer")));
        let Some((first, last)) = self.body else { return (Vec::new(), notes) };
        // Where a blank line follows every line, it sets nothing off.
        let is_double_spaced = counted_lines > 2 && self.gaps == counted_lines - 1;
        let first_footer = self.footer.map_or(u64::MAX, |(_, number, _)| number);
        let mut titles = Vec::new();

        // Each margin is judged from the body outwards.
        let top: Vec<_> = self.top.into_iter().rev().collect();
        for (margin, kind, mut inner) in [(top, "title", first), (self.bottom.into(), "footer", last)] {
            let (mut is_past_title, mut is_set_off) = (false, false);
            // Not all the lines of a longer margin were kept, so the distance to the body says nothing.
            if margin.len() == MAX_LINES {
                inner = margin[0].number;
            }
            for line in margin {
                is_set_off |= line.number.abs_diff(inner) > 1 && !is_double_spaced;
                inner = line.number;
                let (text, count) = (String::from_utf8_lossy(&line.text), line.count.to_f64());
                let is_total = has_word(&text, TOTAL_WORDS) && (is_set_off || (total - 2.0 * count).abs() < 1e-6);
                let is_outside_text = line.number < self.last_title || line.number > first_footer;
                let is_title =
                    is_past_title || is_outside_text || is_total || is_prose(&text) || is_set_off && is_phrase(&text);
                if text.is_empty() || !is_title && !is_phrase(&text) || stacks.is_frame_of_others(line.stack) {
                    continue;
                }
                let text = quoted(&line.text);
                if is_title {
                    is_past_title = true;
                    notes.push(format!("skipped {text} and its {count} as a {kind}"));
                    titles.push(line);
                } else {
                    notes.push(format!("took {text} for a stack that counts {count}; start a {kind} with \"# \""));
                }
            }
        }
        (titles, notes)
    }
}

/// Whether it has several words, and is not written as code is: `f(int, char)`, `run (a.py:2)`, `[GC task]`.
fn is_phrase(text: &str) -> bool {
    let ends_in_line = text.rsplit_once('.').is_some_and(|(_, end)| end.contains(':') && !end.contains(' '));
    let is_code = text.ends_with([')', ']', '>', '"']) || text.ends_with(") const") || text.contains("::");
    text.contains([' ', '\t']) && !is_code && !ends_in_line
}

fn is_prose(text: &str) -> bool {
    let has_prose_word = || has_word(text, PROSE_WORDS.split(' ').chain(TOTAL_WORDS));
    let has_punctuation = || [", ", ": ", " - ", " = "].iter().any(|mark| text.contains(mark));
    let ends_in_mark = text.ends_with([':', '=', ',']) && !text.contains("operator");
    ends_in_mark || is_phrase(text) && (has_punctuation() || has_prose_word())
}

fn has_word<'a>(text: &str, words: impl IntoIterator<Item = &'a str>) -> bool {
    words.into_iter().any(|word| text.split_whitespace().any(|own| own.eq_ignore_ascii_case(word)))
}
