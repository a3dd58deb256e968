//! Folded stacks, the input of flame graph tools.

use super::amount::plain_number;
use super::stacks::Report;
use crate::Result;
use std::io::{BufWriter, Write};

impl Report {
    /// Writes a line for each stack: its names from the root, joined by `;`, then a space and its sum. A marked
    /// inlined call ends in `_[i]`, and a sum in millionths is written with a point. `out` needs no buffer.
    ///
    /// The format has no escapes. So a `;` in a name becomes `:`, and a space becomes `_` where readers would take
    /// the name for a comment or its last word for a count.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_folded(&self, out: impl Write) -> Result<()> {
        let names: Vec<String> = self.entries.texts.iter().map(folded_name).collect();
        let mut out = BufWriter::with_capacity(64 << 10, out);
        for &(path, sum) in &self.rows {
            for (depth, &call) in self.paths[path].iter().enumerate() {
                let (separator, mark) = (if depth > 0 { ";" } else { "" }, if call.is_inlined() { "_[i]" } else { "" });
                let name = &names[self.entries.list[call.entry()].name as usize];
                [separator, name, mark].iter().try_for_each(|text| out.write_all(text.as_bytes()))?;
            }
            writeln!(out, " {}", plain_number(sum.into(), self.sample_type().1))?;
        }
        Ok(out.flush()?)
    }
}

fn folded_name(name: &str) -> String {
    let mut name = name.replace(';', ":");
    // Readers trim a line, and skip it if it starts with `# `. After a lone `#` comes the space before the sum.
    if let Some(rest) = name.trim_start().strip_prefix('#').filter(|rest| rest.is_empty() || rest.starts_with(' ')) {
        name = format!("#_{}", rest.get(1..).unwrap_or_default());
    }
    let before_number = name.trim_end().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').len();
    if name[..before_number].ends_with(' ') {
        name.replace_range(before_number - 1..before_number, "_");
    }
    if name.trim().is_empty() { "_".into() } else { name }
}
