//! The rows of the scoreboard. Each has a file, whose `measure` gives our median and the peer's for each of its lines.

mod add;
mod c_api;
mod files;
mod go;
mod interval;
mod named;
mod pdb;
mod text;
mod walk;

use anyhow::Result;
use peers::measure::medians;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MIN_ROUNDS: usize = 5;
const MAX_ROUNDS: usize = 101;
/// Short jobs need more rounds for a steady median, and get as many as fit in this.
const TIME_FOR_ROUNDS: Duration = Duration::from_secs(5);

pub struct Setup {
    /// The `pprof-deck` command.
    pub ours: PathBuf,
    /// This program, which has the peers' commands.
    pub peer: PathBuf,
    pub input: PathBuf,
}

/// For each line, our figure and the peer's. Less is better.
type Figures = Vec<[f64; 2]>;

pub struct Row {
    pub name: &'static str,
    /// The small and the large one, in the folder of inputs.
    pub inputs: [&'static str; 2],
    pub measure: fn(&Setup) -> Result<Figures>,
    pub lines: &'static [Line],
}

pub struct Line {
    pub work: &'static str,
    pub peer: &'static str,
    pub unit: &'static str,
    /// The ratio that we aim for; two if the inputs have their own.
    pub target: &'static str,
}

pub const ROWS: [Row; 10] = [
    files::ROW,
    interval::ROW,
    add::ROW,
    named::ROW,
    c_api::ROW,
    text::SCRIPT,
    text::FLAME,
    go::ROW,
    pdb::ROW,
    walk::ROW,
];

/// Runs our job and the peer's in turn, so that a noisy moment hits both alike. Each gives a figure for each line.
fn in_turn<const N: usize>(
    mut ours: impl FnMut() -> Result<[f64; N]>,
    mut peer: impl FnMut() -> Result<[f64; N]>,
) -> Result<Figures> {
    let (start, mut our_rounds, mut peer_rounds) = (Instant::now(), Vec::new(), Vec::new());
    while our_rounds.len() < MIN_ROUNDS || our_rounds.len() < MAX_ROUNDS && start.elapsed() < TIME_FOR_ROUNDS {
        our_rounds.push(ours()?);
        peer_rounds.push(peer()?);
    }
    Ok(medians(our_rounds).into_iter().zip(medians(peer_rounds)).map(<[f64; 2]>::from).collect())
}

/// The wall milliseconds, CPU milliseconds and peak resident MiB of a command.
fn run(command: &mut std::process::Command) -> [f64; 3] {
    let [wall, cpu, memory] = peers::measure::run(command, drop);
    [1e3 * wall, 1e3 * cpu, memory]
}
