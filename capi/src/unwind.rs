//! The unwinder: from registers and a stack copy to addresses.

use crate::input::{Growable, read_options};
use crate::space::pprof_deck_space;
use crate::status::{create, free, guard, pprof_deck_error, pprof_deck_status, required};
use crate::symbolizer::pprof_deck_native_options;
#[cfg(feature = "unwind")]
use {
    crate::input::{read_struct, slice, with_limit},
    crate::locator::native_symbolizer,
    crate::status::invalid,
    pprof_deck::Result,
    pprof_deck::unwind::{Registers, StackEnd, Unwinder},
};

/// Walks stacks by the call-frame rules of their binaries. Keep it: it compiles each file's rules once, for all
/// processes. Any threads may use it at once.
#[derive(Debug)]
pub struct pprof_deck_unwinder(#[cfg(feature = "unwind")] pub(crate) Unwinder);

/// The settings of an unwinder.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_unwinder_options {
    /// The sizeof this struct.
    pub size: usize,
    /// Where to look for files, as a native symbolizer would. Its threads and limits do not apply.
    pub search: *const pprof_deck_native_options,
    /// The bytes of compiled rules that are kept. The default is 256 MiB.
    pub max_memory: usize,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_unwinder_options {}

/// A processor.
pub type pprof_deck_arch = u64;
/// x86-64.
pub const PPROF_DECK_ARCH_X86_64: pprof_deck_arch = 1;
/// AArch64.
pub const PPROF_DECK_ARCH_AARCH64: pprof_deck_arch = 2;

/// A thread's user-mode registers at the moment of a sample.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_registers {
    /// The sizeof this struct.
    pub size: usize,
    /// Whose registers they are. There is no default.
    pub arch: pprof_deck_arch,
    /// The address of the next instruction.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// `rbp` or `x29`.
    pub fp: u64,
    /// `x30`, on AArch64.
    pub lr: u64,
    /// The other general registers, if you have them, by DWARF number from 0 on. The fields above win over these.
    pub general: *const u64,
    /// Their number.
    pub general_len: usize,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_registers {}

/// How a walk ended. Unless it is whole, add the sample as truncated. Later versions may add reasons.
pub type pprof_deck_stack_end = u32;
/// At the thread's outermost frame.
pub const PPROF_DECK_STACK_END_WHOLE: pprof_deck_stack_end = 0;
/// The next frame is past the end of the copy.
pub const PPROF_DECK_STACK_END_SHORT_STACK_COPY: pprof_deck_stack_end = 1;
/// In code that has no rules, and no frame pointer that could be checked.
pub const PPROF_DECK_STACK_END_NO_UNWIND_RULES: pprof_deck_stack_end = 2;
/// The rules are damaged, or what the stack holds is no frame.
pub const PPROF_DECK_STACK_END_BAD_FRAME: pprof_deck_stack_end = 3;
/// There was no room for another address.
pub const PPROF_DECK_STACK_END_TOO_DEEP: pprof_deck_stack_end = 4;

#[cfg(feature = "unwind")]
pub(crate) unsafe fn registers_of(registers: *const pprof_deck_registers) -> Result<Registers> {
    // SAFETY: the caller's contract.
    let given = unsafe { read_struct(registers, "registers") }?;
    let (registers, named): (_, &[u16]) = match given.arch {
        PPROF_DECK_ARCH_X86_64 => (Registers::x86_64(given.pc, given.sp, given.fp), &[6, 7]),
        PPROF_DECK_ARCH_AARCH64 => (Registers::aarch64(given.pc, given.sp, given.fp, given.lr), &[29, 30, 31]),
        other => return Err(invalid(format!("`registers.arch` is {other}; set it to a PPROF_DECK_ARCH_ constant"))),
    };
    // SAFETY: the caller's contract.
    let general = (0..u16::MAX).zip(unsafe { slice(given.general, given.general_len, "registers.general") }?);
    let others = general.filter(|(number, _)| !named.contains(number));
    Ok(others.fold(registers, |registers, (number, &value)| registers.with_register(number, value)))
}

#[cfg(not(feature = "unwind"))]
fn unsupported() -> pprof_deck::Error {
    pprof_deck::Error::new(pprof_deck::ErrorKind::Unsupported, "this library was built without the feature `unwind`")
}

/// Makes an unwinder.
#[unsafe(no_mangle)]
#[cfg_attr(not(feature = "unwind"), allow(unused_variables))]
pub unsafe extern "C" fn pprof_deck_unwinder_new(
    options: *const pprof_deck_unwinder_options,
    out: Option<&mut *mut pprof_deck_unwinder>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        // SAFETY: the caller's contract.
        let options = unsafe { read_options(options) }?;
        #[cfg(not(feature = "unwind"))]
        return Err(unsupported());
        #[cfg(feature = "unwind")]
        {
            // SAFETY: the caller's contract.
            let unwinder = unsafe { native_symbolizer(read_options(options.search)?) }?.unwinder();
            Ok(pprof_deck_unwinder(with_limit(unwinder, Unwinder::with_max_memory, options.max_memory)))
        }
    })
}

/// Frees an unwinder.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_unwinder_free(unwinder: Option<Box<pprof_deck_unwinder>>) {
    free(unwinder);
}

/// Walks a copy of a stack, which starts at the stack pointer, through what `space` has mapped now.
///
/// `*addresses_len` is the room in `addresses`, and becomes the number written: the program counter, and then return
/// addresses, as a sample takes them. A stack that is cut is no failure; `*end` says why it ends.
#[unsafe(no_mangle)]
#[cfg_attr(not(feature = "unwind"), allow(unused_variables))]
pub unsafe extern "C" fn pprof_deck_unwinder_unwind(
    unwinder: Option<&pprof_deck_unwinder>,
    space: Option<&pprof_deck_space>,
    registers: *const pprof_deck_registers,
    stack: *const u8,
    stack_len: usize,
    addresses: *mut u64,
    addresses_len: Option<&mut usize>,
    end: Option<&mut pprof_deck_stack_end>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let written = required(addresses_len, "addresses_len")?;
        let room = std::mem::take(written);
        let (unwinder, space, end) =
            (required(unwinder, "unwinder")?, required(space, "space")?, required(end, "end")?);
        #[cfg(not(feature = "unwind"))]
        return Err(unsupported());
        #[cfg(feature = "unwind")]
        {
            // SAFETY: the caller's contract. The room is only checked here, not read.
            let (registers, stack, _) = unsafe {
                let room = slice(addresses.cast::<std::mem::MaybeUninit<u64>>(), room, "addresses")?;
                (registers_of(registers)?, slice(stack, stack_len, "stack")?, room)
            };
            let mut found = Vec::with_capacity(room.min(256));
            *end = match unwinder.0.unwind(&space.0, &registers, stack, &mut found) {
                _ if found.len() > room => PPROF_DECK_STACK_END_TOO_DEEP,
                StackEnd::Whole => PPROF_DECK_STACK_END_WHOLE,
                StackEnd::ShortStackCopy => PPROF_DECK_STACK_END_SHORT_STACK_COPY,
                StackEnd::NoUnwindRules => PPROF_DECK_STACK_END_NO_UNWIND_RULES,
                StackEnd::TooDeep => PPROF_DECK_STACK_END_TOO_DEEP,
                _ => PPROF_DECK_STACK_END_BAD_FRAME,
            };
            *written = found.len().min(room);
            // SAFETY: there is room for that many.
            found[..*written].iter().enumerate().for_each(|(at, &address)| unsafe { addresses.add(at).write(address) });
            Ok(())
        }
    })
}
