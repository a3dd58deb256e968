//! Registers, and running on another stack.

use pprof_deck::unwind::Registers;
use std::arch::asm;

/// Those of the code that a signal interrupted.
#[cfg(target_arch = "x86_64")]
pub(crate) fn interrupted_registers(context: &libc::mcontext_t) -> Registers {
    use libc::{REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    let value = |index: libc::c_int| context.gregs[index as usize] as u64;
    let mut registers = Registers::x86_64(value(REG_RIP), value(REG_RSP), value(REG_RBP));
    let low = (0..).zip([REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI]);
    for (number, index) in low.chain((8..16).zip(REG_R8..)) {
        registers = registers.with(number, value(index));
    }
    registers
}

/// Those of the code that a signal interrupted.
#[cfg(target_arch = "aarch64")]
pub(crate) fn interrupted_registers(context: &libc::mcontext_t) -> Registers {
    let registers = Registers::aarch64(context.pc, context.sp, context.regs[29], context.regs[30]);
    (0..).zip(&context.regs).fold(registers, |registers, (number, &value)| registers.with(number, value))
}

/// Those of the function that this is inlined into, which must make calls.
#[inline(always)]
pub(crate) fn own_registers() -> Registers {
    let (pc, sp, fp): (u64, u64, u64);
    // SAFETY: it only copies registers. Without `nostack`, it is placed where the frame is set up.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp);
        #[cfg(target_arch = "aarch64")]
        asm!("adr x0, .", "mov x1, sp", "mov x2, x29", out("x0") pc, out("x1") sp, out("x2") fp, out("lr") _);
    }
    if cfg!(target_arch = "x86_64") { Registers::x86_64(pc, sp, fp) } else { Registers::aarch64(pc, sp, fp, 0) }
}

/// Runs `work` on the stack that ends at `top`.
///
/// # Safety
///
/// `top` is a multiple of 16, and the memory below it is unused and enough for `work`.
pub(crate) unsafe fn on_stack<F: FnMut()>(top: *mut u8, work: &mut F) {
    extern "C" fn call<F: FnMut()>(work: &mut F) {
        work();
    }
    let call: extern "C" fn(&mut F) = call::<F>;
    // SAFETY: the caller's contract. The old stack pointer waits in a register that `call` keeps, and no panic can
    // leave an `extern "C"` function.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov r12, rsp", "mov rsp, rsi", "call rdx", "mov rsp, r12",
            in("rdi") work, in("rsi") top, in("rdx") call, out("r12") _, clobber_abi("C"),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mov x20, sp", "mov sp, x1", "blr x2", "mov sp, x20",
            in("x0") work, in("x1") top, in("x2") call, out("x20") _, clobber_abi("C"),
        );
    }
}
