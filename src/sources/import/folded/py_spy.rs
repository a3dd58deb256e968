//! With `--subprocesses`, py-spy starts each stack with a frame for each process: `process 6:"python a.py"`. The
//! command line is not escaped, so that of `python -c` may hold semicolons and line breaks.

use super::count::split_count;
use crate::sources::import::lines::Lines;
use crate::{Error, Result};

/// Twice the most that Linux gives a command line by default.
const MAX_JOINED_BYTES: usize = 4 << 20;

/// Where the command line starts, if `text` starts with the frame of a process.
#[inline]
fn command_start(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"process ")?;
    let rest = &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    Some(text.len() - rest.strip_prefix(b":\"")?.len())
}

pub(super) fn starts_with_process(text: &[u8]) -> bool {
    command_start(text).is_some()
}

/// The first `";` that ends a frame, as the offset after its quote. In Python's `a = "b"; c`, a space follows.
fn closing_quote(text: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(text, b"\";").find(|&at| text.get(at + 2) != Some(&b' ')).map(|at| at + 1)
}

/// The length of the frame of a process, if `stack` starts with one.
#[inline]
pub(super) fn process_length(stack: &[u8]) -> Option<usize> {
    let start = command_start(stack)?;
    Some(closing_quote(&stack[start..]).map_or(stack.len(), |length| start + length))
}

/// Whether the line ends inside a command line.
#[inline]
pub(super) fn is_broken(line: &[u8]) -> bool {
    command_start(line).is_some_and(|start| ends_inside(&line[start..]))
}

/// `text` starts inside a command line.
fn ends_inside(mut text: &[u8]) -> bool {
    while let Some(length) = closing_quote(text) {
        text = &text[length + 1..];
        let Some(start) = command_start(text) else { return false };
        text = &text[start..];
    }
    !split_count(text).is_some_and(|(stack, _)| stack.ends_with(b"\""))
}

/// Appends the lines that continue a [broken](is_broken) one.
pub(super) fn join(mut joined: Vec<u8>, lines: &mut Lines<'_>) -> Result<Vec<u8>> {
    let first = lines.number();
    while let Some(line) = lines.next()?.filter(|line| !starts_with_process(line) && joined.len() < MAX_JOINED_BYTES) {
        joined.push(b'\n');
        joined.extend_from_slice(line);
        if !ends_inside(line) {
            return Ok(joined);
        }
    }
    lines.blame(Some(first));
    Err(lines.explain(Error::malformed("the command line of a process has no closing quote")))
}
