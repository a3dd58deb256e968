//! A `Symbolizer` of your own, built on the addr2line crate. It names a profile that was stored without names.
//!
//! ```sh
//! cargo run --example addr2line_symbolizer unnamed.pb.gz named.pb.gz
//! ```
//!
//! It is kept short: it reads only uncompressed DWARF in the ELF file itself, checks no build id, and has no cache.

use object::{Object, ObjectSection, ObjectSegment};
use pprof_deck::{Error, ErrorKind, Frame, FrameSink, Mapping, Profile, Symbolizer};
use std::fs::File;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Addr2line;

impl Symbolizer for Addr2line {
    /// An error costs only this module its names, and goes into the profile's diagnostics.
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> pprof_deck::Result<()> {
        push_frames(module, addresses, sink).map_err(|error| Error::new(ErrorKind::Malformed, error.to_string()))
    }
}

fn push_frames(module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
    let bytes = std::fs::read(module.path())?;
    let file = object::File::parse(&*bytes)?;
    let endian = if file.is_little_endian() { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big };
    let section = |id: gimli::SectionId| file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
    let dwarf = gimli::Dwarf::load(|id| section(id).map(|bytes| gimli::EndianSlice::new(bytes, endian)))?;
    let context = addr2line::Context::from_dwarf(dwarf)?;

    for (index, address) in addresses.iter().enumerate() {
        // From the run-time address to the offset in the file, and from that to the link-time address.
        let offset = address - module.range().start + module.file_offset();
        let linked = file.segments().find_map(|segment| {
            let (start, len) = segment.file_range();
            (start..start + len).contains(&offset).then(|| segment.address() + (offset - start))
        });
        let Some(linked) = linked else { continue };

        // Innermost first, as the sink wants them.
        let mut frames = context.find_frames(linked).skip_all_loads()?;
        while let Some(addr2line::Frame { function: Some(function), location, .. }) = frames.next()? {
            let (path, line) = location.map_or((None, None), |location| (location.file, location.line));
            let (name, line) = (function.demangle()?, line.unwrap_or(0).into());
            sink.push(index, &Frame::new(&name).with_file(path.unwrap_or("")).with_line(line));
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let [_, input, output] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: addr2line_symbolizer INPUT OUTPUT".into());
    };
    let profile = Profile::read(File::open(input)?)?.symbolize(&Addr2line);
    eprintln!("{:#}", profile.diagnostics());
    Ok(profile.write_gzip(File::create(output)?)?)
}

#[test]
fn a_stored_profile_gets_its_inlined_frames() -> Result<()> {
    use pprof_deck::{AddressSpace, ProfileBuilder, Sample};

    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")])?);
    let binary = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/elf/bin/gcc5");
    space.map(Mapping::new(0x5612_0000..0x5612_1000, 0, binary))?;
    builder.add(Sample::new(&space, &[0x5612_0270, 0x5612_02d6], &[1]))?;
    let profile = builder.take().resolve(&()).symbolize(&Addr2line);

    let frames = profile.samples().flat_map(|sample| sample.frames());
    let frames: Vec<_> = frames.map(|frame| format!("{} {}:{}", frame.name(), frame.file(), frame.line())).collect();
    assert_eq!(frames, ["leaf /src/app.h:10", "middle /src/a.c:11", "outer /src/a.c:21", "other /src/b.c:10"]);
    Ok(())
}
