//! A first lookup of many addresses in a Go binary: our reader of its function table, beside addr2line on its DWARF.
//!
//! It builds the program in `tests/fixtures/go/stacks`, so it needs `go`. Our time also covers making the profile.

use object::{Object, ObjectSection};
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample};
use std::path::Path;
use std::time::{Duration, Instant};

/// The time of one run, and the frames that it found.
type Run = (Duration, usize);

fn ours(binary: &Path, text: &Mapping, addresses: &[u64]) -> Run {
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")]).unwrap());
    space.map(Mapping::new(text.range(), text.file_offset(), binary)).unwrap();
    addresses.iter().for_each(|&address| builder.add(Sample::new(&space, &[address], &[1])).unwrap());
    let started = Instant::now();
    let profile = builder.take().resolve(&NativeSymbolizer::new());
    (started.elapsed(), profile.samples().flat_map(|sample| sample.frames()).filter(|frame| frame.line() > 0).count())
}

fn peer(file: &object::File<'_>, addresses: &[u64]) -> Run {
    let started = Instant::now();
    let dwarf = gimli::Dwarf::load(|id| {
        let bytes = file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        bytes.map(|bytes| gimli::EndianSlice::new(bytes, gimli::NativeEndian))
    });
    let (context, mut count) = (addr2line::Context::from_dwarf(dwarf.unwrap()).unwrap(), 0);
    for &address in addresses {
        let mut frames = context.find_frames(address).skip_all_loads().unwrap();
        while let Some(frame) = frames.next().unwrap() {
            count += usize::from(frame.function.is_some());
        }
    }
    (started.elapsed(), count)
}

fn median(mut runs: Vec<Run>) -> Run {
    runs.sort_unstable();
    runs[runs.len() / 2]
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let binary = folder.path().join("stacks");
    let mut go = std::process::Command::new("go");
    go.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/go/stacks"));
    go.args(["build", "-buildvcs=false", "-ldflags=-compressdwarf=false", "-o"]).arg(&binary);
    assert!(go.status().expect("go is not on PATH; see .ci/tools").success());

    let bytes = std::fs::read(&binary).unwrap();
    let file = object::File::parse(&bytes[..]).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let text = Mapping::new(text.address()..text.address() + text.size(), text.file_range().unwrap().0, "");
    for step in [997, 97, 13] {
        let addresses: Vec<u64> = text.range().step_by(step).collect();
        let (ours, peer): (Vec<_>, Vec<_>) =
            (0..21).map(|_| (ours(&binary, &text, &addresses), peer(&file, &addresses))).unzip();
        let (ours, peer) = (median(ours), median(peer));
        let ratio = peer.0.as_secs_f64() / ours.0.as_secs_f64();
        println!(
            "{:6} addresses: pprof-deck {:8.2?} ({} frames), addr2line {:8.2?} ({} frames), ratio {ratio:.1}",
            addresses.len(),
            ours.0,
            ours.1,
            peer.0,
            peer.1
        );
    }
}
