//! A first lookup of many addresses in a Go binary: our reader of its function table, beside addr2line on its DWARF.
//!
//! It builds the program in `tests/fixtures/go/stacks`, so it needs `go`. Our time also covers making the profile,
//! which addr2line does not do. "Naming alone" takes off the time for the same profile without names.

mod measure;

use measure::{medians, timed};
use object::{Object, ObjectSection};
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample, Symbolizer};
use std::path::Path;

/// The CPU milliseconds of one run, and the frames that it found.
type Run = [f64; 2];

fn ours(symbolizer: &dyn Symbolizer, binary: &Path, text: &Mapping, addresses: &[u64]) -> Run {
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")]).unwrap());
    space.map(Mapping::new(text.range(), text.file_offset(), binary)).unwrap();
    addresses.iter().for_each(|&address| builder.add(Sample::new(&space, &[address], &[1])).unwrap());
    let (profile, time) = timed(|| builder.take().resolve(symbolizer));
    let frames = profile.samples().flat_map(|sample| sample.frames()).filter(|frame| frame.line() > 0);
    [1e3 * time.cpu, frames.count() as f64]
}

fn peer(file: &object::File<'_>, addresses: &[u64]) -> Run {
    let started = measure::cpu_seconds();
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
    [1e3 * (measure::cpu_seconds() - started), count as f64]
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
        let (mut named, mut unnamed, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..21 {
            named.push(ours(&NativeSymbolizer::new(), &binary, &text, &addresses));
            unnamed.push(ours(&(), &binary, &text, &addresses));
            theirs.push(peer(&file, &addresses));
        }
        let [[ours, our_frames], [unnamed, _], [peer, peer_frames]] = [named, unnamed, theirs].map(medians);
        print!("{:6} addresses: pprof-deck {ours:.2} ms ({our_frames} frames), ", addresses.len());
        print!("addr2line {peer:.2} ms ({peer_frames} frames), ");
        println!("ratio {:.2}; naming alone {:.2}", peer / ours, peer / (ours - unnamed));
    }
}
