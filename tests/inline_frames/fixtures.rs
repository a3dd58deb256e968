//! Any stacks in committed binaries, whether they could happen or not. The fuzz target `deck` runs this too, so the
//! case is read from bytes.

use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, Profile, ProfileBuilder, RawProfile, Sample, StackKind};
use std::collections::BTreeMap;
use std::path::Path;

/// Each with the offset from its mapping's start of 256 bytes that have its code.
const BINARIES: [(&str, u64); 4] =
    [("elf/bin/gcc5", 0x240), ("elf/bin/zlib", 0x240), ("pe/x64.dll", 0x1000), ("pe/mingw.dll", 0x1000)];
const KINDS: [StackKind; 4] =
    [StackKind::Logical, StackKind::ExactLeaf, StackKind::ReturnAddresses, StackKind::Adjusted];
const MAX_STACKS: usize = 12;

/// The number of samples of each stack, which is its locations' frames.
type Counts = BTreeMap<Vec<Vec<String>>, i64>;

fn start_of(binary: usize) -> u64 {
    0x7a12_0000_0000 + ((binary as u64) << 20)
}

/// Asserts that each stack has the frames that it has alone, with a new symbolizer: also among others, from a cache
/// with limits, and symbolized later. Returns the most frames that a location had.
pub fn check(fixtures: &Path, bytes: &[u8]) -> usize {
    let Some((&[limits, threads], mut bytes)) = bytes.split_first_chunk() else { return 0 };
    let space = AddressSpace::new();
    for (binary, (path, _)) in BINARIES.iter().enumerate() {
        space.map(Mapping::new(start_of(binary)..start_of(binary) + 0x1_0000, 0, fixtures.join(path))).unwrap();
    }
    // A stack is a byte for its binary, kind and depth, and then a byte for each PC.
    let mut stacks = Vec::new();
    while let Some(&first) = bytes.split_off_first().filter(|_| stacks.len() < MAX_STACKS) {
        let [binary, kind, depth] = [first & 3, first >> 2 & 3, first >> 5].map(usize::from);
        let offsets = bytes.split_off(..bytes.len().min(1 + depth)).unwrap();
        let pcs = offsets.iter().map(|&offset| start_of(binary) + BINARIES[binary].1 + u64::from(offset));
        stacks.push((KINDS[kind], pcs.collect::<Vec<_>>()));
    }
    let record = |stacks: &[(StackKind, Vec<u64>)]| -> RawProfile {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        stacks.iter().for_each(|(kind, pcs)| builder.add(Sample::new(&space, pcs, &[1]).kind(*kind)).unwrap());
        builder.take()
    };

    let alone = counts(stacks.chunks(1).map(|stack| record(stack).resolve(&NativeSymbolizer::new())));
    assert_eq!(alone.values().sum::<i64>(), stacks.len() as i64);
    let symbolizer = NativeSymbolizer::new()
        .with_max_debug_memory(64 << (limits & 15))
        .with_max_answer_memory(64 << (limits >> 4))
        .with_threads(1 + usize::from(threads & 1));
    assert_eq!(counts(stacks.chunks(3).map(|interval| record(interval).resolve(&symbolizer))), alone);
    assert_eq!(counts([record(&stacks).resolve(&symbolizer)].into_iter()), alone);
    assert_eq!(counts([reread(&record(&stacks).resolve(&())).symbolize(&symbolizer)].into_iter()), alone);
    alone.keys().flatten().map(Vec::len).max().unwrap_or(0)
}

fn reread(profile: &Profile) -> Profile {
    let mut bytes = Vec::new();
    profile.write_gzip(&mut bytes).unwrap();
    Profile::read(&bytes[..]).unwrap()
}

/// Whether an address without a name has a placeholder depends on the other addresses, so those are left out.
fn counts(profiles: impl Iterator<Item = Profile>) -> Counts {
    let mut counts = Counts::new();
    for profile in profiles {
        for sample in profile.samples() {
            let stack = sample.locations().map(|location| {
                let named = location.frames().filter(|frame| !frame.name().contains("+0x"));
                named.map(|frame| format!("{} {}:{}", frame.name(), frame.file(), frame.line())).collect()
            });
            *counts.entry(stack.collect()).or_default() += sample.values()[0];
        }
    }
    counts
}
