//! Naming the addresses of a Go program, cold, in CPU time. The program `symbols`, beside this one, measures it.

use super::{Figures, Line, Row, Setup, in_turn};
use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};
use std::process::Command;

pub const ROW: Row = Row {
    name: "go",
    inputs: ["go.txt", "bin/go"],
    measure,
    lines: &[Line { work: "Go addresses", peer: "addr2line", unit: "ms", target: "1.5" }],
};

/// About how many are taken from a binary, evenly spread over its code. A profile has its own.
const ADDRESSES: u64 = 71_000;

fn measure(setup: &Setup) -> Result<Figures> {
    let bytes = std::fs::read(&setup.input)?;
    let code_bytes = object::File::parse(&*bytes).ok().and_then(|file| Some(file.section_by_name(".text")?.size()));
    let step = code_bytes.map(|bytes| ("STEP", (bytes / ADDRESSES).to_string()));
    let cold = |contender: &str| {
        let mut symbols = Command::new(setup.peer.with_file_name("symbols"));
        let output = symbols.arg(&setup.input).env("CONTENDER", contender).envs(step.clone()).output()?;
        ensure!(output.status.success(), "symbols: {}", String::from_utf8_lossy(&output.stderr));
        Ok([String::from_utf8(output.stdout)?.split(' ').next().context("symbols gave no figure")?.parse()?])
    };
    in_turn(|| cold("ours"), || cold("addr2line"))
}
