//! Folded stacks, the input of flame graph tools: `main;parse;read 12`.

use super::lines::Lines;
use super::named::NamedStacks;
use super::records;
use super::scanner::{Scanner, quoted};
use crate::{Error, ErrorKind, Frame, Profile, Result, escape_bytes};

/// The endings by which FlameGraph's tools mark a frame's kind, and the module that stands for each.
const MODULE_MARKS: [(&str, &str); 2] = [("_[k]", "[kernel.kallsyms]"), ("_[j]", "[jit]")];
const INLINED_MARK: &str = "_[i]";

/// A name may start with `#`, as Ruby's do.
pub(crate) fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ' | b'\t' | b'#', ..])
}

/// The stack, and the number that ends the line: whole, or with a fraction after a point.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (stack, number) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1));
    let mut parts = number.strip_prefix(b"-").unwrap_or(number).splitn(2, |&byte| byte == b'.');
    parts.all(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit)).then(|| (stack.trim_ascii_end(), number))
}

/// Whether a text that starts with these lines is folded stacks. Unless they are all of it, the last may be cut.
pub(crate) fn fits(lines: &[&[u8]], is_all: bool) -> bool {
    let has_callers = |line: &[u8]| line.contains(&b';');
    let whole = match lines {
        // One deep stack can fill all that we have seen.
        [only] if !is_all => return has_callers(only) && !only.starts_with(b"{") && !only.starts_with(b"<!"),
        [whole @ .., _] if !is_all => whole,
        whole => whole,
    };
    let stacks = || whole.iter().filter_map(|line| split(line)).map(|(stack, _)| stack);
    let has_name = |stack: &[u8]| stack.iter().any(u8::is_ascii_alphabetic);
    match whole.iter().position(|line| split(line).is_some()) {
        Some(title) if stacks().any(has_callers) => 2 * stacks().count() >= whole.len() - title,
        _ => stacks().count() == whole.len() && stacks().any(has_name),
    }
}

/// The names of a stack, leaf first. Rust's `[u8; 32]` is no two of them.
fn names(stack: &str) -> impl Iterator<Item = &str> {
    let is_in_array = |at: usize| {
        let length = || stack[at + 2..].trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_');
        stack[at..].starts_with("; ") && length().starts_with(']')
    };
    let starts = stack.rmatch_indices(';').map(|(at, _)| at).filter(move |&at| !is_in_array(at)).map(|at| at + 1);
    let mut end = stack.len();
    let name = move |start: usize| &stack[start..std::mem::replace(&mut end, start.saturating_sub(1))];
    starts.chain([0]).map(name).filter(|name| !name.is_empty())
}

fn add(stacks: &mut NamedStacks, stack: &[u8], count: i64) -> Result<()> {
    for name in names(&escape_bytes(stack)) {
        let marked = MODULE_MARKS.iter().find_map(|&(mark, module)| Some((name.strip_suffix(mark)?, module)));
        let (name, module) = marked.unwrap_or((name, ""));
        let inlined = name.strip_suffix(INLINED_MARK);
        stacks.push(&Frame::new(inlined.unwrap_or(name)).with_inlined(inlined.is_some()), module)?;
    }
    stacks.close(0, count, (0, 0))
}

/// A first line of several words and a number, such as `CPU, May 2025`. The lines under it show what it is.
struct TitleOrStack {
    words: Vec<u8>,
    count: i64,
    /// The number of the last record's line, or of this one.
    last_line: u64,
    /// Whether other lines come before the first record under it, and before the second.
    gaps: Vec<bool>,
    others_have_callers: bool,
    is_root: bool,
}

impl TitleOrStack {
    fn see(&mut self, stack: &[u8], line: u64) {
        if self.gaps.len() < 2 {
            self.gaps.push(line > std::mem::replace(&mut self.last_line, line) + 1);
        }
        self.others_have_callers |= stack.contains(&b';');
        self.is_root |= stack.strip_prefix(&self.words[..]).is_some_and(|rest| matches!(rest, [] | [b';', ..]));
    }

    /// Adds it unless it is a title. Gives a note if there was doubt.
    fn settle(self, stacks: &mut NamedStacks) -> Result<Option<String>> {
        let (words, count) = (quoted(&self.words), self.count);
        let may_be_title = self.others_have_callers && !self.is_root;
        if may_be_title && matches!(self.gaps[..], [true] | [true, false]) {
            return Ok(Some(format!("skipped {words} and its {count} as a title")));
        }
        add(stacks, &self.words, count)?;
        Ok(may_be_title.then(|| format!("took {words} for a stack that counts {count}; start a title with \"# \"")))
    }
}

pub(crate) fn read(lines: &mut Lines<'_>) -> Result<Profile> {
    let (mut stacks, mut notes, mut first) = (NamedStacks::new(), Vec::new(), None::<TitleOrStack>);
    let (mut records, mut with_two_numbers, mut rounded) = (0u64, 0u64, 0u64);
    let mut stack = Vec::new();
    while let Some(line) = lines.next()? {
        let (names, number) = match split(line) {
            _ if is_comment(line) => continue,
            Some(record) => record,
            None if line.starts_with(b"#") => continue,
            None if records == 0 && !line.contains(&b';') => {
                notes.extend(notes.is_empty().then(|| format!("skipped {} as a title", quoted(line))));
                continue;
            }
            None => {
                let end = &line[line.len().saturating_sub(40)..];
                return Err(Error::malformed(format!("the line ends in {}, not in a space and a count", quoted(end))));
            }
        };
        let (whole, fraction) = number.split_at(number.iter().position(|&byte| byte == b'.').unwrap_or(number.len()));
        let half = i64::from(fraction.get(1).is_some_and(|&digit| digit >= b'5'));
        let count = Scanner::new(whole).signed_number("a count")?;
        let count = count.saturating_add(if whole.starts_with(b"-") { -half } else { half });
        rounded += u64::from(fraction.iter().any(|digit| (b'1'..=b'9').contains(digit)));
        names.clone_into(&mut stack);

        if let Some(first) = &mut first {
            first.see(&stack, lines.number());
        } else if records == 0 && stack.contains(&b' ') && !stack.contains(&b';') {
            let (words, (gaps, others_have_callers, is_root)) = (stack.clone(), Default::default());
            first = Some(TitleOrStack { words, count, last_line: lines.number(), gaps, others_have_callers, is_root });
            continue;
        }
        with_two_numbers += u64::from(split(&stack).is_some_and(|(before, _)| !before.is_empty()));
        records += 1;
        add(&mut stacks, &stack, count)?;
    }
    let counts_too = |first: &&TitleOrStack| split(&first.words).is_some();
    if with_two_numbers == records && records + u64::from(first.as_ref().filter(counts_too).is_some()) > 1 {
        lines.blame(None);
        let message = "every line ends in two counts, as from difffolded; give the two profiles to diff";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    notes.extend(first.map(|first| first.settle(&mut stacks)).transpose()?.flatten());
    notes.extend((rounded > 0).then(|| format!("rounded {rounded} counts that had a fraction")));
    Ok(stacks.finish(records::header(&[("samples", "count")]), notes))
}
