//! Splits the stacks of a folded text into frames, and keeps each distinct stack once.
//!
//! Most tools sort their lines, so a line shares nearly all its text with the one before. Only the names after the
//! shared start are searched for and hashed:
//!
//! ```text
//! main;serve;parse;read 12
//! main;serve;print 3          one comparison of bytes finds `main;serve;`, and only `print` is parsed
//! ```

use super::py_spy;
use crate::placeholder::Placeholder;
use crate::profile::log::saturate;
use crate::profile::{Header, LocationRow, MappingFlags, MappingRow};
use crate::util::intern::ListInterner;
use crate::{Counter, Diagnostics, Error, Frame, Profile, Result, escape_bytes};
use foldhash::HashMap;

/// As deep as a builder keeps a stack.
const MAX_DEPTH: usize = 1 << 20;

/// The endings that mark a frame's kind, and the module that stands for each. async-profiler marks a Java method
/// `_[0]` while it is interpreted, `_[1]` once the first compiler has compiled it, and `_[j]` after the second.
const MODULE_MARKS: [(&[u8; 4], &str); 4] =
    [(b"_[k]", "[kernel.kallsyms]"), (b"_[j]", "[jit]"), (b"_[0]", "[jit]"), (b"_[1]", "[jit]")];
const INLINED_MARK: &[u8] = b"_[i]";

/// A frame's text, taken apart.
struct MarkedName<'a> {
    name: &'a [u8],
    module: Option<&'static str>,
    is_inlined: bool,
}

impl<'a> MarkedName<'a> {
    #[inline]
    fn new(text: &'a [u8]) -> Self {
        let marked = MODULE_MARKS.iter().find_map(|&(mark, module)| Some((text.strip_suffix(mark)?, Some(module))));
        let (name, module) = marked.unwrap_or((text, None));
        let inlined = name.strip_suffix(INLINED_MARK);
        Self { name: inlined.unwrap_or(name), module, is_inlined: inlined.is_some() }
    }
}

/// A real call with the calls that are inlined into it, as a list from the innermost.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FoldedLocation {
    /// The innermost frame's number in [`FoldedStacks::texts`].
    text: u32,
    /// The location of the other frames.
    inlined_into: Option<u32>,
}

/// The state of the parser after one frame of the last line.
#[derive(Clone, Copy)]
struct ParsedFrame {
    /// Where the frame's text ends.
    end: usize,
    /// How many locations the stack had, and the last of them.
    depth: usize,
    location: u32,
}

#[derive(Default)]
pub(super) struct FoldedStacks {
    /// The text of each distinct frame, with its marks.
    texts: ListInterner<u8>,
    locations: Vec<FoldedLocation>,
    /// The number of each location: of a real call by its text, and of an inlined one by all of it.
    real_calls: Vec<Option<u32>>,
    inlined_calls: HashMap<FoldedLocation, u32>,
    /// Each distinct stack's locations, root first.
    stacks: ListInterner<u32>,
    empty_stacks: u64,
    last_text: Vec<u8>,
    last_stack: Vec<u32>,
    last_frames: Vec<ParsedFrame>,
}

impl FoldedStacks {
    pub fn len(&self) -> usize {
        self.stacks.len()
    }

    /// Returns the stack's number.
    pub fn add(&mut self, text: &[u8]) -> Result<u32> {
        let mut start = self.rewind(text);
        while start < text.len() {
            let rest = &text[start..];
            let frame = &rest[..py_spy::process_length(rest).unwrap_or_else(|| frame_length(rest))];
            if !frame.is_empty() {
                self.push_frame(frame, start + frame.len())?;
            }
            start += frame.len() + 1;
        }
        self.empty_stacks += u64::from(self.last_stack.is_empty());
        Ok(self.stacks.intern(&self.last_stack))
    }

    /// Goes back to the last frame that `text` shares with the line before. Returns where its next frame starts.
    fn rewind(&mut self, text: &[u8]) -> usize {
        let shared = shared_length(&self.last_text, text);
        self.last_text.truncate(shared);
        self.last_text.extend_from_slice(&text[shared..]);
        // Whether a `;` ends a frame depends on the byte after it, and if that is a space, on later ones too.
        let is_shared = |frame: &ParsedFrame| frame.end + 1 < shared && text[frame.end + 1] != b' ';
        self.last_frames.truncate(self.last_frames.iter().rposition(is_shared).map_or(0, |last| last + 1));
        let Some(&ParsedFrame { end, depth, location }) = self.last_frames.last() else {
            self.last_stack.clear();
            return 0;
        };
        self.last_stack.truncate(depth - 1);
        self.last_stack.push(location);
        end + 1
    }

    #[inline]
    fn push_frame(&mut self, text: &[u8], end: usize) -> Result<()> {
        if self.last_frames.len() == MAX_DEPTH {
            return Err(Error::limit(format!("the stack has more than {MAX_DEPTH} frames")));
        }
        let inlined_into = if MarkedName::new(text).is_inlined { self.last_stack.pop() } else { None };
        let wanted = FoldedLocation { text: self.texts.intern(text), inlined_into };
        self.real_calls.resize(self.texts.len(), None);
        let push = || {
            self.locations.push(wanted);
            self.locations.len() as u32 - 1
        };
        let location = match inlined_into {
            None => *self.real_calls[wanted.text as usize].get_or_insert_with(push),
            Some(_) => *self.inlined_calls.entry(wanted).or_insert_with(push),
        };
        self.last_stack.push(location);
        self.last_frames.push(ParsedFrame { end, depth: self.last_stack.len(), location });
        Ok(())
    }

    /// Whether a stack of one frame has a name that other stacks have too.
    pub fn is_frame_of_others(&self, stack: u32) -> bool {
        let [location] = self.stacks[stack] else { return false };
        self.stacks.iter().any(|other| other.len() > 1 && other.contains(&location))
            || self.locations.iter().any(|other| other.inlined_into == Some(location))
    }

    /// `values` has one for each stack.
    pub fn into_profile(self, header: Header, values: Vec<i128>, notes: Vec<String>) -> Profile {
        let mut profile = Profile::new(header, Diagnostics::default());
        profile.diagnostics.notes = notes;
        profile.diagnostics.add(Counter::EmptyStack, self.empty_stacks);
        let mut stacks = std::mem::take(&mut profile.samples.stacks);
        stacks.items_mut().reserve(self.stacks.items().len() + 1);
        let mut ids = vec![None; self.locations.len()];
        for (stack, value) in self.stacks.iter().zip(values) {
            if stack.is_empty() {
                stacks.items_mut().push(profile.push_placeholder(Placeholder::NoStack.name()));
            }
            let id = |&own: &u32| *ids[own as usize].get_or_insert_with(|| self.copy_location(own, &mut profile));
            stacks.push(stack.iter().rev().map(id));
            profile.samples.labels.push(0);
            profile.samples.values.push(saturate(value, &mut profile.diagnostics));
        }
        profile.samples.stacks = stacks;
        drop(self);
        profile.compact()
    }

    #[cold]
    fn copy_location(&self, own: u32, profile: &mut Profile) -> u32 {
        let (mut next, mut module) = (Some(own), None);
        while let Some(FoldedLocation { text, inlined_into }) = next.map(|own| self.locations[own as usize]) {
            let marked = MarkedName::new(&self.texts[text]);
            let line = profile.symbols.line(&Frame::new(&escape_bytes(marked.name)));
            profile.lines.items_mut().push(line);
            (next, module) = (inlined_into, marked.module.filter(|_| !marked.is_inlined));
        }
        let mapping = module.map(|module| mapping_of(module, profile));
        let lines = profile.lines.close();
        profile.locations.push(LocationRow { mapping, address: 0, folded: false, lines });
        profile.locations.len() as u32 - 1
    }
}

fn mapping_of(module: &str, profile: &mut Profile) -> u32 {
    let path = profile.symbols.strings.intern(module);
    let known = profile.mappings.iter().position(|mapping| mapping.path == path);
    known.unwrap_or_else(|| {
        let flags = MappingFlags { has_functions: true, ..MappingFlags::default() };
        profile.mappings.push(MappingRow { path, flags, ..MappingRow::default() });
        profile.mappings.len() - 1
    }) as u32
}

/// The length of a stack's first frame. The `;` of Rust's `[u8; 32]` does not end it.
#[inline]
fn frame_length(stack: &[u8]) -> usize {
    let is_in_length = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_' || !byte.is_ascii();
    let is_in_array = |at: usize| {
        stack[at..].strip_prefix(b"; ").is_some_and(|rest| rest.iter().find(|byte| !is_in_length(byte)) == Some(&b']'))
    };
    memchr::memchr_iter(b';', stack).find(|&at| !is_in_array(at)).unwrap_or(stack.len())
}

/// How many bytes at the start of both are the same.
#[inline]
fn shared_length(a: &[u8], b: &[u8]) -> usize {
    const STEP: usize = 32;
    let blocks = a.as_chunks::<STEP>().0.iter().zip(b.as_chunks::<STEP>().0);
    let start = STEP * blocks.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn a_stack_does_not_depend_on_the_line_before(
            parts in prop::array::uniform3(prop::collection::vec(
                prop::sample::select(vec![";", ";", ";", "a", " ", "]", "_[i]", "\"", "process 1:\"", "; a"]),
                0..10,
            )),
        ) {
            let [start, first, second] = parts.map(|part| part.concat());
            let (first, second) = (start.clone() + &first, start + &second);
            let mut stacks = FoldedStacks::default();
            let alone = stacks.add(second.as_bytes()).unwrap();
            stacks.add(b"").unwrap();
            stacks.add(first.as_bytes()).unwrap();
            prop_assert_eq!(stacks.add(second.as_bytes()).unwrap(), alone);
        }
    }
}
