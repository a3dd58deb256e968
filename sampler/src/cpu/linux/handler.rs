//! The signal handler: walks the interrupted thread's stack into a slot.
//!
//! It takes no lock, allocates nothing, and runs on a stack that [`entry`](super::entry) has given it.

use super::context;
use super::doorbell::Doorbell;
use super::libraries::{Libraries, LibraryFinder};
use super::slots::Slots;
use super::timer::SignalInfo;
use crate::Scope;
use crate::cpu::time::{Cause, Signal, ThreadId};
use crate::linux::stack_reader::StackReader;
use crate::linux::{KeptErrno, arch, clock_nanos, thread_id};
use pprof_deck::unwind::{Registers, StackEnd, UnwindTable};
use pprof_deck::{AddressSpace, Epoch};
use std::ffi::{c_int, c_void};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};

pub(super) const MAX_DEPTH: usize = 4096;
/// How many samples can wait for the collector. The handler cannot allocate, so further ones are lost.
const SLOTS: usize = 512;
/// How many cut stacks can wait for a second walk. Each has room for a copy of its stack; further ones stay cut.
const COPIES: usize = 16;
const MAX_COPY_BYTES: usize = 2 << 20;

/// Null while no profiler runs. It is freed only after it was taken out, and no handler was running.
pub(super) static SHARED: AtomicPtr<Shared> = AtomicPtr::new(std::ptr::null_mut());

/// What the handler and the collector both use.
pub(super) struct Shared {
    pub space: AddressSpace,
    pub slots: Slots<Slot>,
    pub copies: Slots<StackCopy>,
    /// The collector keeps a table that it has replaced until no handler is running.
    pub table: AtomicPtr<UnwindTable>,
    /// Whether a signal has found no slot.
    pub has_overflowed: AtomicBool,
    /// Whether a cut stack is to be copied, and the collector woken to look for new libraries. It is false while that
    /// mends nothing.
    pub wants_cut_stacks: AtomicBool,
    pub doorbell: Arc<Doorbell>,
    /// The threads that are walking their stacks for the wall clock, each in the place that its id gives it. If two
    /// want one place, one of them is missing.
    answering: [AtomicI32; 64],
    finder: Option<LibraryFinder>,
    tick: u64,
}

#[repr(C)]
pub(super) struct Slot {
    pub walk: Walk,
    pub addresses: [u64; MAX_DEPTH],
}

/// All of a sample but its addresses.
pub(super) struct Walk {
    pub signal: Signal,
    /// It ends at the first 0.
    pub thread_name: [u8; 16],
    pub scope: Scope,
    pub epoch: Epoch,
    /// In nanoseconds since the Unix epoch.
    pub time: u64,
    pub depth: usize,
    pub is_whole: bool,
    /// Whether it was cut in code that the table may lack.
    pub wants_new_rules: bool,
    /// The slot in [`Shared::copies`] with which it can be walked again.
    pub copy: Option<usize>,
}

#[repr(C)]
pub(super) struct StackCopy {
    pub registers: Registers,
    pub libraries: Libraries,
    pub len: usize,
    pub bytes: [u8; MAX_COPY_BYTES],
}

impl Shared {
    pub fn new(space: AddressSpace, tick: u64) -> io::Result<Self> {
        Ok(Self {
            space,
            slots: Slots::new(SLOTS)?,
            copies: Slots::new(COPIES)?,
            table: AtomicPtr::default(),
            has_overflowed: AtomicBool::new(false),
            wants_cut_stacks: AtomicBool::new(true),
            doorbell: Arc::default(),
            answering: [const { AtomicI32::new(0) }; 64],
            finder: LibraryFinder::new(),
            tick,
        })
    }

    /// If so, its answer has not been published yet.
    pub fn is_answering(&self, thread: ThreadId) -> bool {
        self.answering_place(thread).load(SeqCst) == thread
    }

    fn answering_place(&self, thread: ThreadId) -> &AtomicI32 {
        &self.answering[thread as usize % self.answering.len()]
    }

    fn walk(&self, thread: ThreadId, cause: Cause, context: &libc::ucontext_t, addresses: &mut [u64]) -> Walk {
        let registers = arch::interrupted_registers(&context.uc_mcontext);
        let mut reader = StackReader::new(registers.sp());
        let (epoch, mut last_word) = (self.space.epoch(), 0);
        let read = |address| reader.word(address).inspect(|&word| last_word = word);
        // SAFETY: a table outlives the handlers that may have seen it.
        let (depth, end) = match unsafe { self.table.load(SeqCst).as_ref() } {
            Some(table) => table.walk(&registers, read, addresses),
            None => (0, StackEnd::NoUnwindRules),
        };
        let is_cut = !matches!(end, StackEnd::Whole | StackEnd::TooDeep);
        let wants_new_rules = is_cut && self.wants_cut_stacks.load(Acquire);
        // A return address in a library that the table lacks is read, but not written.
        let code = addresses.iter().take(depth).copied().chain([last_word]);
        let copy = wants_new_rules.then(|| self.copy_stack(&registers, &reader, code)).flatten();

        let mut thread_name = [0; 16];
        // SAFETY: a thread's name has 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, thread_name.as_mut_ptr()) };
        // The clock and the count of sleeps are read last, since the walk adds to them.
        let signal = Signal {
            thread,
            interrupted: context::interrupted(context),
            cpu: clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0),
            cause: if matches!(cause, Cause::Request { .. }) { Cause::Request { sleeps: own_sleeps() } } else { cause },
        };
        let (scope, time) = (Scope::interrupted(), clock_nanos(libc::CLOCK_REALTIME).unwrap_or(0));
        Walk { signal, thread_name, scope, epoch, time, depth, is_whole: end == StackEnd::Whole, wants_new_rules, copy }
    }

    /// Copies a thread's own stack, and notes the libraries of these addresses. A coroutine's stack has no known end,
    /// and is not copied.
    fn copy_stack(
        &self,
        registers: &Registers,
        reader: &StackReader,
        code: impl Iterator<Item = u64>,
    ) -> Option<usize> {
        let stack = reader.above_sp()?;
        let ((index, copy), len) = (self.copies.claim()?, ((stack.end - stack.start) as usize).min(MAX_COPY_BYTES));
        // SAFETY: the slot is ours and has room, and the stack is readable.
        unsafe {
            (&raw mut (*copy).registers).write(*registers);
            (*copy).len = len;
            (*copy).libraries.len = 0;
            if let Some(finder) = self.finder {
                code.for_each(|address| finder.note(address, &mut (*copy).libraries));
            }
            std::ptr::copy_nonoverlapping(stack.start as *const u8, (&raw mut (*copy).bytes).cast(), len);
        }
        Some(index)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: no handler is running, so the published slots are ours.
        self.slots.published().for_each(|index| unsafe { (&raw mut (*self.slots.at(index)).walk).drop_in_place() });
    }
}

/// How often the calling thread has gone to sleep.
fn own_sleeps() -> u64 {
    // SAFETY: zeros are a valid `rusage`, and the call writes only that.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw as u64
    }
}

/// # Safety
///
/// The arguments are those of a handler with `SA_SIGINFO`, and it is counted as running.
pub(super) unsafe extern "C" fn on_signal(_: c_int, info: *const c_void, context: *const c_void) {
    let _errno = KeptErrno::new();
    // SAFETY: the caller's contract.
    let (info, context, shared) =
        unsafe { (&*info.cast::<SignalInfo>(), &*context.cast::<libc::ucontext_t>(), SHARED.load(SeqCst).as_ref()) };
    let Some((shared, cause)) = shared.zip(info.cause()) else { return };
    let Some((index, slot)) = shared.slots.claim() else { return shared.has_overflowed.store(true, Release) };
    let thread = thread_id();
    let answering = matches!(cause, Cause::Request { .. }).then(|| shared.answering_place(thread));
    answering.inspect(|place| place.store(thread, SeqCst));
    // SAFETY: the slot is ours, and any bytes are addresses.
    let walk = shared.walk(thread, cause, context, unsafe { &mut (*slot).addresses });
    answering.inspect(|place| place.store(0, SeqCst));
    let is_urgent =
        walk.wants_new_rules || shared.slots.is_middle(index) || walk.signal.is_for_several_cores(shared.tick);
    // SAFETY: the slot is ours, and its last walk was moved out.
    unsafe { (&raw mut (*slot).walk).write(walk) };
    shared.slots.publish(index);
    if is_urgent {
        shared.doorbell.ring();
    }
}
