//! Lays tables out.

use std::io::{self, Write};

/// All columns but the last are numbers, and are aligned on the right.
pub fn write_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widths: Vec<_> = (0..N - 1).map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0)).collect();
    for row in &rows {
        row.iter().zip(&widths).try_for_each(|(cell, width)| write!(out, "{cell:>width$}  "))?;
        writeln!(out, "{}", row[N - 1])?;
    }
    Ok(())
}

pub fn percent(part: impl Into<i128>, whole: i128) -> String {
    if whole == 0 { "-".into() } else { format!("{:.2}%", 100.0 * part.into() as f64 / whole as f64) }
}
