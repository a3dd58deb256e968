//! Gives back to short names as much as tells them apart.
//!
//! Names that shorten to the same text are compared from the left. The place where a name parts from its nearest
//! twins is in one of its details, and that detail comes back: whole if it is small, or else as the word at that place.
//!
//! ```text
//! std::vector<int>::push_back      std::_Hashtable<…Order…>::find
//! std::vector<long>::push_back     std::_Hashtable<…Customer…>::find
//! ```

use super::details::{Detail, DetailKind, details, is_word_byte, replace_details};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// A detail of up to this many bytes comes back whole.
const SMALL: usize = 24;
/// How many of the places where a name parts from others a round adds. The later ones part it from its nearest twins.
const MAX_FORKS: usize = 2;
/// Two names that came back to the same text are compared with each other in the next round.
const ROUNDS: usize = 2;

struct Shortening<'a> {
    name: &'a str,
    details: Vec<Detail>,
    /// The offsets at which it parts from its twins, in order.
    forks: Vec<usize>,
    short: String,
}

impl<'a> Shortening<'a> {
    fn new(name: &'a str) -> Self {
        let details = details(name);
        Self { name, short: replace_details(name, &details, |_| String::new()), details, forks: Vec::new() }
    }

    /// The name without its return type. That follows from the template arguments, which say more.
    fn compared(&self) -> &'a str {
        let return_type = self.details.first().filter(|detail| detail.kind == DetailKind::ReturnType);
        &self.name[return_type.map_or(0, |detail| detail.range.end)..]
    }

    /// `offsets` are in the text that is compared.
    fn add_forks(&mut self, offsets: Vec<usize>) {
        let start = self.name.len() - self.compared().len();
        self.forks.extend(offsets.into_iter().map(|offset| start + offset));
        self.forks.sort_unstable();
        self.short = replace_details(self.name, &self.details, |detail| hint(self.name, detail, &self.forks));
    }
}

/// A short name for each of `names`. Different names get different ones.
pub fn short_names<'a>(names: impl IntoIterator<Item = &'a str>) -> HashMap<&'a str, String> {
    let mut all: Vec<_> = HashSet::from_iter(names).into_iter().map(Shortening::new).collect();
    let sort = |all: &mut [Shortening<'_>]| {
        all.sort_unstable_by(|a, b| (&a.short, a.compared(), a.name).cmp(&(&b.short, b.compared(), b.name)));
    };
    for _ in 0..ROUNDS {
        sort(&mut all);
        for twins in all.chunk_by_mut(|a, b| a.short == b.short).filter(|twins| twins.len() > 1) {
            let shared =
                Vec::from_iter(twins.windows(2).map(|two| common_length(two[0].compared(), two[1].compared())));
            twins.iter_mut().zip(forks(&shared)).for_each(|(twin, offsets)| twin.add_forks(offsets));
        }
    }
    sort(&mut all);
    for twins in all.chunk_by_mut(|a, b| a.short == b.short) {
        twins.iter_mut().zip(1..).skip(1).for_each(|(twin, number)| twin.short += &format!(" #{number}"));
    }
    all.into_iter().map(|one| (one.name, one.short)).collect()
}

fn common_length(a: &str, b: &str) -> usize {
    a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()
}

/// For each of some sorted names, the last offsets at which it parts from another. `shared` has the length of the start
/// that each name has in common with the next.
fn forks(shared: &[usize]) -> Vec<Vec<usize>> {
    let mut forks = vec![Vec::new(); shared.len() + 1];
    let mut sweep = |steps: &mut dyn Iterator<Item = (usize, usize)>| {
        // What a name shares with those further away can only be less.
        let mut lengths: Vec<usize> = Vec::new();
        for (name, length) in steps {
            lengths.truncate(lengths.partition_point(|&other| other < length));
            lengths.push(length);
            forks[name].extend(lengths.iter().rev().take(MAX_FORKS));
        }
    };
    sweep(&mut shared.iter().enumerate().map(|(name, &length)| (name + 1, length)));
    sweep(&mut shared.iter().copied().enumerate().rev());
    for offsets in &mut forks {
        offsets.sort_unstable();
        offsets.dedup();
        offsets.drain(..offsets.len().saturating_sub(MAX_FORKS));
    }
    forks
}

/// What is shown of a detail.
fn hint(name: &str, detail: &Detail, forks: &[usize]) -> String {
    let (range, text) = (&detail.range, &name[detail.range.clone()]);
    let inside: Vec<_> = forks.iter().filter(|fork| range.contains(fork)).collect();
    if inside.is_empty() {
        return String::new();
    }
    if text.len() <= SMALL || detail.kind == DetailKind::Other {
        return text.into();
    }
    let offsets: Vec<_> = inside.iter().map(|&&fork| fork - range.start).collect();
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

/// A small word whole. Of a long path, the steps that have one of `offsets`, and its last name with any closures.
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
