//! The calling thread's stack, for use inside an allocator.
//!
//! A table of the code that is never unloaded serves nearly all stacks. The others, and those before the table is
//! made, are walked by the unwinder that panics use, which is about twenty times slower.

use crate::linux::stack_reader::with_own_reader;
use crate::linux::{KeptErrno, arch, fork};
use pprof_deck::AddressSpace;
use pprof_deck::unwind::{StackEnd, UnwindTable, Unwinder};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static LASTING_CODE: OnceLock<UnwindTable> = OnceLock::new();

/// A short run is over before the table would pay for itself.
const SAMPLES_WITHOUT_TABLE: u64 = 500;

/// Call it for each sample. One of the calls reads files and allocates, to make [`capture`] fast.
pub(crate) fn prepare_when_due() {
    static SAMPLES: AtomicU64 = AtomicU64::new(0);
    if SAMPLES.load(Relaxed) <= SAMPLES_WITHOUT_TABLE && SAMPLES.fetch_add(1, Relaxed) == SAMPLES_WITHOUT_TABLE {
        prepare();
    }
}

fn prepare() {
    if LASTING_CODE.get().is_some() {
        return;
    }
    let (anchors, lasting) = ([prepare as *const () as u64, libc::getpid as *const () as u64], AddressSpace::new());
    for mapping in fork::own_space().map(|space| space.mappings()).unwrap_or_default() {
        if mapping.is_main() || anchors.iter().any(|anchor| mapping.range().contains(anchor)) {
            _ = lasting.map(mapping);
        }
    }
    _ = LASTING_CODE.set(Unwinder::new().table(&lasting));
}

/// Writes return addresses, starting with the one into the caller. Returns their number, whether that is all of the
/// stack, and whether they are known to be in code that is never unloaded. It allocates nothing, and keeps `errno`.
#[inline(never)]
pub(crate) fn capture(addresses: &mut [u64]) -> (usize, bool, bool) {
    let _errno = KeptErrno::new();
    let registers = arch::own_registers();
    let walk = |table: &UnwindTable| with_own_reader(|reader| table.walk(&registers, |at| reader.word(at), addresses));
    let (len, is_whole, is_lasting) = match LASTING_CODE.get().map(walk) {
        Some((len, end @ (StackEnd::Whole | StackEnd::TooDeep))) => (len, end == StackEnd::Whole, true),
        _ => {
            let mut trace = Trace { addresses: &mut *addresses, len: 0, is_whole: false };
            // SAFETY: `add_frame` gets the `Trace`, which outlives the call.
            unsafe { _Unwind_Backtrace(add_frame, (&raw mut trace).cast()) };
            (trace.len, trace.is_whole, false)
        }
    };
    // Both walks start in this function.
    addresses.copy_within(len.min(1)..len, 0);
    (len.saturating_sub(1), is_whole, is_lasting)
}

struct Trace<'a> {
    addresses: &'a mut [u64],
    len: usize,
    is_whole: bool,
}

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: *mut c_int) -> usize;
}

extern "C" fn add_frame(frame: *mut c_void, trace: *mut c_void) -> c_int {
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;
    let mut is_interrupted = 0;
    // SAFETY: these are the unwinder's frame, and the `Trace` of `capture`.
    let (address, trace) = unsafe { (_Unwind_GetIPInfo(frame, &mut is_interrupted), &mut *trace.cast::<Trace<'_>>()) };
    // The outermost frame's caller has the address 0. musl's unwinder does not say why it ends.
    trace.is_whole = address == 0 || cfg!(target_env = "musl") && trace.len < trace.addresses.len();
    let Some(slot) = trace.addresses.get_mut(trace.len).filter(|_| address != 0) else { return STOP };
    *slot = address as u64 + u64::from(is_interrupted != 0);
    trace.len += 1;
    GO_ON
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_and_system_unwinder_agree() {
        let stacks = [|| (), prepare].map(|before| {
            before();
            let mut addresses = [0; 256];
            let (len, is_whole, is_lasting) = capture(&mut addresses);
            assert!(is_whole && len > 5, "{len}");
            assert_eq!(capture(&mut addresses[200..204]), (3, false, is_lasting));
            (addresses[..len].to_vec(), is_lasting)
        });
        assert_eq!(stacks[0].0, stacks[1].0);
        assert_eq!(stacks.map(|(_, is_lasting)| is_lasting), [false, true]);
    }
}
