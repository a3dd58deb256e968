//! The rules that a runtime has put into its jitdump, for a mapping of one function.

use super::cfi::{CfiCompiler, CfiSection};
use super::code::FileRules;
use super::registers::Cpu;
use crate::Result;
use crate::files::Search;
use crate::files::jitdump::{self, JitDump};
use object::elf::{EM_AARCH64, EM_X86_64};
use std::ops::Range;
use std::path::PathBuf;

/// Each holds a file and its index. One that has been dropped is indexed again when it is needed.
const MAX_OPEN_DUMPS: usize = 16;

/// The dumps that were used last, since each has thousands of functions.
#[derive(Default)]
pub(super) struct OpenDumps(Vec<((PathBuf, String), JitDump)>);

impl OpenDumps {
    /// The rules of the module's function, by offsets in the dump. `None` if there are none, which is no fault: such a
    /// function keeps a frame pointer.
    pub fn load(&mut self, search: &mut Search<'_>, max_bytes: usize) -> Result<Option<FileRules>> {
        let (module, offset) = (search.module, search.module.file_offset);
        let key = (module.path.clone(), module.build_id.clone());
        let dump = match self.0.iter().position(|(known, _)| *known == key).map(|at| self.0.remove(at).1) {
            Some(dump) if !key.1.is_empty() && dump.function_at(offset).is_some() => Some(dump),
            Some(shorter) => jitdump::find_with(search, shorter.into_index()),
            None => jitdump::find(search),
        };
        let Some(dump) = dump else { return Ok(None) };
        let rules = compile(&dump, offset, max_bytes);
        self.0.insert(0, (key, dump));
        self.0.truncate(MAX_OPEN_DUMPS);
        rules
    }
}

fn compile(dump: &JitDump, offset: u64, max_bytes: usize) -> Result<Option<FileRules>> {
    let mut cpus = [(EM_X86_64, Cpu::X86_64), (EM_AARCH64, Cpu::Aarch64)].into_iter();
    let cpu = cpus.find(|(machine, _)| u32::from(machine.0) == dump.machine() && !dump.is_big_endian());
    let Some(((_, cpu), function)) = cpu.zip(dump.function_at(offset)) else { return Ok(None) };
    let Some(unwinding) = dump.unwinding(function)? else { return Ok(None) };

    // CPython's entry points at where perf once put the code, so an entry that is elsewhere is moved onto the function.
    let code = &function.code;
    let place = |claimed: Range<u64>| {
        let start = if code.contains(&claimed.start) { claimed.start } else { code.start };
        Some(start..start.saturating_add(claimed.end.wrapping_sub(claimed.start)).min(code.end))
    };
    let mut compiler = CfiCompiler::new(cpu, max_bytes);
    compiler.add(CfiSection::EhFrame(code.start.wrapping_add(unwinding.distance)), &unwinding.eh_frame, place)?;
    Ok(compiler.rules.finish().map(|set| FileRules::new(cpu, vec![set])))
}
