//! Draws a flame graph with inferno.

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use pprof_deck::report::Report;
use std::collections::HashMap;
use std::io::{self, Write};

/// Frames narrower than this share of the graph, about half a pixel, are not drawn.
const MIN_SHARE: f64 = 0.0004;
/// A deeper stack keeps this many frames at each end.
const ROOT_FRAMES: usize = 400;
const LEAF_FRAMES: usize = 100;
const MAX_NAME_CHARS: usize = 500;
/// inferno splits at `;`. Unicode defines this one to be the same character, so it can stand in and be turned back.
const SEMICOLON: &str = "\u{37e}";
/// Where the tree of the stacks that grew starts, and that of those that shrank.
const ROOTS: [usize; 2] = [0, 1];

struct Node<'a> {
    name: &'a str,
    inlined: bool,
    shrank: bool,
    parent: Option<usize>,
    width: u128,
}

/// Widths cannot be negative. So a diff is drawn as two trees side by side: what grew, and what shrank.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let nodes = tree(report);
    let total: u128 = ROOTS.iter().map(|&root| nodes[root].width).sum();
    if total == 0 {
        let text = r#"<text x="10" y="25" font-family="monospace">No sample has a value other than 0.</text>"#;
        return writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="40">{text}</svg>"#);
    }
    let is_diff = nodes[ROOTS[1]].width > 0;
    // inferno adds up in 64 bits.
    let divisor = (total >> 63) + 1;
    let mut palette = PaletteMap::default();
    let lines = lines(&nodes, (total as f64 * MIN_SHARE) as u128, divisor, is_diff, &mut palette);

    let (name, unit) = report.sample_type();
    let mut options = Options::default();
    options.title = xml_text(name);
    options.count_name = xml_text(if unit == "count" { name } else { unit });
    options.subtitle = Some(match is_diff {
        true => "Red grew, blue shrank; pale frames are inlined".into(),
        false => "Orange frames are real calls; teal frames are inlined".into(),
    });
    // With the root at the top, a tall graph opens at its widest part.
    options.direction = Direction::Inverted;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.bgcolors = Some(flamegraph::color::BackgroundColor::Flat(Color { r: 250, g: 250, b: 250 }));
    options.factor = divisor as f64;
    options.min_width = 0.0;
    palette.insert("", Color { r: 215, g: 215, b: 215 });
    options.palette_map = Some(&mut palette);
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    out.write_all(String::from_utf8_lossy(&svg).replace(SEMICOLON, ";").as_bytes())?;
    out.flush()
}

/// A parent comes before its children.
fn tree(report: &Report) -> Vec<Node<'_>> {
    let root = |name, shrank| Node { name, inlined: false, shrank, parent: None, width: 0 };
    let mut nodes = vec![root("[grew]", false), root("[shrank]", true)];
    let mut children = HashMap::new();
    for (frames, value) in report.stacks() {
        let (shrank, width) = (value < 0, u128::from(value.unsigned_abs()));
        let left_out = ROOT_FRAMES..frames.len().saturating_sub(LEAF_FRAMES);
        let mut at = ROOTS[usize::from(shrank)];
        nodes[at].width += width;
        for (depth, frame) in frames.enumerate() {
            let (name, inlined) = match left_out.contains(&depth) {
                false => (frame.name(), frame.is_inlined()),
                true if depth == left_out.start => ("[frames left out]", false),
                true => continue,
            };
            // A name's address is quicker to hash than its text. Should two be equal, inferno joins them.
            at = *children.entry((at, name.as_ptr(), name.len(), inlined)).or_insert_with(|| {
                nodes.push(Node { name, inlined, shrank, parent: Some(at), width: 0 });
                nodes.len() - 1
            });
            nodes[at].width += width;
        }
    }
    nodes
}

/// Folded stacks of the nodes that are wide enough. What is too narrow stays in the width of its caller.
fn lines(nodes: &[Node<'_>], min_width: u128, divisor: u128, is_diff: bool, palette: &mut PaletteMap) -> Vec<String> {
    let drawn = || nodes.iter().enumerate().filter(|(_, node)| node.width > min_width);
    let mut own: HashMap<usize, (String, u128)> = HashMap::new();
    for (index, node) in drawn() {
        let label = label(node);
        palette.insert(&label, color(node, is_diff));
        own.insert(index, (label, node.width));
        if let Some((_, width)) = node.parent.and_then(|parent| own.get_mut(&parent)) {
            *width -= node.width;
        }
    }
    let line = |index: usize| {
        let path =
            std::iter::successors(Some(index), |&at| nodes[at].parent).filter(|at| is_diff || !ROOTS.contains(at));
        let mut labels: Vec<&str> = path.map(|at| &*own[&at].0).collect();
        labels.reverse();
        let stack = if labels.is_empty() { "[too narrow to draw]_[j]".into() } else { labels.join(";") };
        format!("{stack} {}", own[&index].1.div_ceil(divisor))
    };
    palette.insert("[too narrow to draw]_[j]", Color { r: 215, g: 215, b: 215 });
    drawn().filter(|(index, _)| own[index].1 > 0).map(|(index, _)| line(index)).collect()
}

/// inferno hides an ending such as `_[i]`. Each label has one, which picks its colour, and keeps inferno from taking
/// the end of a name for a count.
fn label(node: &Node<'_>) -> String {
    let mut name: String = node.name.chars().take(MAX_NAME_CHARS).collect();
    if name.len() < node.name.len() {
        name.push('…');
    }
    // inferno skips a line that starts with `# `.
    let name = xml_text(name.trim_start()).replace(';', SEMICOLON).replace("# ", "#\u{a0}");
    let ending = match (node.inlined, node.shrank) {
        (false, false) => "_[j]",
        (true, false) => " [inlined]_[i]",
        (false, true) => "_[k]",
        (true, true) => " [inlined]_[w]",
    };
    name + ending
}

/// A report has escaped the control characters, and inferno escapes markup. XML forbids two more.
fn xml_text(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// The shade varies with the name, so that neighbours stand apart.
fn color(node: &Node<'_>, is_diff: bool) -> Color {
    let shade =
        node.name.bytes().take(MAX_NAME_CHARS).fold(0u8, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte)) % 45;
    let (r, g, b) = match (is_diff, node.shrank, node.inlined) {
        (false, _, false) => (245, 140 + shade, 70),
        (false, _, true) => (120 + shade, 210, 205),
        (true, false, false) => (240, 100 + shade, 100),
        (true, false, true) => (250, 180 + shade / 2, 180),
        (true, true, false) => (100, 140 + shade, 240),
        (true, true, true) => (185, 200 + shade / 2, 250),
    };
    Color { r, g, b }
}
