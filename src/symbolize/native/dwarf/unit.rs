//! A unit's header and root entry, and the values of attributes, detached from the bytes that they were read from.

use super::fault::{Fault, Parsed};
use super::texts::Text;
use super::window::DwarfBytes;
use gimli::constants as dw;
use gimli::{AttributeValue, DwAt, DwLang, Encoding, Reader};
use std::ops::Range;
use std::sync::OnceLock;

/// An entry's place in `.debug_info`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Reference(u64);

impl Reference {
    const IN_DWZ_FILE: u64 = 1 << 63;

    /// `in_dwz_file` is for the file that dwz shares between binaries.
    #[inline]
    pub fn new(offset: u64, in_dwz_file: bool) -> Self {
        Self(offset.min(Self::IN_DWZ_FILE - 1) | if in_dwz_file { Self::IN_DWZ_FILE } else { 0 })
    }

    pub fn offset(self) -> u64 {
        self.0 & !Self::IN_DWZ_FILE
    }

    pub fn is_in_dwz_file(self) -> bool {
        self.0 & Self::IN_DWZ_FILE != 0
    }
}

/// An address or the like, which may be given as an index into a table.
#[derive(Clone, Copy, Default)]
pub(super) enum Operand {
    #[default]
    Absent,
    Direct(u64),
    Indexed(u64),
    /// `DW_AT_high_pc` as a distance from `DW_AT_low_pc`.
    Length(u64),
}

/// The attributes that say where an entry's code is.
#[derive(Clone, Copy, Default)]
pub(super) struct CodeAttributes {
    pub low: Operand,
    pub high: Operand,
    pub ranges: Operand,
}

impl CodeAttributes {
    /// Ignores other attributes.
    #[inline(always)]
    pub fn take(&mut self, name: DwAt, value: AttributeValue<DwarfBytes<'_>>) {
        let operand = match name {
            dw::DW_AT_low_pc => &mut self.low,
            dw::DW_AT_high_pc => &mut self.high,
            dw::DW_AT_ranges => &mut self.ranges,
            _ => return,
        };
        *operand = match value {
            AttributeValue::Addr(address) => Operand::Direct(address),
            AttributeValue::SecOffset(offset) => Operand::Direct(offset as u64),
            AttributeValue::DebugAddrIndex(index) => Operand::Indexed(index.0 as u64),
            AttributeValue::DebugRngListsIndex(index) => Operand::Indexed(index.0 as u64),
            _ => value.udata_value().map_or(Operand::Absent, Operand::Length),
        };
    }
}

/// gimli parses a header only when it is given the whole unit, which may be far larger than what is wanted of it.
pub(super) struct UnitHeader {
    /// With the header.
    pub len: u64,
    /// Where the root entry starts in the unit.
    pub root: u64,
    pub encoding: Encoding,
    pub abbreviations: u64,
    pub dwo_id: Option<u64>,
}

impl UnitHeader {
    pub fn parse(start: DwarfBytes<'_>) -> Parsed<Self> {
        let mut input = start;
        let ((len, format), version) = (input.read_initial_length()?, input.read_u16()?);
        let (kind, address_size, abbreviations) = match version {
            2..=4 => {
                let abbreviations = input.read_offset(format)?;
                (dw::DW_UT_compile, input.read_address_size()?, abbreviations)
            }
            5 => (gimli::DwUt(input.read_u8()?), input.read_address_size()?, input.read_offset(format)?),
            _ => return Err(Fault::Invalid("its header is not that of DWARF 2 to 5")),
        };
        let is_split = matches!(kind, dw::DW_UT_skeleton | dw::DW_UT_split_compile);
        let dwo_id = is_split.then(|| input.read_u64()).transpose()?;
        if matches!(kind, dw::DW_UT_type | dw::DW_UT_split_type) {
            // The type's signature and offset.
            input.skip(8 + usize::from(format.word_size()))?;
        }
        let len = u32::try_from(len.saturating_add(format.initial_length_size().into()));
        Ok(Self {
            len: len.map_err(|_| Fault::Invalid("it is larger than 4 GiB"))?.into(),
            root: input.offset_from(start) as u64,
            encoding: Encoding { format, version, address_size },
            abbreviations: abbreviations as u64,
            dwo_id,
        })
    }
}

/// What a unit adds to its offsets and indexes.
#[derive(Clone, Copy, Default)]
pub(super) struct Bases {
    /// What range lists start from.
    pub address: u64,
    pub info: u64,
    pub abbrev: u64,
    pub str_offsets: u64,
    pub addr: u64,
    /// For a range list that is given by its offset.
    pub ranges: u64,
    /// For one that is given by its index.
    pub rnglists: u64,
}

/// What a unit's root entry says.
#[derive(Default)]
pub(super) struct UnitRoot {
    pub bases: Bases,
    pub code: CodeAttributes,
    pub line_table: Option<u64>,
    pub folder: Text,
    pub language: Option<DwLang>,
    pub dwo_name: Text,
    pub dwo_id: Option<u64>,
    /// In DWARF 4, [`Bases::ranges`] of a skeleton's split unit.
    pub split_ranges_base: u64,
}

impl UnitRoot {
    pub fn take(&mut self, name: DwAt, value: AttributeValue<DwarfBytes<'_>>) {
        let number = value.offset_value().map(|offset| offset as u64).or(value.udata_value());
        match (name, number) {
            (dw::DW_AT_comp_dir, _) => self.folder = Text::of(value).unwrap_or_default(),
            (dw::DW_AT_dwo_name | dw::DW_AT_GNU_dwo_name, _) => self.dwo_name = Text::of(value).unwrap_or_default(),
            (dw::DW_AT_stmt_list, _) => self.line_table = number,
            (dw::DW_AT_language, _) => self.language = value.u16_value().map(DwLang),
            (dw::DW_AT_GNU_dwo_id, _) => self.dwo_id = number,
            (dw::DW_AT_str_offsets_base, Some(base)) => self.bases.str_offsets = base,
            (dw::DW_AT_addr_base | dw::DW_AT_GNU_addr_base, Some(base)) => self.bases.addr = base,
            (dw::DW_AT_rnglists_base, Some(base)) => self.bases.rnglists = base,
            (dw::DW_AT_GNU_ranges_base, Some(base)) => self.split_ranges_base = base,
            _ => self.code.take(name, value),
        }
    }
}

/// The offset in its unit of each function without a linkage name, and of each entry around one, with its parent's
/// offset. It is sorted, and leaves out the root's children.
pub(super) type Parents = Box<[(u32, u32)]>;

pub(super) struct Unit {
    /// In `.debug_info`, with the header.
    pub span: Range<u64>,
    /// Where the entry after the root starts.
    pub children: u64,
    pub in_dwz_file: bool,
    pub encoding: Encoding,
    /// The offset of its table in `.debug_abbrev`.
    pub abbreviations: u64,
    pub root: UnitRoot,
    /// Set by the first sweep of the unit.
    pub parents: OnceLock<Parents>,
}

impl Unit {
    /// The entry at this offset from the unit's start.
    #[inline]
    pub fn entry(&self, offset: u64) -> Reference {
        Reference::new(self.span.start.saturating_add(offset), self.in_dwz_file)
    }

    pub fn holds(&self, entry: Reference) -> bool {
        entry.is_in_dwz_file() == self.in_dwz_file && self.span.contains(&entry.offset())
    }

    /// The entry that an attribute of this unit refers to.
    #[inline]
    pub fn reference(&self, value: AttributeValue<DwarfBytes<'_>>) -> Option<Reference> {
        match value {
            AttributeValue::UnitRef(offset) => Some(self.entry(offset.0 as u64)),
            AttributeValue::DebugInfoRef(at) => {
                Some(Reference::new(self.root.bases.info.saturating_add(at.0 as u64), self.in_dwz_file))
            }
            AttributeValue::DebugInfoRefSup(at) => Some(Reference::new(at.0 as u64, true)),
            _ => None,
        }
    }

    /// Whether its functions are known by their scopes too. The units that dwz makes name no language.
    pub fn has_scoped_names(&self) -> bool {
        let cpp = [
            dw::DW_LANG_C_plus_plus,
            dw::DW_LANG_C_plus_plus_03,
            dw::DW_LANG_C_plus_plus_11,
            dw::DW_LANG_C_plus_plus_14,
            dw::DW_LANG_C_plus_plus_17,
            dw::DW_LANG_C_plus_plus_20,
            dw::DW_LANG_ObjC_plus_plus,
        ];
        self.root.language.is_none_or(|language| cpp.contains(&language))
    }

    /// Without its parents.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.root.folder.memory() + self.root.dwo_name.memory()
    }
}
