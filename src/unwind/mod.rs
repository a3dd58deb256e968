//! From registers and stack memory to addresses, for programs without frame pointers.
//!
//! ```
//! use pprof_deck::unwind::{Registers, StackEnd, Unwinder};
//! use pprof_deck::{AddressSpace, Mapping};
//!
//! let unwinder = Unwinder::new(); // keep it: it compiles each file's rules once
//! let process = AddressSpace::new();
//! process.map(Mapping::new(0x40_1000..0x40_2000, 0x1000, "/opt/app/server"))?;
//!
//! // From perf, eBPF or ptrace: the registers, and the bytes from the stack pointer up.
//! let (registers, stack) = (Registers::x86_64(0x40_1234, 0x7ffc_1000, 0), [0; 512]);
//! let mut addresses = Vec::new();
//! let end = unwinder.unwind(&process, &registers, &stack, &mut addresses);
//! assert_eq!((addresses, end), (vec![0x40_1234], StackEnd::NoUnwindRules)); // there is no such file
//! # Ok::<(), pprof_deck::Error>(())
//! ```
//!
//! It walks x86-64 and AArch64 ELF code, on any host. [`Unwinder`] is for stack copies, and [`UnwindTable`] for a
//! signal handler. `docs/unwinding.md` says what is walked by which means.

mod cache;
mod cfi;
mod code;
mod elf;
mod end;
mod expression;
mod frame;
mod go;
mod infer;
mod jit;
mod no_rules;
mod registers;
mod rows;
mod rules;
mod stubs;
mod table;
mod unwinder;
mod walk;

pub use end::StackEnd;
pub use registers::Registers;
pub use table::UnwindTable;
pub use unwinder::Unwinder;
