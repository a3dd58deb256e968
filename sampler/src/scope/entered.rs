//! The scopes that each thread has entered and not left.
//!
//! The list owns them, and a guard holds only its entry's serial number. So no order of dropping or forgetting guards
//! can free a scope that a sample may still get.

use pprof_deck::{Labels, TraceLink};
use smallvec::SmallVec;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering, compiler_fence};

/// What a scope gives to samples.
#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    pub labels: Option<Labels>,
    pub link: TraceLink,
}

struct Entry {
    serial: u64,
    /// `None` for the empty scope.
    contents: Option<Arc<Contents>>,
}

#[derive(Default)]
struct List {
    /// Outermost first.
    entries: SmallVec<[Entry; 32]>,
    last_serial: u64,
}

struct Entered {
    /// The last entry's contents, or null. A signal handler or an allocator reads it, perhaps while `list` changes.
    innermost: AtomicPtr<Contents>,
    /// `None` before the thread's first scope. It has no destructor, so scopes work while a thread ends.
    list: RefCell<Option<ManuallyDrop<List>>>,
}

thread_local! {
    static ENTERED: Entered =
        const { Entered { innermost: AtomicPtr::new(std::ptr::null_mut()), list: RefCell::new(None) } };
}

impl Entered {
    /// Changes the list. What `change` has taken out and returns is dropped only once `innermost` has moved on.
    #[inline]
    fn edit<T>(&self, change: impl FnOnce(&mut List) -> T) -> T {
        let mut list = self.list.borrow_mut();
        let list = list.get_or_insert_with(|| self.first_list());
        let result = change(list);
        let last = list.entries.last().and_then(|entry| entry.contents.as_ref());
        self.innermost.store(last.map_or(std::ptr::null(), Arc::as_ptr).cast_mut(), Ordering::Release);
        compiler_fence(Ordering::SeqCst);
        if list.entries.is_empty() && list.entries.spilled() {
            list.entries.shrink_to_fit();
        }
        result
    }

    #[cold]
    fn first_list(&self) -> ManuallyDrop<List> {
        #[cfg(supported)]
        super::thread_slot::set(std::ptr::from_ref(&self.innermost).cast());
        ManuallyDrop::default()
    }

    /// A clone of the innermost scope.
    fn share(innermost: &AtomicPtr<Contents>) -> Option<Arc<Contents>> {
        let contents = innermost.load(Ordering::Acquire);
        // SAFETY: it came from an `Arc` in the list, and only this thread can take that out.
        (!contents.is_null()).then(|| unsafe {
            Arc::increment_strong_count(contents);
            Arc::from_raw(contents)
        })
    }
}

/// The calling thread's innermost scope. It is safe in an allocator.
pub(super) fn innermost() -> Option<Arc<Contents>> {
    ENTERED.with(|entered| Entered::share(&entered.innermost))
}

/// [`innermost`], for a signal handler.
#[cfg(supported)]
pub(super) fn innermost_in_handler() -> Option<Arc<Contents>> {
    // SAFETY: the slot is null, or was set by this thread to its own `innermost`, which lives as long as it does.
    Entered::share(unsafe { super::thread_slot::get().cast::<AtomicPtr<Contents>>().as_ref() }?)
}

/// Enters a scope, and returns the entry's serial number.
#[inline]
pub(super) fn push(contents: Option<Arc<Contents>>) -> u64 {
    ENTERED.with(|entered| {
        entered.edit(|list| {
            list.last_serial += 1;
            list.entries.push(Entry { serial: list.last_serial, contents });
            list.last_serial
        })
    })
}

/// Leaves one scope, if the thread is still in it.
#[inline]
pub(super) fn remove(serial: u64) {
    let take_out = |list: &mut List| {
        let place = list.entries.iter().rposition(|entry| entry.serial == serial)?;
        if place + 1 == list.entries.len() { list.entries.pop() } else { Some(list.entries.remove(place)) }
    };
    ENTERED.with(|entered| drop(entered.edit(take_out)));
}

/// Leaves a scope, and all that were entered after it.
#[inline]
pub(super) fn remove_from(serial: u64) {
    let take_last = |list: &mut List| {
        let is_inside = list.entries.last()?.serial >= serial;
        if is_inside { list.entries.pop() } else { None }
    };
    ENTERED.with(|entered| while entered.edit(take_last).is_some_and(|entry| entry.serial > serial) {});
}
