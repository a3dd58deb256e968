//! What `google-pprof --raw` and `jeprof --raw` write: a name for each address, and then the profile itself.

use super::bind::{self, RawStacks};
use super::lines::Lines;
use super::scanner::{Scanner, after_0x, hex, quoted};
use super::{cpu, text};
use crate::sources::shared::options::ImportOptions;
use crate::util::intern::Strings;
use crate::{Error, Frame, FrameSink, Mapping, Profile, Result, Symbolizer, escape_bytes};
use foldhash::HashMap;
use std::io::Read;

/// Enough of a binary CPU profile to tell its word size and period.
const CPU_HEADER_BYTES: u64 = 40;

#[derive(Default)]
struct ListedNames {
    names: Strings,
    by_address: HashMap<u64, u32>,
}

pub(crate) fn is_title(line: &[u8]) -> bool {
    let mut line = Scanner::new(line);
    line.eat("--- symbol") && line.rest().is_empty()
}

pub(crate) fn read(lines: &mut Lines<'_>, options: &ImportOptions) -> Result<Profile> {
    while lines.next()?.is_some_and(|line| !is_title(line)) {}
    let (list, comments) = ListedNames::read(lines)?;
    let mut stacks = read_stacks(lines, options)?;
    stacks.header.comments.extend(comments);
    // The names hold whether or not there is a map. A mapping without a path is never named from a file.
    let everything = Mapping::new(1..u64::MAX, 0, "");
    if stacks.map.entries.is_empty() {
        stacks.map.entries.push(everything.into());
    } else {
        stacks.space.map_in_place(everything);
    }
    // Where no map says how a binary was loaded, it could only give wrong names.
    let mut options = options.clone().with_logical_stacks(false);
    options.binary = None;
    Ok(bind::raw_stacks(stacks, &options)?.resolve(&list))
}

/// What follows `--- profile`, `--- heap` or the like. google-pprof calls every kind a profile.
fn read_stacks(lines: &mut Lines<'_>, options: &ImportOptions) -> Result<RawStacks> {
    if !lines.next_uncommented()?.starts_with(b"---") {
        return Err(Error::malformed("no \"--- profile\" or \"--- heap\" follows the symbols"));
    }
    let (first_line, mut head) = (lines.number(), Vec::new());
    lines.by_ref().take(CPU_HEADER_BYTES).read_to_end(&mut head)?;
    // The line feed of a CRLF.
    let head = head.strip_prefix(b"\n").unwrap_or(&head);
    let (mut input, mut bad_line) = (head.chain(&mut *lines), None);
    let stacks = match cpu::Word::of(head) {
        Some(word) => cpu::read(&mut input, word, word.writer(head)),
        None => Lines::new(&mut input).parse(&mut bad_line, |lines| text::read(lines, options.threads)),
    };
    lines.blame(bad_line.map(|line| first_line + line));
    stacks
}

impl ListedNames {
    /// Reads up to the `---` that ends it. Also gives its `name=value` lines.
    fn read(lines: &mut Lines<'_>) -> Result<(Self, Vec<String>)> {
        let (mut list, mut variables) = (Self::default(), Vec::new());
        loop {
            let line = lines.next()?.ok_or_else(|| Error::malformed("no profile follows the symbols"))?;
            let mut rest = Scanner::new(line);
            match after_0x(rest.word()).and_then(hex) {
                Some(address) => _ = list.by_address.insert(address, list.names.intern(&escape_bytes(rest.rest()))),
                None if line.starts_with(b"---") => return Ok((list, variables)),
                None if line.starts_with(b"binary=") => variables = vec![escape_bytes(line).into()],
                None if line.starts_with(b"#") || line.contains(&b'=') => {}
                None => return Err(Error::malformed(format!("{} is not \"0xADDRESS NAME\"", quoted(line)))),
            }
        }
    }
}

impl Symbolizer for ListedNames {
    fn symbolize(&self, _: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        for (index, address) in addresses.iter().enumerate() {
            // The tools list a caller's address less 1, as we ask for it. They list a heap stack's leaf as it is, and
            // write a local profile with the 1 taken off already.
            let listed = [*address, address + 1].iter().find_map(|address| self.by_address.get(address));
            let chain = listed.map(|&names| inline_chain(&self.names[names])).unwrap_or_default();
            for (depth, name) in chain.iter().enumerate().rev() {
                sink.push(index, &Frame::new(name).with_inlined(depth > 0));
            }
        }
        Ok(())
    }
}

/// The names in `outer<0000000000401100>--inlined`, outermost first; none for `??` or a bare address.
fn inline_chain(text: &str) -> Vec<&str> {
    let (mut names, mut start) = (Vec::new(), 0);
    let joints = text.match_indices("--").map(|(at, _)| at).filter(|&at| !text[..at].ends_with("operator"));
    for end in joints.chain([text.len()]) {
        let name = &text[start..end];
        let is_address = |digits: &str| matches!(digits.len(), 8 | 16) && hex(digits.as_bytes()).is_some();
        let tagged = name.strip_suffix('>').and_then(|name| name.rsplit_once('<'));
        names.push(tagged.filter(|(_, digits)| is_address(digits)).map_or(name, |(name, _)| name));
        start = end + 2;
    }
    names.retain(|name| !matches!(*name, "" | "??") && hex(name.as_bytes()).is_none_or(|_| name.len() < 8));
    names
}
