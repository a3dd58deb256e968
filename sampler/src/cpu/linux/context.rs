//! Tells from a thread's registers what a signal has interrupted.

use crate::cpu::time::Interrupted;

/// The kernel's signal mask has so many bytes, and `rt_sigprocmask` is told so in its fourth argument.
const MASK_BYTES: i64 = 8;

pub(super) fn interrupted(context: &libc::ucontext_t) -> Interrupted {
    // SAFETY: it only reads the mask.
    if unsafe { libc::sigismember(&context.uc_sigmask, libc::SIGPROF) } == 1 {
        return Interrupted::Blocking;
    }
    by_registers(&context.uc_mcontext)
}

/// `syscall` leaves the address after it in `rcx`. To resume a call, the kernel steps back over its two bytes.
#[cfg(target_arch = "x86_64")]
fn by_registers(context: &libc::mcontext_t) -> Interrupted {
    let register = |index: libc::c_int| context.gregs[index as usize];
    let (result, first_argument) = (register(libc::REG_RAX), register(libc::REG_RDI));
    // The call's number is gone, so `rt_sigprocmask` shows only by its arguments.
    let can_unblock = [libc::SIG_UNBLOCK, libc::SIG_SETMASK].map(i64::from).contains(&first_argument);
    match register(libc::REG_RCX).wrapping_sub(register(libc::REG_RIP)) {
        2 => Interrupted::ResumedWait,
        0 if result == -i64::from(libc::EINTR) => Interrupted::FailedWait,
        0 if result == 0 && can_unblock && register(libc::REG_R10) == MASK_BYTES => Interrupted::Unblocking,
        _ => Interrupted::Work,
    }
}

/// A call's number stays in `x8`. To resume a call, the kernel steps back to its `svc`.
#[cfg(target_arch = "aarch64")]
fn by_registers(context: &libc::mcontext_t) -> Interrupted {
    const SVC: [u8; 4] = 0xd400_0001_u32.to_le_bytes();
    const CALL_NUMBERS: std::ops::Range<i64> = 0..512;
    let [result, fourth_argument, number] = [0, 3, 8].map(|index| context.regs[index] as i64);
    if !CALL_NUMBERS.contains(&number) {
        return Interrupted::Work;
    }
    let is_svc = |address| {
        let mut instruction = [0; 4];
        crate::linux::stack_reader::read_by_kernel(address, &mut instruction);
        instruction == SVC
    };
    let has_just_returned = || is_svc(context.pc.wrapping_sub(4));
    if result == -i64::from(libc::EINTR) && has_just_returned() {
        Interrupted::FailedWait
    } else if number == libc::SYS_rt_sigprocmask && fourth_argument == MASK_BYTES && has_just_returned() {
        Interrupted::Unblocking
    } else if is_svc(context.pc) {
        Interrupted::ResumedWait
    } else {
        Interrupted::Work
    }
}
