//! The frames that a profile asks its viewers to leave out, and those that the user hides.

use super::names::Names;
use crate::profile::Header;

/// Each name is held to all of them.
const MAX_PATTERNS: usize = 1000;

pub(super) struct Dropped {
    patterns: Vec<Pattern>,
    /// The answer for each name so far, by number.
    known: Vec<bool>,
}

/// A name, or the start of some.
struct Pattern {
    text: String,
    open: bool,
}

impl Pattern {
    /// `None` if it uses more of a regular expression than `\.` and a last `.*`.
    fn parse(pattern: &str) -> Option<Self> {
        let literal = pattern.strip_suffix(".*").unwrap_or(pattern);
        let mut bytes = literal.split("\\.").flat_map(str::bytes);
        let plain = !literal.is_empty() && bytes.all(|byte| byte.is_ascii_alphanumeric() || b"_: ".contains(&byte));
        plain.then(|| Self { text: literal.replace('\\', ""), open: literal != pattern })
    }

    fn fits(&self, name: &str) -> bool {
        name.strip_prefix(&self.text).is_some_and(|rest| self.open || rest.is_empty() || rest.starts_with('('))
    }
}

impl Dropped {
    pub fn new(header: &Header) -> Self {
        let patterns = header.drop_frames.split('|').take(MAX_PATTERNS + 1).map(Pattern::parse);
        let usable = |patterns: &Vec<_>| patterns.len() <= MAX_PATTERNS && header.keep_frames.is_empty();
        Self { patterns: patterns.collect::<Option<_>>().filter(usable).unwrap_or_default(), known: Vec::new() }
    }

    /// How many frames of a stack stay, from its root: those before the first dropped one that has a caller to count
    /// towards.
    pub fn kept(&mut self, stack: impl ExactSizeIterator<Item = u32>, names: &Names) -> usize {
        let depth = stack.len();
        if self.patterns.is_empty() {
            return depth;
        }
        let new = names.list[self.known.len()..].iter();
        self.known.extend(new.map(|name| self.patterns.iter().any(|pattern| pattern.fits(name))));
        let frames = stack.map(|name| self.known[name as usize]).enumerate();
        frames.skip_while(|&(_, dropped)| dropped).find(|&(_, dropped)| dropped).map_or(depth, |(at, _)| at)
    }
}

pub(super) struct Hidden<'a> {
    texts: &'a [String],
    /// The answer for each name so far, by number.
    known: Vec<bool>,
}

impl<'a> Hidden<'a> {
    pub fn new(texts: &'a [String]) -> Self {
        Self { texts, known: Vec::new() }
    }

    /// `stack` is root first and not empty, and stays so.
    pub fn remove(&mut self, stack: &mut Vec<u32>, name_of: impl Fn(u32) -> u32, names: &Names) {
        if self.texts.is_empty() {
            return;
        }
        let new = names.list[self.known.len()..].iter();
        self.known.extend(new.map(|name| self.texts.iter().any(|text| name.contains(text))));
        let root = stack[0];
        stack.retain(|&entry| !self.known[name_of(entry) as usize]);
        if stack.is_empty() {
            stack.push(root);
        }
    }
}
