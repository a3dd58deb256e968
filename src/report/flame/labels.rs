//! The text that is written on each frame.

use super::colors::FrameKind;
use super::runtime::frameworks;
use super::tree::{Content, Node};
use crate::report::entries::ReportEntries;
use crate::report::{ShortNames, short_name};
use crate::util::text::file_name;
use std::borrow::Cow;
use std::rc::Rc;

/// A name is written once for each of its frames, so a huge one is cut, here and in tooltips.
pub const MAX_LABEL_CHARS: usize = 500;
/// A frame that draws more calls than this is named after their frameworks, and not after the first.
const FEW_CALLS: usize = 4;
/// What stands for a closure, an async block or a lambda, or for several inside each other.
const CLOSURE_MARK: &str = "{…}";

/// One for each node. `children` lists each node's children.
pub fn labels(
    nodes: &[Node],
    children: &[Vec<usize>],
    kinds: &[FrameKind],
    entries: &ReportEntries,
    full_names: bool,
) -> Vec<Rc<str>> {
    let name = |at: usize| nodes[at].content.frame(entries).name();
    let is_shortened = |at: usize| !full_names && kinds[at] != FrameKind::Other;
    // A function is in many frames, and is shortened once.
    let mut by_entry = vec![None; entries.list.len()];
    let labels = nodes.iter().enumerate().map(|(at, node)| match node.content {
        Content::Call(call) if is_shortened(at) => {
            by_entry[call.entry()].get_or_insert_with(|| label_of(&short_name(name(at)))).clone()
        }
        _ => cut(name(at), MAX_LABEL_CHARS).into(),
    });
    let mut labels: Vec<Rc<str>> = labels.collect();

    // A frame's place tells it from all but its siblings, so its label needs to differ only from theirs.
    for siblings in children.iter().filter(|siblings| siblings.len() > 1) {
        let mut siblings: Vec<_> =
            siblings.iter().filter(|&&at| is_shortened(at)).map(|&at| (labels[at].clone(), at)).collect();
        siblings.sort_unstable();
        for colliding in siblings.chunk_by(|a, b| a.0 == b.0).filter(|colliding| colliding.len() > 1) {
            let names = ShortNames::new(colliding.iter().map(|&(_, at)| name(at)));
            colliding.iter().for_each(|&(_, at)| labels[at] = label_of(names.get(name(at))));
        }
    }

    for (at, node) in nodes.iter().enumerate() {
        let Content::Call(first) = node.content else { continue };
        // A closure whose name does not say what function it is in goes by its place.
        let (file, line) = entries.source(first);
        if !file.is_empty() && labels[at].starts_with('{') && is_shortened(at) {
            let line = if line > 0 { format!(":{line}") } else { String::new() };
            labels[at] = format!("{}{line}{CLOSURE_MARK}", cut(file_name(file), MAX_LABEL_CHARS)).into();
        }
        if node.joined.is_empty() {
            continue;
        }
        let (joined, calls) = (node.joined.iter().map(|&(call, _)| call), node.joined.len() + 1);
        let frameworks =
            if calls > FEW_CALLS { frameworks([first].into_iter().chain(joined), entries) } else { Vec::new() };
        labels[at] = match frameworks.is_empty() {
            true => format!("{} +{}", labels[at], node.joined.len()).into(),
            false => format!("[{calls} frames of {}]", frameworks.join(", ")).into(),
        };
    }
    labels
}

/// A narrow frame shows only the end of its label, which would be `..:{{closure}}::{{closure}}` for much of Rust.
fn label_of(short_name: &str) -> Rc<str> {
    let (mut label, mut rest) = (String::new(), short_name);
    while let Some((before, after)) = rest.split_once("::{") {
        label += before;
        let closure =
            ["{closure}}", "closure#", "closure_env#", "async_fn#", "async_block#", "async_closure#", "lambda#"];
        let end = after.find('}').filter(|_| closure.iter().any(|start| after.starts_with(start)));
        match end.map(|end| after[end..].trim_start_matches('}')) {
            Some(after) => {
                label += if label.ends_with(CLOSURE_MARK) { "" } else { CLOSURE_MARK };
                rest = after.strip_prefix("::operator()").unwrap_or(after);
            }
            None => (label, rest) = (label + "::{", after),
        }
    }
    cut(&(label + rest), MAX_LABEL_CHARS).into()
}

/// At most `chars` characters of a text, and `…` if it has more.
pub fn cut(text: &str, chars: usize) -> Cow<'_, str> {
    let end = if text.len() > chars { text.char_indices().nth(chars) } else { None };
    end.map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}
