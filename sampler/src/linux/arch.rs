//! Registers, and running on another stack.

use pprof_deck::unwind::Registers;
use std::arch::{asm, naked_asm};

/// The registers of the code that a signal interrupted.
#[cfg(target_arch = "x86_64")]
pub(crate) fn interrupted_registers(context: &libc::mcontext_t) -> Registers {
    use libc::{REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    let value = |index: libc::c_int| context.gregs[index as usize] as u64;
    let mut registers = Registers::x86_64(value(REG_RIP), value(REG_RSP), value(REG_RBP));
    let low = (0..).zip([REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI]);
    for (number, index) in low.chain((8..16).zip(REG_R8..)) {
        registers = registers.with_register(number, value(index));
    }
    registers
}

/// The registers of the code that a signal interrupted.
#[cfg(target_arch = "aarch64")]
pub(crate) fn interrupted_registers(context: &libc::mcontext_t) -> Registers {
    let registers = with_vector_size(Registers::aarch64(context.pc, context.sp, context.regs[29], context.regs[30]));
    (0..).zip(&context.regs).fold(registers, |registers, (number, &value)| registers.with_register(number, value))
}

/// Adds AArch64's `vg`, the size of the calling thread's SVE registers in units of 8 bytes, where there is SVE.
fn with_vector_size(registers: Registers) -> Registers {
    const HWCAP_SVE: u64 = 1 << 22;
    const PR_SVE_GET_VL: libc::c_int = 51;
    const PR_SVE_VL_LEN_MASK: u64 = 0xffff;
    const VG: u16 = 46;
    // SAFETY: both calls only answer, and are safe in a signal handler.
    let answer = unsafe { (libc::getauxval(libc::AT_HWCAP) & HWCAP_SVE != 0).then(|| libc::prctl(PR_SVE_GET_VL)) };
    let bytes = answer.and_then(|answer| u64::try_from(answer).ok()).map_or(0, |answer| answer & PR_SVE_VL_LEN_MASK);
    registers.with_register(VG, bytes / 8)
}

/// The registers that a walk needs of a running function. It is a tenth of the size of [`Registers`].
pub(crate) struct OwnFrame {
    pc: u64,
    sp: u64,
    fp: u64,
}

impl OwnFrame {
    /// That of the function that this is inlined into, which must make calls.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp): (u64, u64, u64);
        // SAFETY: it only copies registers. Without `nostack`, it is placed where the frame is set up.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp);
            #[cfg(target_arch = "aarch64")]
            asm!("adr x0, .", "mov x1, sp", "mov x2, x29", out("x0") pc, out("x1") sp, out("x2") fp, out("lr") _);
        }
        Self { pc, sp, fp }
    }

    pub fn registers(&self) -> Registers {
        let &Self { pc, sp, fp } = self;
        if cfg!(target_arch = "x86_64") {
            Registers::x86_64(pc, sp, fp)
        } else {
            with_vector_size(Registers::aarch64(pc, sp, fp, 0))
        }
    }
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
    // SAFETY: the caller's contract. No panic can leave an `extern "C"` function.
    unsafe { switch_stack(std::ptr::from_mut(work).cast(), top, call::<F> as *const ()) }
}

/// Calls `function(argument)` with the stack pointer at `top`. Its frame pointer and its rules lead a walk back to the
/// caller's stack.
#[unsafe(naked)]
unsafe extern "C" fn switch_stack(argument: *mut (), top: *mut u8, function: *const ()) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rsi",
        "call rdx",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov sp, x1",
        "blr x2",
        "mov sp, x29",
        ".cfi_def_cfa_register sp",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    );
}
