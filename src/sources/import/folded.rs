//! Folded stacks, the input of flame graph tools: `main;parse;read 12`.

mod count;
mod frames;
mod py_spy;
mod titles;

use super::lines::Lines;
use super::records;
use super::scanner::quoted;
use crate::profile::sample_type::MILLIONTHS;
use crate::{Error, ErrorKind, Profile, Result};
use count::{FoldedCount, split_count, whole_values};
use frames::FoldedStacks;
use titles::{Margins, StackLine};

/// A name may start with `#`, as Ruby's do.
pub(crate) fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ' | b'\t' | b'#', ..])
}

fn has_callers(stack: &[u8]) -> bool {
    memchr::memchr(b';', stack).is_some()
}

/// Whether a text that starts with these lines is folded stacks. Unless they are all of it, the last may be cut.
pub(crate) fn fits(lines: &[&[u8]], is_all: bool) -> bool {
    let whole = match lines {
        [first, ..] if py_spy::starts_with_process(first) => return true,
        // One deep stack can fill all that we have seen.
        [only] if !is_all => return has_callers(only) && !only.starts_with(b"{") && !only.starts_with(b"<!"),
        [whole @ .., _] if !is_all => whole,
        whole => whole,
    };
    let stacks = || whole.iter().filter_map(|line| split_count(line)).map(|(stack, _)| stack);
    let has_name = |stack: &[u8]| stack.iter().any(u8::is_ascii_alphabetic);
    match whole.iter().position(|line| split_count(line).is_some()) {
        Some(title) if stacks().any(has_callers) => 2 * stacks().count() >= whole.len() - title,
        _ => stacks().count() == whole.len() && stacks().any(has_name),
    }
}

pub(crate) fn read(lines: &mut Lines<'_>) -> Result<Profile> {
    let mut reader = FoldedReader::default();
    while let Some((number, line)) = lines.next_numbered()? {
        if py_spy::is_broken(line) {
            let line = py_spy::join(line.to_vec(), lines)?;
            reader.line(&line, number)?;
        } else {
            reader.line(line, number)?;
        }
        if let Some((number, error)) = reader.margins.take_misplaced_text(lines.ended()) {
            lines.blame(Some(number));
            return Err(if number == lines.number() { lines.explain(error) } else { error });
        }
    }
    reader.finish().inspect_err(|_| lines.blame(None))
}

#[derive(Default)]
struct FoldedReader {
    stacks: FoldedStacks,
    /// The sum of each of `stacks`.
    sums: Vec<FoldedCount>,
    margins: Margins,
    /// How many lines end in a count, and how many of those have another number before it.
    counted_lines: u64,
    lines_with_two_counts: u64,
}

impl FoldedReader {
    fn line(&mut self, line: &[u8], number: u64) -> Result<()> {
        let (text, count) = match split_count(line) {
            _ if is_comment(line) => return Ok(()),
            Some((text, count)) => (text, FoldedCount::parse(count)?),
            None if line.starts_with(b"#") => return Ok(()),
            None if has_callers(line) => return Err(no_count(line)),
            None => {
                self.margins.see_text(line, number, no_count(line));
                return Ok(());
            }
        };
        let stack = self.stacks.add(text)?;
        self.sums.resize(self.stacks.len(), FoldedCount::default());
        self.sums[stack as usize] += count;
        self.counted_lines += 1;
        self.lines_with_two_counts += u64::from(ends_in_count(text));
        if has_callers(text) {
            self.margins.see_callers(number);
        } else {
            self.margins.see_single_name(StackLine { text: text.into(), number, stack, count });
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Profile> {
        let total = self.sums.iter().map(|sum| sum.to_f64()).sum();
        let (titles, mut notes) = self.margins.settle(&self.stacks, self.counted_lines, total);
        for title in titles {
            self.sums[title.stack as usize] -= title.count;
            self.counted_lines -= 1;
            self.lines_with_two_counts -= u64::from(ends_in_count(&title.text));
        }
        if self.counted_lines > 1 && self.lines_with_two_counts == self.counted_lines {
            let message = "every line ends in two counts, as from difffolded; give the two profiles to diff";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let (values, in_millionths) = whole_values(&self.sums, &mut notes);
        let header = records::header(&[("samples", if in_millionths { MILLIONTHS } else { "count" })]);
        Ok(self.stacks.into_profile(header, values, notes))
    }
}

fn ends_in_count(stack: &[u8]) -> bool {
    split_count(stack).is_some_and(|(before, _)| !before.is_empty())
}

fn no_count(line: &[u8]) -> Error {
    let end = &line[line.len().saturating_sub(40)..];
    Error::malformed(format!("the line ends in {}, not in a space and a count", quoted(end)))
}
