//! Measures pprof-deck beside the best that published crates can do. `docs/performance.md` has the method.

mod add;
mod chart;
mod files;
mod input;
mod interval;
mod peer;

use anyhow::{Result, bail};

const ROUNDS: usize = 15;

const USAGE: &str = "usage: peers COMMAND, where STACKS is a file from workloads/record.py
  files STACKS PPROF_DECK [FLAG...]  file to file, cold, against that `pprof-deck` command
  add STACKS                         adding a sample, with and without changing labels
  interval STACKS                    the next interval, with 5% new addresses and with none
  tenfold STACKS OUT                 writes ten times the samples and stacks
  chart DOC                          draws the first table of docs/performance.md, as SVG
  convert STACKS OUT                 the peer's side of `files`";

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["files", stacks, command, ref flags @ ..] => files::compare(stacks, command, flags),
        ["add", stacks] => add::compare(&input::Recording::read(stacks)?),
        ["interval", stacks] => interval::compare(&input::Recording::read(stacks)?),
        ["tenfold", stacks, out] => input::write_tenfold(stacks, out),
        ["chart", doc] => chart::draw(doc),
        ["convert", stacks, out] => peer::convert(stacks, out),
        _ => bail!(USAGE),
    }
}
