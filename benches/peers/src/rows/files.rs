//! File to file, each run in a new process, and a check that both sides found the same frames.

use super::{Figures, Line, Row, Setup, in_turn, run};
use anyhow::{Result, ensure};
use foldhash::HashMap;
use pprof_deck::Profile;
use std::path::Path;
use std::process::Command;

pub const ROW: Row = Row {
    name: "files",
    inputs: ["python.txt", "rg.txt"],
    measure,
    lines: &[
        Line { work: "File to file, wall", peer: "pipeline", unit: "ms", target: "2.5; 2.7" },
        Line { work: "Its CPU time", peer: "pipeline", unit: "ms", target: "none; 1.8" },
        Line { work: "Its memory", peer: "pipeline", unit: "MiB", target: "2.5; 3" },
        Line { work: "Its output", peer: "pipeline", unit: "KiB", target: "" },
    ],
};

fn measure(setup: &Setup) -> Result<Figures> {
    let [ours, theirs] = ["ours", "peer"].map(|name| setup.input.with_extension(format!("{name}.pb.gz")));
    let figures = in_turn(
        || convert(Command::new(&setup.ours).arg("convert").arg(&setup.input).arg("-o"), &ours),
        || convert(Command::new(&setup.peer).arg("convert").arg(&setup.input), &theirs),
    )?;
    compare_frames(&ours, &theirs)?;
    Ok(figures)
}

/// `out` becomes the last argument.
fn convert(command: &mut Command, out: &Path) -> Result<[f64; 4]> {
    let [wall, cpu, memory] = run(command.arg(out));
    Ok([wall, cpu, memory, out.metadata()?.len() as f64 / 1024.0])
}

fn compare_frames(ours: &Path, theirs: &Path) -> Result<()> {
    let (ours, theirs) = (Profile::read(std::fs::File::open(ours)?)?, Profile::read(std::fs::File::open(theirs)?)?);
    ensure!(ours.totals() == theirs.totals(), "the totals differ");
    let (ours, mut theirs) = (chains(&ours), Vec::from_iter(chains(&theirs)));
    theirs.retain(|(_, chain)| !chain.is_empty());
    theirs.sort_unstable();
    let lines = |chain: &[(&str, i64)]| chain.iter().map(|frame| frame.1).collect::<Vec<_>>();
    let different: Vec<_> = theirs.iter().filter(|(address, chain)| ours[address] != *chain).collect();
    let other_lines = different.iter().filter(|(address, chain)| lines(&ours[address]) != lines(chain)).count();
    eprintln!(
        "files: of {} addresses that the peer names, {other_lines} differ in depth or lines, and {} more in a name",
        theirs.len(),
        different.len() - other_lines
    );
    Ok(())
}

/// Each address's system names and lines.
fn chains(profile: &Profile) -> HashMap<u64, Vec<(&str, i64)>> {
    let mut chains = HashMap::default();
    for location in profile.samples().flat_map(|sample| sample.locations()) {
        let frames = location.frames().map(|frame| match frame.system_name() {
            "" => (frame.name(), frame.line()),
            name => (name, frame.line()),
        });
        chains.entry(location.address()).or_insert_with(|| frames.collect());
    }
    chains
}
