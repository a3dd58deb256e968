//! Takes from a program's own file what the input's memory map does not say.

use super::go::NamedAddress;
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
/// How many of the addresses that Go names are looked for on every page of the binary. One may be in a
/// library, or have another name in DWARF.
const MAX_SEARCHES: usize = 4;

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
pub(super) fn layout(binary: &Path, named_addresses: &[NamedAddress], options: &ImportOptions) -> Result<Vec<Mapping>> {
    let program = Program { symbolizer: &options.symbolizer(), segments: code_segments(binary)? };
    let bias = program.bias(named_addresses)?.ok_or_else(|| {
        let NamedAddress { address, function, line } = &named_addresses[0];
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
    /// It asks the symbolizer about every link-time address that a named one could be. So it works wherever names can
    /// be had at all, even in a stripped Go program, which has no table from names to addresses.
    fn bias(&self, named_addresses: &[NamedAddress]) -> Result<Option<u64>> {
        if self.fits(named_addresses, 0)? {
            return Ok(Some(0));
        }
        for searched in named_addresses.iter().step_by(named_addresses.len().div_ceil(MAX_SEARCHES)) {
            let pages =
                self.segments.iter().flat_map(|segment| segment.range().start / PAGE..=segment.range().end / PAGE);
            let candidates: Vec<_> = pages.take(MAX_PAGES).map(|page| page * PAGE + searched.address % PAGE).collect();
            let places = self.range(candidates.iter().copied())?;
            for &address in candidates.iter().filter(|&address| agrees(searched, places.get(address))) {
                let bias = searched.address.wrapping_sub(address);
                if self.fits(named_addresses, bias)? {
                    return Ok(Some(bias));
                }
            }
        }
        Ok(None)
    }

    /// Whether the binary, loaded with this bias, has the functions and lines that Go names. 1 in 8 may disagree.
    fn fits(&self, named_addresses: &[NamedAddress], bias: u64) -> Result<bool> {
        let linked = |named: &NamedAddress| named.address.wrapping_sub(bias);
        let places = self.range(named_addresses.iter().map(linked))?;
        let others = named_addresses.iter().filter(|named| !agrees(named, places.get(&linked(named))));
        Ok(others.count() <= named_addresses.len() / 8)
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

fn agrees(named: &NamedAddress, place: Option<&(String, i64)>) -> bool {
    // Go prints type arguments as `[...]`, and an assembly function without its ABI.
    fn stem(name: &str) -> &str {
        name.split('[').next().unwrap_or(name).trim_end_matches(".abi0")
    }
    place.is_some_and(|(name, line)| stem(name) == stem(&named.function) && (*line == named.line || *line == 0))
}
