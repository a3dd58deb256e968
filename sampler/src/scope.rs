//! Labels and a trace link for the samples of a stretch of work.

use pprof_deck::{Labels, TraceLink};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// The labels and the trace link that samples get while some work runs.
///
/// ```
/// use pprof_deck_sampler::Scope;
///
/// # fn checkout() {}
/// # async fn search() {}
/// Scope::current().with_text("endpoint", "/checkout").run(checkout);
/// let task = Scope::current().with_text("endpoint", "/search").wrap(search());
/// ```
///
/// A scope that runs replaces the one around it, so start from [`current`](Self::current) to add to that one. Cloning
/// and running allocate nothing. A new thread starts outside any scope: move a clone to it.
#[derive(Clone, Debug, Default)]
pub struct Scope(Option<Arc<Contents>>);

#[derive(Clone, Debug, Default)]
struct Contents {
    labels: Labels,
    link: TraceLink,
}

impl Scope {
    /// A scope with no labels and no link.
    pub fn new() -> Self {
        Self(None)
    }

    /// The scope that is running on this thread; an empty one if there is none.
    pub fn current() -> Self {
        // This is safe in a signal handler and in an allocator.
        let contents = running::get().cast::<Contents>();
        // SAFETY: the thread's slot holds a count of what it points at, and gives it up only after it has changed.
        Self((!contents.is_null()).then(|| unsafe {
            Arc::increment_strong_count(contents);
            Arc::from_raw(contents)
        }))
    }

    /// Sets a text label.
    #[must_use]
    pub fn with_text(self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.changed(|contents| contents.labels = contents.labels.with_text(key, value))
    }

    /// Sets a numeric label, as [`Labels::with_number`] does.
    #[must_use]
    pub fn with_number(self, key: impl AsRef<[u8]>, value: i64, unit: &str) -> Self {
        self.changed(|contents| contents.labels = contents.labels.with_number(key, value, unit))
    }

    /// Ties the samples to a span of a distributed trace.
    #[must_use]
    pub fn with_link(self, link: TraceLink) -> Self {
        self.changed(|contents| contents.link = link)
    }

    fn changed(mut self, change: impl FnOnce(&mut Contents)) -> Self {
        change(Arc::make_mut(self.0.get_or_insert_default()));
        self
    }

    /// Runs `work` in this scope. The scope before it is back when it returns or panics.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(*const ());
        impl Drop for Restore {
            fn drop(&mut self) {
                let ended = running::replace(self.0).cast::<Contents>();
                // SAFETY: the slot held a count of it.
                drop((!ended.is_null()).then(|| unsafe { Arc::from_raw(ended) }));
            }
        }
        let _restore = Restore(running::replace(self.0.clone().map_or(std::ptr::null(), Arc::into_raw).cast()));
        work()
    }

    /// Makes each poll of `future` run in this scope, on whichever thread that is.
    pub fn wrap<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        Scoped { scope: self, future: future.into_future() }
    }
}

#[cfg_attr(not(supported), allow(dead_code, reason = "only the profilers read a scope"))]
impl Scope {
    pub(crate) fn labels(&self) -> Option<&Labels> {
        self.0.as_ref().map(|contents| &contents.labels)
    }

    pub(crate) fn link(&self) -> TraceLink {
        self.0.as_ref().map(|contents| contents.link).unwrap_or_default()
    }

    /// Whether one is a clone of the other.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

/// A future that is polled in a [`Scope`].
#[derive(Debug)]
#[must_use = "a future does nothing until it is polled"]
pub struct Scoped<F> {
    scope: Scope,
    future: F,
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing moves `future` out of a `Scoped`, which is `Unpin` only if it is.
        let (scope, future) = unsafe {
            let Self { scope, future } = self.get_unchecked_mut();
            (scope, Pin::new_unchecked(future))
        };
        scope.run(|| future.poll(context))
    }
}

/// The thread's slot. It is no `thread_local!`, whose first use in a shared library may allocate.
#[cfg(supported)]
mod running {
    use std::sync::OnceLock;

    /// `None` if the process has used up its keys. Scopes then have no effect.
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

    pub fn get() -> *const () {
        // SAFETY: the key is never deleted.
        KEY.get().copied().flatten().map_or(std::ptr::null(), |key| unsafe { libc::pthread_getspecific(key) }.cast())
    }

    /// If it cannot be stored, `new` comes back.
    pub fn replace(new: *const ()) -> *const () {
        let (key, old) = (KEY.get_or_init(|| crate::linux::thread_key(None)), get());
        // SAFETY: the key is never deleted.
        let is_stored = key.is_some_and(|key| unsafe { libc::pthread_setspecific(key, new.cast()) } == 0);
        if is_stored { old } else { new }
    }
}

#[cfg(not(supported))]
mod running {
    thread_local!(static SLOT: std::cell::Cell<*const ()> = const { std::cell::Cell::new(std::ptr::null()) });

    pub fn get() -> *const () {
        SLOT.get()
    }

    pub fn replace(new: *const ()) -> *const () {
        SLOT.replace(new)
    }
}
