//! File to file, each run in a new process, and a check that both sides found the same frames.

use crate::ROUNDS;
use anyhow::{Result, ensure};
use foldhash::HashMap;
use peers::measure::{self, Contender};
use pprof_deck::Profile;
use std::path::Path;
use std::process::Command;

pub fn compare(stacks: &str, our_command: &str, flags: &[&str]) -> Result<()> {
    let [ours, theirs] = ["ours", "peer"].map(|name| Path::new(stacks).with_extension(format!("{name}.pb.gz")));
    let contenders: Vec<Contender<'_, 4>> = vec![
        (
            "pprof-deck",
            Box::new(|| run(Command::new(our_command).args(["convert", stacks]).args(flags).arg("-o"), &ours)),
        ),
        ("peer", Box::new(|| run(Command::new(std::env::current_exe().unwrap()).args(["convert", stacks]), &theirs))),
    ];
    measure::compare(ROUNDS, ["ms", "ms CPU", "MiB", "KiB file"], contenders);

    let (ours, theirs) = (Profile::read(std::fs::File::open(ours)?)?, Profile::read(std::fs::File::open(theirs)?)?);
    ensure!(ours.totals() == theirs.totals(), "the totals differ");
    let (ours, mut theirs) = (chains(&ours), Vec::from_iter(chains(&theirs)));
    theirs.retain(|(_, chain)| !chain.is_empty());
    theirs.sort_unstable();
    let lines = |chain: &[(&str, i64)]| chain.iter().map(|frame| frame.1).collect::<Vec<_>>();
    let different: Vec<_> = theirs.iter().filter(|(address, chain)| ours[address] != *chain).collect();
    let other_lines = different.iter().filter(|(address, chain)| lines(&ours[address]) != lines(chain)).count();
    println!(
        "of {} addresses that the peer names, {other_lines} differ in depth or lines, and {} more in a name",
        theirs.len(),
        different.len() - other_lines
    );
    for (address, chain) in different.iter().step_by(different.len() / 3 + 1) {
        println!("  {address:#x}\n    ours {:?}\n    peer {chain:?}", ours[address]);
    }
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

/// Wall and CPU milliseconds, peak resident MiB, and the KiB of `out`, which becomes the last argument.
fn run(command: &mut Command, out: &Path) -> [f64; 4] {
    let [wall, cpu, memory] = measure::run(command.arg(out), drop);
    [1e3 * wall, 1e3 * cpu, memory, out.metadata().unwrap().len() as f64 / 1024.0]
}
