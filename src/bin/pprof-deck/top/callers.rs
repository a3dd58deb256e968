//! `top --callers`: who calls a function, and whom it calls.

use super::columns::{percent, write_table};
use super::options::TopOptions;
use super::rows::{RowKey, RowNames, Total};
use foldhash::{HashMap, HashSet};
use pprof_deck::report::{FunctionTotal, Report, short_name};
use std::cmp::Reverse;
use std::io::{self, Write};

/// For one function, the sum of the stacks in which each other function is next to it.
#[derive(Default)]
struct Neighbours<'a> {
    callers: HashMap<RowKey<'a>, i128>,
    callees: HashMap<RowKey<'a>, i128>,
}

pub fn write(report: &Report, text: &str, options: &TopOptions, out: &mut dyn Write) -> io::Result<()> {
    let all = report.functions();
    let names = RowNames::new(all.iter().map(RowKey::from), options);
    let mut found = matching(&all, text, &names);
    found.sort_by_key(|row| Reverse(row.cumulative().unsigned_abs()));
    let (total, shown, kind) = (Total::of(report), options.shown(found.len()), options.row_kind());
    let headline = total.headline(report, options);
    if found.is_empty() {
        return writeln!(out, "{headline}; no {kind} matches {text:?}");
    }
    writeln!(out, "{headline}; {shown} of {} {kind}s that match {text:?}", found.len())?;

    let neighbours = neighbours(report, &found[..shown]);
    let amount = |value: i128| options.amount(value, report.sample_type().1);
    for row in &found[..shown] {
        let [flat, cum] = [row.flat(), row.cumulative()].map(i128::from);
        let [flat_text, cum_text] = [flat, cum].map(|sum| format!("{} ({})", amount(sum), percent(sum, total.size)));
        writeln!(out, "\n{}: flat {flat_text}, cum {cum_text}", names.of(row.into()))?;
        let Neighbours { callers, callees } = &neighbours[&row.into()];
        for (heading, sums) in [("callers", callers), ("callees", callees)] {
            let mut sums: Vec<_> = sums.iter().filter(|(_, sum)| **sum != 0).map(|(key, sum)| (*key, *sum)).collect();
            sums.sort_unstable_by_key(|&(key, sum)| (Reverse(sum.abs()), key));
            let (listed, rest) = sums.split_at(options.shown(sums.len()));
            let cells = listed.iter().map(|&(key, sum)| [amount(sum), percent(sum, cum.abs()), names.of(key)]);
            let more = (!rest.is_empty()).then(|| [String::new(), String::new(), format!("and {} more", rest.len())]);
            match listed {
                [] => writeln!(out, "no {heading}")?,
                _ => write_table(["cum", "share", heading], cells.chain(more), out)?,
            }
        }
    }
    Ok(())
}

/// The rows that are called `text` in any of their spellings; if there are none, those that contain it.
fn matching<'a>(all: &[FunctionTotal<'a>], text: &str, names: &RowNames<'_>) -> Vec<FunctionTotal<'a>> {
    let rows_where = |fits: &dyn Fn(&str) -> bool| -> Vec<_> {
        let any_fits = |row: &&FunctionTotal<'_>| {
            fits(row.name()) || fits(&short_name(row.name())) || fits(&names.of(RowKey::from(*row)))
        };
        all.iter().filter(any_fits).copied().collect()
    };
    let exact = rows_where(&|name| name == text);
    if exact.is_empty() { rows_where(&|name| name.contains(text)) } else { exact }
}

/// As in pprof, a call counts once in a stack however often it recurs, and a function is not its own caller.
fn neighbours<'a>(report: &'a Report, of: &[FunctionTotal<'a>]) -> HashMap<RowKey<'a>, Neighbours<'a>> {
    let mut neighbours: HashMap<_, _> = of.iter().map(|row| (RowKey::from(row), Neighbours::default())).collect();
    for (frames, value) in report.stacks() {
        let keys: Vec<_> = frames.map(RowKey::from).collect();
        let calls = keys.windows(2).map(|pair| (pair[0], pair[1])).filter(|(caller, callee)| caller != callee);
        let calls = calls.filter(|(caller, callee)| neighbours.contains_key(caller) || neighbours.contains_key(callee));
        for (caller, callee) in calls.collect::<HashSet<_>>() {
            if let Some(of_callee) = neighbours.get_mut(&callee) {
                *of_callee.callers.entry(caller).or_default() += i128::from(value);
            }
            if let Some(of_caller) = neighbours.get_mut(&caller) {
                *of_caller.callees.entry(callee).or_default() += i128::from(value);
            }
        }
    }
    neighbours
}
