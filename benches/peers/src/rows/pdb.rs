//! Lookups in a PDB, in CPU time. Each round opens the files anew, from the page cache, and names 19 of each 20
//! addresses ("cold"), and then the rest ("warm").

use super::{Figures, Line, Row, Setup, in_turn};
use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};
use pdb_addr2line::{ContextPdbData, TypeFormatterFlags, pdb::PDB};
use peers::measure::timed;
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer};
use std::fs::File;
use std::hint::black_box;
use std::path::{Path, PathBuf};

pub const ROW: Row = Row {
    name: "pdb",
    inputs: ["small-pdb", "large-pdb"],
    measure,
    lines: &[
        Line { work: "PDB, cold", peer: "pdb-addr2line", unit: "ms", target: "2" },
        Line { work: "PDB, warm", peer: "pdb-addr2line", unit: "ms", target: "2" },
    ],
};

/// They are evenly spread over the code.
const ADDRESSES: u64 = 24_000;

struct Input {
    image: PathBuf,
    base: u64,
    /// The cold and the warm one, of link-time addresses, sorted.
    batches: [Vec<u64>; 2],
}

/// The milliseconds of each batch, and the number of frames with a line, which shows that both did the same work.
type Round = ([f64; 2], usize);

impl Input {
    /// `folder` has one DLL, and its PDB.
    fn read(folder: &Path) -> Result<Self> {
        let mut files = folder.read_dir()?.flatten().map(|entry| entry.path());
        let image = files.find(|path| path.extension().is_some_and(|end| end == "dll")).context("there is no DLL")?;
        let bytes = std::fs::read(&image)?;
        let file = object::File::parse(&*bytes)?;
        let text = file.section_by_name(".text").context("the image has no .text")?;
        let address = |number| text.address() + number * text.size() / ADDRESSES;
        let batch = |is_warm| (0..ADDRESSES).filter(|number| (number % 20 == 19) == is_warm).map(address).collect();
        Ok(Self { image, base: file.relative_address_base(), batches: [false, true].map(batch) })
    }
}

fn ours(input: &Input) -> Result<Round> {
    let (space, symbolizer, mut frames) = (AddressSpace::new(), NativeSymbolizer::new(), 0);
    space.map(Mapping::new(input.base..input.base + (1 << 32), 0, &input.image))?;
    let times = input.batches.each_ref().map(|batch| {
        let look_up = || space.frames_at_each(batch, &symbolizer, |_, frame| frames += usize::from(frame.line() != 0));
        1e3 * timed(look_up).1.cpu
    });
    Ok((times, frames))
}

fn peer(input: &Input) -> Result<Round> {
    let open = || anyhow::Ok(ContextPdbData::try_from_pdb(PDB::open(File::open(input.image.with_extension("pdb"))?)?)?);
    let (data, opening) = timed(open);
    let data = data?;
    // We do not format signatures either.
    let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
    let (context, indexing) = timed(|| data.make_context_with_formatter_flags(flags));
    let (context, mut frames) = (context?, 0);
    // Two more numbers stand for "no line", and pdb-addr2line passes them on.
    let has_line = |frame: &pdb_addr2line::Frame<'_>| !matches!(frame.line, None | Some(0 | 0xf0_0f00 | 0xfe_efee));
    let [cold, warm] = input.batches.each_ref().map(|batch| {
        let found = batch.iter().filter_map(|address| context.find_frames((address - input.base) as u32).ok()?);
        let (count, time) = timed(|| found.flat_map(|found| black_box(found.frames)).filter(has_line).count());
        frames += count;
        1e3 * time.cpu
    });
    Ok(([1e3 * (opening.cpu + indexing.cpu) + cold, warm], frames))
}

fn measure(setup: &Setup) -> Result<Figures> {
    let input = Input::read(&setup.input)?;
    let (our_frames, peer_frames) = (ours(&input)?.1, peer(&input)?.1);
    ensure!(20 * our_frames >= 19 * peer_frames, "we find {our_frames} frames with a line, and the peer {peer_frames}");
    in_turn(|| Ok(ours(&input)?.0), || Ok(peer(&input)?.0))
}
