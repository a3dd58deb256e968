//! Gives each frame of a flame graph its label, tooltip and colour.

use super::colors::{CHANGE_LEGEND, FrameKind, GREY, change_color};
use super::svg::{self, Bar};
use super::tree::{Node, drawn_nodes};
use crate::quantity::amount_with_name;
use crate::view::ShownNames;
use foldhash::{HashMap, HashSet};
use pprof_deck::report::Report;
use pprof_deck::{Frame, Profile};
use std::collections::BTreeSet;
use std::io::{self, Write};

const MAX_LABEL_CHARS: usize = 500;
const MAX_TOOLTIP_CHARS: usize = 4000;

pub struct FlameGraph<'a> {
    pub report: &'a Report,
    /// What the title calls the input.
    pub source: &'a str,
    pub is_difference: bool,
    pub full_names: bool,
    /// The names of the frames at the root that stand for labels, and not for functions.
    pub label_values: &'a HashSet<String>,
}

/// Puts each sample under its process's name if there are several, unless `root_labels` have made other roots. Two
/// programs that are compared stay together. Returns the names of all the frames that stand for labels.
pub fn add_label_roots(profile: &mut Profile, root_labels: &[String], is_difference: bool) -> HashSet<String> {
    let mut keys: Vec<_> = root_labels.iter().map(String::as_str).collect();
    let processes: HashSet<_> = profile.samples().filter_map(|sample| sample.label("process")).collect();
    if keys.is_empty() && !is_difference && processes.len() > 1 {
        keys.push("process");
        profile.labels_to_frames(&keys);
    }
    // Such a frame has its label's key for a file.
    let roots = profile.samples().flat_map(|sample| sample.frames().rev().take(keys.len()));
    roots.filter(|frame| keys.contains(&frame.file())).map(|frame| frame.name().into()).collect()
}

impl FlameGraph<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut nodes = drawn_nodes(self.report);
        if nodes.is_empty() {
            let text = r#"<text x="10" y="25" font-family="monospace">No sample has a value other than 0.</text>"#;
            return writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="40">{text}</svg>"#);
        }
        // Any other frame can keep the width of callees that are not drawn, but inferno's root cannot.
        let roots = || nodes.iter().skip(1).filter(|node| node.parent == 0);
        let more = nodes[0].more - roots().map(|node| node.more).sum::<u128>();
        let less = nodes[0].less - roots().map(|node| node.less).sum::<u128>();
        if more + less > 0 {
            nodes.push(Node { frame: Frame::new("[too narrow to draw]"), parent: 0, more, less });
        }

        let kinds = self.kinds(&nodes);
        let legend = BTreeSet::from_iter(&kinds[1..]).into_iter().map(|kind| kind.legend()).collect::<Vec<_>>();
        let legend = if self.is_difference { CHANGE_LEGEND.into() } else { legend.join("   ") };
        // A browser would shrink plain spaces to one.
        let legend = legend.replace("   ", "\u{a0}\u{a0}\u{a0}");
        out.write_all(svg::draw(&self.bars(&nodes, &kinds), &self.title(&nodes[0]), &legend)?.as_bytes())?;
        out.flush()
    }

    fn kinds(&self, nodes: &[Node<'_>]) -> Vec<FrameKind> {
        let functions = self.report.functions();
        let functions: HashMap<_, _> = functions.iter().map(|f| ((f.name(), f.file(), f.line()), f)).collect();
        let mut above_functions = vec![true; nodes.len()];
        let kinds = nodes.iter().enumerate().map(|(at, Node { frame, parent, .. })| {
            above_functions[at] = at == 0 || above_functions[*parent] && self.label_values.contains(frame.name());
            match functions.get(&(frame.name(), frame.file(), frame.line())) {
                _ if above_functions[at] => FrameKind::Other,
                Some(function) if function.is_kernel() => FrameKind::Kernel,
                Some(function) if function.is_jit() => FrameKind::Jit,
                _ if frame.is_inlined() => FrameKind::Inlined,
                _ if frame.name().starts_with('[') && frame.name().ends_with(']') => FrameKind::Other,
                _ => FrameKind::Called,
            }
        });
        kinds.collect()
    }

    fn bars(&self, nodes: &[Node<'_>], kinds: &[FrameKind]) -> Vec<Bar> {
        // A frame's place tells it from all but its siblings, so its name needs to do no more.
        let mut callees = vec![Vec::new(); nodes.len()];
        let functions = nodes.iter().zip(kinds).filter(|(_, kind)| **kind != FrameKind::Other);
        functions.for_each(|(node, _)| callees[node.parent].push(node.frame.name()));
        let names: Vec<_> = callees.into_iter().map(|names| ShownNames::new(names, self.full_names)).collect();
        let mut siblings = HashMap::<_, usize>::default();
        let sibling_key = |node: &Node<'_>| (node.parent, node.frame.name().as_ptr(), node.frame.is_inlined());
        nodes.iter().for_each(|node| *siblings.entry(sibling_key(node)).or_default() += 1);

        let bars = nodes.iter().zip(kinds).enumerate().map(|(at, (node, kind))| {
            let (name, mark) = (node.frame.name(), if node.frame.is_inlined() { " [inlined]" } else { "" });
            let home = match (siblings[&sibling_key(node)], node.frame.file(), node.frame.line()) {
                (1, ..) => String::new(),
                (_, file, 0) => format!(" ({})", cut(file, MAX_LABEL_CHARS)),
                (_, file, line) => format!(" ({}:{line})", cut(file, MAX_LABEL_CHARS)),
            };
            let percent = 100.0 * node.width() as f64 / nodes[0].width() as f64;
            let share = if at == 0 { "100%".into() } else { format!("{percent:.2}%") };
            let color = match at {
                _ if self.is_difference => change_color(node),
                0 => GREY,
                _ => kind.color(name),
            };
            let tooltip = format!("{}{home}{mark} ({}, {share})", cut(name, MAX_TOOLTIP_CHARS), self.amount(node));
            Bar {
                parent: node.parent,
                width: node.width(),
                label: cut(names[node.parent].of(name), MAX_LABEL_CHARS),
                tooltip,
                color,
            }
        });
        bars.collect()
    }

    /// `1.25s`, or in a diff `+250.00ms net, of 1.25s more and 1.00s less`.
    fn amount(&self, node: &Node<'_>) -> String {
        let amount = |value: i128| amount_with_name(value, self.report.sample_type());
        let net = format!("{}{}", if self.is_difference && node.net() > 0 { "+" } else { "" }, amount(node.net()));
        match node.more > 0 && node.less > 0 {
            true => format!("{net} net, of {} more and {} less", amount(node.more as i128), amount(node.less as i128)),
            false => net,
        }
    }

    /// `perf.data: cpu 1.25s`, or `perf.data: 125 samples`.
    fn title(&self, root: &Node<'_>) -> String {
        let (name, amount) = (cut(self.report.sample_type().0, MAX_LABEL_CHARS), self.amount(root));
        match amount.contains(&format!(" {name}")) {
            true => format!("{}: {amount}", self.source),
            false => format!("{}: {name} {amount}", self.source),
        }
    }
}

fn cut(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
