//! The signal handler, and what it shares with the collector.
//!
//! It takes no lock and allocates nothing. It needs almost none of the thread's stack, since it moves to one in its slot.

use super::libraries::{Libraries, LibraryFinder};
use super::slots::Slots;
use crate::Scope;
use crate::linux::stack_reader::StackReader;
use crate::linux::{KeptErrno, arch, clock_nanos, thread_id, thread_key};
use pprof_deck::unwind::{Registers, StackEnd, UnwindTable};
use pprof_deck::{AddressSpace, Epoch, Error, ErrorKind, Result};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::time::Duration;

pub(super) const MAX_DEPTH: usize = 4096;
const SLOTS: usize = 512;
/// A debug build's walk takes under a third of it.
const HANDLER_STACK_BYTES: usize = 32 << 10;
const COPIES: usize = 16;
const MAX_COPY_BYTES: usize = 2 << 20;
/// glibc allocates when a thread first sets a later key.
const KEYS_WITHOUT_ALLOCATION: libc::pthread_key_t = 32;

/// The running profiler's `Shared`, or null.
static SHARED: AtomicPtr<Shared> = AtomicPtr::new(null_mut());
/// The handlers that may be using it, or its table.
static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

#[repr(C, align(16))]
pub(super) struct Slot {
    stack: [u8; HANDLER_STACK_BYTES],
    pub event: Event,
    pub addresses: [u64; MAX_DEPTH],
}

pub(super) enum Event {
    Sample(Taken),
    /// A thread is ending, with this time on its CPU clock.
    Exit {
        tid: libc::pid_t,
        cpu_nanos: u64,
    },
}

pub(super) struct Taken {
    pub tid: libc::pid_t,
    /// The times that the timer has expired since its last signal.
    pub expiries: u64,
    pub thread_name: [u8; 16],
    pub scope: Scope,
    pub epoch: Epoch,
    pub time: u64,
    pub depth: usize,
    pub is_whole: bool,
    /// The slot in [`Shared::copies`] with which a stack that was cut can be walked again.
    pub copy: Option<usize>,
}

#[repr(C)]
pub(super) struct StackCopy {
    pub registers: Registers,
    pub libraries: Libraries,
    pub len: usize,
    pub bytes: [u8; MAX_COPY_BYTES],
}

pub(super) struct Shared {
    pub space: AddressSpace,
    pub slots: Slots<Slot>,
    pub copies: Slots<StackCopy>,
    /// The collector keeps a table that it has replaced until no handler [is running](is_any_running).
    pub table: AtomicPtr<UnwindTable>,
    /// Whether a signal has found no slot.
    pub has_overflowed: AtomicBool,
    /// False while second walks mend nothing, so that stacks which stay cut cost no copy and wake nobody.
    pub wants_copies: AtomicBool,
    finder: Option<LibraryFinder>,
    timeline: bool,
    /// Reports each thread's end.
    key: Option<libc::pthread_key_t>,
    /// A futex: 1 if the collector has something to do.
    wanted: AtomicU32,
}

impl Shared {
    pub fn new(space: AddressSpace, timeline: bool) -> Result<Self> {
        crate::linux::stack_reader::prepare();
        let (slots, copies) = (Slots::new(SLOTS)?, Slots::new(COPIES)?);
        let key = thread_key(Some(on_thread_exit));
        let ((table, has_overflowed, wanted), finder) = (Default::default(), LibraryFinder::new());
        let wants_copies = AtomicBool::new(true);
        Ok(Self { space, slots, copies, table, has_overflowed, wants_copies, finder, timeline, key, wanted })
    }

    pub fn wake_collector(&self) {
        if self.wanted.swap(1, Release) == 0 {
            // SAFETY: the futex is ours.
            unsafe { libc::syscall(libc::SYS_futex, &self.wanted, libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
        }
    }

    /// Returns when [woken](Self::wake_collector), after `most`, or for no reason.
    pub fn wait(&self, most: Duration) {
        let most = libc::timespec { tv_sec: most.as_secs() as _, tv_nsec: most.subsec_nanos().into() };
        // SAFETY: the futex is ours.
        unsafe { libc::syscall(libc::SYS_futex, &self.wanted, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, 0, &most) };
        self.wanted.swap(0, Acquire);
    }

    fn sample(&self, tid: libc::pid_t, expiries: u64, context: &libc::mcontext_t, addresses: &mut [u64]) -> Taken {
        let key = self.key.filter(|&key| key < KEYS_WITHOUT_ALLOCATION);
        let registers = arch::interrupted_registers(context);
        let mut reader = StackReader::new(registers.sp());
        let (epoch, mut last_word) = (self.space.epoch(), 0);
        let read = |address| reader.word(address).inspect(|&word| last_word = word);
        // SAFETY: a table outlives the handlers that may have seen it.
        let (depth, end) = match unsafe { self.table.load(SeqCst).as_ref() } {
            Some(table) => table.walk(&registers, read, addresses),
            None => (0, StackEnd::NoUnwindRules),
        };
        let may_need_new_rules = !matches!(end, StackEnd::Whole | StackEnd::TooDeep) && self.wants_copies.load(Acquire);
        // A return address in a library that the table lacks is read, but not written.
        let code = addresses.iter().take(depth).copied().chain([last_word]);
        let copy = may_need_new_rules.then(|| self.copy_stack(&registers, &mut reader, code)).flatten();
        let mut thread_name = [0; 16];
        // SAFETY: the key is one that needs no allocation, and a thread's name has 16 bytes.
        unsafe {
            key.map(|key| libc::pthread_setspecific(key, std::ptr::dangling()));
            libc::prctl(libc::PR_GET_NAME, thread_name.as_mut_ptr());
        }
        let time = self.timeline.then(|| clock_nanos(libc::CLOCK_REALTIME)).flatten().unwrap_or(0);
        let (scope, is_whole) = (Scope::interrupted(), end == StackEnd::Whole);
        Taken { tid, expiries, thread_name, scope, epoch, time, depth, is_whole, copy }
    }

    fn copy_stack(
        &self,
        registers: &Registers,
        reader: &mut StackReader,
        code: impl Iterator<Item = u64>,
    ) -> Option<usize> {
        let stack = reader.above_sp()?;
        let ((index, copy), len) = (self.copies.claim()?, ((stack.end - stack.start) as usize).min(MAX_COPY_BYTES));
        // SAFETY: the slot is ours and has room, and the reader has checked the stack.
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
        // SAFETY: no handler is running, so the published events and the key are ours.
        unsafe {
            self.slots.published().for_each(|index| (&raw mut (*self.slots.at(index)).event).drop_in_place());
            self.key.map(|key| libc::pthread_key_delete(key));
        }
    }
}

/// Runs `work` if a profiler is running in this process.
fn with_shared(work: impl FnOnce(&Shared)) {
    let _errno = KeptErrno::new();
    IN_FLIGHT.fetch_add(1, SeqCst);
    // SAFETY: it is freed only after it was taken out, and no handler was in flight.
    if let Some(shared) = unsafe { SHARED.load(SeqCst).as_ref() } {
        work(shared);
    }
    IN_FLIGHT.fetch_sub(1, SeqCst);
}

/// The start of a `siginfo_t` from a timer.
#[repr(C)]
struct TimerSignal {
    _number_and_errno: [c_int; 2],
    code: c_int,
    _padding_and_timer: [c_int; 2],
    overruns: c_int,
    /// Our timers carry their thread's id.
    value: usize,
}

unsafe extern "C" fn on_signal(_: c_int, signal: *const TimerSignal, context: *const libc::ucontext_t) {
    // SAFETY: the kernel passes both.
    let (signal, context) = unsafe { (&*signal, &(*context).uc_mcontext) };
    with_shared(|shared| {
        if signal.code != libc::SI_TIMER {
            return;
        }
        let Some((index, slot)) = shared.slots.claim() else { return shared.has_overflowed.store(true, Release) };
        let fill = || {
            // SAFETY: the slot is ours, and any bytes are addresses.
            let addresses = unsafe { &mut (*slot).addresses };
            let taken = shared.sample(signal.value as _, 1 + signal.overruns.max(0) as u64, context, addresses);
            let is_urgent = taken.copy.is_some() || shared.slots.is_middle(index);
            // SAFETY: the slot is ours, and its last event was moved out.
            unsafe { (&raw mut (*slot).event).write(Event::Sample(taken)) };
            is_urgent
        };
        let mut is_urgent = false;
        // SAFETY: the slot starts with its stack, and is ours until we are off that. All signals are blocked.
        unsafe { arch::on_stack(slot.cast::<u8>().add(HANDLER_STACK_BYTES), &mut || is_urgent = fill()) };
        shared.slots.publish(index);
        if is_urgent {
            shared.wake_collector();
        }
    });
}

/// A timer is checked only on the kernel's tick, so an ending thread has some time that no signal has told of.
unsafe extern "C" fn on_thread_exit(_: *mut c_void) {
    with_shared(|shared| {
        let Some(cpu_nanos) = clock_nanos(libc::CLOCK_THREAD_CPUTIME_ID) else { return };
        let Some((index, slot)) = shared.slots.claim() else { return };
        // SAFETY: the slot is ours, and its last event was moved out.
        unsafe { (&raw mut (*slot).event).write(Event::Exit { tid: thread_id(), cpu_nanos }) };
        shared.slots.publish(index);
    });
}

pub(super) fn is_any_running() -> bool {
    IN_FLIGHT.load(SeqCst) != 0
}

/// Sets what `SIGPROF` does, if `action` says, and returns what it did.
fn swap_action(action: Option<libc::sighandler_t>) -> libc::sighandler_t {
    // SAFETY: zeros are a valid `sigaction`, and the action is ours or one of the two that need no code.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        new.sa_sigaction = action.unwrap_or_default();
        new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        // `sigfillset` spares the C library's own signals, for `setuid` and cancelling. One that came while we are on a
        // slot's stack would start again at the top of the thread's alternate stack, over our frame.
        (&raw mut new.sa_mask).write_bytes(0xff, 1);
        libc::sigaction(libc::SIGPROF, action.map_or(std::ptr::null(), |_| &raw const new), &mut old);
        old.sa_sigaction
    }
}

fn own_action() -> libc::sighandler_t {
    on_signal as *const () as libc::sighandler_t
}

/// Whether `SIGPROF` still comes to us.
pub(super) fn is_installed() -> bool {
    swap_action(None) == own_action()
}

/// The handler, while it is installed. There may be one in a process.
pub(super) struct Handler {
    before: libc::sighandler_t,
}

impl Handler {
    /// # Safety
    ///
    /// `shared` outlives the result.
    pub unsafe fn install(shared: &Shared) -> Result<Self> {
        let before = match swap_action(None) {
            action @ (libc::SIG_DFL | libc::SIG_IGN) => action,
            // This is a forked child, and the parent's handlers did not come along.
            action if action == own_action() => {
                IN_FLIGHT.store(0, SeqCst);
                libc::SIG_DFL
            }
            _ => {
                let message =
                    "something else in this process handles SIGPROF, probably another profiler; stop it first";
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
        };
        SHARED.store(std::ptr::from_ref(shared).cast_mut(), SeqCst);
        swap_action(Some(own_action()));
        Ok(Self { before })
    }
}

/// The timers must be gone by now.
impl Drop for Handler {
    fn drop(&mut self) {
        SHARED.store(null_mut(), SeqCst);
        if is_installed() {
            // Ignoring a signal discards those that are pending, which would otherwise end the process.
            swap_action(Some(libc::SIG_IGN));
            swap_action(Some(self.before));
        }
        while is_any_running() {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}
