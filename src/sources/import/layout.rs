//! Takes from a program's own file what the input's memory map does not say.

use super::go::Witness;
use crate::files::id::file::{BinaryFormat, build_ids};
use crate::files::open::open_regular;
use crate::files::{LoadSegment, OpenFile, Outline};
use crate::sources::shared::options::ImportOptions;
use crate::{AddressSpace, Error, ErrorKind, Mapping, ProfileBuilder, Result, Sample, StackKind, Symbolizer};
use foldhash::HashMap;
use std::path::Path;
use std::sync::Arc;

/// A program is loaded at a multiple of this.
const PAGE: u64 = 4096;
/// 4 GiB of code.
const MAX_PAGES: usize = 1 << 20;
/// How many witnesses are looked for on every page. One may be in a library, or have another name in DWARF.
const SCOUTS: usize = 4;

pub(super) fn is_go(path: &Path) -> bool {
    let marks = [".go.buildinfo", ".note.go.buildid", ".gopclntab"];
    open_elf(path).is_ok_and(|(_, outline)| marks.iter().any(|name| outline.section(name).is_some()))
}

/// The file offset of the executable page that the loader puts `distance` bytes after the file's first.
pub(super) fn offset_of_page(path: &Path, distance: u64) -> Option<u64> {
    let segments = open_elf(path).ok()?.1.segments;
    let address = (segments.first()?.address / PAGE * PAGE).checked_add(distance)?;
    let pages =
        |segment: &LoadSegment| segment.address / PAGE * PAGE..segment.address.saturating_add(segment.file_size);
    let code = segments.iter().find(|segment| segment.executable && pages(segment).contains(&address))?;
    Some(code.offset.wrapping_add(address.wrapping_sub(code.address)))
}

fn open_elf(path: &Path) -> Result<(Arc<OpenFile>, Outline)> {
    let file = open_regular(path).and_then(|file| OpenFile::new(file, path));
    let file = file.map_err(|error| Error::from(error).at(path.display()))?;
    if BinaryFormat::of(&file) != Some(BinaryFormat::Elf) {
        return Err(Error::new(ErrorKind::Unsupported, "not an ELF file").at(path.display()));
    }
    file.outline().map(|outline| (file, outline))
}

/// The executable segments at their link-time addresses.
fn code_segments(binary: &Path) -> Result<Vec<Mapping>> {
    let (file, outline) = open_elf(binary)?;
    let build_id = build_ids(&file).pop().unwrap_or_default();
    let code = outline.segments.iter().filter(|segment| segment.executable && segment.file_size > 0);
    let descriptor = Arc::new(open_regular(binary)?);
    let mappings = code.map(|segment| {
        let range = segment.address..segment.address.saturating_add(segment.file_size);
        Mapping::new(range, segment.offset, binary).with_build_id(&build_id).with_file(descriptor.clone())
    });
    Ok(mappings.collect())
}

/// The binary's code, where Go's comments show that it was loaded; without those, where it was linked.
pub(super) fn layout(binary: &Path, witnesses: &[Witness], options: &ImportOptions) -> Result<Vec<Mapping>> {
    let program = Program { symbolizer: &options.symbolizer(), segments: code_segments(binary)? };
    let bias = program.bias(witnesses)?.ok_or_else(|| {
        let Witness { address, function, line } = &witnesses[0];
        let message =
            format!("its code is not what the profile's comments show ({address:#x}: {function}, line {line})");
        Error::new(ErrorKind::Mismatch, message + "; pass the very build that was profiled").at(binary.display())
    })?;
    let loaded = program.segments.iter().map(|segment| {
        let range = segment.range().start.wrapping_add(bias)..segment.range().end.wrapping_add(bias);
        Mapping::new(range, segment.file_offset(), binary).with_build_id(segment.build_id().unwrap_or_default())
    });
    Ok(loaded.filter(|mapping| !mapping.range().is_empty()).map(|mapping| mapping.with_main(true)).collect())
}

struct Program<'a> {
    symbolizer: &'a dyn Symbolizer,
    segments: Vec<Mapping>,
}

/// The innermost function and line at each link-time address that has them.
type InnermostFrames = HashMap<u64, (String, i64)>;

impl Program<'_> {
    /// The run-time address less the link-time one. `None` if no bias fits.
    ///
    /// It asks the symbolizer about every address that a witness could be at, so it works wherever names can be had
    /// at all: a stripped Go program has no table from names to addresses.
    fn bias(&self, witnesses: &[Witness]) -> Result<Option<u64>> {
        if self.fits(witnesses, 0)? {
            return Ok(Some(0));
        }
        for scout in witnesses.iter().step_by(witnesses.len().div_ceil(SCOUTS)) {
            let pages =
                self.segments.iter().flat_map(|segment| segment.range().start / PAGE..=segment.range().end / PAGE);
            let candidates: Vec<_> = pages.take(MAX_PAGES).map(|page| page * PAGE + scout.address % PAGE).collect();
            let places = self.range(candidates.iter().copied())?;
            for &address in candidates.iter().filter(|&address| agrees(scout, places.get(address))) {
                let bias = scout.address.wrapping_sub(address);
                if self.fits(witnesses, bias)? {
                    return Ok(Some(bias));
                }
            }
        }
        Ok(None)
    }

    /// Allows 1 witness in 8 to disagree.
    fn fits(&self, witnesses: &[Witness], bias: u64) -> Result<bool> {
        let linked = |witness: &Witness| witness.address.wrapping_sub(bias);
        let places = self.range(witnesses.iter().map(linked))?;
        let others = witnesses.iter().filter(|witness| !agrees(witness, places.get(&linked(witness))));
        Ok(others.count() <= witnesses.len() / 8)
    }

    fn range(&self, addresses: impl Iterator<Item = u64>) -> Result<InnermostFrames> {
        let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("addresses", "count")])?);
        self.segments.iter().for_each(|segment| space.map_in_place(segment.clone()));
        for address in addresses {
            builder.add(Sample::new(&space, &[address], &[1]).kind(StackKind::Adjusted))?;
        }
        let profile = builder.take().resolve(self.symbolizer);
        let places = profile.samples().flat_map(|sample| sample.locations()).filter_map(|location| {
            location.frames().next().map(|frame| (location.address(), (frame.name().to_owned(), frame.line())))
        });
        Ok(places.collect())
    }
}

fn agrees(witness: &Witness, place: Option<&(String, i64)>) -> bool {
    // Go prints type arguments as `[...]`, and an assembly function without its ABI.
    fn stem(name: &str) -> &str {
        name.split('[').next().unwrap_or(name).trim_end_matches(".abi0")
    }
    place.is_some_and(|(name, line)| stem(name) == stem(&witness.function) && (*line == witness.line || *line == 0))
}
