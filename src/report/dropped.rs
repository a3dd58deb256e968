//! The frames that a profile asks its viewers to leave out.

use super::names::Names;
use crate::profile::Header;

/// Each name is held to all of them.
const MAX_PATTERNS: usize = 1000;

pub(super) struct Dropped<'a> {
    /// Names, some of which end in `.*`.
    patterns: Vec<&'a str>,
    /// The answer for each name so far, by number.
    known: Vec<bool>,
}

impl<'a> Dropped<'a> {
    pub fn new(header: &'a Header) -> Self {
        let is_plain = |pattern: &&str| {
            let literal = pattern.strip_suffix(".*").unwrap_or(pattern);
            !literal.is_empty() && literal.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_: ".contains(&byte))
        };
        let mut patterns: Vec<_> = header.drop_frames.split('|').take(MAX_PATTERNS + 1).collect();
        if patterns.len() > MAX_PATTERNS || !patterns.iter().all(is_plain) || !header.keep_frames.is_empty() {
            patterns.clear();
        }
        Self { patterns, known: Vec::new() }
    }

    /// How many frames of a stack stay, from its root: those before the first dropped one that has a caller to count
    /// towards.
    pub fn kept(&mut self, stack: impl ExactSizeIterator<Item = u32>, names: &Names) -> usize {
        let depth = stack.len();
        if self.patterns.is_empty() {
            return depth;
        }
        let new = names.list[self.known.len()..].iter().map(|name| {
            let bare = name.split('(').next().unwrap_or(name);
            let fits =
                |pattern: &&str| pattern.strip_suffix(".*").map_or(bare == *pattern, |start| bare.starts_with(start));
            self.patterns.iter().any(fits)
        });
        self.known.extend(new);
        let frames = stack.map(|name| self.known[name as usize]).enumerate();
        frames.skip_while(|&(_, dropped)| dropped).find(|&(_, dropped)| dropped).map_or(depth, |(at, _)| at)
    }
}
