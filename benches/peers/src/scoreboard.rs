//! Runs each row on its small and its large input, and prints the table of `docs/performance.md`.

use crate::rows::{ROWS, Row, Setup};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::{Command, Stdio};

pub fn row_names() -> String {
    ROWS.map(|row| row.name).join(", ")
}

fn find(name: &str) -> Result<Row> {
    ROWS.into_iter().find(|row| row.name == name).with_context(|| format!("no row {name}; there are {}", row_names()))
}

pub fn print(command: &str, folder: &str, chosen: &[&str]) -> Result<()> {
    let rows = if chosen.is_empty() {
        ROWS.into()
    } else {
        chosen.iter().map(|name| find(name)).collect::<Result<Vec<_>>>()?
    };
    println!("| Work | Peer | Small input | Large input | Target |\n|---|---|--:|--:|--:|");
    for row in rows {
        let [small, large] = row.inputs.map(|input| in_new_process(command, &Path::new(folder).join(input), row.name));
        for ((line, small), large) in row.lines.iter().zip(small?).zip(large?) {
            let [small, large] = [small, large].map(|figures| cell(figures, line.unit));
            println!("| {} | {} | {small} | {large} | {} |", line.work, line.peer, line.target);
        }
    }
    Ok(())
}

/// A process of its own keeps one row's heap from serving the next. It also keeps this one small: the peak memory of a
/// command starts at that of its parent.
fn in_new_process(command: &str, input: &Path, row: &str) -> Result<Vec<[f64; 2]>> {
    ensure!(input.exists(), "{} is missing; docs/performance.md says how to make it", input.display());
    let mut child = Command::new(std::env::current_exe()?);
    let output = child.args(["measure", command]).arg(input).arg(row).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the row {row} failed on {}", input.display());
    let figures =
        String::from_utf8(output.stdout)?.split_whitespace().map(str::parse).collect::<Result<Vec<_>, _>>()?;
    Ok(figures.as_chunks().0.to_vec())
}

/// Prints our figure and the peer's, for each line of a row.
pub fn measure(command: &str, input: &str, row: &str) -> Result<()> {
    let setup = Setup { ours: command.into(), peer: std::env::current_exe()?, input: input.into() };
    (find(row)?.measure)(&setup)?.iter().for_each(|[ours, peer]| println!("{ours} {peer}"));
    Ok(())
}

fn cell([ours, peer]: [f64; 2], unit: &str) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|&limit| ours.min(peer) < limit).count();
    format!("**{:.2}** ({peer:.decimals$}/{ours:.decimals$} {unit})", peer / ours)
}
