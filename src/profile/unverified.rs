//! Stores which files gave names although nothing showed them to be the ones that ran.
//!
//! Each is a comment, since pprof and OTLP both have those, every tool's merge keeps them, and pprof shows them.

use super::Profile;
use crate::diagnostics::UnverifiedWarning;
use crate::util::text::{drop_repeats, start_of};
use foldhash::HashSet;
use std::fmt::Display;

/// The file's path follows.
const COMMENT: &str = "unverified names from ";
/// `perf inject --jit` makes a file for each function. The first so many make the point.
const MAX_FILES: usize = 100;
const MAX_PATH_BYTES: usize = 4096;

impl Profile {
    /// A line for the user if names came from files that nothing showed to be the ones that ran. Unlike the
    /// [diagnostics](Self::diagnostics), this is stored and merged, as comments. `{}` lists five files, and `{:#}` all.
    pub fn warning(&self) -> Option<impl Display> {
        UnverifiedWarning::of(self.unverified_paths())
    }

    fn unverified_paths(&self) -> impl Iterator<Item = &str> {
        self.comments().filter_map(|comment| comment.strip_prefix(COMMENT))
    }

    fn path_in_comment(&self, mapping: u32) -> &str {
        start_of(&self.symbols.strings[self.mappings[mapping as usize].path], MAX_PATH_BYTES)
    }

    pub(crate) fn mark_unverified(&mut self, mappings: &[u32]) {
        let mut seen = HashSet::default();
        let paths = mappings.iter().map(|&mapping| self.path_in_comment(mapping)).filter(|&path| seen.insert(path));
        let comments: Vec<_> = paths.take(MAX_FILES).map(|path| format!("{COMMENT}{path}")).collect();
        if !comments.is_empty() {
            self.header.comments.extend(comments);
            drop_repeats(&mut self.header.comments);
        }
    }

    /// Removes the comments and gives their mappings, to be marked again when their paths have been changed.
    pub(crate) fn take_unverified(&mut self) -> Vec<u32> {
        let paths: HashSet<_> = self.unverified_paths().collect();
        let mappings = (0..self.mappings.len() as u32).filter(|&index| paths.contains(self.path_in_comment(index)));
        let mappings = mappings.collect();
        drop(paths);
        self.header.comments.retain(|comment| !comment.starts_with(COMMENT));
        mappings
    }
}
