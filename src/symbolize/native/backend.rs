//! What reads one kind of debug info, and how several are stacked for one file.
//!
//! A [`Resolver`] gets link-time addresses that are not cached yet, and a [`Batch`] that takes its answers: intern each
//! function once, and answer each [`Point`] with its lines. It opens further files through the [`Search`], so that the
//! cache counts them, and throws the answers away if one has changed meanwhile.

use super::table::{Batch, Point};
use crate::Result;
use crate::files::{Layout, Search};

/// One source of names for link-time addresses. An answer must depend only on the address: it is reused for other
/// processes and load addresses.
pub(super) trait Resolver: Send {
    /// `points` are sorted by address. Some may have been answered by an earlier layer: see [`Batch::unanswered`].
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()>;

    /// About how many bytes it holds.
    fn memory(&self) -> usize;

    /// Frees what it can get back for less than opening the file again would cost, until it holds at most `limit` bytes.
    fn shrink_to(&mut self, _limit: usize) {}
}

/// The open files and parsed data of one module: resolvers, best first. The cache may drop it at any time.
pub(super) struct Backend {
    pub layout: Layout,
    /// Whether a layer has lines and inlined calls.
    pub has_debug_info: bool,
    /// What the resolvers' addresses have in addition to the layout's: the image base in PE, and `__TEXT` in Mach-O.
    base: u64,
    layers: Vec<Box<dyn Resolver>>,
}

impl Backend {
    pub fn new(layout: Layout, base: u64) -> Self {
        Self { layout, has_debug_info: false, base, layers: Vec::new() }
    }

    pub fn add(&mut self, resolver: Option<impl Resolver + 'static>) {
        self.layers.extend(resolver.map(|resolver| Box::new(resolver) as _));
    }

    pub fn add_debug_info(&mut self, resolver: Option<impl Resolver + 'static>) {
        self.has_debug_info |= resolver.is_some();
        self.add(resolver);
    }

    /// A layer that fails leaves a note, and the next takes over.
    pub fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) {
        // No PE or Mach-O image is larger than 4 GiB.
        let last = if matches!(self.layout, Layout::Image) { u32::MAX.into() } else { u64::MAX };
        let points = batch.points(|address| self.base.checked_add(address).filter(|_| address <= last));
        for resolver in &mut self.layers {
            resolver.resolve(&points, batch, search).unwrap_or_else(|error| search.lack(error));
        }
    }

    /// Frees what its layers can spare, until it holds no more than `limit` bytes.
    pub fn shrink_to(&mut self, limit: usize) {
        for layer in 0..self.layers.len() {
            if let excess @ 1.. = self.memory().saturating_sub(limit) {
                let own_limit = self.layers[layer].memory().saturating_sub(excess);
                self.layers[layer].shrink_to(own_limit);
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.layers.iter().map(|resolver| resolver.memory()).sum()
    }
}
