//! The table of the hottest functions.

use crate::args::Table;
use crate::quantity::quantity;
use pprof_deck::report::Report;
use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

pub fn write(report: &Report, table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let mut functions = report.functions();
    if table.cum {
        functions.sort_by_key(|function| Reverse(function.cumulative().unsigned_abs()));
    }
    let shown = if table.rows == 0 { functions.len() } else { functions.len().min(table.rows) };
    let (name, unit) = report.sample_type();
    let amount = |value: i128| if table.exact { value.to_string() } else { quantity(value, unit) };
    let values = || report.stacks().map(|(_, value)| i128::from(value));
    // In a diff, growth and shrinkage may cancel. Shares are of the two together.
    let (total, size) = (values().sum::<i128>(), values().map(i128::abs).sum::<i128>());
    let share = |value: i64| format!("{:.2}%", 100.0 * value as f64 / size as f64);

    let mut out = BufWriter::new(out);
    write!(out, "{name}/{unit}: {} in total", amount(total))?;
    if size != total {
        write!(out, " ({} more, {} less)", amount((size + total) / 2), amount((size - total) / 2))?;
    }
    writeln!(out, "; {shown} of {} functions", functions.len())?;
    let rows = functions[..shown].iter().map(|function| {
        let mark = match (function.has_inlined_calls(), function.has_real_calls()) {
            (true, false) => " (inlined)",
            (true, true) => " (partly inlined)",
            (false, _) => "",
        };
        let (flat, cum) = (function.flat(), function.cumulative());
        [amount(flat.into()), share(flat), amount(cum.into()), share(cum), format!("{}{mark}", function.name())]
    });
    let rows: Vec<_> =
        [["flat", "flat%", "cum", "cum%", "function"].map(String::from)].into_iter().chain(rows).collect();
    let [a, b, c, d] = [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    for [flat, flat_share, cum, cum_share, function] in &rows {
        writeln!(out, "{flat:>a$}  {flat_share:>b$}  {cum:>c$}  {cum_share:>d$}  {function}")?;
    }
    out.flush()
}
