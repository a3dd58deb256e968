//! gimli's abbreviation table, and what the sweep does with each kind of entry.

use super::fault::{Fault, Parsed};
use super::window::{DwarfBytes, SectionWindow};
use gimli::constants as dw;
use gimli::{Abbreviation, AttributeValue, DwAt, Encoding, EntriesRaw, Reader, UnitOffset};
use std::sync::OnceLock;

/// Some forms take no bytes, so without a limit each byte of a unit could cost any amount of work.
const MAX_ATTRIBUTES: usize = 256;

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
    pub head: u16,
    pub tail: u16,
}

impl EntryKind {
    const NULL: Self =
        Self { role: EntryRole::Other, depth_step: -1, has_plain_name: false, shape: Shape::Fixed, head: 0, tail: 0 };
}

pub(super) struct AbbreviationTable {
    table: gimli::Abbreviations,
    encoding: Encoding,
    /// For the codes from 0 up to the first gap. A table that is read only for a few entries never needs them.
    kinds: OnceLock<Box<[EntryKind]>>,
    /// About how many bytes it holds.
    pub memory: usize,
}

impl AbbreviationTable {
    pub fn read(section: &mut SectionWindow<'_>, offset: u64, encoding: Encoding) -> Parsed<Self> {
        let left = section.section.size.saturating_sub(offset);
        let (table, offered) = section.parse(offset, |mut bytes| {
            // gimli takes the end of its input, after a whole abbreviation, for the end of the table. Abbreviations end
            // in zeros, so without those it asks for more.
            if (bytes.len() as u64) < left {
                let last = bytes.iter().rposition(|&byte| byte != 0);
                bytes.truncate(last.ok_or(gimli::Error::UnexpectedEof(bytes.offset_id()))? + 1)?;
            }
            Ok((gimli::DebugAbbrev::from(bytes).abbreviations(gimli::DebugAbbrevOffset(0))?, bytes.len()))
        })?;
        // gimli cannot list a table. One with gaps in its codes is charged for all the bytes that it may have taken.
        let dense = (1..).map_while(|code| table.get(code));
        let memory = dense.map(|entry| (size_of::<Abbreviation>() + size_of_val(entry.attributes())) * 3 / 2).sum();
        let memory = size_of::<Self>() + if memory == 0 { 32 * offered } else { memory };
        Ok(Self { table, encoding, kinds: OnceLock::new(), memory })
    }

    #[inline]
    pub fn get(&self, code: u64) -> Parsed<&Abbreviation> {
        match self.table.get(code) {
            Some(entry) if entry.attributes().len() <= MAX_ATTRIBUTES => Ok(entry),
            Some(_) => Err(Fault::Invalid("an entry has more than 256 attributes")),
            None => Err(gimli::Error::InvalidAbbreviationCode(code).into()),
        }
    }

    /// The kind of code 0, 1 and so on. [`kind`](Self::kind) has any others.
    pub fn kinds(&self) -> &[EntryKind] {
        self.kinds
            .get_or_init(|| [EntryKind::NULL].into_iter().chain((1..).map_while(|code| self.kind(code).ok())).collect())
    }

    #[cold]
    pub fn kind(&self, code: u64) -> Parsed<EntryKind> {
        let entry = self.get(code)?;
        // gimli takes the sizes of forms from a header, of which only the encoding matters.
        let header = gimli::UnitHeader::new(
            self.encoding,
            0,
            gimli::UnitType::Compilation,
            gimli::DebugAbbrevOffset(0),
            gimli::SectionId::DebugInfo,
            gimli::UnitSectionOffset(0),
            DwarfBytes::default(),
        );
        let mut kind = EntryKind { depth_step: entry.has_children().into(), ..EntryKind::NULL };
        let (mut has_code, mut has_name, mut has_linkage_name) = (false, false, false);
        for attribute in entry.attributes() {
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
        kind.role = match entry.tag() {
            dw::DW_TAG_subprogram if has_code => EntryRole::Function,
            dw::DW_TAG_inlined_subroutine if has_code => EntryRole::Inlined,
            _ => EntryRole::Other,
        };
        kind.has_plain_name = entry.tag() == dw::DW_TAG_subprogram && has_name && !has_linkage_name;
        Ok(kind)
    }

    /// The size of the attributes that `input` starts with.
    #[inline(never)]
    pub fn measure(&self, code: u64, input: DwarfBytes<'_>) -> Parsed<usize> {
        let mut entries = EntriesRaw::new(input, self.encoding, &self.table, UnitOffset(0));
        entries.skip_attributes(self.get(code)?.attributes())?;
        Ok(entries.next_offset().0)
    }

    /// Reads the attributes of an entry whose code has been read.
    #[inline(always)]
    pub fn attributes<'b>(
        &self,
        code: u64,
        input: &mut DwarfBytes<'b>,
        mut each: impl FnMut(DwAt, AttributeValue<DwarfBytes<'b>>),
    ) -> Parsed<()> {
        let mut entries = EntriesRaw::new(*input, self.encoding, &self.table, UnitOffset(0));
        for &specification in self.get(code)?.attributes() {
            each(specification.name(), entries.read_attribute_inline(specification)?.raw_value());
        }
        Ok(input.skip(entries.next_offset().0)?)
    }
}

/// The shape of an entry whose only attribute of no fixed size has this form.
fn shape_with(form: gimli::DwForm) -> Shape {
    match form {
        dw::DW_FORM_udata | dw::DW_FORM_sdata | dw::DW_FORM_addrx | dw::DW_FORM_loclistx => Shape::WithNumber,
        dw::DW_FORM_exprloc | dw::DW_FORM_block => Shape::WithBlock,
        _ => Shape::Other,
    }
}
