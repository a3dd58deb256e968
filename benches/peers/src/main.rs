//! Measures pprof-deck beside the best that published crates can do. `docs/performance.md` has the method.

mod input;
mod peer;
mod rows;
mod scoreboard;

use anyhow::{Result, bail};

const USAGE: &str = "usage: peers scoreboard PPROF_DECK FOLDER [ROW...]

PPROF_DECK is our command, and FOLDER has the inputs that the scripts in workloads/ make.
It prints the rows that are named, or else all:";

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["scoreboard", command, folder, ref rows @ ..] => scoreboard::print(command, folder, rows),
        // The scoreboard starts the others.
        ["measure", command, input, row] => scoreboard::measure(command, input, row),
        ["convert", stacks, out] => peer::convert(stacks, out),
        ["collapse", script] => peer::inferno::collapse(script),
        ["flamegraph", folded] => peer::inferno::flame_graph(folded),
        _ => bail!("{USAGE} {}", scoreboard::row_names()),
    }
}
