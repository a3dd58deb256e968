//! The builder, address spaces, the deck and the codec, through the public API and with no object files.

#[path = "../support/mod.rs"]
mod support;

mod addresses;
#[path = "../limits/allocator.rs"]
#[allow(dead_code, reason = "only its peak is needed")]
mod allocator;
#[cfg(all(feature = "otlp", feature = "perf", feature = "etl", feature = "trace"))]
mod backends;
mod budget;
mod codec;
mod deck;
mod edit;
mod edit_model;
#[cfg(target_os = "linux")]
mod live;
mod merge;
mod model;
mod naming;
mod odd;
#[cfg(feature = "otlp")]
mod otlp;
mod output;
mod output_file;
mod pprof;
mod properties;
mod reader_limits;
mod timeline;

use pprof_deck::{AddressSpace, Frame, FrameSink, Mapping, Profile, ProfileBuilder, Result, Sample, Segment};
use pprof_deck::{Symbolizer, WriteOptions};

fn counting() -> ProfileBuilder {
    ProfileBuilder::new([("samples", "count")]).unwrap()
}

fn space_with(mappings: impl IntoIterator<Item = Mapping>) -> AddressSpace {
    let space = AddressSpace::new();
    mappings.into_iter().for_each(|mapping| space.map(mapping).unwrap());
    space
}

/// Adds a stack of names, leaf first, such as `parse main`.
fn add_named(builder: &mut ProfileBuilder, stack: &str, values: &[i64]) {
    let frames: Vec<_> = stack.split_whitespace().map(Frame::new).collect();
    builder.add(Sample::from_segments(&[Segment::named(&frames)], values)).unwrap();
}

fn plain_bytes(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write_with(&mut bytes, &WriteOptions::new().with_gzip_level(None)).unwrap();
    bytes
}

/// Asserts the first value of every stack, in the form of [`support::stack_text`], after writing and reading.
#[track_caller]
fn assert_stacks(profile: &Profile, expected: &[(&str, i64)]) {
    let actual = support::stacks(&support::reread(profile));
    let mut expected = expected.to_vec();
    expected.sort_unstable();
    assert_eq!(actual.iter().map(|(stack, values)| (stack.as_str(), values[0])).collect::<Vec<_>>(), expected);
}

/// Names each address `PATH:OFFSET`.
struct ByOffset;

impl Symbolizer for ByOffset {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        for (index, address) in addresses.iter().enumerate() {
            let offset = address - module.range().start + module.file_offset();
            sink.push(index, &Frame::new(&format!("{}:{offset:x}", module.path().display())));
        }
        Ok(())
    }
}

/// Answers from a list of addresses and their chains.
struct Listed<'a>(Vec<(u64, Vec<Frame<'a>>)>);

impl Symbolizer for Listed<'_> {
    fn symbolize(&self, _: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        for (address, chain) in &self.0 {
            if let Ok(index) = addresses.binary_search(address) {
                chain.iter().for_each(|frame| sink.push(index, frame));
            }
        }
        Ok(())
    }
}
