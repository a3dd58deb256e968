//! Writes stacks as a tree in which shared frames appear once.

use super::thread::{Thread, thread_count};
use crate::profile::SampleView;
use crate::util::intern::Interner;
use crate::util::text::{Printable, file_name};
use std::fmt::{self, Write};

/// Deeper branches are not indented further, which keeps the text linear in the size of the stacks.
const MAX_INDENT: usize = 128;

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
enum TreeLine<'a> {
    Named { name: &'a str, file: &'a str, line: i64 },
    Address { address: u64, path: &'a str, offset: u64 },
}

impl fmt::Display for TreeLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |path| Printable(file_name(path));
        match *self {
            Self::Named { name, file: "", .. } => write!(f, "{}", Printable(name)),
            Self::Named { name, file, line: 0 } => write!(f, "{} ({})", Printable(name), short(file)),
            Self::Named { name, file, line } => write!(f, "{} ({}:{line})", Printable(name), short(file)),
            Self::Address { address, path: "", .. } => write!(f, "{address:#x}"),
            Self::Address { path, offset, .. } => write!(f, "{}+{offset:#x}", short(path)),
        }
    }
}

/// The numbers of a stack's lines, outermost first.
fn number_lines<'a>(sample: SampleView<'a>, lines: &mut Interner<TreeLine<'a>>) -> Vec<u32> {
    let mut stack = Vec::new();
    for location in sample.locations().rev() {
        let frames = location.frames().rev();
        if frames.len() == 0 {
            let address = location.address();
            let (path, offset) = location.mapping().map_or(("", 0), |mapping| {
                (mapping.path(), address.wrapping_sub(mapping.range().start).wrapping_add(mapping.file_offset()))
            });
            stack.push(lines.intern(TreeLine::Address { address, path, offset }));
        }
        let named = frames.map(|frame| TreeLine::Named { name: frame.name(), file: frame.file(), line: frame.line() });
        stack.extend(named.map(|line| lines.intern(line)));
    }
    stack
}

pub(super) fn write<'a>(threads: impl Iterator<Item = (&'a Thread, SampleView<'a>)>) -> String {
    let mut lines = Interner::default();
    let mut stacks: Vec<_> = threads.map(|(thread, sample)| (number_lines(sample, &mut lines), thread)).collect();
    stacks.sort_unstable_by(|a, b| (&a.0, a.1.id).cmp(&(&b.0, b.1.id)));

    let mut text = String::new();
    // Groups of stacks that agree up to a depth, and their indent. The last is written next.
    let mut groups = Vec::new();
    let mut rest = (&stacks[..], 0, 0);
    loop {
        let (branches, depth, indent) = rest;
        let start = groups.len();
        groups.extend(branches.chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)).map(|group| (group, depth, indent)));
        groups[start..].sort_by_key(|(group, ..)| {
            (group.len(), std::cmp::Reverse(group[0].0.get(depth).map(|&line| &lines[line as usize])))
        });
        let Some((group, depth, indent)) = groups.pop() else { return text };

        _ = writeln!(text, "{:indent$}{}", "", thread_count(group.len()));
        let indent = (indent + 2).min(MAX_INDENT);
        // The group is sorted, so what its first and last share, all do.
        let (first, last) = (&group[0].0[depth..], &group[group.len() - 1].0[depth..]);
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        for run in first[..shared].chunk_by(u32::eq) {
            let times = if run.len() > 1 { format!(" [{} times]", run.len()) } else { String::new() };
            _ = writeln!(text, "{:indent$}{}{times}", "", lines[run[0] as usize]);
        }
        let (ended, deeper) = group.split_at(group.partition_point(|(stack, _)| stack.len() == depth + shared));
        ended.iter().for_each(|(_, thread)| _ = writeln!(text, "{:indent$}= {}", "", thread.describe()));
        rest = (deeper, depth + shared, indent);
    }
}
