//! Places the frames of a flame graph, and gives each its tooltip and colour.

use super::colors::{CHANGE_LEGEND, FrameKind, GREY, change_color};
use super::labels::{MAX_LABEL_CHARS, cut, labels};
use super::options::FlameGraphOptions;
use super::runtime::join_frames;
use super::svg::{Bar, Picture};
use super::tree::{Content, FrameWeight, Node, drawn_nodes};
use crate::profile::sample_type::MILLIONTHS;
use crate::report::amount::{format_amount, plain_number, scale_from};
use crate::report::code::{CodeKind, LabelKeys, ReportedFrame};
use crate::report::{Grouping, Report};
use crate::{Frame, Profile, Result};
use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::Write;

const MAX_TOOLTIP_CHARS: usize = 4000;
const MAX_UNIT_CHARS: usize = 100;
const PROCESS_KEY: &str = "process";

/// Draws a profile as an SVG flame graph, with zoom and search. `out` needs no buffer.
///
/// If the samples are of processes with different names, each name is a root. That is not so in a diff, or where
/// [`Profile::labels_to_frames`] has made other roots.
///
/// ```
/// use pprof_deck::report::{FlameGraphOptions, write_flame_graph};
/// use pprof_deck::{Frame, ProfileBuilder, Sample, Segment};
///
/// let mut builder = ProfileBuilder::new([("calls", "count")])?;
/// builder.add(Sample::from_segments(&[Segment::named(&[Frame::new("parse"), Frame::new("main")])], &[3]))?;
/// let mut svg = Vec::new();
/// write_flame_graph(&builder.take().resolve(&()), &mut svg, &FlameGraphOptions::new())?;
/// assert!(String::from_utf8_lossy(&svg).contains("<title>parse (3 calls, 100.00%)</title>"));
/// # Ok::<(), pprof_deck::Error>(())
/// ```
///
/// # Errors
///
/// If `out` fails, or as for [`Report::new`].
pub fn write_flame_graph(profile: &Profile, mut out: impl Write, options: &FlameGraphOptions) -> Result<()> {
    let _own = crate::util::own_work::OwnWork::begin();
    let is_difference = options.is_difference || profile.has_negative_values();
    // Two builds have the same function in different files and lines, or inlined in only one.
    let grouping = if is_difference { Grouping::Name } else { Grouping::Function };
    let report_options = options.report.clone().with_grouping(grouping).with_inline_marks(!is_difference);
    let root_label = (!is_difference && needs_process_roots(profile)).then_some(PROCESS_KEY);
    let report = &Report::unsorted(profile, &report_options, root_label)?;

    let nodes = drawn_nodes(report);
    let nodes = if options.all_frames { nodes } else { join_frames(nodes, &report.entries) };
    let graph = FlameGraph { report, nodes, options, is_difference };
    out.write_all(graph.to_svg()?.as_bytes())?;
    Ok(out.flush()?)
}

fn needs_process_roots(profile: &Profile) -> bool {
    let mut processes = profile.samples().filter_map(|sample| sample.label(PROCESS_KEY));
    if processes.next().is_none_or(|first| processes.all(|other| other == first)) {
        return false;
    }
    let label_keys = LabelKeys::of(profile);
    let roots = profile.samples().filter_map(|sample| sample.locations().next_back());
    !roots.flat_map(ReportedFrame::all_of).any(|frame| label_keys.made(&frame))
}

struct FlameGraph<'a> {
    report: &'a Report,
    nodes: Vec<Node>,
    options: &'a FlameGraphOptions,
    is_difference: bool,
}

impl<'a> FlameGraph<'a> {
    fn to_svg(&self) -> Result<String> {
        if self.nodes[0].weight.width() == 0 {
            let text = r#"<text x="10" y="25" font-family="monospace">No sample has a value other than 0.</text>"#;
            return Ok(format!("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"400\" height=\"40\">{text}</svg>\n"));
        }
        let kinds = self.kinds();
        let mut legend = match self.is_difference {
            true => CHANGE_LEGEND.to_vec(),
            false => BTreeSet::from_iter(&kinds[1..]).into_iter().map(|kind| kind.legend()).collect(),
        };
        legend.extend(self.report.notes());
        // A browser would shrink plain spaces to one.
        let legend = legend.join("\u{a0}\u{a0}\u{a0}");
        let rows = self.nodes.iter().map(|node| node.row + 1).max().unwrap_or(1);
        let mut picture = Picture::new(&self.heading(), &legend, rows, self.nodes[0].weight.width())?;
        picture.reserve(self.nodes.len());
        self.add_frames(&kinds, &mut picture);
        Ok(picture.finish())
    }

    fn frame(&self, at: usize) -> Frame<'a> {
        self.nodes[at].content.frame(&self.report.entries)
    }

    /// The kind of each node.
    fn kinds(&self) -> Vec<FrameKind> {
        let entries = &self.report.entries;
        let mut kinds = Vec::with_capacity(self.nodes.len());
        // A function may have the name of a process, so a frame stands for a label only if all its callers do.
        let mut is_label = vec![true; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            let Content::Call(call) = node.content else {
                kinds.push(FrameKind::Other);
                continue;
            };
            let (entry, name) = (&entries.list[call.entry()], entries.frame(call).name());
            is_label[at] = is_label[node.parent] && entries.label_values.contains(&entry.name);
            kinds.push(match entry.kind {
                _ if is_label[at] => FrameKind::Other,
                _ if !node.joined.is_empty() => FrameKind::Joined,
                CodeKind::Kernel => FrameKind::Kernel,
                CodeKind::Jit => FrameKind::Jit,
                CodeKind::User if call.is_inlined() => FrameKind::Inlined,
                CodeKind::User if name.starts_with('[') && name.ends_with(']') => FrameKind::Other,
                CodeKind::User => FrameKind::Called,
            });
        }
        kinds
    }

    /// Siblings are in the order of their labels, and end at their parent's right edge.
    fn add_frames(&self, kinds: &[FrameKind], picture: &mut Picture) {
        let mut children = vec![Vec::new(); self.nodes.len()];
        self.nodes.iter().enumerate().skip(1).for_each(|(at, node)| children[node.parent].push(at));
        let labels = labels(&self.nodes, &children, kinds, &self.report.entries, self.options.full_names);
        let mut tooltip = String::new();
        let mut add = |at: usize, start: u128, has_namesakes: bool| {
            let node = &self.nodes[at];
            let color = match node.content {
                _ if self.is_difference => change_color(node.weight),
                Content::Root => GREY,
                _ => kinds[at].color(self.frame(at).name()),
            };
            self.write_tooltip(at, has_namesakes, &mut tooltip);
            let width = node.weight.width();
            picture.add(&Bar { row: node.row, start, width, label: &labels[at], tooltip: &tooltip, color });
        };

        add(0, 0, false);
        let mut ends = vec![self.nodes[0].weight.width(); self.nodes.len()];
        for (parent, siblings) in children.iter_mut().enumerate() {
            let order = |at: usize| {
                let frame = self.frame(at);
                (&labels[at], frame.name(), frame.file(), frame.line(), frame.is_inlined())
            };
            siblings.sort_by_key(|&at| order(at));
            let mut end = ends[parent];
            for same_name in siblings.chunk_by(|&a, &b| self.frame(a).name() == self.frame(b).name()).rev() {
                let place = |at: usize| (self.frame(at).file(), self.frame(at).line());
                let has_namesakes = same_name[1..].iter().any(|&at| place(at) != place(same_name[0]));
                for &at in same_name.iter().rev() {
                    ends[at] = end;
                    end -= self.nodes[at].weight.width();
                    add(at, end, has_namesakes);
                }
            }
        }
    }

    /// `init (net.c) [inlined] (1.25s, 12.50%)`, and such a line for each call that has joined the frame.
    fn write_tooltip(&self, at: usize, has_namesakes: bool, text: &mut String) {
        let (node, frame) = (&self.nodes[at], self.frame(at));
        text.clear();
        text.push_str(&cut(frame.name(), MAX_TOOLTIP_CHARS));
        match frame.line() {
            _ if !has_namesakes => {}
            0 => _ = write!(text, " ({})", cut(frame.file(), MAX_LABEL_CHARS)),
            line => _ = write!(text, " ({}:{line})", cut(frame.file(), MAX_LABEL_CHARS)),
        }
        if node.content == Content::Root {
            _ = write!(text, " ({}, 100%)", self.amount(node.weight));
            return;
        }
        self.write_share(frame, node.weight, text);
        for &(call, weight) in &node.joined {
            let frame = self.report.entries.frame(call);
            text.push('\n');
            text.push_str(&cut(frame.name(), MAX_TOOLTIP_CHARS));
            self.write_share(frame, weight, text);
        }
    }

    fn write_share(&self, frame: Frame<'_>, weight: FrameWeight, text: &mut String) {
        let mark = if frame.is_inlined() { " [inlined]" } else { "" };
        let percent = 100.0 * weight.width() as f64 / self.nodes[0].weight.width() as f64;
        _ = write!(text, "{mark} ({}, {percent:.2}%)", self.amount(weight));
    }

    /// `1.25s`, or in a diff `+250.00ms net, of 1.25s more and 1.00s less`.
    fn amount(&self, weight: FrameWeight) -> String {
        let amount = |value: i128| amount_with_unit(value, self.report.sample_type());
        let net = format!("{}{}", if self.is_difference && weight.net() > 0 { "+" } else { "" }, amount(weight.net()));
        if weight.more == 0 || weight.less == 0 {
            return net;
        }
        format!("{net} net, of {} more and {} less", amount(weight.more as i128), amount(weight.less as i128))
    }

    /// `perf.data: cpu 1.25s`, or `perf.data: 125 samples`.
    fn heading(&self) -> String {
        let (name, amount) = (cut(self.report.sample_type().0, MAX_LABEL_CHARS), self.amount(self.nodes[0].weight));
        let total = if amount.contains(&format!(" {name}")) { amount } else { format!("{name} {amount}") };
        if self.options.title.is_empty() { total } else { format!("{}: {total}", self.options.title) }
    }
}

/// `1.25s`, or a plain number with what it counts: `12,500 samples`.
fn amount_with_unit(value: i128, (name, unit): (&str, &str)) -> String {
    if scale_from(unit).is_some() {
        return format_amount(value, unit);
    }
    let number = plain_number(value.abs(), unit);
    let (digits, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
    let mut text = String::from(if value < 0 { "-" } else { "" });
    for (at, digit) in digits.char_indices() {
        text.extend((at > 0 && (digits.len() - at).is_multiple_of(3)).then_some(','));
        text.push(digit);
    }
    text.push_str(fraction);
    text.push(' ');
    text.extend(if matches!(unit, "count" | "" | MILLIONTHS) { name } else { unit }.chars().take(MAX_UNIT_CHARS));
    text
}
