//! Cold lookups in a PDB: each round opens the files anew, from the page cache.
//!
//! In `benches/peers`: `cargo run --release --features pdb --bin pdb -- IMAGE...`. Each image needs its PDB beside it.
//!
//! Our time includes building the profile's tables. The peers only return their frames.

use object::{Object, ObjectSection};
use pdb_addr2line::{ContextPdbData, TypeFormatterFlags, pdb::PDB};
use peers::measure::{medians, timed};
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, Profile, ProfileBuilder, Sample, StackKind};
use std::error::Error;
use std::fs::File;
use std::path::Path;
use std::process::Command;

const ROUNDS: usize = 15;
/// llvm-symbolizer needs over a millisecond for an address.
const MAX_FOR_LLVM: usize = 2_000;

/// The wall seconds, and the number of frames with a line, which shows that all did the same work.
type Measured = Result<[f64; 2], Box<dyn Error>>;

struct Input<'a> {
    image: &'a Path,
    base: u64,
    /// Link-time addresses, sorted.
    addresses: Vec<u64>,
}

fn profile(input: &Input<'_>) -> Result<(f64, Profile), Box<dyn Error>> {
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")])?);
    space.map(Mapping::new(input.base..input.base + (1 << 32), 0, input.image))?;
    for &address in &input.addresses {
        builder.add(Sample::new(&space, &[address], &[1]).kind(StackKind::Adjusted))?;
    }
    let (profile, time) = timed(|| builder.take().resolve(&NativeSymbolizer::new()));
    Ok((time.wall, profile))
}

fn ours(input: &Input<'_>) -> Measured {
    let (time, profile) = profile(input)?;
    let frames = profile.samples().flat_map(|sample| sample.locations()).flat_map(|location| location.frames());
    Ok([time, frames.filter(|frame| frame.line() != 0).count() as f64])
}

/// Two numbers stand for "no line", and pdb-addr2line passes them on.
fn line(frame: &pdb_addr2line::Frame<'_>) -> i64 {
    frame.line.filter(|line| !matches!(line, 0xf0_0f00 | 0xfe_efee)).unwrap_or(0).into()
}

fn pdb_addr2line(input: &Input<'_>) -> Measured {
    let (frames, time) = timed(|| count_with_pdb_addr2line(input));
    Ok([time.wall, frames? as f64])
}

fn count_with_pdb_addr2line(input: &Input<'_>) -> Result<usize, Box<dyn Error>> {
    let mut count = 0;
    let data = ContextPdbData::try_from_pdb(PDB::open(File::open(input.image.with_extension("pdb"))?)?)?;
    // We do not format signatures either.
    let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
    let context = data.make_context_with_formatter_flags(flags)?;
    for address in &input.addresses {
        let frames = context.find_frames((address - input.base) as u32)?.map(|found| found.frames).unwrap_or_default();
        count += frames.iter().filter(|frame| line(frame) != 0).count();
    }
    Ok(count)
}

fn llvm_symbolizer(input: &Input<'_>) -> Measured {
    let mut command = Command::new("llvm-symbolizer-19");
    command.arg("--obj").arg(input.image).args(input.addresses.iter().map(|address| format!("{address:#x}")));
    let (output, time) = timed(|| command.output());
    let output = output?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let text = String::from_utf8_lossy(&output.stdout);
    Ok([time.wall, text.lines().filter(|line| line.ends_with(":0") && !line.ends_with(":0:0")).count() as f64])
}

/// The number of addresses whose inlined frames have other files or lines in pdb-addr2line.
///
/// Some do: where a PDB declares one inlined function twice, we and LLVM count lines from the first declaration, and
/// pdb-addr2line from the last.
fn differences(input: &Input<'_>) -> Result<usize, Box<dyn Error>> {
    let data = ContextPdbData::try_from_pdb(PDB::open(File::open(input.image.with_extension("pdb"))?)?)?;
    let (context, (_, profile), mut count) = (data.make_context()?, profile(input)?, 0);
    for location in profile.samples().flat_map(|sample| sample.locations()) {
        let found = context.find_frames((location.address() - input.base) as u32)?;
        let theirs = found.map(|found| found.frames).unwrap_or_default();
        let theirs = theirs.iter().map(|frame| (frame.file.as_deref().unwrap_or(""), line(frame)));
        let ours: Vec<_> = location.frames().map(|frame| (frame.file(), frame.line())).collect();
        count += usize::from(!ours.into_iter().rev().skip(1).eq(theirs.rev().skip(1)));
    }
    Ok(count)
}

fn compare(input: &Input<'_>) -> Result<(), Box<dyn Error>> {
    let (mut own, mut peer) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        own.push(ours(input)?);
        peer.push(pdb_addr2line(input)?);
    }
    let [own, peer] = [own, peer].map(medians);
    let mut rows = vec![("pprof-deck", own), ("pdb-addr2line", peer)];
    if input.addresses.len() <= MAX_FOR_LLVM {
        rows.push(("llvm-symbolizer", llvm_symbolizer(input)?));
    }
    println!("{} addresses; {} have other inlined frames in pdb-addr2line", input.addresses.len(), differences(input)?);
    for (name, [time, frames]) in rows {
        let (ms, ratio) = (time * 1e3, time / own[0]);
        println!("  {name:16} {ms:9.2} ms {ratio:8.1} x ours {frames:8} frames");
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    for image in std::env::args_os().skip(1) {
        let (image, bytes) = (Path::new(&image), std::fs::read(&image)?);
        let file = object::File::parse(&*bytes)?;
        let text = file.section_by_name(".text").ok_or("the image has no .text")?;
        let megabytes = image.with_extension("pdb").metadata()?.len() as f64 / 1e6;
        println!("{}, with a PDB of {megabytes:.1} MB", image.file_name().unwrap_or_default().display());
        for count in [100, 2_000, 24_000].map(|count: u64| count.min(text.size())) {
            let addresses = (0..count).map(|n| text.address() + n * text.size() / count).collect();
            compare(&Input { image, base: file.relative_address_base(), addresses })?;
        }
    }
    Ok(())
}
