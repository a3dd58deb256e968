//! One thread's view of a file's units and strings.

use super::super::budget::CallMemory;
use super::abbrev::AbbreviationTable;
use super::debug_file::{DebugFile, RecentAbbreviations};
use super::fault::{Fault, Parsed};
use super::ranges::RangeReader;
use super::texts::{Text, TextPlace, TextSection};
use super::unit::{Bases, Reference, Unit, UnitHeader, UnitRoot};
use super::window::{DwarfBytes, MAX_WINDOW_BYTES, SectionWindow};
use crate::util::lock;
use foldhash::HashMap;
use gimli::{Encoding, Reader, SectionId};
use std::sync::{Arc, OnceLock};

/// This many tables of abbreviations are kept, however large they are.
const MIN_KEPT_TABLES: usize = 4;
const MAX_UNITS: usize = 1 << 21;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileRole {
    Main,
    /// The file that dwz shares between binaries.
    Dwz,
    /// A `.dwp` file.
    Package,
    /// A `.dwo` file, which is closed as soon as its unit has been read.
    Dwo,
}

pub(super) struct FileReader<'f> {
    pub file: &'f DebugFile,
    role: FileRole,
    /// On `.debug_info`, for whole units and functions.
    pub info: SectionWindow<'f>,
    /// The most that `info` is to hold. A larger unit is read in parts.
    pub unit_buffer: usize,
    /// On `.debug_info` too, for single entries.
    entries: SectionWindow<'f>,
    abbrev: SectionWindow<'f>,
    pub line: SectionWindow<'f>,
    str: SectionWindow<'f>,
    line_str: SectionWindow<'f>,
    str_offsets: SectionWindow<'f>,
    /// On the strings of the `.dwp` file, for [`with_text`](Self::with_text).
    pub package_str: Option<SectionWindow<'f>>,
    pub ranges: RangeReader<'f>,
    /// `None` if the file has no dwz file, or that is missing.
    dwz: Option<Box<FileReader<'f>>>,
    /// In a `.dwo` or `.dwp` file, what the skeleton and the package's index give to a unit.
    split_bases: Bases,
    /// The units of a split file. They depend on `split_bases`, so other readers cannot share them.
    split_units: HashMap<u64, Arc<Unit>>,
}

impl<'f> FileReader<'f> {
    /// Ranges that start below `code_start` are of code that the linker dropped.
    pub fn new(file: &'f DebugFile, dwz: Option<&'f DebugFile>, code_start: u64, budget: &'f CallMemory) -> Self {
        let window = |id| SectionWindow::new(file.section(id), budget);
        let unit_buffer = budget.unit_buffers().min(MAX_WINDOW_BYTES);
        let dwz = dwz.map(|dwz| Self { role: FileRole::Dwz, ..Self::new(dwz, None, code_start, budget) });
        Self {
            file,
            role: FileRole::Main,
            info: window(SectionId::DebugInfo),
            unit_buffer,
            entries: window(SectionId::DebugInfo),
            abbrev: window(SectionId::DebugAbbrev),
            line: window(SectionId::DebugLine),
            str: window(SectionId::DebugStr),
            line_str: window(SectionId::DebugLineStr),
            str_offsets: window(SectionId::DebugStrOffsets),
            package_str: None,
            ranges: RangeReader {
                addr: window(SectionId::DebugAddr),
                ranges: window(SectionId::DebugRanges),
                rnglists: window(SectionId::DebugRngLists),
                code_start,
            },
            dwz: dwz.map(Box::new),
            split_bases: Bases::default(),
            split_units: HashMap::default(),
        }
    }

    /// A reader of `file` for the other half of `skeleton`. `parts` say where that starts in a package's sections.
    pub fn for_split<'s>(&self, file: &'s DebugFile, role: FileRole, skeleton: &Unit, parts: Bases) -> FileReader<'s>
    where
        'f: 's,
    {
        let (budget, own) = (self.info.budget, &skeleton.root);
        let mut reader = FileReader::new(file, None, self.ranges.code_start, budget);
        reader.ranges.addr = SectionWindow::new(self.ranges.addr.section, budget);
        reader.ranges.ranges = SectionWindow::new(self.ranges.ranges.section, budget);
        let ranges = if skeleton.encoding.version < 5 { own.split_ranges_base } else { parts.rnglists };
        let split_bases = Bases { address: own.bases.address, addr: own.bases.addr, ranges, ..parts };
        FileReader { role, unit_buffer: self.unit_buffer, split_bases, ..reader }
    }

    pub fn is_split(&self) -> bool {
        matches!(self.role, FileRole::Package | FileRole::Dwo)
    }

    /// The reader of the file that has `entry`; `None` if that is a dwz file that is missing.
    pub fn of(&mut self, entry: Reference) -> Option<&mut Self> {
        if entry.is_in_dwz_file() { self.dwz.as_deref_mut() } else { Some(self) }
    }

    /// The unit that starts at `offset`.
    pub fn unit(&mut self, offset: u64) -> Parsed<Arc<Unit>> {
        let shared = || lock(&self.file.units).by_offset.get(&offset).cloned();
        if let Some(unit) = self.split_units.get(&offset).cloned().or_else(shared) {
            return Ok(unit);
        }
        let unit = Arc::new(self.parse_unit(offset)?);
        if self.is_split() {
            return Ok(self.split_units.entry(offset).or_insert(unit).clone());
        }
        let mut known = lock(&self.file.units);
        known.bytes += unit.memory();
        Ok(known.by_offset.entry(offset).or_insert(unit).clone())
    }

    /// The unit that holds `entry`.
    pub fn unit_around(&mut self, entry: Reference) -> Parsed<Arc<Unit>> {
        let shared =
            lock(&self.file.units).by_offset.range(..=entry.offset()).next_back().map(|(_, unit)| unit.clone());
        match shared.iter().chain(self.split_units.values()).find(|unit| unit.holds(entry)) {
            Some(unit) => Ok(unit.clone()),
            None => self.bounds_around(entry.offset()).and_then(|(start, _)| self.unit(start)),
        }
    }

    /// Like [`unit`](Self::unit), but the file does not keep it.
    pub fn parse_unit(&mut self, start: u64) -> Parsed<Unit> {
        let UnitHeader { len, root, encoding, abbreviations, dwo_id } = self.entries.parse(start, UnitHeader::parse)?;
        let mut bases = self.split_bases;
        if self.is_split() && encoding.version == 5 {
            // A split unit's tables start right after their headers.
            let length_size = u64::from(encoding.format.initial_length_size());
            bases.str_offsets += length_size + 4;
            bases.rnglists += length_size + 8;
        }
        let abbreviations = bases.abbrev.saturating_add(abbreviations);
        let table = self.abbreviations_at(abbreviations, encoding)?;
        let (root, children) = self.entries.parse(start + root, |bytes| {
            let (mut input, mut entry) = (bytes, UnitRoot { bases, dwo_id, ..UnitRoot::default() });
            let code = input.read_uleb128()?;
            table.attributes(code, &mut input, |name, value| entry.take(name, value))?;
            Ok((entry, start + root + input.offset_from(bytes) as u64))
        })?;
        let (span, in_dwz_file) = (start..start + len, self.role == FileRole::Dwz);
        let mut unit = Unit { span, children, in_dwz_file, encoding, abbreviations, root, parents: OnceLock::new() };
        if !self.is_split() {
            unit.root.bases.address = self.ranges.address(&unit, unit.root.code.low)?.unwrap_or(0);
        }
        Ok(unit)
    }

    pub fn abbreviations(&mut self, unit: &Unit) -> Parsed<Arc<AbbreviationTable>> {
        self.abbreviations_at(unit.abbreviations, unit.encoding)
    }

    fn abbreviations_at(&mut self, offset: u64, encoding: Encoding) -> Parsed<Arc<AbbreviationTable>> {
        if let Some(table) = lock(&self.file.abbreviations).by_offset.get(&(offset, encoding)) {
            return Ok(table.clone());
        }
        let table = Arc::new(AbbreviationTable::read(&mut self.abbrev, offset, encoding)?);
        let mut recent = lock(&self.file.abbreviations);
        // In a compressed file, the digests have read ahead, and seldom need their abbreviations again.
        let budget = self.info.budget;
        let limit = if self.file.is_compressed() { budget.small_cache() } else { budget.abbreviations() };
        if recent.bytes > limit && recent.by_offset.len() >= MIN_KEPT_TABLES {
            *recent = RecentAbbreviations::default();
        }
        recent.bytes += table.memory();
        Ok(recent.by_offset.entry((offset, encoding)).or_insert(table).clone())
    }

    /// Where the unit that holds `offset` starts and ends. It reads the lengths of all units before that one, once.
    pub fn bounds_around(&mut self, offset: u64) -> Parsed<(u64, u64)> {
        if offset >= self.entries.section.size {
            return Err(Fault::BAD_REFERENCE);
        }
        let mut bounds = lock(&self.file.unit_bounds);
        while let Some(&start) = bounds.last().filter(|&&start| start <= offset) {
            if bounds.len() > MAX_UNITS {
                return Err(Fault::Invalid("over two million units come before it"));
            }
            bounds.push(self.entries.end_of_unit(start)?);
        }
        let next = bounds.partition_point(|&start| start <= offset);
        Ok((bounds[next - 1], bounds[next]))
    }

    /// Reads the unit's entries into the buffer, or as many as fit. Whoever parses them meets any fault again.
    pub fn load(&mut self, unit: &Unit) {
        _ = self.info.read(unit.children..unit.span.end.min(unit.children + self.unit_buffer as u64));
    }

    /// Whether `entry` is in `unit`, and can be parsed without a read.
    #[inline]
    pub fn has_loaded(&self, unit: &Unit, entry: Reference) -> bool {
        unit.holds(entry) && self.info.peek(entry.offset()..unit.span.end).is_some()
    }

    /// Parses the entry at `offset` of `unit`.
    #[inline]
    pub fn entry<T>(
        &mut self,
        unit: &Unit,
        offset: u64,
        mut parse: impl FnMut(DwarfBytes<'_>) -> Parsed<T>,
    ) -> Parsed<T> {
        match self.info.peek(offset..unit.span.end) {
            Some(bytes) => parse(bytes),
            None => self.entries.parse(offset, parse),
        }
    }

    /// Turns a string of `unit` into one that the main file's reader can read without the unit.
    pub fn locate(&mut self, unit: &Unit, text: Text) -> Parsed<Text> {
        let Text::Stored(place) = text else { return Ok(text) };
        let offset = match (place.section(), self.role) {
            (TextSection::Str, _) => place.offset(),
            (TextSection::StrOffsets, _) => {
                let word = unit.encoding.format.word_size();
                self.str_offsets.table_item(unit.root.bases.str_offsets, place.offset(), word)?
            }
            (_, FileRole::Main) | (TextSection::DwzStr, FileRole::Dwz) => return Ok(text),
            _ => return Ok(Text::default()),
        };
        let section = match self.role {
            FileRole::Main => TextSection::Str,
            FileRole::Dwz => TextSection::DwzStr,
            FileRole::Package => TextSection::PackageStr,
            FileRole::Dwo => {
                return self.with_text(TextPlace::new(TextSection::Str, offset), |bytes| Text::Inline(bytes.into()));
            }
        };
        Ok(Text::Stored(TextPlace::new(section, offset)))
    }

    /// Has `take` look at a string that has been located. One in a dwz file that is missing is empty.
    pub fn with_text<T>(&mut self, place: TextPlace, mut take: impl FnMut(&[u8]) -> T) -> Parsed<T> {
        let window = match place.section() {
            TextSection::Str => Some(&mut self.str),
            TextSection::LineStr => Some(&mut self.line_str),
            TextSection::DwzStr => self.dwz.as_mut().map(|dwz| &mut dwz.str),
            TextSection::PackageStr => self.package_str.as_mut(),
            TextSection::StrOffsets | TextSection::LineHeader => None,
        };
        let Some(window) = window else { return Ok(take(&[])) };
        window.parse(place.offset(), |bytes| {
            let len = memchr::memchr(0, &bytes).ok_or_else(|| gimli::Error::UnexpectedEof(bytes.offset_id()))?;
            Ok(take(&bytes.slice()[..len]))
        })
    }

    /// Reads a string of `unit` at once.
    pub fn text(&mut self, unit: &Unit, text: &Text) -> Parsed<Vec<u8>> {
        match self.locate(unit, text.clone())? {
            Text::Inline(bytes) => Ok(bytes.into()),
            Text::Stored(place) => self.with_text(place, <[u8]>::to_vec),
        }
    }
}
