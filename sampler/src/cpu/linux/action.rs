//! Installs the handler for a signal, and puts back what was there.

use super::entry;
use std::ffi::c_int;

/// Sets what a signal does, if `action` says, and returns what it did.
fn swap_action(signal: c_int, action: Option<libc::sighandler_t>) -> libc::sighandler_t {
    // SAFETY: zeros are a valid `sigaction`, and the action is ours or one of the two that need no code.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        new.sa_sigaction = action.unwrap_or_default();
        new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        // `sigfillset` spares the C library's own signals, for `setuid` and cancelling. One that came while we are on
        // our own stack would start again at the top of the thread's signal stack, over the kernel's frame.
        (&raw mut new.sa_mask).write_bytes(0xff, 1);
        libc::sigaction(signal, action.map_or(std::ptr::null(), |_| &raw const new), &mut old);
        old.sa_sigaction
    }
}

fn own_action() -> libc::sighandler_t {
    entry::enter as *const () as libc::sighandler_t
}

pub(super) fn is_handled_by_host(signal: c_int) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN, own_action()].contains(&swap_action(signal, None))
}

/// Our handler for one signal, until this is dropped.
pub(super) struct Action {
    signal: c_int,
    before: libc::sighandler_t,
}

impl Action {
    /// `None` if the host handles the signal.
    pub fn install(signal: c_int) -> Option<Self> {
        if is_handled_by_host(signal) {
            return None;
        }
        // A forked child has its parent's handler.
        let before = Some(swap_action(signal, Some(own_action()))).filter(|&before| before != own_action());
        Some(Self { signal, before: before.unwrap_or(libc::SIG_DFL) })
    }

    /// False once the host has replaced it.
    pub fn is_in_place(&self) -> bool {
        swap_action(self.signal, None) == own_action()
    }
}

/// The timers must be gone by now.
impl Drop for Action {
    fn drop(&mut self) {
        if self.is_in_place() {
            // Ignoring a signal discards those that are pending, which might otherwise end the process.
            swap_action(self.signal, Some(libc::SIG_IGN));
            swap_action(self.signal, Some(self.before));
        }
    }
}
