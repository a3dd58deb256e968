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
pub(super) fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ' | b'\t' | b'#', ..])
}

/// The stack, and the number that ends the line: whole, or with a fraction after a point.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (stack, number) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1));
    let mut parts = number.strip_prefix(b"-").unwrap_or(number).splitn(2, |&byte| byte == b'.');
    parts.all(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit)).then(|| (stack.trim_ascii_end(), number))
}

/// Whether a text that starts with these lines is folded stacks. Unless they are all of it, the last may be cut.
pub(super) fn fits(lines: &[&[u8]], is_all: bool) -> bool {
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

pub(super) fn read(lines: &mut Lines<'_>) -> Result<Profile> {
    let (mut stacks, mut notes) = (NamedStacks::new(), Vec::new());
    let (mut records, mut with_two_numbers, mut rounded) = (0u64, 0u64, 0u64);
    while let Some(line) = lines.next()? {
        let (stack, number) = match split(line) {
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
        with_two_numbers += u64::from(split(stack).is_some_and(|(before, _)| !before.is_empty()));
        records += 1;

        for name in escape_bytes(stack).rsplit(';').filter(|name| !name.is_empty()) {
            let marked = MODULE_MARKS.iter().find_map(|&(mark, module)| Some((name.strip_suffix(mark)?, module)));
            let (name, module) = marked.unwrap_or((name, ""));
            let inlined = name.strip_suffix(INLINED_MARK);
            stacks.push(&Frame::new(inlined.unwrap_or(name)).with_inlined(inlined.is_some()), module)?;
        }
        stacks.close(0, count, (0, 0))?;
    }
    if with_two_numbers == records && records > 1 {
        lines.blame(None);
        let message = "every line ends in two counts, as from difffolded; give the two profiles to diff";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    notes.extend((rounded > 0).then(|| format!("rounded {rounded} counts that had a fraction")));
    Ok(stacks.finish(records::header(&[("samples", "count")]), notes))
}
