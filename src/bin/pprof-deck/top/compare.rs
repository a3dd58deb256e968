//! `top --base`: each function before and after.

use super::columns::{percent, write_table};
use super::options::TopOptions;
use super::rows::{RowKey, RowNames, Total, endings};
use foldhash::HashMap;
use pprof_deck::report::Report;
use std::cmp::Reverse;
use std::io::{self, Write};

#[derive(Clone, Copy, Default)]
struct Change {
    before: i128,
    after: i128,
}

pub fn write(base: &Report, new: &Report, options: &TopOptions, out: &mut dyn Write) -> io::Result<()> {
    let mut changes = HashMap::<_, Change>::default();
    values(base, options).for_each(|(key, value)| changes.entry(key).or_default().before += value);
    values(new, options).for_each(|(key, value)| changes.entry(key).or_default().after += value);
    let mut rows: Vec<_> = changes.into_iter().collect();
    rows.sort_unstable_by_key(|&(key, Change { before, after })| (Reverse(((after - before).abs(), after.abs())), key));

    let (_, unit) = new.sample_type();
    let cells = |Change { before, after }| {
        let sign = if after > before { "+" } else { "" };
        let relative =
            if before == 0 { "new".into() } else { format!("{sign}{}", percent(after - before, before.abs())) };
        let [before, after, change] = [before, after, after - before].map(|value| options.amount(value, unit));
        (before, after, format!("{sign}{change}"), relative)
    };
    let (before, after, change, _) = cells(Change { before: Total::of(base).net, after: Total::of(new).net });
    let (shown, kind, measure) =
        (options.shown(rows.len()), options.row_kind(), if options.cum { "cum" } else { "flat" });
    write!(out, "{}: {before} before, {after} after, change {change}; ", options.sample_type_name(new))?;
    writeln!(out, "{shown} of {} {kind}s, by {measure}", rows.len())?;

    let names = RowNames::new(rows.iter().map(|&(key, _)| key), options);
    let rows = rows[..shown].iter().map(|&(key, change)| {
        let (before, after, change, relative) = cells(change);
        [before, after, change, relative, names.of(key)]
    });
    write_table(["before", "after", "change", "change%", kind], rows, out)
}

/// The rows that have a value. Two builds have their sources in different folders, so a file goes by its name.
fn values<'a>(report: &'a Report, options: &TopOptions) -> impl Iterator<Item = (RowKey<'a>, i128)> {
    let rows = report.functions().into_iter().map(|row| {
        let key = RowKey { file: endings(row.file()).next().unwrap_or_default(), ..RowKey::from(&row) };
        (key, i128::from(if options.cum { row.cumulative() } else { row.flat() }))
    });
    rows.filter(|&(_, value)| value != 0)
}
