//! Draws the headline table of the performance page, so that the figures stand in one place.

use anyhow::{Context, Result};

const ROW: usize = 34;
const LEFT: f64 = 290.0;
const FULL: f64 = 360.0;

/// The table's columns are the work, our figure and the peer's, in one unit.
pub fn draw(doc: &str) -> Result<()> {
    let text = std::fs::read_to_string(doc)?;
    let table = text.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<&str>> = table.skip(2).map(|line| line.split('|').skip(1).map(str::trim).collect()).collect();
    let number = |cell: &str| {
        let digits = cell.split(' ').next().unwrap_or_default().replace(',', "");
        digits.parse::<f64>().with_context(|| format!("{doc}: \"{cell}\" does not start with a number"))
    };
    let height = 40 + ROW * rows.len();
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{height}" font-family="sans-serif" font-size="12">"#
    );
    println!(r#"<rect width="100%" height="100%" fill="white"/>"#);
    println!(
        r#"<text x="{LEFT}" y="18"><tspan fill="teal" font-weight="bold">pprof-deck</tspan> and <tspan fill="gray" font-weight="bold">the best peer</tspan>; shorter is better</text>"#
    );
    for (row, cells) in rows.iter().enumerate() {
        let (top, label) = (32 + row * ROW, cells[0].replace('&', "&amp;").replace('<', "&lt;"));
        println!(r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#, LEFT - 10.0, top + 17);
        let longest = number(cells[1])?.max(number(cells[2])?);
        for (cell, color, y) in [(cells[1], "teal", top), (cells[2], "silver", top + 13)] {
            let width = (FULL * number(cell)? / longest).round();
            println!(r#"<rect x="{LEFT}" y="{y}" width="{width}" height="12" fill="{color}"/>"#);
            println!(r#"<text x="{}" y="{}">{cell}</text>"#, LEFT + width + 6.0, y + 10);
        }
    }
    println!("</svg>");
    Ok(())
}
