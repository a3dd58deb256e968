//! Names the stubs through which a binary calls into libraries, as `memcpy@plt`. No symbol table lists them.

use super::super::backend::Resolver;
use super::super::table::{Batch, Function, Line, Point};
use crate::Result;
use crate::files::OpenFile;
use crate::files::Search;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use std::ops::Range;
use std::sync::Arc;

/// The length of a stub, but for the short ones of `.plt.got`.
const STUB: usize = 16;

pub(super) struct Plt {
    image: Arc<OpenFile>,
    sections: Vec<Range<u64>>,
}

fn stub_sections<'f, 'a>(object: &'f object::File<'a>) -> impl Iterator<Item = object::Section<'a, 'f>> {
    object.sections().filter(|section| matches!(section.name(), Ok(".plt" | ".plt.sec" | ".plt.got" | ".iplt")))
}

impl Plt {
    pub fn new(image: &Arc<OpenFile>, outline: &crate::files::Outline) -> Option<Self> {
        let stubs = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| outline.section(name));
        let sections = stubs.map(|stubs| stubs.address..stubs.address.saturating_add(stubs.size));
        matches!(outline.architecture, Architecture::X86_64 | Architecture::Aarch64)
            .then(|| Self { image: image.clone(), sections: sections.collect() })
    }
}

/// The start of the stub that holds `address`, and the address of the slot that it jumps through.
fn decode(object: &object::File<'_>, address: u64) -> Option<(u64, u64)> {
    let section = stub_sections(object).find(|stubs| address.wrapping_sub(stubs.address()) < stubs.size())?;
    let (code, at) = (section.data().ok()?, (address - section.address()) as usize);
    let word = |at: usize| Some(u32::from_le_bytes(*code.get(at..)?.first_chunk()?));
    let address_of = |at: usize| section.address().wrapping_add(at as u64);
    if object.architecture() == Architecture::Aarch64 {
        // `adrp x16, page`, then `ldr x17, [x16, offset]`.
        let start = (0..STUB).step_by(4).find_map(|back| {
            (at & !3).checked_sub(back).filter(|&at| word(at).is_some_and(|w| w & 0x9f00_001f == 0x9000_0010))
        })?;
        let (adrp, load) = (word(start)?, word(start + 4).filter(|load| load & 0xffc0_03ff == 0xf940_0211)?);
        let pages = ((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3) as i32;
        let page = (address_of(start) & !0xfff).wrapping_add_signed(i64::from(pages << 11 >> 11) << 12);
        return Some((address_of(start), page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8)));
    }
    // `jmp *slot(%rip)`, maybe after `endbr64` and with a `bnd` prefix.
    let short = section.name() == Ok(".plt.got") && code.starts_with(b"\xff\x25");
    let start = at - at % if short { STUB / 2 } else { STUB };
    let stub = code.get(start..)?;
    let stub = stub.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(stub);
    let operand = code.len() - stub.strip_prefix(b"\xf2").unwrap_or(stub).strip_prefix(b"\xff\x25")?.len();
    Some((address_of(start), address_of(operand + 4).wrapping_add_signed((word(operand)? as i32).into())))
}

impl Resolver for Plt {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, _: &mut Search<'_>) -> Result<()> {
        let inside = |point: &&Point| self.sections.iter().any(|stubs| stubs.contains(&point.address));
        let mut points = points.iter().filter(inside).peekable();
        if points.peek().is_none() {
            return Ok(());
        }
        let object = self.image.object()?;
        let (Some(symbols), Some(relocations)) = (object.dynamic_symbol_table(), object.dynamic_relocations()) else {
            return Ok(());
        };
        let targets = relocations.filter_map(|(slot, relocation)| match relocation.target() {
            RelocationTarget::Symbol(index) => Some((slot, index)),
            _ => None,
        });
        let targets: foldhash::HashMap<_, _> = targets.collect();
        for &point in points {
            let Some((entry, slot)) = decode(&object, point.address) else { continue };
            let symbol = targets.get(&slot).and_then(|&index| symbols.symbol_by_index(index).ok()?.name_bytes().ok());
            let Some(symbol) = symbol.filter(|symbol| !symbol.is_empty()) else { continue };
            let target = batch.name(symbol);
            let [readable, system] = [target.readable, target.system].map(|text| format!("{}@plt", batch.text(text)));
            let name = batch.demangled(&readable, &system);
            let function = batch.intern(Function { name, ..Function::default() });
            batch.answer(point, [Line { function, ..Line::default() }], Some(entry));
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        0
    }
}
