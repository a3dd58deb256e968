//! A *listing* names run-time addresses: a JIT's perf map or jitdump, or kallsyms. Code comes and goes at such addresses,
//! so its answers are never cached, unlike those from a binary.

use super::table::Batch;
use crate::Result;
use crate::files::Search;

/// A list that is kept open between calls. Its answers are not kept.
pub(super) trait Listing: Send {
    /// Called once for each profile, before the lookups of all the modules that share the list.
    fn begin_profile(&mut self) {}

    /// Called after those lookups. A list holds no file open between profiles.
    fn end_profile(&mut self) {}

    /// Answers what it can of the batch, whose addresses are those of `search.module` at run time. After an error, which
    /// becomes a note, the answers so far stay.
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()>;

    /// About how many bytes it holds.
    fn memory(&self) -> usize;
}

/// Which listing names a module.
pub(super) struct ListingChoice {
    /// Modules with one key share a listing. Start it with a word of your own: `jit /tmp/perf-1234.map`.
    pub key: String,
    /// Runs only if the cache has none for the key.
    pub make: Box<dyn Fn() -> Box<dyn Listing> + Send + Sync>,
}

impl ListingChoice {
    pub fn new<L: Listing + 'static>(key: impl Into<String>, make: impl Fn() -> L + Send + Sync + 'static) -> Self {
        Self { key: key.into(), make: Box::new(move || Box::new(make())) }
    }
}
