//! The DWARF sections of one file, and what all threads have parsed of its units.

use super::super::budget::CallMemory;
use super::abbrev::AbbreviationTable;
use super::compressed::CompressedSection;
use super::unit::Unit;
use super::window::DebugSection;
use crate::Result;
use crate::files::section::Stored;
use crate::files::{OpenFile, Outline};
use crate::util::lock;
use foldhash::HashMap;
use gimli::{Encoding, RunTimeEndian, SectionId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

/// Those that names and lines need. Locations, macros and name indexes are never touched.
const USED: [SectionId; 11] = [
    SectionId::DebugAranges,
    SectionId::DebugLine,
    SectionId::DebugInfo,
    SectionId::DebugStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugAbbrev,
    SectionId::DebugStrOffsets,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugCuIndex,
];

pub(super) struct DebugFile {
    pub file: Arc<OpenFile>,
    /// One for each of [`USED`].
    sections: Vec<DebugSection>,
    /// Where the first units start, and then where the last of those ends.
    pub unit_bounds: Mutex<Vec<u64>>,
    pub units: Mutex<KnownUnits>,
    pub abbreviations: Mutex<RecentAbbreviations>,
}

/// The headers and roots that have been read.
#[derive(Default)]
pub(super) struct KnownUnits {
    pub by_offset: BTreeMap<u64, Arc<Unit>>,
    pub bytes: usize,
}

/// Go, dwz and LLVM share one table among many units.
#[derive(Default)]
pub(super) struct RecentAbbreviations {
    pub by_offset: HashMap<(u64, Encoding), Arc<AbbreviationTable>>,
    pub bytes: usize,
}

impl DebugFile {
    /// Reads no section yet. With `split`, the sections are those that end in `.dwo`.
    pub fn new(file: &Arc<OpenFile>, outline: &Outline, split: bool) -> Result<Self> {
        let endian = if outline.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let section = |id| {
            // A `.dwo` file has a `.debug_info.dwo` for each type unit, and then that of the code.
            let found = outline.sections.iter().rfind(|section| is_named(&section.name, id, split));
            let found = found.filter(|section| section.stored.is_some());
            let stored = found.map(|section| Stored::of(file, outline, section)).transpose()?;
            Ok(DebugSection::new(id, file, stored, endian))
        };
        Ok(Self {
            file: file.clone(),
            sections: USED.into_iter().map(section).collect::<Result<_>>()?,
            unit_bounds: Mutex::new(vec![0]),
            units: Mutex::default(),
            abbreviations: Mutex::default(),
        })
    }

    /// `id` must be one of [`USED`].
    pub fn section(&self, id: SectionId) -> &DebugSection {
        &self.sections[USED.iter().position(|&used| used == id).unwrap_or_default()]
    }

    fn compressed(&self) -> impl Iterator<Item = MutexGuard<'_, CompressedSection>> {
        self.sections.iter().filter_map(|section| section.compressed.as_deref()).map(lock)
    }

    pub fn is_compressed(&self) -> bool {
        self.sections.iter().any(|section| section.compressed.is_some())
    }

    /// About how many bytes it takes to decompress all its sections.
    pub fn cost_of_pass(&self, budget: &CallMemory) -> usize {
        self.compressed().map(|section| section.cost_of_pass(budget)).sum()
    }

    pub fn end_batch(&self, budget: &CallMemory) {
        self.compressed().for_each(|mut section| section.end_batch(budget));
    }

    /// Frees its decoders and decompressed blocks.
    pub fn drop_buffers(&self) {
        self.compressed().for_each(|mut section| section.drop_buffers());
    }

    /// Frees its abbreviations, and those of its units that no digest has.
    pub fn drop_units(&self) {
        let units = &mut *lock(&self.units);
        units.by_offset.retain(|_, unit| Arc::strong_count(unit) > 1);
        let parents = |unit: &Unit| unit.parents.get().map_or(0, |parents| size_of_val(&**parents));
        units.bytes = units.by_offset.values().map(|unit| unit.memory() + parents(unit)).sum();
        *lock(&self.abbreviations) = RecentAbbreviations::default();
    }

    pub fn memory(&self) -> usize {
        self.file.memory()
            + size_of_val(&*self.sections)
            + self.compressed().map(|section| section.memory()).sum::<usize>()
            + lock(&self.unit_bounds).capacity() * size_of::<u64>()
            + lock(&self.units).bytes
            + lock(&self.abbreviations).bytes
    }
}

/// ELF and PE have `.debug_x` or `.zdebug_x`. Mach-O has `__debug_x`, cut to 16 bytes.
fn is_named(name: &str, id: SectionId, split: bool) -> bool {
    let stem = name.trim_start_matches(['.', '_']);
    let stem = stem.strip_prefix('z').unwrap_or(stem);
    let stem = if split && id != SectionId::DebugCuIndex { stem.strip_suffix(".dwo") } else { Some(stem) };
    let (wanted, is_cut) = (&id.name()[1..], name.len() == 16 && name.starts_with("__"));
    stem.is_some_and(|stem| wanted == stem || is_cut && wanted.starts_with(stem))
}
