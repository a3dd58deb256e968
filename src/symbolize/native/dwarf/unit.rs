//! A unit's header and root entry, and the values of its attributes.

use super::abbrev::{Abbreviation, Abbreviations, Attribute, Layout};
use super::cursor::{Cursor, Fault, Parsed};
use gimli::constants as dw;
use gimli::{DwAt, DwForm, Encoding, EndianSlice, Format, RunTimeEndian};
use std::ops::Range;
use std::rc::Rc;

/// A thread keeps this many abbreviation tables. Go and dwz share one among all units; other producers share none.
const MAX_TABLES: usize = 256;

/// The sections that one file's units refer to. For a split unit, some are the main file's.
#[derive(Clone, Copy, Default)]
pub(super) struct Data<'a> {
    pub info: &'a [u8],
    pub abbrev: &'a [u8],
    pub line: &'a [u8],
    pub str: &'a [u8],
    pub str_offsets: &'a [u8],
    pub line_str: &'a [u8],
    pub addr: &'a [u8],
    pub ranges: &'a [u8],
    pub rnglists: &'a [u8],
    /// `.debug_str` of the file that dwz shares between binaries.
    pub shared_str: &'a [u8],
    pub big_endian: bool,
}

impl<'a> Data<'a> {
    #[inline]
    pub fn cursor(&self, section: &'a [u8], at: u64) -> Cursor<'a> {
        Cursor::new(section, at, self.big_endian)
    }

    pub fn endian(&self) -> RunTimeEndian {
        if self.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little }
    }

    /// Where each unit starts, as far as their lengths are sound.
    pub fn unit_starts(&self) -> Vec<u64> {
        let (mut input, mut starts) = (self.cursor(self.info, 0), Vec::new());
        while !input.is_done() {
            starts.push(input.at as u64);
            if initial_length(&mut input).and_then(|(len, _)| input.skip(len)).is_err() {
                break;
            }
        }
        starts
    }
}

fn initial_length(input: &mut Cursor<'_>) -> Parsed<(u64, Format)> {
    match input.number(4)? {
        0xffff_ffff => Ok((input.number(8)?, Format::Dwarf64)),
        len => Ok((len, Format::Dwarf32)),
    }
}

/// An attribute as stored. For an inline string, `raw` is its place in `.debug_info`.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub form: DwForm,
    pub raw: u64,
}

/// The attributes that say where an entry's code is.
#[derive(Clone, Copy, Default)]
pub(super) struct Code {
    low: Option<Value>,
    high: Option<Value>,
    ranges: Option<Value>,
}

impl Code {
    #[inline]
    pub fn take(&mut self, name: DwAt, value: Value) {
        match name {
            dw::DW_AT_low_pc => self.low = Some(value),
            dw::DW_AT_high_pc => self.high = Some(value),
            dw::DW_AT_ranges => self.ranges = Some(value),
            _ => {}
        }
    }
}

/// One file's parsed abbreviation tables, by offset.
#[derive(Default)]
pub(super) struct Tables(foldhash::HashMap<(u64, Encoding), Rc<Abbreviations>>);

impl Tables {
    fn get(&mut self, data: &Data<'_>, offset: u64, encoding: Encoding) -> Parsed<Rc<Abbreviations>> {
        if let Some(table) = self.0.get(&(offset, encoding)) {
            return Ok(table.clone());
        }
        if self.0.len() == MAX_TABLES {
            self.0.clear();
        }
        let table = Rc::new(Abbreviations::parse(data.cursor(data.abbrev, offset), encoding)?);
        Ok(self.0.entry((offset, encoding)).or_insert(table).clone())
    }
}

pub(super) struct Unit<'a> {
    pub data: Data<'a>,
    /// In `.debug_info`, with the header.
    pub span: Range<usize>,
    /// Where the entry after the root starts.
    pub children: usize,
    pub encoding: Encoding,
    pub abbreviations: Rc<Abbreviations>,
    pub code: Code,
    pub line_table: Option<u64>,
    pub folder: Option<Value>,
    pub is_go: bool,
    pub dwo_name: Option<Value>,
    pub dwo_id: Option<u64>,
    base_address: u64,
    str_offsets_base: u64,
    addr_base: u64,
    rnglists_base: u64,
    /// In DWARF 4, what a skeleton's split unit adds to its offsets in `.debug_ranges`.
    split_ranges_base: u64,
    ranges_base: u64,
}

impl<'a> Unit<'a> {
    /// A split unit needs its `skeleton`.
    pub fn parse(data: Data<'a>, offset: u64, tables: &mut Tables, skeleton: Option<&Unit<'_>>) -> Parsed<Self> {
        let mut input = data.cursor(data.info, offset);
        let (start, (len, format)) = (input.at, initial_length(&mut input)?);
        let mut end = input;
        end.skip(len)?;
        let (version, word) = (input.number(2)? as u16, format.word_size());
        let (kind, address_size, table) = match version {
            2..=4 => {
                let table = input.number(word)?;
                (dw::DW_UT_compile, input.byte()?, table)
            }
            5 => (gimli::DwUt(input.byte()?), input.byte()?, input.number(word)?),
            _ => return Err(Fault::BadHeader),
        };
        if !matches!(address_size, 1 | 2 | 4 | 8) {
            return Err(Fault::BadHeader);
        }
        let dwo_id =
            matches!(kind, dw::DW_UT_skeleton | dw::DW_UT_split_compile).then(|| input.number(8)).transpose()?;
        if matches!(kind, dw::DW_UT_type | dw::DW_UT_split_type) {
            input.skip(8 + u64::from(word))?;
        }
        let encoding = Encoding { format, version, address_size };
        // A split unit's tables start right after their headers.
        let header = |rest: u64| {
            if skeleton.is_some() && version == 5 { u64::from(format.initial_length_size()) + rest } else { 0 }
        };
        let mut unit = Self {
            data,
            span: start..end.at,
            children: input.at,
            encoding,
            abbreviations: tables.get(&data, table, encoding)?,
            code: Code::default(),
            line_table: None,
            folder: None,
            is_go: false,
            dwo_name: None,
            dwo_id,
            base_address: skeleton.map_or(0, |skeleton| skeleton.base_address),
            str_offsets_base: header(4),
            addr_base: skeleton.map_or(0, |skeleton| skeleton.addr_base),
            rnglists_base: header(8),
            split_ranges_base: 0,
            ranges_base: skeleton.map_or(0, |skeleton| skeleton.split_ranges_base),
        };
        unit.read_root()?;
        if let (Some(low), None) = (unit.code.low, skeleton) {
            unit.base_address = unit.address(low)?.unwrap_or(0);
        }
        Ok(unit)
    }

    fn read_root(&mut self) -> Parsed<()> {
        let (mut input, table) = (self.entries_at(self.children), self.abbreviations.clone());
        for attribute in table.attributes(table.get(input.unsigned()?)?) {
            let value = self.value(attribute, &mut input)?;
            match attribute.name {
                dw::DW_AT_stmt_list => self.line_table = Some(value.raw),
                dw::DW_AT_comp_dir => self.folder = Some(value),
                dw::DW_AT_language => self.is_go = value.raw == u64::from(dw::DW_LANG_Go.0),
                dw::DW_AT_dwo_name | dw::DW_AT_GNU_dwo_name => self.dwo_name = Some(value),
                dw::DW_AT_GNU_dwo_id => self.dwo_id = Some(value.raw),
                dw::DW_AT_str_offsets_base => self.str_offsets_base = value.raw,
                dw::DW_AT_addr_base | dw::DW_AT_GNU_addr_base => self.addr_base = value.raw,
                dw::DW_AT_rnglists_base => self.rnglists_base = value.raw,
                dw::DW_AT_GNU_ranges_base => self.split_ranges_base = value.raw,
                name => self.code.take(name, value),
            }
        }
        self.children = input.at;
        Ok(())
    }

    /// A cursor that ends with the unit.
    #[inline]
    pub fn entries_at(&self, offset: usize) -> Cursor<'a> {
        self.data.cursor(&self.data.info[..self.span.end], offset as u64)
    }

    /// Reads all the attributes of an entry.
    #[inline(always)]
    pub fn read(&self, entry: &Abbreviation, input: &mut Cursor<'a>, mut each: impl FnMut(DwAt, Value)) -> Parsed<()> {
        for attribute in self.abbreviations.attributes(entry) {
            each(attribute.name, self.value(attribute, input)?);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn value(&self, attribute: &Attribute, input: &mut Cursor<'a>) -> Parsed<Value> {
        let (form, layout) = match attribute.layout {
            Layout::Indirect => Layout::indirect(input, self.encoding)?,
            layout => (attribute.form, layout),
        };
        let raw = match layout {
            Layout::Fixed(len @ 1..=8) => input.number(len)?,
            Layout::Fixed(0) if form == dw::DW_FORM_flag_present => 1,
            Layout::Fixed(0) => attribute.constant as u64,
            Layout::Leb128 => input.unsigned()?,
            _ => {
                let at = input.at as u64;
                layout.skip(input, self.encoding)?;
                at
            }
        };
        Ok(Value { form, raw })
    }

    /// The `index`th number of `width` bytes after `base`.
    #[inline]
    fn indexed(&self, section: &'a [u8], base: u64, index: u64, width: u8) -> Parsed<u64> {
        self.data.cursor(section, base.saturating_add(index.saturating_mul(width.into()))).number(width)
    }

    /// Empty if the value is no string.
    pub fn string(&self, value: Value) -> Parsed<&'a [u8]> {
        let (data, word) = (&self.data, self.encoding.format.word_size());
        let (section, at) = match value.form {
            dw::DW_FORM_strp => (data.str, value.raw),
            dw::DW_FORM_string => (data.info, value.raw),
            dw::DW_FORM_line_strp => (data.line_str, value.raw),
            dw::DW_FORM_strp_sup | dw::DW_FORM_GNU_strp_alt => (data.shared_str, value.raw),
            dw::DW_FORM_strx
            | dw::DW_FORM_strx1
            | dw::DW_FORM_strx2
            | dw::DW_FORM_strx3
            | dw::DW_FORM_strx4
            | dw::DW_FORM_GNU_str_index => {
                (data.str, self.indexed(data.str_offsets, self.str_offsets_base, value.raw, word)?)
            }
            _ => return Ok(&[]),
        };
        data.cursor(section, at).string()
    }

    /// `None` if the value is a plain number.
    #[inline]
    fn address(&self, value: Value) -> Parsed<Option<u64>> {
        match value.form {
            dw::DW_FORM_addr => Ok(Some(value.raw)),
            dw::DW_FORM_addrx
            | dw::DW_FORM_addrx1
            | dw::DW_FORM_addrx2
            | dw::DW_FORM_addrx3
            | dw::DW_FORM_addrx4
            | dw::DW_FORM_GNU_addr_index => {
                self.indexed(self.data.addr, self.addr_base, value.raw, self.encoding.address_size).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Where in `.debug_info` a reference leads. Those to the shared file of dwz lead into its section.
    #[inline]
    pub fn reference(&self, value: Value) -> Option<Reference> {
        match value.form {
            dw::DW_FORM_ref1 | dw::DW_FORM_ref2 | dw::DW_FORM_ref4 | dw::DW_FORM_ref8 | dw::DW_FORM_ref_udata => {
                Some(Reference { shared: false, offset: value.raw.saturating_add(self.span.start as u64) })
            }
            dw::DW_FORM_ref_addr => Some(Reference { shared: false, offset: value.raw }),
            dw::DW_FORM_ref_sup4 | dw::DW_FORM_ref_sup8 | dw::DW_FORM_GNU_ref_alt => {
                Some(Reference { shared: true, offset: value.raw })
            }
            _ => None,
        }
    }

    /// Calls `each` with the address ranges of an entry, in their stored order.
    #[inline]
    pub fn ranges(&self, code: &Code, mut each: impl FnMut(Range<u64>)) -> Parsed<()> {
        if let Some(list) = code.ranges {
            let mut list = self.range_list(list)?;
            while let Some(range) = list.next().map_err(|_| Fault::BadRanges)? {
                each(range.begin..range.end);
            }
        } else if let (Some(low), Some(high)) = (code.low, code.high)
            && let Some(low) = self.address(low)?
        {
            each(low..self.address(high)?.unwrap_or(low.wrapping_add(high.raw)));
        }
        Ok(())
    }

    fn range_list(&self, value: Value) -> Parsed<gimli::RngListIter<EndianSlice<'a, RunTimeEndian>>> {
        let (data, endian, base) = (&self.data, self.data.endian(), self.rnglists_base);
        let offset = match value.form {
            dw::DW_FORM_rnglistx => {
                base.saturating_add(self.indexed(data.rnglists, base, value.raw, self.encoding.format.word_size())?)
            }
            _ => value.raw.saturating_add(self.ranges_base),
        };
        let size = |offset: u64| usize::try_from(offset).unwrap_or(usize::MAX);
        let lists = gimli::RangeLists::new(
            gimli::DebugRanges::new(data.ranges, endian),
            gimli::DebugRngLists::new(data.rnglists, endian),
        );
        let (addresses, addr_base) =
            (EndianSlice::new(data.addr, endian).into(), gimli::DebugAddrBase(size(self.addr_base)));
        lists
            .ranges(gimli::RangeListsOffset(size(offset)), self.encoding, self.base_address, &addresses, addr_base)
            .map_err(|_| Fault::BadRanges)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Reference {
    pub shared: bool,
    pub offset: u64,
}
