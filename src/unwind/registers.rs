//! The registers that a walk starts from.

/// Both processors number their general registers below this.
pub(super) const REGISTER_COUNT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cpu {
    X86_64,
    Aarch64,
}

impl Cpu {
    /// AArch64's link register.
    pub const LR: u8 = 30;
    /// AArch64's vector granule: the size of an SVE register, in units of 8 bytes.
    pub const VG: u8 = 46;

    /// The DWARF number of the stack pointer.
    #[inline]
    pub const fn sp(self) -> u8 {
        match self {
            Self::X86_64 => 7,
            Self::Aarch64 => 31,
        }
    }

    /// The DWARF number of the frame pointer.
    #[inline]
    pub const fn fp(self) -> u8 {
        match self {
            Self::X86_64 => 6,
            Self::Aarch64 => 29,
        }
    }

    /// The DWARF number of the program counter. The general registers are those below it.
    #[inline]
    pub const fn pc(self) -> u8 {
        match self {
            Self::X86_64 => 16,
            Self::Aarch64 => 32,
        }
    }
}

/// A thread's user-mode registers at the moment of a sample. It is plain data, so a signal handler can make one.
///
/// The constructors take what nearly all code needs. Add the other general registers if you have them: the dynamic
/// linker, some prologues and hand-written assembly keep their frame's address in one.
///
/// ```
/// let (rip, rsp, rbp, rbx) = (0x40_1234, 0x7ffc_1000, 0x7ffc_1040, 7);
/// let registers = pprof_deck::unwind::Registers::x86_64(rip, rsp, rbp).with_register(3, rbx);
/// assert_eq!((registers.pc(), registers.sp()), (rip, rsp));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub(super) cpu: Cpu,
    pub(super) pc: u64,
    pub(super) values: [u64; REGISTER_COUNT],
    /// A bit for each of `values` that is set.
    pub(super) known: u32,
    /// [`Cpu::VG`], or 0 if it was not given.
    pub(super) vector_granule: u64,
}

impl Registers {
    /// `rip`, `rsp` and `rbp`.
    pub const fn x86_64(ip: u64, sp: u64, bp: u64) -> Self {
        Self::new(Cpu::X86_64, ip, sp, bp)
    }

    /// `pc`, `sp`, `x29` and `x30`. Pointer-authentication bits may be left in.
    pub const fn aarch64(pc: u64, sp: u64, fp: u64, lr: u64) -> Self {
        Self::new(Cpu::Aarch64, pc, sp, fp).with_register(Cpu::LR as u16, lr)
    }

    const fn new(cpu: Cpu, pc: u64, sp: u64, fp: u64) -> Self {
        Self { cpu, pc, values: [0; REGISTER_COUNT], known: 0, vector_granule: 0 }
            .with_register(cpu.sp() as u16, sp)
            .with_register(cpu.fp() as u16, fp)
    }

    /// Sets a general register by its DWARF number; other numbers are ignored. On x86-64, 0 to 7 are `rax`, `rdx`,
    /// `rcx`, `rbx`, `rsi`, `rdi`, `rbp` and `rsp`, and 8 to 15 are `r8` to `r15`. On AArch64, 0 to 30 are `x0` to `x30`,
    /// and 46 is `vg`, which the frames of functions with SVE values on the stack need.
    #[must_use]
    #[inline]
    pub const fn with_register(mut self, number: u16, value: u64) -> Self {
        if number < self.cpu.pc() as u16 {
            self.values[number as usize] = value;
            self.known |= 1 << number;
        } else if number == Cpu::VG as u16 && matches!(self.cpu, Cpu::Aarch64) {
            self.vector_granule = value;
        }
        self
    }

    /// The address of the next instruction.
    pub const fn pc(&self) -> u64 {
        self.pc
    }

    /// The stack pointer, at which a stack copy starts.
    #[inline]
    pub const fn sp(&self) -> u64 {
        self.values[self.cpu.sp() as usize]
    }
}
