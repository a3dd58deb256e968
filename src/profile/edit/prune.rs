//! A profile's `drop_frames` and `keep_frames`, with the meaning that pprof gives them.

use crate::profile::{LineRow, Profile};
use crate::{Error, Result};
use regex_lite::{Regex, RegexBuilder};
use std::borrow::Cow;

/// The most memory that a compiled pattern may take. The time to match a name grows with it.
const MAX_PATTERN_BYTES: usize = 1 << 20;
/// Patterns are parsed by recursion, which has to fit a small stack.
const MAX_PATTERN_NESTING: u32 = 16;
/// The matcher keeps room for each group in each of its states.
const MAX_PATTERN_GROUPS: usize = 100;

/// Matches whole names. `None` for the empty pattern.
fn compile(field: &str, pattern: &str) -> Result<Option<Regex>> {
    let unusable = |why: &dyn std::fmt::Display| Error::invalid(format!("{field} is not a usable pattern: {why}"));
    if pattern.is_empty() {
        return Ok(None);
    }
    if pattern.len() > MAX_PATTERN_BYTES / 16 {
        return Err(unusable(&"it is too long"));
    }
    let mut builder = RegexBuilder::new(&format!("^({pattern})$"));
    match builder.size_limit(MAX_PATTERN_BYTES).nest_limit(MAX_PATTERN_NESTING).build() {
        Ok(regex) if regex.captures_len() > MAX_PATTERN_GROUPS => Err(unusable(&"it has too many groups")),
        Ok(regex) => Ok(Some(regex)),
        Err(error) => Err(unusable(&error)),
    }
}

/// The name without its parameters, and without the dot of PowerPC's entry points.
fn bare_name(name: &str) -> &str {
    let name = name.strip_prefix('.').unwrap_or(name);
    let opens_parameters = |&at: &usize| {
        let (before, after) = name.split_at(at);
        !(after.starts_with("(anonymous namespace)") || before.ends_with("operator") && after.starts_with("()"))
    };
    name.match_indices('(').map(|(at, _)| at).find(opens_parameters).map_or(name, |at| &name[..at])
}

/// What becomes of a location and its callees.
#[derive(Clone, Copy, PartialEq)]
enum Pruning {
    Kept,
    /// An inlined frame is dropped, so the callees go.
    CalleesDropped,
    Dropped,
}

impl Profile {
    /// Tells viewers to count the functions that match `drop` and not `keep`, and all that they call, towards their
    /// callers. Both are regular expressions for a whole name without its parameters; an empty one matches nothing.
    /// The samples stay as they are.
    ///
    /// # Errors
    ///
    /// If a pattern is not valid. The profile is then unchanged.
    pub fn set_drop_frames(&mut self, drop: &str, keep: &str) -> Result<()> {
        compile("drop_frames", drop)?;
        compile("keep_frames", keep)?;
        (self.header.drop_frames, self.header.keep_frames) = (drop.into(), keep.into());
        Ok(())
    }

    /// The profile as pprof shows it: each stack ends above its outermost dropped frame. Dropped frames at the very
    /// root stay, since they have no caller to count towards. The error says which pattern cannot be used.
    pub(crate) fn without_dropped_frames(&self) -> Result<Cow<'_, Self>> {
        let Some(drop) = compile("drop_frames", &self.header.drop_frames)? else { return Ok(Cow::Borrowed(self)) };
        let keep = compile("keep_frames", &self.header.keep_frames)?;
        let mut by_name = vec![None; self.symbols.strings.len()];
        let dropped = self.symbols.functions.iter().map(|function| {
            *by_name[function.name as usize].get_or_insert_with(|| {
                let name = bare_name(&self.symbols.strings[function.name]);
                function.name != 0 && drop.is_match(name) && !keep.as_ref().is_some_and(|keep| keep.is_match(name))
            })
        });
        let dropped: Vec<bool> = dropped.collect();
        if !dropped.contains(&true) {
            return Ok(Cow::Borrowed(self));
        }

        let mut profile = self.clone();
        let prunings = profile.locations.iter_mut().map(|row| {
            let lines = &self.lines[row.lines];
            match lines.iter().rposition(|line: &LineRow| dropped[line.function as usize]) {
                None => Pruning::Kept,
                Some(at) if at + 1 == lines.len() => Pruning::Dropped,
                Some(at) => {
                    row.lines = profile.lines.push(lines[at + 1..].iter().copied());
                    Pruning::CalleesDropped
                }
            }
        });
        let prunings: Vec<Pruning> = prunings.collect();
        profile.change_stacks(|_, _, stack| {
            let from_root = stack.iter().map(|entry| prunings[entry.location as usize]).enumerate().rev();
            let cut = from_root
                .skip_while(|&(_, pruning)| pruning != Pruning::Kept)
                .find(|&(_, pruning)| pruning != Pruning::Kept);
            stack.drain(..cut.map_or(0, |(at, pruning)| at + usize::from(pruning == Pruning::Dropped)));
        });
        Ok(Cow::Owned(profile.compact()))
    }
}
