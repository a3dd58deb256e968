//! Rules for the stubs of the procedure linkage table. lld and mold write none, nor does any linker for AArch64.

use super::registers::Cpu;
use super::rules::{Cfa, FrameRule, Recovery, RuleSetBuilder};

pub(super) const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.got", ".plt.sec", ".iplt"];

/// The rule of code that has put `bytes` on the stack since it was called, and has saved no register.
pub(super) fn frameless(cpu: Cpu, bytes: i32) -> FrameRule {
    match cpu {
        Cpu::X86_64 => FrameRule::new(Cfa::Register(cpu.sp(), bytes + 8), Recovery::SavedAt(-8)),
        Cpu::Aarch64 => FrameRule::new(Cfa::Register(cpu.sp(), bytes), Recovery::Register(Cpu::LR)),
    }
}

/// `code` is a whole section, at `address`.
pub(super) fn add_stubs(cpu: Cpu, address: u64, code: &[u8], rules: &mut RuleSetBuilder) {
    let mut add = |start: usize, end: usize, bytes| {
        let [start, end] = [start, end].map(|offset| address.saturating_add(offset.min(code.len()) as u64));
        rules.add(start..end, &frameless(cpu, bytes));
    };
    match cpu {
        Cpu::X86_64 => (0..).step_by(16).zip(code.chunks(16)).for_each(|(at, stub)| add_x86_stub(at, stub, &mut add)),
        Cpu::Aarch64 => {
            /// `stp x16, x30, [sp, #-16]!`, in the table's header.
            const PUSH: [u8; 4] = 0xa9bf_7bf0_u32.to_le_bytes();
            const HEADER_BYTES: usize = 32;
            if let Some(push) = code.chunks(4).take(2).position(|instruction| instruction == PUSH) {
                add(0, 4 * push + 4, 0);
                add(4 * push + 4, HEADER_BYTES, 16);
            }
            add(0, code.len(), 0);
        }
    }
}

/// Follows the pushes of lazy binding through one stub.
fn add_x86_stub(at: usize, stub: &[u8], add: &mut impl FnMut(usize, usize, i32)) {
    const ENDBR: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    // The table's header is entered with the symbol's number pushed already.
    let is_header = stub.strip_prefix(ENDBR).unwrap_or(stub).starts_with(&[0xff, 0x35]);
    let (mut offset, mut pushed) = (0, if is_header { 8 } else { 0 });
    while let Some(rest) = stub.get(offset..).filter(|rest| !rest.is_empty()) {
        let (len, pushes) = match rest {
            _ if rest.starts_with(ENDBR) => (4, 0),
            [0xff, 0x25, ..] => (6, 0), // jmp *slot(%rip)
            [0xff, 0x35, ..] => (6, 8), // push slot(%rip)
            [0x68, ..] => (5, 8),       // push $number
            [0x41, 0x53, ..] => (2, 8), // push %r11
            _ => (rest.len(), 0),
        };
        add(at + offset, at + stub.len().min(offset + len), pushed);
        (offset, pushed) = (offset + len, pushed + pushes);
    }
}
