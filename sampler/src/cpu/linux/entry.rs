//! The first instructions of the signal handler, which move to a stack of ours.
//!
//! A thread's signal stack may have room for the kernel's frame and not a byte more. So these are in assembly, and use
//! no stack at all.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::SeqCst};

/// So many handlers can run at once, or be preempted. The signal of one more is dropped.
pub(super) const STACKS: usize = 512;
/// A debug build's walk takes under a third of it.
pub(super) const STACK_BYTES: usize = 32 << 10;
/// The top of each stack has a word that is 1 while the stack is in use, and then the registers to go back to.
const HEAD_BYTES: usize = 32;

/// [`STACKS`] stacks in a row, or null while no profiler runs.
pub(super) static FIRST_STACK: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
/// The number of handlers that are running.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// If none is, then no handler still has a pointer that was replaced before this call.
pub(super) fn is_any_handler_running() -> bool {
    RUNNING.load(SeqCst) != 0
}

/// In a forked child, the threads that were in the handler do not exist.
pub(super) fn forget_handlers_of_parent() {
    static COUNTED_IN: AtomicU32 = AtomicU32::new(0);
    if COUNTED_IN.swap(std::process::id(), SeqCst) != std::process::id() {
        FIRST_STACK.store(std::ptr::null_mut(), SeqCst);
        RUNNING.store(0, SeqCst);
    }
}

/// Claims a stack, and calls `handler::on_signal` on it with the same arguments.
///
/// # Safety
///
/// Only the kernel calls it, with all signals blocked.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn enter(_signal: c_int, _info: *const c_void, _context: *const c_void) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "lock inc qword ptr [rip + {running}]",
        "mov rax, [rip + {first_stack}]",
        "test rax, rax",
        "jz 4f",
        "sub rax, {head_bytes}",
        "mov ecx, {stacks}",
        // Try the next stack.
        "2: add rax, {stack_bytes}",
        "cmp dword ptr [rax], 0",
        "jne 3f",
        "lock bts dword ptr [rax], 0",
        "jc 3f",
        "mov [rax + 8], rsp",
        "mov rsp, rax",
        "call {handler}",
        "mov rax, rsp",
        "mov rsp, [rax + 8]",
        "mov dword ptr [rax], 0",
        "jmp 4f",
        // That one is in use.
        "3: dec ecx",
        "jnz 2b",
        "4: lock dec qword ptr [rip + {running}]",
        "ret",
        running = sym RUNNING,
        first_stack = sym FIRST_STACK,
        handler = sym super::handler::on_signal,
        stacks = const STACKS,
        stack_bytes = const STACK_BYTES,
        head_bytes = const HEAD_BYTES,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        // `bti c`, in a form that every assembler knows.
        "hint #34",
        "adrp x9, {running}",
        "add x9, x9, :lo12:{running}",
        "2: ldaxr x10, [x9]",
        "add x10, x10, #1",
        "stlxr w11, x10, [x9]",
        "cbnz w11, 2b",
        "adrp x9, {first_stack}",
        "add x9, x9, :lo12:{first_stack}",
        "ldar x9, [x9]",
        "cbz x9, 6f",
        "sub x9, x9, #{head_bytes}",
        "mov x12, #{stacks}",
        // Try the next stack.
        "3: add x9, x9, #{stack_bytes}",
        "4: ldaxr x10, [x9]",
        "cbnz x10, 5f",
        "mov x10, #1",
        "stxr w11, x10, [x9]",
        "cbnz w11, 4b",
        "mov x10, sp",
        "stp x10, x30, [x9, #8]",
        "mov sp, x9",
        "bl {handler}",
        "mov x9, sp",
        "ldp x10, x30, [x9, #8]",
        "mov sp, x10",
        "stlr xzr, [x9]",
        "b 6f",
        // That one is in use.
        "5: subs x12, x12, #1",
        "b.ne 3b",
        "6: adrp x9, {running}",
        "add x9, x9, :lo12:{running}",
        "7: ldaxr x10, [x9]",
        "sub x10, x10, #1",
        "stlxr w11, x10, [x9]",
        "cbnz w11, 7b",
        "ret",
        running = sym RUNNING,
        first_stack = sym FIRST_STACK,
        handler = sym super::handler::on_signal,
        stacks = const STACKS,
        stack_bytes = const STACK_BYTES,
        head_bytes = const HEAD_BYTES,
    );
}
