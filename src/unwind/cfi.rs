//! Compiles `.eh_frame` and `.debug_frame` into rules.

use super::registers::Cpu;
use super::rows::{CfiRow, SectionBytes, for_each_row};
use super::rules::{Cfa, FrameRule, Recovery, RuleSetBuilder};
use super::stubs::frameless;
use crate::util::fields::Fields;
use crate::{Error, Result};
use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, DebugFrame, EhFrame, FrameDescriptionEntry, LittleEndian,
    RegisterRule, UnwindExpression, UnwindSection, Vendor,
};
use std::ops::{ControlFlow, Range};

/// The instructions of a common information entry (CIE) run again for each function, so a huge one would take quadratic
/// time. Real ones have a few bytes.
const MAX_COMMON_ENTRY_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) enum CfiSection {
    /// With its link-time address, which its pointers are relative to.
    EhFrame(u64),
    DebugFrame,
}

pub(super) struct CfiCompiler {
    cpu: Cpu,
    max_bytes: usize,
    pub rules: RuleSetBuilder,
    /// Go's rules know neither its frame pointer nor its changes of stack. So for these addresses only those are kept
    /// which show that no frame is set up.
    pub go_code: Range<u64>,
    /// The first damage that was met. The rules before it, and those of other functions, are kept.
    pub damage: Option<gimli::Error>,
}

impl CfiCompiler {
    pub fn new(cpu: Cpu, max_bytes: usize) -> Self {
        Self { cpu, max_bytes, rules: RuleSetBuilder::default(), go_code: 0..0, damage: None }
    }

    /// `place` is given the addresses that each function claims, and says where it is, or that it is to be left out.
    /// It fails if the rules grow over the limit.
    pub fn add(
        &mut self,
        kind: CfiSection,
        bytes: &[u8],
        place: impl Fn(Range<u64>) -> Option<Range<u64>>,
    ) -> Result<()> {
        let vendor = if self.cpu == Cpu::Aarch64 { Vendor::AArch64 } else { Vendor::Default };
        match kind {
            CfiSection::EhFrame(address) => {
                let mut section = EhFrame::new(bytes, LittleEndian);
                section.set_address_size(8);
                section.set_vendor(vendor);
                self.add_section(&section, &BaseAddresses::default().set_eh_frame(address), place)
            }
            CfiSection::DebugFrame => {
                let mut section = DebugFrame::new(bytes, LittleEndian);
                section.set_address_size(8);
                section.set_vendor(vendor);
                self.add_section(&section, &BaseAddresses::default(), place)
            }
        }
    }

    fn add_section<'a, S: UnwindSection<SectionBytes<'a>>>(
        &mut self,
        section: &S,
        bases: &BaseAddresses,
        place: impl Fn(Range<u64>) -> Option<Range<u64>>,
    ) -> Result<()> {
        let mut last: Option<CommonInformationEntry<SectionBytes<'a>>> = None;
        let mut common = |section: &S, bases: &BaseAddresses, offset: S::Offset| match &last {
            Some(entry) if entry.offset() == gimli::UnwindOffset::into(offset) => Ok(entry.clone()),
            _ => section.cie_from_offset(bases, offset).inspect(|entry| last = Some(entry.clone())),
        };
        let (mut functions, mut entries) = (Vec::new(), section.entries(bases));
        while let Some(entry) = self.note_damage(entries.next()).flatten() {
            if let CieOrFde::Fde(partial) = entry
                && let Some(entry) = self.note_damage(partial.parse(&mut common))
                && let Some(range) = place(entry.initial_address()..entry.end_address())
            {
                functions.push((range.start, range.end, entry.offset()));
            }
        }
        functions.sort_unstable();
        for (start, end, offset) in functions {
            if let Some(entry) = self.note_damage(section.fde_from_offset(bases, offset.into(), &mut common)) {
                self.add_function(section, bases, &entry, start..end);
            }
            if self.rules.memory() > self.max_bytes {
                return Err(Error::limit(format!("its unwind rules need more than {} bytes", self.max_bytes)));
            }
        }
        Ok(())
    }

    /// Keeps the first error in `damage`.
    fn note_damage<T>(&mut self, outcome: gimli::Result<T>) -> Option<T> {
        outcome.inspect_err(|&error| self.damage = self.damage.or(Some(error))).ok()
    }

    fn add_function<'a, S: UnwindSection<SectionBytes<'a>>>(
        &mut self,
        section: &S,
        bases: &BaseAddresses,
        entry: &FrameDescriptionEntry<SectionBytes<'a>>,
        range: Range<u64>,
    ) {
        // Where AArch64's trampoline has rules at all, they skip the interrupted function. Its frame is recognized on
        // the stack instead.
        if self.cpu == Cpu::Aarch64 && entry.is_signal_trampoline() {
            return;
        }
        let damaged = FrameRule::new(Cfa::Damaged, Recovery::Lost);
        let placed =
            |address: u64| range.start.saturating_add(address.wrapping_sub(entry.initial_address())).min(range.end);
        let (cpu, is_go) = (self.cpu, self.go_code.contains(&range.start));
        let add_row = |addresses: Range<u64>, row: &CfiRow| {
            let rule = translate(cpu, row, entry.cie(), |code| self.rules.expression(&code.get(section).ok()?.0));
            let rule = rule.as_ref().unwrap_or(&damaged);
            if !is_go || rule.cfa == frameless(cpu, 0).cfa {
                self.rules.add(placed(addresses.start)..placed(addresses.end), rule);
            }
            if self.rules.memory() <= self.max_bytes { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let is_short = entry.cie().entry_len() <= MAX_COMMON_ENTRY_BYTES;
        let outcome = is_short.then(|| for_each_row(section, bases, entry, add_row));
        if outcome.and_then(|outcome| self.note_damage(outcome)).is_none() {
            self.rules.add(range, &damaged);
        }
    }
}

/// Takes the letters `B` (signed with the second key) and `G` (tagged stack) out of the common entries of `.eh_frame`.
/// gimli refuses them, and they make no difference to a walk. Each entry keeps its length, by padding.
pub(super) fn drop_aarch64_marks(mut rest: &mut [u8]) {
    /// After the length, the id and the version.
    const LETTERS: usize = 9;
    while let Some(entry) = rest.u32_at(0).and_then(|len| rest.split_off_mut(..(len as usize).checked_add(4)?)) {
        while entry.u32_at(4) == Some(0)
            && let Some(at) = entry.text_at(LETTERS).and_then(|letters| memchr::memchr2(b'B', b'G', letters))
            && entry.len() <= MAX_COMMON_ENTRY_BYTES
        {
            entry[LETTERS + at] = gimli::DW_CFA_nop.0;
            entry[LETTERS + at..].rotate_left(1);
        }
    }
}

/// `None` if the row makes no sense.
fn translate(
    cpu: Cpu,
    row: &CfiRow,
    common: &CommonInformationEntry<SectionBytes<'_>>,
    mut expression: impl FnMut(&UnwindExpression<usize>) -> Option<u32>,
) -> Option<FrameRule> {
    let number = |register: gimli::Register| u8::try_from(register.0).ok();
    let cfa = match &row.cfa_expression {
        Some(code) => Cfa::Expression(expression(code)?),
        None => Cfa::Register(number(row.cfa_register?)?, row.cfa_offset.try_into().ok()?),
    };
    let return_column = common.return_address_register();
    let mut rule = FrameRule::new(cfa, Recovery::Register(number(return_column)?));
    rule.is_signal_frame = common.is_signal_trampoline();
    for (register, how) in &row.registers {
        if *register != return_column && register.0 >= cpu.pc().into() {
            continue;
        }
        let place = match how {
            RegisterRule::Undefined if *register == return_column => {
                return Some(FrameRule::new(Cfa::Outermost, Recovery::Lost));
            }
            RegisterRule::Offset(offset) => Recovery::SavedAt((*offset).try_into().ok()?),
            RegisterRule::ValOffset(offset) => Recovery::Offset((*offset).try_into().ok()?),
            RegisterRule::Register(other) => number(*other).map_or(Recovery::Lost, Recovery::Register),
            RegisterRule::Expression(code) => expression(code).map_or(Recovery::Lost, Recovery::SavedAtExpression),
            RegisterRule::ValExpression(code) => expression(code).map_or(Recovery::Lost, Recovery::Expression),
            _ => Recovery::Lost,
        };
        match (number(*register)?, place) {
            _ if *register == return_column => rule.return_address = place,
            (number, Recovery::SavedAt(offset @ -0x8000..0x8000)) if number != cpu.sp() => {
                rule.pushed.push((number, offset as i16));
            }
            other => rule.moved.push(other),
        }
    }
    // glibc's `_dl_runtime_resolve` leaves the 16 bytes that the stub has pushed out of its frame.
    if let (Cpu::Aarch64, Cfa::Register(base, bytes), Recovery::SavedAt(8)) = (cpu, rule.cfa, rule.return_address)
        && base == cpu.sp()
    {
        let return_address = if bytes < 0 { Recovery::Register(Cpu::LR) } else { Recovery::SavedAt(-8) };
        return Some(FrameRule::new(Cfa::Register(cpu.sp(), bytes.checked_add(16)?), return_address));
    }
    // A frame that returns to its own address would be repeated for ever.
    (rule.return_address != Recovery::Register(cpu.pc())).then_some(rule)
}
