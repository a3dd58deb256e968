//! Lookups in a PDB. Each round opens the files anew, from the page cache, and names 19 of each 20 addresses ("cold"),
//! and then the rest ("warm").
//!
//! In `benches/peers`: `cargo run --release --no-default-features --features pdb --bin pdb -- IMAGE...`. Each image
//! needs its PDB beside it.
//!
//! Our time and memory include building the profile's tables. The peer only returns its frames.

#[path = "../../../measure/allocator.rs"]
mod allocator;

use object::{Object, ObjectSection};
use pdb_addr2line::{ContextPdbData, TypeFormatterFlags, pdb::PDB};
use peers::measure::{compare, timed};
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, RawProfile, Sample, StackKind};
use std::error::Error;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

const ROUNDS: usize = 9;
const UNITS: [&str; 4] = ["ms cold", "ms warm", "MiB peak", "frames"];

/// The frames are those with a line. Their number shows that both did the same work.
type Measured = Result<[f64; UNITS.len()], Box<dyn Error>>;

struct Input<'a> {
    image: &'a Path,
    base: u64,
    /// Link-time addresses, sorted.
    cold: Vec<u64>,
    warm: Vec<u64>,
}

/// Gives the most MiB that the heap has grown by since.
fn watch_heap() -> impl Fn() -> f64 {
    let before = allocator::IN_USE.load(Relaxed);
    allocator::PEAK.store(before, Relaxed);
    move || (allocator::PEAK.load(Relaxed) - before) as f64 / f64::from(1 << 20)
}

fn record(input: &Input<'_>, addresses: &[u64]) -> Result<RawProfile, Box<dyn Error>> {
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")])?);
    space.map(Mapping::new(input.base..input.base + (1 << 32), 0, input.image))?;
    for &address in addresses {
        builder.add(Sample::new(&space, &[address], &[1]).kind(StackKind::Adjusted))?;
    }
    Ok(builder.take())
}

fn ours(input: &Input<'_>) -> Measured {
    let (raw, peak) = ([record(input, &input.cold)?, record(input, &input.warm)?], watch_heap());
    let (symbolizer, mut frames) = (NativeSymbolizer::new(), 0);
    let [cold, warm] = raw.map(|raw| {
        let (profile, time) = timed(|| raw.resolve(&symbolizer));
        frames += profile.samples().flat_map(|sample| sample.frames()).filter(|frame| frame.line() != 0).count();
        time.wall * 1e3
    });
    Ok([cold, warm, peak(), frames as f64])
}

/// Two numbers stand for "no line", and pdb-addr2line passes them on.
fn line(frame: &pdb_addr2line::Frame<'_>) -> i64 {
    frame.line.filter(|line| !matches!(line, 0xf0_0f00 | 0xfe_efee)).unwrap_or(0).into()
}

fn pdb_addr2line(input: &Input<'_>) -> Measured {
    let peak = watch_heap();
    let (data, opening) = timed(|| open_with_pdb_addr2line(input));
    let data = data?;
    // We do not format signatures either.
    let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
    let (context, indexing) = timed(|| data.make_context_with_formatter_flags(flags));
    let (context, mut frames) = (context?, 0);
    let [cold, warm] = [&input.cold, &input.warm].map(|addresses| {
        let found = addresses.iter().filter_map(|address| context.find_frames((address - input.base) as u32).unwrap());
        let (count, time) = timed(|| found.flat_map(|found| found.frames).filter(|frame| line(frame) != 0).count());
        frames += count;
        time.wall * 1e3
    });
    Ok([(opening.wall + indexing.wall) * 1e3 + cold, warm, peak(), frames as f64])
}

fn open_with_pdb_addr2line(input: &Input<'_>) -> Result<ContextPdbData<'static, 'static, File>, Box<dyn Error>> {
    Ok(ContextPdbData::try_from_pdb(PDB::open(File::open(input.image.with_extension("pdb"))?)?)?)
}

/// The number of addresses whose inlined frames have other files or lines in pdb-addr2line.
///
/// Some do: where a PDB declares one inlined function twice, we and LLVM count lines from the first declaration, and
/// pdb-addr2line from the last.
fn differences(input: &Input<'_>) -> Result<usize, Box<dyn Error>> {
    let (data, mut count) = (open_with_pdb_addr2line(input)?, 0);
    let (context, profile) = (data.make_context()?, record(input, &input.cold)?.resolve(&NativeSymbolizer::new()));
    for location in profile.samples().flat_map(|sample| sample.locations()) {
        let found = context.find_frames((location.address() - input.base) as u32)?;
        let theirs = found.map(|found| found.frames).unwrap_or_default();
        let theirs = theirs.iter().map(|frame| (frame.file.as_deref().unwrap_or(""), line(frame)));
        let ours: Vec<_> = location.frames().map(|frame| (frame.file(), frame.line())).collect();
        count += usize::from(!ours.into_iter().rev().skip(1).eq(theirs.rev().skip(1)));
    }
    Ok(count)
}

fn main() -> Result<(), Box<dyn Error>> {
    for image in std::env::args_os().skip(1) {
        let (image, bytes) = (Path::new(&image), std::fs::read(&image)?);
        let file = object::File::parse(&*bytes)?;
        let text = file.section_by_name(".text").ok_or("the image has no .text")?;
        let megabytes = image.with_extension("pdb").metadata()?.len() as f64 / 1e6;
        println!("{}, with a PDB of {megabytes:.1} MB", image.file_name().unwrap_or_default().display());
        for count in [100, 2_000, 24_000].map(|count: u64| count.min(text.size())) {
            let address = |number| text.address() + number * text.size() / count;
            let [cold, warm] =
                [false, true].map(|is_warm| (0..count).filter(|n| (n % 20 == 19) == is_warm).map(address).collect());
            let input = Input { image, base: file.relative_address_base(), cold, warm };
            println!("{count} addresses; {} have other inlined frames in pdb-addr2line", differences(&input)?);
            let (own, peer) = (|| ours(&input).unwrap(), || pdb_addr2line(&input).unwrap());
            compare(ROUNDS, UNITS, vec![("pprof-deck", Box::new(own)), ("pdb-addr2line", Box::new(peer))]);
        }
    }
    Ok(())
}
