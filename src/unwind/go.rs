//! Finds the Go code in an ELF file, which may also have C code that follows none of Go's conventions.

use super::rules::RuleSet;
use crate::files::{OpenFile, Outline};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian, elf};
use std::ops::Range;

const GO_SECTIONS: [&str; 3] = [".gopclntab", ".go.buildinfo", ".note.go.buildid"];

/// Its link-time addresses, which are empty if there is none. `eh_frame` has the rules from that section.
///
/// Go's linker puts all Go code in one piece, between two symbols, and writes no `.eh_frame` for it. So in a stripped
/// file it is in the largest stretch of code without such rules.
pub(super) fn go_code(image: &OpenFile, outline: &Outline, eh_frame: Option<&RuleSet>) -> Range<u64> {
    if !GO_SECTIONS.iter().any(|name| outline.section(name).is_some()) {
        return 0..0;
    }
    by_symbols(image).unwrap_or_else(|| {
        let segments = outline.segments.iter().filter(|segment| segment.executable);
        let code = segments.map(|segment| segment.address..segment.address.saturating_add(segment.memory_size));
        let gaps = code.map(|code| eh_frame.map_or(code.clone(), |rules| rules.largest_gap(code)));
        gaps.max_by_key(|gap| gap.end.saturating_sub(gap.start)).unwrap_or(0..0)
    })
}

fn by_symbols(image: &OpenFile) -> Option<Range<u64>> {
    let data = &image.for_object();
    let sections = elf::FileHeader64::<LittleEndian>::parse(data).ok()?.sections(LittleEndian, data).ok()?;
    let symbols = sections.symbols(LittleEndian, data, elf::SHT_SYMTAB).ok()?;
    // One read, where the table would make one for each name.
    let names = sections.section(symbols.string_section()).ok()?;
    let names = object::read::elf::SectionHeader::data(names, LittleEndian, data).ok()?;
    let address_of = |name: &[u8]| {
        let has_name = |at: u32| names.get(at as usize..).is_some_and(|rest| rest.starts_with(name));
        symbols.iter().find(|symbol| has_name(symbol.st_name(LittleEndian))).map(|symbol| symbol.st_value(LittleEndian))
    };
    Some(address_of(b"runtime.text\0")?..address_of(b"runtime.etext\0")?)
}
