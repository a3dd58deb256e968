//! Names the stubs through which a binary calls into libraries, as `memcpy@plt`. No symbol table lists them.

use crate::Result;
use crate::files::{OpenFile, Outline, Search};
use crate::symbolize::native::backend::Resolver;
use crate::symbolize::native::pages::PagedFile;
use crate::symbolize::native::symbols::SymbolTable;
use crate::symbolize::native::symbols::relocations::Relocations;
use crate::symbolize::native::table::{Batch, Function, Line, Point};
use crate::util::fields::Fields;
use object::Architecture;
use std::ops::Range;
use std::sync::Arc;

/// The length of most stubs. On x86-64, those that are never bound lazily may have half of it.
const STUB_BYTES: u64 = 16;
const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";
const BND_PREFIX: &[u8] = b"\xf2";
/// `jmp *slot(%rip)`
const JUMP: &[u8] = b"\xff\x25";
const TWO_BYTE_NOP: &[u8] = b"\x66\x90";

/// An ELF file's symbols, and its stubs, of which those of ifuncs are named from the symbols.
pub(super) struct SymbolsAndStubs {
    pub symbols: SymbolTable,
    pub stubs: Option<Stubs>,
}

pub(super) struct Stubs {
    pages: PagedFile,
    architecture: Architecture,
    /// The address of each section of stubs, and where it is in the file.
    sections: Vec<(u64, Range<u64>)>,
    relocations: Relocations,
}

struct Stub {
    entry: u64,
    /// The address of the pointer that it jumps through.
    slot: u64,
}

impl Stubs {
    pub fn new(image: &Arc<OpenFile>, outline: &Outline) -> Option<Self> {
        let stubs = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| outline.section(name));
        matches!(outline.architecture, Architecture::X86_64 | Architecture::Aarch64).then(|| Self {
            pages: PagedFile::new(image.clone()),
            architecture: outline.architecture,
            sections: stubs.filter_map(|stubs| Some((stubs.address, stubs.stored.clone()?))).collect(),
            relocations: Relocations::new(outline),
        })
    }

    fn stub_at(&self, address: u64) -> Option<Stub> {
        let holds = |(start, stored): &&(u64, Range<u64>)| address.wrapping_sub(*start) < stored.end - stored.start;
        let (start, stored) = self.sections.iter().find(holds)?;
        let (code_at, offset) = (|offset| self.pages.within(stored, offset), address - start);
        if self.architecture == Architecture::Aarch64 {
            let mut earlier = (0..STUB_BYTES).step_by(4).filter_map(|back| (offset & !3).checked_sub(back));
            return earlier.find_map(|offset| aarch64_stub(start.wrapping_add(offset), code_at(offset)));
        }
        let is_short = code_at(0).starts_with(JUMP) && code_at(6).starts_with(TWO_BYTE_NOP);
        let offset = offset - offset % if is_short { STUB_BYTES / 2 } else { STUB_BYTES };
        x86_64_stub(start.wrapping_add(offset), code_at(offset))
    }

    fn answer(&self, points: &[Point], symbols: &mut SymbolTable, batch: &mut Batch<'_>) -> Result<()> {
        let stubs: Vec<_> = points.iter().filter_map(|&point| Some((point, self.stub_at(point.address)?))).collect();
        let slots: foldhash::HashSet<u64> = stubs.iter().map(|(_, stub)| stub.slot).collect();
        let relocations = self.relocations.find(self.pages.file(), |slot| slots.contains(&slot), slots.len())?;
        for (point, Stub { entry, slot }) in stubs {
            let Ok(index) = relocations.binary_search_by_key(&slot, |relocation| relocation.slot) else { continue };
            let symbol = match relocations[index].symbol {
                // The loader calls the code at this address, to learn which version of the function suits the processor.
                0 => symbols.ifunc_name(relocations[index].addend as u64),
                symbol => self.relocations.symbol_name(&self.pages, symbol).map(Vec::from),
            };
            let Some(target) = symbol.map(|symbol| batch.name(&symbol)) else { continue };
            let [readable, system] = [target.readable, target.system].map(|text| format!("{}@plt", batch.text(text)));
            let name = batch.demangled(&readable, &system);
            let function = batch.intern(Function { name, ..Function::default() });
            batch.answer(point, [Line { function, ..Line::default() }], Some(entry));
        }
        Ok(())
    }
}

/// `adrp x16, page`, then `ldr x17, [x16, offset]`.
fn aarch64_stub(entry: u64, code: &[u8]) -> Option<Stub> {
    let adrp = code.u32_at(0).filter(|adrp| adrp & 0x9f00_001f == 0x9000_0010)?;
    let load = code.u32_at(4).filter(|load| load & 0xffc0_03ff == 0xf940_0211)?;
    let pages = ((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3) as i32;
    let page = (entry & !0xfff).wrapping_add_signed(i64::from(pages << 11 >> 11) << 12);
    Some(Stub { entry, slot: page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8) })
}

fn x86_64_stub(entry: u64, code: &[u8]) -> Option<Stub> {
    let jump = code.strip_prefix(ENDBR64).unwrap_or(code);
    let operand = jump.strip_prefix(BND_PREFIX).unwrap_or(jump).strip_prefix(JUMP)?;
    let next_instruction = entry.wrapping_add((code.len() - operand.len() + 4) as u64);
    Some(Stub { entry, slot: next_instruction.wrapping_add_signed((operand.u32_at(0)? as i32).into()) })
}

impl Resolver for SymbolsAndStubs {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        if let Some(stubs) = &mut self.stubs {
            stubs.answer(points, &mut self.symbols, batch).unwrap_or_else(|error| search.lack(error));
            stubs.pages.trim();
        }
        self.symbols.resolve(points, batch, search)
    }

    fn memory(&self) -> usize {
        self.symbols.memory() + self.stubs.as_ref().map_or(0, |stubs| stubs.pages.memory())
    }
}
