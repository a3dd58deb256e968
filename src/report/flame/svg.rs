//! Has inferno lay the frames out, and add zoom and search.
//!
//! inferno takes a frame's label, tooltip and colour all from one name, and reads marks and counts into that name. So
//! it is given numbers for names, and our texts are put into its drawing afterwards.

use crate::Frame;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use std::fmt::Write;
use std::io;

/// How many characters fit across the still picture, which is 1,180 pixels wide.
const COLUMNS: u128 = 163;
/// A hairline between neighbours, and a script.
///
/// inferno's script redraws a label from its tooltip's `textContent`, less the last brackets. This gives it the label
/// there. Its search and its status line read the tooltip in another way, and still get the whole name.
const ADDITIONS: &str = r#"<style>#frames > :not(:hover) > rect { stroke: #fafafa; stroke-width: 0.3 }</style><script><![CDATA[
for (const text of document.querySelectorAll("text[data-label]"))
    Object.defineProperty(text.parentNode.firstChild, "textContent", { value: text.dataset.label + "()" });
]]></script>"#;

/// A frame as it is drawn.
pub struct Bar<'a> {
    pub parent: usize,
    pub width: u128,
    /// Orders the siblings that have one label.
    pub frame: Frame<'a>,
    pub label: String,
    pub tooltip: String,
    pub color: Color,
}

/// The first of `bars` is the root, and a parent comes before its children. Siblings are drawn in the order of their
/// labels.
pub fn draw(bars: &[Bar<'_>], title: &str, subtitle: &str) -> io::Result<String> {
    let mut order: Vec<usize> = (1..bars.len()).collect();
    order.sort_by_key(|&bar| {
        let Bar { label, frame, .. } = &bars[bar];
        (label, frame.name(), frame.file(), frame.line(), frame.is_inlined())
    });
    let (mut names, mut palette) = (vec![String::new(); bars.len()], PaletteMap::default());
    order.iter().enumerate().for_each(|(rank, &bar)| names[bar] = format!("f{rank:09}"));
    names.iter().zip(bars).for_each(|(name, bar)| _ = palette.insert(name, bar.color));

    let mut options = Options::default();
    options.title = allowed_in_xml(title);
    options.subtitle = Some(allowed_in_xml(subtitle));
    // With the root at the top, a tall graph opens at its widest part.
    options.direction = Direction::Inverted;
    // The end of a qualified name says the most.
    options.text_truncate_direction = TextTruncateDirection::Left;
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 250 }));
    options.min_width = 0.0;
    options.palette_map = Some(&mut palette);
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, folded_lines(bars, &names).iter().map(String::as_str), &mut svg)?;
    let filled = fill_in(&String::from_utf8_lossy(&svg), bars, &order);
    filled.ok_or_else(|| io::Error::other("this version of inferno draws frames in a way that is not known"))
}

/// inferno's input: a folded stack for each bar that is wider than its children. The root never is.
fn folded_lines(bars: &[Bar<'_>], names: &[String]) -> Vec<String> {
    let mut own: Vec<u128> = bars.iter().map(|bar| bar.width).collect();
    bars.iter().skip(1).for_each(|bar| own[bar.parent] -= bar.width);
    // inferno adds up in 64 bits.
    let divisor = (bars[0].width >> 63) + 1;
    let line = |bar: usize| {
        let path = std::iter::successors(Some(bar), |&at| Some(bars[at].parent)).take_while(|&at| at != 0);
        let mut path: Vec<&str> = path.map(|at| &*names[at]).collect();
        path.reverse();
        format!("{} {}", path.join(";"), own[bar].div_ceil(divisor))
    };
    (1..bars.len()).filter(|&bar| own[bar] > 0).map(line).collect()
}

/// Each frame is `<g><title>NAME (…)</title><rect …/><text …>LABEL</text></g>`.
fn fill_in(svg: &str, bars: &[Bar<'_>], order: &[usize]) -> Option<String> {
    let mut pieces = svg.split("<g><title>");
    let mut filled = String::from(pieces.next()?);
    for piece in pieces {
        let bar = match piece.split_once(' ')?.0 {
            "all" => &bars[0],
            name => &bars[*order.get(name.strip_prefix('f')?.parse::<usize>().ok()?)?],
        };
        let (shapes, rest) = piece.split_once("</title>")?.1.split_once("</text>")?;
        let (shapes, _) = shapes.rsplit_once('>')?;
        // Half a column is the label's margin.
        let columns = (2 * bar.width * COLUMNS / bars[0].width).saturating_sub(1) / 2;
        let fitted = escape(&fit(&bar.label, columns as usize));
        let (tooltip, label) = (escape(&bar.tooltip), escape(&bar.label));
        _ = write!(filled, r#"<g><title>{tooltip}</title>{shapes} data-label="{label}">{fitted}</text>{rest}"#);
    }
    filled.insert_str(filled.rfind("</svg>")?, ADDITIONS);
    (svg.matches("<g><title>").count() == bars.len()).then_some(filled)
}

/// The end of a label, as far as it fits.
fn fit(label: &str, columns: usize) -> String {
    match label.chars().count() {
        _ if columns < 3 => String::new(),
        length if length <= columns => label.into(),
        length => "..".chars().chain(label.chars().skip(length + 2 - columns)).collect(),
    }
}

fn escape(text: &str) -> String {
    allowed_in_xml(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn allowed_in_xml(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
