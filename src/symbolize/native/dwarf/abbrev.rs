//! Abbreviation tables, compiled for skipping: most entries of a unit are of no interest, and have a fixed size.

use super::cursor::{Cursor, Fault, Parsed};
use gimli::{DwAt, DwForm, DwTag, Encoding};

/// Producers number their abbreviations from 1, and have a few thousand at most.
const MAX_CODE: u64 = 1 << 16;
/// Some forms take no bytes, so without a limit each byte of a unit could cost any amount of work.
const MAX_ATTRIBUTES: usize = 256;

/// What the sweep does with an entry.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Undefined,
    /// A subprogram with code.
    Function,
    /// An inlined call with code.
    Inlined,
    /// A namespace or block: its children matter.
    Container,
    Other,
}

/// How a form is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Fixed(u8),
    Leb128,
    String,
    /// A length of so many bytes, or in LEB128 if 0, and then the data.
    Block(u8),
    Indirect,
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct Attribute {
    pub name: DwAt,
    pub form: DwForm,
    pub layout: Layout,
    /// For `DW_FORM_implicit_const`.
    pub constant: i64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Abbreviation {
    pub role: Role,
    pub has_children: bool,
    pub has_sibling: bool,
    /// The bytes after the last of `steps`: with no steps, the entry's size.
    tail: u16,
    steps: (u32, u16),
    attributes: (u32, u16),
}

#[derive(Default)]
pub(super) struct Abbreviations {
    by_code: Vec<Abbreviation>,
    attributes: Vec<Attribute>,
    /// So many bytes, and then a value of no fixed size.
    steps: Vec<(u16, Layout)>,
}

impl Abbreviations {
    pub fn parse(mut input: Cursor<'_>, encoding: Encoding) -> Parsed<Self> {
        let mut table = Self::default();
        while !input.is_done() {
            let code = match input.unsigned()? {
                0 => break,
                MAX_CODE.. => return Err(Fault::NotCovered),
                code => code as usize,
            };
            let abbreviation = table.parse_one(&mut input, encoding)?;
            table.by_code.resize(table.by_code.len().max(code + 1), Abbreviation::default());
            table.by_code[code] = abbreviation;
        }
        Ok(table)
    }

    fn parse_one(&mut self, input: &mut Cursor<'_>, encoding: Encoding) -> Parsed<Abbreviation> {
        let short = |number: u64| u16::try_from(number).unwrap_or(u16::MAX);
        let (tag, has_children) = (DwTag(short(input.unsigned()?)), input.byte()? != 0);
        let (first_step, first_attribute) = (self.steps.len(), self.attributes.len());
        let (mut tail, mut has_code, mut has_sibling) = (0, false, false);
        loop {
            let (name, form) = (DwAt(short(input.unsigned()?)), DwForm(short(input.unsigned()?)));
            if name.0 == 0 {
                break;
            }
            if self.attributes.len() - first_attribute == MAX_ATTRIBUTES {
                return Err(Fault::UnknownAbbreviation);
            }
            let constant = if form == gimli::DW_FORM_implicit_const { input.signed()? } else { 0 };
            let layout = Layout::of(form, encoding);
            match layout {
                Layout::Fixed(len) => tail += u16::from(len),
                _ => self.steps.push((std::mem::take(&mut tail), layout)),
            }
            has_code |= name == gimli::DW_AT_low_pc || name == gimli::DW_AT_ranges;
            has_sibling |= name == gimli::DW_AT_sibling;
            self.attributes.push(Attribute { name, form, layout, constant });
        }
        let role = match tag {
            gimli::DW_TAG_subprogram if has_code => Role::Function,
            gimli::DW_TAG_inlined_subroutine if has_code => Role::Inlined,
            gimli::DW_TAG_namespace
            | gimli::DW_TAG_module
            | gimli::DW_TAG_lexical_block
            | gimli::DW_TAG_try_block
            | gimli::DW_TAG_catch_block
            | gimli::DW_TAG_with_stmt => Role::Container,
            _ => Role::Other,
        };
        let steps = (first_step as u32, (self.steps.len() - first_step) as u16);
        let attributes = (first_attribute as u32, (self.attributes.len() - first_attribute) as u16);
        Ok(Abbreviation { role, has_children, has_sibling: has_sibling && has_children, tail, steps, attributes })
    }

    #[inline]
    pub fn get(&self, code: u64) -> Parsed<&Abbreviation> {
        let found = usize::try_from(code).ok().and_then(|code| self.by_code.get(code));
        found.filter(|found| found.role != Role::Undefined).ok_or(Fault::UnknownAbbreviation)
    }

    #[inline]
    pub fn attributes(&self, abbreviation: &Abbreviation) -> &[Attribute] {
        &self.attributes[abbreviation.attributes.0 as usize..][..abbreviation.attributes.1.into()]
    }

    /// Moves past an entry's attributes.
    #[inline(always)]
    pub fn skip(&self, abbreviation: &Abbreviation, input: &mut Cursor<'_>, encoding: Encoding) -> Parsed<()> {
        if abbreviation.steps.1 > 0 {
            for &(before, layout) in &self.steps[abbreviation.steps.0 as usize..][..abbreviation.steps.1.into()] {
                input.at += usize::from(before);
                layout.skip(input, encoding)?;
            }
        }
        input.at += usize::from(abbreviation.tail);
        Ok(())
    }
}

impl Layout {
    pub fn of(form: DwForm, encoding: Encoding) -> Self {
        use gimli::constants as dw;
        match form {
            dw::DW_FORM_flag_present | dw::DW_FORM_implicit_const => Self::Fixed(0),
            dw::DW_FORM_data1 | dw::DW_FORM_ref1 | dw::DW_FORM_flag | dw::DW_FORM_strx1 | dw::DW_FORM_addrx1 => {
                Self::Fixed(1)
            }
            dw::DW_FORM_data2 | dw::DW_FORM_ref2 | dw::DW_FORM_strx2 | dw::DW_FORM_addrx2 => Self::Fixed(2),
            dw::DW_FORM_strx3 | dw::DW_FORM_addrx3 => Self::Fixed(3),
            dw::DW_FORM_data4 | dw::DW_FORM_ref4 | dw::DW_FORM_ref_sup4 | dw::DW_FORM_strx4 | dw::DW_FORM_addrx4 => {
                Self::Fixed(4)
            }
            dw::DW_FORM_data8 | dw::DW_FORM_ref8 | dw::DW_FORM_ref_sup8 | dw::DW_FORM_ref_sig8 => Self::Fixed(8),
            dw::DW_FORM_data16 => Self::Fixed(16),
            dw::DW_FORM_addr => Self::Fixed(encoding.address_size),
            dw::DW_FORM_ref_addr if encoding.version == 2 => Self::Fixed(encoding.address_size),
            dw::DW_FORM_ref_addr
            | dw::DW_FORM_sec_offset
            | dw::DW_FORM_strp
            | dw::DW_FORM_line_strp
            | dw::DW_FORM_strp_sup
            | dw::DW_FORM_GNU_ref_alt
            | dw::DW_FORM_GNU_strp_alt => Self::Fixed(encoding.format.word_size()),
            dw::DW_FORM_sdata
            | dw::DW_FORM_udata
            | dw::DW_FORM_ref_udata
            | dw::DW_FORM_strx
            | dw::DW_FORM_addrx
            | dw::DW_FORM_loclistx
            | dw::DW_FORM_rnglistx
            | dw::DW_FORM_GNU_addr_index
            | dw::DW_FORM_GNU_str_index => Self::Leb128,
            dw::DW_FORM_string => Self::String,
            dw::DW_FORM_block | dw::DW_FORM_exprloc => Self::Block(0),
            dw::DW_FORM_block1 => Self::Block(1),
            dw::DW_FORM_block2 => Self::Block(2),
            dw::DW_FORM_block4 => Self::Block(4),
            dw::DW_FORM_indirect => Self::Indirect,
            _ => Self::Unknown,
        }
    }

    /// Reads the form that `DW_FORM_indirect` puts before a value.
    #[cold]
    pub fn indirect(input: &mut Cursor<'_>, encoding: Encoding) -> Parsed<(DwForm, Self)> {
        let form = DwForm(input.unsigned()?.try_into().map_err(|_| Fault::UnknownForm)?);
        Ok((form, Self::of(form, encoding)))
    }

    #[inline(always)]
    pub fn skip(mut self, input: &mut Cursor<'_>, encoding: Encoding) -> Parsed<()> {
        if self == Self::Indirect {
            // A copy, so that the caller's cursor can stay in registers.
            let mut copy = *input;
            self = Self::indirect(&mut copy, encoding)?.1;
            input.at = copy.at;
        }
        let len = match self {
            Self::Fixed(len) => len.into(),
            Self::Leb128 => return input.unsigned().map(drop),
            Self::String => return input.string().map(drop),
            Self::Block(0) => input.unsigned()?,
            Self::Block(width) => input.number(width)?,
            Self::Indirect | Self::Unknown => return Err(Fault::UnknownForm),
        };
        input.skip(len)
    }
}
