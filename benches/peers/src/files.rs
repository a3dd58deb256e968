//! File to file, each run in a new process, and a check that both sides found the same frames.

use crate::measure::{self, Contender};
use anyhow::{Result, ensure};
use foldhash::HashMap;
use pprof_deck::Profile;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

pub fn compare(stacks: &str, our_command: &str, flags: &[&str]) -> Result<()> {
    let [ours, theirs] = ["ours", "peer"].map(|name| Path::new(stacks).with_extension(format!("{name}.pb.gz")));
    let contenders: Vec<Contender<'_, 4>> = vec![
        (
            "pprof-deck",
            Box::new(|| run(Command::new(our_command).args(["convert", stacks]).args(flags).arg("-o"), &ours)),
        ),
        ("peer", Box::new(|| run(Command::new(std::env::current_exe()?).args(["convert", stacks]), &theirs))),
    ];
    measure::compare(["ms", "ms CPU", "MiB", "KiB file"], contenders)?;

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
fn run(command: &mut Command, out: &Path) -> Result<[f64; 4]> {
    let start = Instant::now();
    let pid = command.arg(out).stderr(Stdio::null()).spawn()?.id();
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, and both pointers are valid for writing.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        ensure!(libc::wait4(pid as i32, &mut status, 0, &mut usage) > 0 && status == 0, "{command:?} failed");
        usage
    };
    let wall = start.elapsed().as_secs_f64() * 1e3;
    let cpu =
        [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3).sum();
    Ok([wall, cpu, usage.ru_maxrss as f64 / 1024.0, out.metadata()?.len() as f64 / 1024.0])
}
