//! One thread's view of a file's units and strings.

use super::abbrev::AbbreviationTable;
use super::debug_file::DebugFile;
use super::fault::{Fault, Parsed};
use super::ranges::RangeReader;
use super::unit::{Bases, Text, Unit, UnitPreamble, UnitRoot};
use super::window::{DwarfBytes, SectionWindow};
use crate::util::lock;
use foldhash::HashMap;
use gimli::{Encoding, Reader, SectionId};
use std::sync::{Arc, OnceLock};

pub(super) struct FileReader<'f> {
    pub file: &'f DebugFile,
    /// On `.debug_info`, for whole units and functions.
    pub info: SectionWindow<'f>,
    /// On `.debug_info` too, for single entries.
    entries: SectionWindow<'f>,
    abbrev: SectionWindow<'f>,
    pub line: SectionWindow<'f>,
    str: SectionWindow<'f>,
    line_str: SectionWindow<'f>,
    str_offsets: SectionWindow<'f>,
    pub ranges: RangeReader<'f>,
    /// `None` if the file has no dwz file, or that is missing.
    pub dwz: Option<Box<FileReader<'f>>>,
    is_dwz_file: bool,
    /// In a `.dwo` or `.dwp` file, what the skeleton and the package's index give to a unit.
    split: Option<Bases>,
    /// The units of a split file. They depend on `split`, so other readers cannot share them.
    split_units: HashMap<u64, Arc<Unit>>,
}

impl<'f> FileReader<'f> {
    /// Ranges that start below `code_start` are of code that the linker dropped.
    pub fn new(file: &'f DebugFile, dwz: Option<&'f DebugFile>, code_start: u64) -> Self {
        let window = |id| SectionWindow::new(file.section(id));
        Self {
            file,
            info: window(SectionId::DebugInfo),
            entries: window(SectionId::DebugInfo),
            abbrev: window(SectionId::DebugAbbrev),
            line: window(SectionId::DebugLine),
            str: window(SectionId::DebugStr),
            line_str: window(SectionId::DebugLineStr),
            str_offsets: window(SectionId::DebugStrOffsets),
            ranges: RangeReader {
                addr: window(SectionId::DebugAddr),
                ranges: window(SectionId::DebugRanges),
                rnglists: window(SectionId::DebugRngLists),
                code_start,
            },
            dwz: dwz.map(|dwz| Box::new(Self { is_dwz_file: true, ..Self::new(dwz, None, code_start) })),
            is_dwz_file: false,
            split: None,
            split_units: HashMap::default(),
        }
    }

    /// A reader of `file` for the other half of `skeleton`. `parts` say where that starts in a package's sections.
    pub fn for_split<'s>(&self, file: &'s DebugFile, skeleton: &Unit, parts: Bases) -> FileReader<'s>
    where
        'f: 's,
    {
        let (mut reader, own) = (FileReader::new(file, None, self.ranges.code_start), &skeleton.root);
        reader.ranges.addr = SectionWindow::new(self.ranges.addr.section);
        reader.ranges.ranges = SectionWindow::new(self.ranges.ranges.section);
        let ranges = if skeleton.encoding.version < 5 { own.split_ranges_base } else { parts.rnglists };
        reader.split = Some(Bases { address: own.bases.address, addr: own.bases.addr, ranges, ..parts });
        reader
    }

    /// The unit that starts at `offset`.
    pub fn unit(&mut self, offset: u64) -> Parsed<Arc<Unit>> {
        if let Some(unit) =
            self.split_units.get(&offset).cloned().or_else(|| lock(&self.file.units).get(&offset).cloned())
        {
            return Ok(unit);
        }
        let unit = Arc::new(self.parse_unit(offset)?);
        Ok(match self.split {
            Some(_) => self.split_units.entry(offset).or_insert(unit).clone(),
            None => lock(&self.file.units).entry(offset).or_insert(unit).clone(),
        })
    }

    /// Like [`unit`](Self::unit), but the file does not keep it.
    pub fn parse_unit(&mut self, start: u64) -> Parsed<Unit> {
        let UnitPreamble { len, root, encoding, abbreviations, dwo_id } =
            self.entries.parse(start, UnitPreamble::parse)?;
        let mut bases = self.split.unwrap_or_default();
        if self.split.is_some() && encoding.version == 5 {
            // A split unit's tables start right after their headers.
            let length_size = u64::from(encoding.format.initial_length_size());
            bases.str_offsets += length_size + 4;
            bases.rnglists += length_size + 8;
        }
        let abbreviations = self.abbreviations(bases.abbrev.saturating_add(abbreviations), encoding)?;
        let (root, children) = self.entries.parse(start + root, |bytes| {
            let (mut input, mut entry) = (bytes, UnitRoot { bases, dwo_id, ..UnitRoot::default() });
            let code = input.read_uleb128()?;
            abbreviations.attributes(code, &mut input, |name, value| entry.take(name, value, self.is_dwz_file))?;
            Ok((entry, start + root + input.offset_from(bytes) as u64))
        })?;
        let (span, in_dwz_file) = (start..start + len, self.is_dwz_file);
        let mut unit = Unit { span, children, in_dwz_file, encoding, abbreviations, root, parents: OnceLock::new() };
        if self.split.is_none() {
            unit.root.bases.address = self.ranges.address(&unit, unit.root.code.low)?.unwrap_or(0);
        }
        Ok(unit)
    }

    fn abbreviations(&mut self, offset: u64, encoding: Encoding) -> Parsed<Arc<AbbreviationTable>> {
        if let Some(table) = lock(&self.file.abbreviations).get(&(offset, encoding)) {
            return Ok(table.clone());
        }
        let table = Arc::new(AbbreviationTable::read(&mut self.abbrev, offset, encoding)?);
        Ok(lock(&self.file.abbreviations).entry((offset, encoding)).or_insert(table).clone())
    }

    /// Where the unit that holds `offset` starts and ends. It reads the lengths of all units before that one, once.
    pub fn bounds_around(&mut self, offset: u64) -> Parsed<(u64, u64)> {
        if offset >= self.entries.section.size {
            return Err(Fault::BAD_REFERENCE);
        }
        let mut bounds = lock(&self.file.unit_bounds);
        while let Some(&start) = bounds.last().filter(|&&start| start <= offset) {
            let (len, format) = self.entries.parse(start, |mut bytes| Ok(bytes.read_initial_length()?))?;
            bounds.push((start + u64::from(format.initial_length_size())).saturating_add(len as u64));
        }
        let next = bounds.partition_point(|&start| start <= offset);
        Ok((bounds[next - 1], bounds[next]))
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

    /// Replaces an index, which only `unit` can use, by an offset.
    pub fn locate(&mut self, unit: &Unit, text: Text) -> Parsed<Text> {
        let Text::Indexed(index) = text else { return Ok(text) };
        self.str_offsets.table_item(unit.root.bases.str_offsets, index, unit.encoding.format.word_size()).map(Text::Str)
    }

    /// Appends a string of `unit` to `out`. One in a dwz file that is missing is empty.
    pub fn append_text(&mut self, unit: &Unit, text: &Text, out: &mut Vec<u8>) -> Parsed<()> {
        let (section, at) = match (text, &mut self.dwz) {
            (Text::Empty, _) | (Text::DwzStr(_), None) => return Ok(()),
            (Text::Inline(text), _) => {
                out.extend_from_slice(text);
                return Ok(());
            }
            (&Text::Str(at), _) => (&mut self.str, at),
            (&Text::LineStr(at), _) => (&mut self.line_str, at),
            (&Text::DwzStr(at), Some(dwz)) => (&mut dwz.str, at),
            (&Text::Indexed(index), _) => {
                let word = unit.encoding.format.word_size();
                (&mut self.str, self.str_offsets.table_item(unit.root.bases.str_offsets, index, word)?)
            }
        };
        section.parse(at, |bytes| {
            let len = memchr::memchr(0, &bytes).ok_or_else(|| gimli::Error::UnexpectedEof(bytes.offset_id()))?;
            out.extend_from_slice(&bytes.slice()[..len]);
            Ok(())
        })
    }

    pub fn text(&mut self, unit: &Unit, text: &Text) -> Parsed<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append_text(unit, text, &mut bytes).map(|()| bytes)
    }
}
