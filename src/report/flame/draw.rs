//! Gives each frame of a flame graph its label, tooltip and colour.

use super::colors::{CHANGE_LEGEND, FrameKind, GREY, change_color};
use super::options::FlameGraphOptions;
use super::svg::{self, Bar};
use super::tree::{Content, Node, Weight, drawn_nodes};
use crate::report::amount::{format_amount, scale_from};
use crate::report::code::{CodeKind, LabelKeys, ReportedFrame};
use crate::report::{Grouping, Report, ShortNames};
use crate::{Frame, Profile, Result};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::io::Write;

const MAX_LABEL_CHARS: usize = 500;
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
    let report = &Report::with_root_label(profile, &report_options, root_label)?;

    let graph = FlameGraph { report, nodes: drawn_nodes(report), options, is_difference };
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
        Ok(svg::draw(&self.bars(&kinds), &self.heading(), &legend.join("\u{a0}\u{a0}\u{a0}"))?)
    }

    fn frame(&self, node: &Node) -> Frame<'a> {
        match node.content {
            Content::Root => Frame::new("all"),
            Content::Call(call) => self.report.entries.frame(call),
            Content::LeftOut => Frame::new("[frames left out]"),
            Content::TooNarrow => Frame::new("[too narrow to draw]"),
        }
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
                CodeKind::Kernel => FrameKind::Kernel,
                CodeKind::Jit => FrameKind::Jit,
                CodeKind::User if call.is_inlined() => FrameKind::Inlined,
                CodeKind::User if name.starts_with('[') && name.ends_with(']') => FrameKind::Other,
                CodeKind::User => FrameKind::Called,
            });
        }
        kinds
    }

    fn bars(&self, kinds: &[FrameKind]) -> Vec<Bar<'a>> {
        // A frame's place tells it from all but its siblings, so its short name needs to differ only from theirs.
        let mut callees = vec![Vec::new(); self.nodes.len()];
        // How many siblings have each name.
        let mut namesakes = HashMap::<_, usize>::default();
        for (node, &kind) in self.nodes.iter().zip(kinds) {
            let frame = self.frame(node);
            if kind != FrameKind::Other && !self.options.full_names {
                callees[node.parent].push(frame.name());
            }
            *namesakes.entry((node.parent, frame.name(), frame.is_inlined())).or_default() += 1;
        }
        let short_names: Vec<_> = callees.into_iter().map(ShortNames::new).collect();

        let bars = self.nodes.iter().zip(kinds).map(|(node, kind)| {
            let frame = self.frame(node);
            let color = match node.content {
                _ if self.is_difference => change_color(node.weight),
                Content::Root => GREY,
                _ => kind.color(frame.name()),
            };
            Bar {
                parent: node.parent,
                width: node.weight.width(),
                frame,
                label: cut(short_names[node.parent].get(frame.name()), MAX_LABEL_CHARS),
                tooltip: self.tooltip(node, namesakes[&(node.parent, frame.name(), frame.is_inlined())] > 1),
                color,
            }
        });
        bars.collect()
    }

    /// `init (net.c) [inlined] (1.25s, 12.50%)`
    fn tooltip(&self, node: &Node, has_namesakes: bool) -> String {
        let frame = self.frame(node);
        let place = match frame.line() {
            _ if !has_namesakes => String::new(),
            0 => format!(" ({})", cut(frame.file(), MAX_LABEL_CHARS)),
            line => format!(" ({}:{line})", cut(frame.file(), MAX_LABEL_CHARS)),
        };
        let mark = if frame.is_inlined() { " [inlined]" } else { "" };
        let percent = 100.0 * node.weight.width() as f64 / self.nodes[0].weight.width() as f64;
        let share = if node.content == Content::Root { "100%".into() } else { format!("{percent:.2}%") };
        format!("{}{place}{mark} ({}, {share})", cut(frame.name(), MAX_TOOLTIP_CHARS), self.amount(node.weight))
    }

    /// `1.25s`, or in a diff `+250.00ms net, of 1.25s more and 1.00s less`.
    fn amount(&self, weight: Weight) -> String {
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
    let digits = value.unsigned_abs().to_string();
    let mut text = String::from(if value < 0 { "-" } else { "" });
    for (at, digit) in digits.char_indices() {
        text.extend((at > 0 && (digits.len() - at).is_multiple_of(3)).then_some(','));
        text.push(digit);
    }
    text.push(' ');
    text.extend(if matches!(unit, "count" | "") { name } else { unit }.chars().take(MAX_UNIT_CHARS));
    text
}

fn cut(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
