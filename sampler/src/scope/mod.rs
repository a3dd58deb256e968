//! Labels and a trace link for the samples of a piece of work.

mod entered;
#[cfg(supported)]
mod thread_slot;

use entered::Contents;
use pprof_deck::{Labels, TraceLink};
use std::marker::PhantomData;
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
/// A scope that is entered replaces the one around it, so start from [`current`](Self::current) to add to that one. A
/// new thread starts outside any scope: move a clone to it. Cloning a scope allocates nothing, and its labels are
/// freed with the last clone, so each request may have a scope of its own.
#[derive(Clone, Debug, Default)]
pub struct Scope(Option<Arc<Contents>>);

impl Scope {
    /// A scope with no labels and no link.
    pub fn new() -> Self {
        Self(None)
    }

    /// The scope that this thread is in; an empty one if there is none.
    pub fn current() -> Self {
        Self(entered::innermost())
    }

    /// [`current`](Self::current), for a signal handler.
    #[cfg(supported)]
    pub(crate) fn interrupted() -> Self {
        Self(entered::innermost_in_handler())
    }

    /// Sets a text label.
    #[must_use]
    pub fn with_text(self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.changed(|contents| {
            contents.labels = Some(match &contents.labels {
                Some(labels) => labels.with_text(key, value),
                None => Labels::new([(key, value)]),
            });
        })
    }

    /// Sets a numeric label, as [`Labels::with_number`] does.
    #[must_use]
    pub fn with_number(self, key: impl AsRef<[u8]>, value: i64, unit: &str) -> Self {
        self.changed(|contents| {
            contents.labels = Some(contents.labels.take().unwrap_or_default().with_number(key, value, unit));
        })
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

    /// Puts this thread in the scope until the guard is dropped.
    ///
    /// ```
    /// # use pprof_deck_sampler::Scope;
    /// let _guard = Scope::current().with_text("phase", "parse").enter();
    /// ```
    ///
    /// Guards may be dropped in any order: the thread is always in the scope that it entered last, of those that it
    /// has not left. Entering and leaving allocate nothing, up to 32 scopes deep. Do not hold a guard across an
    /// `.await`, where other tasks would run in its scope: use [`wrap`](Self::wrap).
    #[inline]
    pub fn enter(&self) -> ScopeGuard {
        ScopeGuard { serial: entered::push(self.0.clone()), leaves_inner_scopes: false, _not_send: PhantomData }
    }

    /// Runs `work` in this scope. When it returns or panics, the thread leaves this scope, and any that `work` has
    /// entered and not left.
    #[inline]
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut guard = self.enter();
        guard.leaves_inner_scopes = true;
        work()
    }

    /// Makes each poll of `future` [run](Self::run) in this scope, on whichever thread that is.
    pub fn wrap<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        Scoped { scope: self, future: future.into_future() }
    }
}

#[cfg_attr(not(supported), allow(dead_code, reason = "only the profilers read a scope"))]
impl Scope {
    pub(crate) fn labels(&self) -> Option<&Labels> {
        self.0.as_ref()?.labels.as_ref()
    }

    pub(crate) fn link(&self) -> TraceLink {
        self.0.as_ref().map(|contents| contents.link).unwrap_or_default()
    }

    /// Whether one is a clone of the other.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

/// Keeps a thread in a [`Scope`] until it is dropped. It cannot leave that thread:
///
/// ```compile_fail
/// let guard = pprof_deck_sampler::Scope::new().enter();
/// std::thread::spawn(move || drop(guard));
/// ```
#[derive(Debug)]
#[must_use = "the thread leaves the scope when the guard is dropped"]
pub struct ScopeGuard {
    serial: u64,
    leaves_inner_scopes: bool,
    _not_send: PhantomData<*const ()>,
}

impl Drop for ScopeGuard {
    #[inline]
    fn drop(&mut self) {
        if self.leaves_inner_scopes { entered::remove_from(self.serial) } else { entered::remove(self.serial) }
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn numbered(number: usize) -> Scope {
        Scope::new().with_number("number", number as i64, "")
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        /// A step enters a new scope, or leaves the one at some place among those that are entered.
        #[test]
        fn thread_is_in_the_last_scope_that_it_has_not_left(
            steps in prop::collection::vec(prop::option::weighted(0.3, any::<prop::sample::Index>()), 0..200)
        ) {
            let mut entered: Vec<(Scope, ScopeGuard)> = Vec::new();
            for (number, step) in steps.into_iter().enumerate() {
                if let Some(place) = step.filter(|_| !entered.is_empty()) {
                    let (scope, guard) = entered.remove(place.index(entered.len()));
                    drop(guard);
                    prop_assert_eq!(Arc::strong_count(&scope.0.unwrap()), 1);
                } else {
                    let scope = numbered(number);
                    entered.push((scope.clone(), scope.enter()));
                }
                let expected = entered.last().map(|(scope, _)| scope.clone()).unwrap_or_default();
                prop_assert!(Scope::current().is_same(&expected));
                #[cfg(supported)]
                prop_assert!(Scope::interrupted().is_same(&expected));
            }
        }
    }

    #[test]
    fn run_leaves_the_scopes_whose_guards_were_forgotten_or_kept() {
        let (outer, forgotten, later) = (numbered(0), numbered(1), numbered(2));
        let _outer = outer.enter();
        let kept = Scope::new().run(|| {
            std::mem::forget(forgotten.enter());
            assert!(Scope::current().is_same(&forgotten));
            numbered(3).enter()
        });
        assert!(Scope::current().is_same(&outer));
        assert_eq!(Arc::strong_count(&forgotten.0.unwrap()), 1);

        let _later = later.enter();
        drop(kept);
        assert!(Scope::current().is_same(&later));
    }
}
