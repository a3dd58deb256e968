//! The table of the hottest functions, lines, modules or labels.

use super::columns::{percent, write_table};
use super::options::TopOptions;
use super::rows::{RowKey, RowNames, Total};
use pprof_deck::report::Report;
use std::cmp::Reverse;
use std::io::{self, Write};

pub fn write(report: &Report, options: &TopOptions, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = report.functions();
    if options.cum {
        rows.sort_by_key(|row| Reverse(row.cumulative().unsigned_abs()));
    }
    let (total, shown, kind) = (Total::of(report), options.shown(rows.len()), options.row_kind());
    writeln!(out, "{}; {shown} of {} {kind}s", total.headline(report, options), rows.len())?;

    let names = RowNames::new(rows.iter().map(RowKey::from), options);
    let amount = |value: i64| options.amount(value, report.sample_type().1);
    let cells = rows[..shown].iter().map(|row| {
        let mark = match (row.has_inlined_calls(), row.has_real_calls()) {
            (true, false) => " (inlined)",
            (true, true) => " (partly inlined)",
            (false, _) => "",
        };
        let (flat, cum) = (row.flat(), row.cumulative());
        [amount(flat), percent(flat, total.size), amount(cum), percent(cum, total.size), names.of(row.into()) + mark]
    });
    write_table(["flat", "flat%", "cum", "cum%", kind], cells, out)
}
