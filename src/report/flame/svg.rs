//! Writes the picture: inferno's page, with its style and its script for zoom and search, and our frames inside it.
//!
//! inferno takes a frame's label, tooltip and colour all from one name, reads marks and counts into that name, and needs
//! the tree as lines of text. So it draws only a single stack that is as tall as the graph. The frames that take that
//! stack's place have the elements and attributes that its script expects.

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use std::fmt::{self, Write};
use std::io;

/// How many characters fit across the still picture, which is 1,180 pixels wide.
const COLUMNS: f64 = 163.0;
/// From a frame's left edge to its label, in percent of the graph's width.
const LABEL_MARGIN: f64 = 0.25;
/// The root's distance from the top of the page, and that from each row to the next, in pixels.
const TOP: usize = 76;
const ROW_HEIGHT: usize = 16;
/// A hairline between neighbours, and a script.
///
/// inferno's script redraws a label from its tooltip's `textContent`, less the last brackets. This gives it the label
/// there. Its search and its status line read the tooltip in another way, and still get the whole name.
const ADDITIONS: &str = r#"<style>#frames > :not(:hover) > rect { stroke: #fafafa; stroke-width: 0.3 }</style><script><![CDATA[
for (const text of document.querySelectorAll("text[data-label]"))
    Object.defineProperty(text.parentNode.firstChild, "textContent", { value: text.dataset.label + "()" });
]]></script>"#;

/// A frame as it is drawn. `start` and `width` are in the profile's unit.
pub struct Bar<'a> {
    pub row: usize,
    pub start: u128,
    pub width: u128,
    pub label: &'a str,
    pub tooltip: &'a str,
    pub color: Color,
}

pub struct Picture {
    svg: String,
    total: u128,
    /// How many bits the script's numbers lose, since inferno's have 64.
    shift: u32,
}

impl Picture {
    /// A page for `rows` rows, of which the root's is `total` wide.
    pub fn new(title: &str, subtitle: &str, rows: usize, total: u128) -> io::Result<Self> {
        let mut options = Options::default();
        options.title = title.replace(is_refused_by_xml, "\u{fffd}");
        options.subtitle = Some(subtitle.replace(is_refused_by_xml, "\u{fffd}"));
        // With the root at the top, a tall graph opens at its widest part.
        options.direction = Direction::Inverted;
        // The end of a qualified name says the most.
        options.text_truncate_direction = TextTruncateDirection::Left;
        options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 250 }));
        options.frame_height = ROW_HEIGHT;
        let shift = u128::BITS - (total >> 63).leading_zeros();
        let stack = format!("{} {}", vec!["f"; rows - 1].join(";"), total >> shift);
        let mut page = Vec::new();
        flamegraph::from_lines(&mut options, [stack.as_str()], &mut page)?;

        let mut svg = String::from_utf8(page).map_err(io::Error::other)?;
        let unknown = || io::Error::other("this version of inferno draws frames in a way that is not known");
        let frames = svg.find("<g><title>").filter(|&at| svg[at..].contains(&format!(r#" y="{TOP}" "#)));
        svg.truncate(frames.ok_or_else(unknown)?);
        Ok(Self { svg, total, shift })
    }

    /// Makes room for this many frames of a usual size.
    pub fn reserve(&mut self, frames: usize) {
        self.svg.reserve(400 * frames);
    }

    pub fn add(&mut self, bar: &Bar<'_>) {
        let [x, width] = [bar.start, bar.width].map(|value| 100.0 * value as f64 / self.total as f64);
        let (y, Color { r, g, b }) = (TOP + ROW_HEIGHT * bar.row, bar.color);
        let [start, end] = [bar.start, bar.start + bar.width].map(|value| (value >> self.shift) as u64);
        // Half a column is the label's margin.
        let (dots, fitted) = fit(bar.label, (width / 100.0 * COLUMNS - 0.5) as usize);

        let svg = &mut self.svg;
        svg.push_str("<g><title>");
        push_escaped(svg, bar.tooltip);
        _ = write!(svg, r#"</title><rect x="{}" y="{y}" width="{}" height="15" "#, Percent(x), Percent(width));
        _ = write!(svg, r#"fill="rgb({r},{g},{b})" fg:x="{start}" fg:w="{}"/>"#, end - start);
        _ = write!(svg, r#"<text x="{}" y="{}.50" data-label=""#, Percent(x + LABEL_MARGIN), y + 10);
        push_escaped(svg, bar.label);
        svg.push_str("\">");
        svg.push_str(dots);
        push_escaped(svg, fitted);
        svg.push_str("</text></g>");
    }

    pub fn finish(self) -> String {
        self.svg + "</svg>" + ADDITIONS + "</svg>"
    }
}

/// Shows a percentage with four decimals, several times faster than `{:.4}` does.
struct Percent(f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = (self.0 * 1e4 + 0.5) as u32;
        write!(f, "{}.{:04}%", digits / 10_000, digits % 10_000)
    }
}

/// The end of a label, as far as it fits, and the dots before it if that is not all.
fn fit(label: &str, columns: usize) -> (&'static str, &str) {
    let from_end = |chars: usize| label.char_indices().nth_back(chars - 1).map(|(at, _)| &label[at..]);
    match columns {
        ..3 => ("", ""),
        _ if from_end(columns + 1).is_none() => ("", label),
        _ => ("..", from_end(columns - 2).unwrap_or(label)),
    }
}

fn push_escaped(svg: &mut String, mut text: &str) {
    let needs_a_look = |byte: u8| matches!(byte, ..b' ' | b'&' | b'<' | b'>' | b'"' | 0x7f..);
    while let Some(at) = text.bytes().position(needs_a_look) {
        svg.push_str(&text[..at]);
        let mut rest = text[at..].chars();
        match rest.next().unwrap_or_default() {
            '&' => svg.push_str("&amp;"),
            '<' => svg.push_str("&lt;"),
            '>' => svg.push_str("&gt;"),
            '"' => svg.push_str("&quot;"),
            // Only our own tooltips have one. Those in names are escaped already.
            '\n' => svg.push('\n'),
            other => svg.push(if is_refused_by_xml(other) { '\u{fffd}' } else { other }),
        }
        text = rest.as_str();
    }
    svg.push_str(text);
}

fn is_refused_by_xml(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}')
}
