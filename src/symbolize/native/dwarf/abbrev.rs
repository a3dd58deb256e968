//! A unit's abbreviations, and what the sweep does with each kind of entry.
//!
//! gimli's table takes several times the memory, and cannot say whether its input ended before the table did.

use super::fault::{Fault, Parsed};
use super::window::{DwarfBytes, SectionWindow, read_number, read_signed_number};
use foldhash::HashMap;
use gimli::constants as dw;
use gimli::{AttributeSpecification, AttributeValue, DwAt, DwTag, Encoding, EntriesRaw, Reader, UnitOffset};
use std::ops::Range;

/// Some forms take no bytes, so without a limit each byte of a unit could cost any amount of work.
const MAX_ATTRIBUTES: usize = 256;
const USUAL_TABLE_BYTES: u64 = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EntryRole {
    /// A subprogram with code.
    Function,
    /// An inlined call with code.
    Inlined,
    Other,
}

/// How the sweep gets past an entry's attributes. Most entries are of no interest, and have one of the first shapes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// [`EntryKind::head`] bytes.
    Fixed,
    /// Those, a LEB128 number, and [`EntryKind::tail`] bytes.
    WithNumber,
    /// The same, with as many more bytes as the number says.
    WithBlock,
    /// The same, with a string in place of the number.
    WithString,
    /// gimli goes through them.
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct EntryKind {
    pub role: EntryRole,
    /// What it adds to the depth: 1 if it has children, and -1 for the null entry that ends them.
    pub depth_step: i8,
    /// Whether it is a subprogram that has a name, but no linkage name.
    pub has_plain_name: bool,
    pub shape: Shape,
    /// The bytes of the attributes before the first one of no fixed size, and after it.
    pub head: u16,
    pub tail: u16,
}

impl EntryKind {
    const NULL: Self =
        Self { role: EntryRole::Other, depth_step: -1, has_plain_name: false, shape: Shape::Fixed, head: 0, tail: 0 };

    fn new(tag: DwTag, has_children: bool, attributes: &[AttributeSpecification], encoding: Encoding) -> Self {
        // gimli takes the sizes of forms from a header, of which only the encoding matters.
        let header = gimli::UnitHeader::new(
            encoding,
            0,
            gimli::UnitType::Compilation,
            gimli::DebugAbbrevOffset(0),
            gimli::SectionId::DebugInfo,
            gimli::UnitSectionOffset(0),
            DwarfBytes::default(),
        );
        let mut kind = Self { depth_step: has_children.into(), ..Self::NULL };
        let (mut has_code, mut has_name, mut has_linkage_name) = (false, false, false);
        for attribute in attributes {
            match attribute.name() {
                dw::DW_AT_low_pc | dw::DW_AT_ranges => has_code = true,
                dw::DW_AT_name => has_name = true,
                dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => has_linkage_name = true,
                _ => {}
            }
            match (attribute.size(&header), kind.shape) {
                (Some(size), Shape::Fixed) => kind.head += size as u16,
                (Some(size), _) => kind.tail += size as u16,
                (None, Shape::Fixed) => kind.shape = shape_with(attribute.form()),
                (None, _) => kind.shape = Shape::Other,
            }
        }
        kind.role = match tag {
            dw::DW_TAG_subprogram if has_code => EntryRole::Function,
            dw::DW_TAG_inlined_subroutine if has_code => EntryRole::Inlined,
            _ => EntryRole::Other,
        };
        kind.has_plain_name = tag == dw::DW_TAG_subprogram && has_name && !has_linkage_name;
        kind
    }
}

struct Abbreviation {
    tag: DwTag,
    /// In [`AbbreviationTable::attributes`].
    attributes: Range<u32>,
    kind: EntryKind,
}

pub(super) struct AbbreviationTable {
    encoding: Encoding,
    list: Vec<Abbreviation>,
    attributes: Vec<AttributeSpecification>,
    /// For the codes from 0 up to the first that is out of order. Code 1 is the first of `list`.
    pub kinds: Vec<EntryKind>,
    /// The place in `list` of each other code.
    other_codes: HashMap<u64, usize>,
    /// gimli's reader of attributes asks for a table, and does not use it.
    unused: gimli::Abbreviations,
}

impl AbbreviationTable {
    pub fn read(section: &mut SectionWindow<'_>, offset: u64, encoding: Encoding) -> Parsed<Self> {
        let left = section.section.size.saturating_sub(offset);
        // A parse that meets the end of the bytes starts over, so have enough for most tables.
        section.read(offset..offset + left.min(USUAL_TABLE_BYTES))?;
        section.parse(offset, |mut input| {
            let mut table = Self {
                encoding,
                list: Vec::new(),
                attributes: Vec::new(),
                kinds: vec![EntryKind::NULL],
                other_codes: HashMap::default(),
                unused: gimli::Abbreviations::default(),
            };
            // The last table of a section may lack its final zero.
            let is_last = input.len() as u64 == left;
            while !(is_last && input.is_empty())
                && let code @ 1.. = read_number(&mut input)?
            {
                table.add(code, &mut input)?;
            }
            table.list.shrink_to_fit();
            table.attributes.shrink_to_fit();
            Ok(table)
        })
    }

    /// Reads the rest of an abbreviation, after its code.
    fn add(&mut self, code: u64, input: &mut DwarfBytes<'_>) -> Parsed<()> {
        let short = |input: &mut DwarfBytes<'_>| {
            u16::try_from(read_number(input)?).map_err(|_| Fault::Invalid("an abbreviation is damaged"))
        };
        let (tag, has_children, first) = (DwTag(short(input)?), input.read_u8()? != 0, self.attributes.len());
        loop {
            let (name, form) = (DwAt(short(input)?), gimli::DwForm(short(input)?));
            if (name, form) == (dw::DW_AT_null, dw::DW_FORM_null) {
                break;
            }
            let constant = (form == dw::DW_FORM_implicit_const).then(|| read_signed_number(input)).transpose()?;
            self.attributes.push(AttributeSpecification::new(name, form, constant));
        }
        let attributes = &self.attributes[first..];
        let is_usable = attributes.len() <= MAX_ATTRIBUTES;
        let kind = EntryKind::new(tag, has_children, if is_usable { attributes } else { &[] }, self.encoding);
        if is_usable && code == self.kinds.len() as u64 && self.other_codes.is_empty() {
            self.kinds.push(kind);
        } else if code < self.kinds.len() as u64 || self.other_codes.insert(code, self.list.len()).is_some() {
            return Err(Fault::Invalid("two abbreviations have the same code"));
        }
        self.list.push(Abbreviation { tag, attributes: first as u32..self.attributes.len() as u32, kind });
        Ok(())
    }

    #[inline]
    fn get(&self, code: u64) -> Parsed<(&Abbreviation, &[AttributeSpecification])> {
        let index = match code {
            1.. if code < self.kinds.len() as u64 => code as usize - 1,
            _ => *self.other_codes.get(&code).ok_or(gimli::Error::InvalidAbbreviationCode(code))?,
        };
        let entry = &self.list[index];
        if entry.attributes.len() > MAX_ATTRIBUTES {
            return Err(Fault::Invalid("an entry has more than 256 attributes"));
        }
        Ok((entry, &self.attributes[entry.attributes.start as usize..entry.attributes.end as usize]))
    }

    /// For a code that is not in [`kinds`](Self::kinds).
    #[cold]
    pub fn kind(&self, code: u64) -> Parsed<EntryKind> {
        Ok(self.get(code)?.0.kind)
    }

    /// The size of the attributes that `input` starts with.
    #[inline(never)]
    pub fn measure(&self, code: u64, input: DwarfBytes<'_>) -> Parsed<usize> {
        let (Abbreviation { kind, .. }, attributes) = self.get(code)?;
        if kind.shape == Shape::WithString
            && let Some(len) = input.iter().skip(kind.head.into()).position(|&byte| byte == 0)
        {
            return Ok(usize::from(kind.head) + len + 1 + usize::from(kind.tail));
        }
        let mut entries = EntriesRaw::new(input, self.encoding, &self.unused, UnitOffset(0));
        entries.skip_attributes(attributes)?;
        Ok(entries.next_offset().0)
    }

    /// Reads the attributes of an entry whose code has been read, and returns its tag.
    #[inline(always)]
    pub fn attributes<'b>(
        &self,
        code: u64,
        input: &mut DwarfBytes<'b>,
        mut each: impl FnMut(DwAt, AttributeValue<DwarfBytes<'b>>),
    ) -> Parsed<DwTag> {
        let (entry, attributes) = self.get(code)?;
        let mut entries = EntriesRaw::new(*input, self.encoding, &self.unused, UnitOffset(0));
        for &specification in attributes {
            each(specification.name(), entries.read_attribute_inline(specification)?.raw_value());
        }
        input.skip(entries.next_offset().0)?;
        Ok(entry.tag)
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + self.list.capacity() * (size_of::<Abbreviation>() + size_of::<EntryKind>())
            + size_of_val(&*self.attributes)
            + self.other_codes.capacity() * 2 * size_of::<(u64, usize)>()
    }
}

/// The shape of an entry whose only attribute of no fixed size has this form.
fn shape_with(form: gimli::DwForm) -> Shape {
    match form {
        dw::DW_FORM_udata | dw::DW_FORM_sdata | dw::DW_FORM_addrx | dw::DW_FORM_loclistx => Shape::WithNumber,
        dw::DW_FORM_exprloc | dw::DW_FORM_block => Shape::WithBlock,
        dw::DW_FORM_string => Shape::WithString,
        _ => Shape::Other,
    }
}
