//! Keeps the short names of different functions different.
//!
//! `Table<char, Order>::find` and `Table<char, User>::find` both shorten to `Table::find`. Such names *collide*. They
//! are sorted, and each is compared with the others to find the offsets where they first differ. The detail that holds
//! such an offset is put back into the short name: whole if it is small, or else only the word at the offset.
//!
//! ```text
//! std::vector<int>::push_back      std::_Hashtable<…Order…>::find
//! std::vector<long>::push_back     std::_Hashtable<…Customer…>::find
//! ```
//!
//! Names that still collide after two rounds of this are numbered.

use super::details::{Detail, DetailKind, details, is_word_byte, replace_details};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// A detail of up to this many bytes is put back whole.
const SMALL: usize = 24;
/// How many differences a round adds to a name. It takes the last ones, which tell it from the most similar names.
const MAX_DIFFERENCES: usize = 2;
/// Names that collide again after a round are compared with each other in the next.
const ROUNDS: usize = 2;

/// A name and its short form so far.
struct Shortening<'a> {
    name: &'a str,
    details: Vec<Detail>,
    /// The offsets in `name` where it differs from those that it collided with, in order.
    differences: Vec<usize>,
    short: String,
}

impl<'a> Shortening<'a> {
    fn new(name: &'a str) -> Self {
        let details = details(name);
        Self { name, short: replace_details(name, &details, |_| String::new()), details, differences: Vec::new() }
    }

    /// The name without its return type. That follows from the template arguments, which say more.
    fn compared(&self) -> &'a str {
        let return_type = self.details.first().filter(|detail| detail.kind == DetailKind::ReturnType);
        &self.name[return_type.map_or(0, |detail| detail.range.end)..]
    }

    /// `offsets` are in [`compared`](Self::compared).
    fn add_differences(&mut self, offsets: Vec<usize>) {
        let start = self.name.len() - self.compared().len();
        self.differences.extend(offsets.into_iter().map(|offset| start + offset));
        self.differences.sort_unstable();
        self.short = replace_details(self.name, &self.details, |detail| hint(self.name, detail, &self.differences));
    }
}

/// Short names for a set of functions, such as the rows of a table. Each is the function's
/// [`short_name`](super::short_name), with as much of the rest as tells it from the others.
///
/// ```
/// let names = pprof_deck::report::ShortNames::new(["area(int)", "area(double)", "void draw(int)"]);
/// assert_eq!([names.get("area(int)"), names.get("void draw(int)")], ["area(int)", "draw"]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct ShortNames<'a>(HashMap<&'a str, String>);

impl<'a> ShortNames<'a> {
    /// Shortens `names`. Different names get different short ones.
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut all: Vec<_> = HashSet::from_iter(names).into_iter().map(Shortening::new).collect();
        let sort = |all: &mut [Shortening<'_>]| {
            all.sort_unstable_by(|a, b| (&a.short, a.compared(), a.name).cmp(&(&b.short, b.compared(), b.name)));
        };
        for _ in 0..ROUNDS {
            sort(&mut all);
            for colliding in all.chunk_by_mut(|a, b| a.short == b.short).filter(|names| names.len() > 1) {
                let shared = colliding.windows(2).map(|two| common_length(two[0].compared(), two[1].compared()));
                let differences = differences(&shared.collect::<Vec<_>>());
                colliding.iter_mut().zip(differences).for_each(|(one, offsets)| one.add_differences(offsets));
            }
        }
        sort(&mut all);
        for colliding in all.chunk_by_mut(|a, b| a.short == b.short) {
            colliding.iter_mut().zip(1..).skip(1).for_each(|(one, number)| one.short += &format!(" #{number}"));
        }
        Self(all.into_iter().map(|one| (one.name, one.short)).collect())
    }

    /// The short form of `name`, or `name` itself if it is not in the set.
    pub fn get<'b>(&'b self, name: &'b str) -> &'b str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

fn common_length(a: &str, b: &str) -> usize {
    a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()
}

/// For each of some sorted names, the last offsets where it first differs from another. `shared` has the length of the start
/// that each name has in common with the next.
fn differences(shared: &[usize]) -> Vec<Vec<usize>> {
    let mut differences = vec![Vec::new(); shared.len() + 1];
    let mut sweep = |steps: &mut dyn Iterator<Item = (usize, usize)>| {
        // The lengths of the starts that this name shares with the names already passed, in rising order. It shares
        // no more with a distant name than with its neighbour.
        let mut lengths: Vec<usize> = Vec::new();
        for (name, length) in steps {
            lengths.truncate(lengths.partition_point(|&other| other < length));
            lengths.push(length);
            differences[name].extend(lengths.iter().rev().take(MAX_DIFFERENCES));
        }
    };
    sweep(&mut shared.iter().enumerate().map(|(name, &length)| (name + 1, length)));
    sweep(&mut shared.iter().copied().enumerate().rev());
    for offsets in &mut differences {
        offsets.sort_unstable();
        offsets.dedup();
        offsets.drain(..offsets.len().saturating_sub(MAX_DIFFERENCES));
    }
    differences
}

/// What is put back of a detail: nothing, unless the name differs from others inside it.
fn hint(name: &str, detail: &Detail, differences: &[usize]) -> String {
    let (range, text) = (&detail.range, &name[detail.range.clone()]);
    let inside: Vec<_> = differences.iter().filter(|offset| range.contains(offset)).collect();
    if inside.is_empty() {
        return String::new();
    }
    if text.len() <= SMALL || detail.kind == DetailKind::Other {
        return text.into();
    }
    let offsets: Vec<_> = inside.iter().map(|&&offset| offset - range.start).collect();
    let mut words: Vec<_> = offsets.iter().filter_map(|&offset| word_near(text, offset)).collect();
    words.dedup();
    let words: Vec<_> = words.into_iter().flat_map(|word| excerpts(text, word, &offsets)).collect();
    let (open, close) = match text.trim_start_matches([':', ' ']).as_bytes()[0] {
        b'<' => ("<", ">"),
        b'[' => ("[", "]"),
        _ => ("(", ")"),
    };
    format!("{open}…{}…{close}", words.join("…"))
}

/// The qualified word at an offset; or else the next one, or else the last.
fn word_near(text: &str, offset: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let in_word = |at: usize| is_word_byte(bytes[at]) || matches!(bytes[at], b':' | b'#' | b'.' | b'{' | b'}');
    let at = (offset..bytes.len()).chain((0..offset).rev()).find(|&at| is_word_byte(bytes[at]))?;
    let start = (0..at).rev().find(|&at| !in_word(at)).map_or(0, |before| before + 1);
    Some(start..(at..bytes.len()).find(|&at| !in_word(at)).unwrap_or(bytes.len()))
}

/// What is shown of a qualified word: all of a small one. Of a long path such as `engine::lazy::cache::State`, only
/// the steps that hold one of `offsets`, and the last name with any closures after it.
fn excerpts<'a>(text: &'a str, word: Range<usize>, offsets: &[usize]) -> Vec<&'a str> {
    let path = &text[word.clone()];
    let mut starts = path.rmatch_indices("::").map(|(at, _)| at + "::".len());
    let last = starts.find(|&start| path[start..].starts_with(|first| first != '{'));
    let (scopes, name) = path.split_at(last.filter(|_| path.len() > SMALL).unwrap_or(0));
    let mut end = word.start;
    let steps = scopes.split_inclusive("::").filter(|step| {
        end += step.len();
        offsets.iter().any(|offset| (end - step.len()..end).contains(offset))
    });
    steps.chain([name]).map(|step| step.trim_matches(':')).collect()
}
