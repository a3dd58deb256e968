//! The DWARF sections of one file, and what all threads have parsed of its units.

use super::abbrev::AbbreviationTable;
use super::unit::Unit;
use super::window::DebugSection;
use crate::Result;
use crate::files::section::Stored;
use crate::files::{OpenFile, Outline};
use crate::util::lock;
use foldhash::HashMap;
use gimli::{Encoding, RunTimeEndian, SectionId};
use std::sync::{Arc, Mutex};

/// Those that names and lines need, in the order in which they give way to a limit. Locations, macros and name indexes
/// are never touched.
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
    /// By offset.
    pub units: Mutex<HashMap<u64, Arc<Unit>>>,
    /// By offset. Go and dwz share one among many units.
    pub abbreviations: Mutex<HashMap<(u64, Encoding), Arc<AbbreviationTable>>>,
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

    /// Drops the units and abbreviations that nobody else holds.
    pub fn forget_unused(&self) {
        lock(&self.units).retain(|_, unit| Arc::strong_count(unit) > 1);
        lock(&self.abbreviations).retain(|_, table| Arc::strong_count(table) > 1);
    }

    /// Drops about `excess` decompressed bytes if it can. Returns how many are still in excess.
    pub fn shed(&self, excess: usize) -> usize {
        self.sections.iter().fold(excess, |excess, section| excess.saturating_sub(section.shed(excess)))
    }

    pub fn memory(&self) -> usize {
        /// A slot in a hash table that is half full.
        const SLOT: usize = 64;
        self.file.memory()
            + self.sections.iter().map(|section| size_of::<DebugSection>() + section.memory()).sum::<usize>()
            + lock(&self.unit_bounds).capacity() * size_of::<u64>()
            + lock(&self.units).values().map(|unit| SLOT + unit.memory()).sum::<usize>()
            + lock(&self.abbreviations).values().map(|table| SLOT + table.memory).sum::<usize>()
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
