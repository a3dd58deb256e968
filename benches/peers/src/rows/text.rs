//! The two steps from the text of `perf script` to a flame graph: whole commands, which may use every core.

use super::{Figures, Line, Row, Setup, in_turn, run};
use anyhow::{Result, ensure};
use std::fs::File;
use std::path::Path;
use std::process::Command;

pub const SCRIPT: Row = Row {
    name: "script",
    inputs: ["go.script", "rg.script"],
    measure: |setup| compare(setup, &setup.input, "folded", "collapse"),
    lines: &[
        Line { work: "`perf script` to folded, wall", peer: "inferno", unit: "ms", target: "1.5" },
        Line { work: "Its CPU time", peer: "inferno", unit: "ms", target: "" },
        Line { work: "Its memory", peer: "inferno", unit: "MiB", target: "" },
    ],
};

pub const FLAME: Row = Row {
    name: "flame",
    inputs: SCRIPT.inputs,
    measure: flame_graph,
    lines: &[
        Line { work: "Folded to flame graph, wall", peer: "inferno", unit: "ms", target: "1.5" },
        Line { work: "Its CPU time", peer: "inferno", unit: "ms", target: "" },
        Line { work: "Its memory", peer: "inferno", unit: "MiB", target: "" },
    ],
};

/// Both get the stacks that inferno has folded. Those are sorted, so it is spared its sort.
fn flame_graph(setup: &Setup) -> Result<Figures> {
    let folded = setup.input.with_extension("folded");
    let status = Command::new(&setup.peer).arg("collapse").arg(&setup.input).stdout(File::create(&folded)?).status()?;
    ensure!(status.success(), "inferno cannot fold {}", setup.input.display());
    compare(setup, &folded, "svg", "flamegraph")
}

fn compare(setup: &Setup, input: &Path, our_format: &str, peer_command: &str) -> Result<Figures> {
    in_turn(
        || Ok(run(Command::new(&setup.ours).args(["convert", "-q", "-f", our_format]).arg(input))),
        || Ok(run(Command::new(&setup.peer).arg(peer_command).arg(input))),
    )
}
