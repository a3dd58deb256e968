//! What a file format implements, and what it gets.
//!
//! ```text
//! Mapping --locate--> Source --cache--> Backend --lookup--> Batch --> Table --> FrameSink
//! ```
//!
//! To add a format, add a line in [`formats`](super::formats). The rest is shared:
//!
//! - [`Search`] has the module, the folders and the notes. Open files through it: the cache then counts them, and
//!   starts afresh when one has changed or a missing one has appeared.
//! - [`MappedFile`](super::mapped::MappedFile) is a file's bytes.
//! - [`Batch`] has the offsets that are not cached yet, and takes the answers. Turn the offsets into [`Point`]s in the
//!   format's own address space, intern each function once, and answer each point with its [`Line`](super::table::Line)s.
//!   [`Batch::function`] demangles.
//! - [`Dwarf`](super::dwarf::Dwarf) and [`SymbolTable`](super::symbols::SymbolTable) are [`Resolver`]s for any file that
//!   `object` reads, and [`Layers`] runs several in turn. A backend can be as small as:
//!
//! ```text
//! let points = batch.points(|offset| offset.0.checked_add(self.image_base));
//! self.layers.resolve(&points, batch, search);
//! ```

use super::mapped::FileId;
use super::search::Search;
use super::table::{Batch, Point};
use crate::Result;

/// The open files and parsed data of one module. The cache may drop it at any time, and open another.
pub(super) trait Backend: Send {
    /// Answers what it can of the batch. After an error, which becomes a note, the answers so far stay.
    ///
    /// An answer must depend only on the offset: it is reused for other processes and load addresses.
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()>;

    /// About how many bytes it holds, without mapped files.
    fn memory(&self) -> usize;

    /// False if answers hold only for one call, as a JIT's do. They and the notes may then depend on `search.module`.
    fn keeps_answers(&self) -> bool {
        true
    }
}

/// One source of names for link-time addresses.
pub(super) trait Resolver: Send {
    /// `points` are sorted by address. Some may have been answered by an earlier layer: see [`Batch::unanswered`].
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()>;

    /// About how many bytes it holds, without mapped files.
    fn memory(&self) -> usize;
}

/// Resolvers, best first. One that fails leaves a note, and the next takes over.
#[derive(Default)]
pub(super) struct Layers(Vec<Box<dyn Resolver>>);

impl Layers {
    pub fn add(&mut self, resolver: Option<impl Resolver + 'static>) {
        self.0.extend(resolver.map(|resolver| Box::new(resolver) as _));
    }

    pub fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) {
        for resolver in &mut self.0 {
            if let Err(error) = resolver.resolve(points, batch, search) {
                search.note(error.to_string());
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.0.iter().map(|resolver| resolver.memory()).sum()
    }
}

/// Opens a backend. An error is reported and not cached, so the next profile tries again.
pub(super) type Open = Box<dyn FnOnce(&mut Search<'_>) -> Result<Box<dyn Backend>>>;

/// Where a module's names come from. `open` runs only if the cache has no backend for `key`, and lacks an answer.
pub(super) struct Source {
    pub key: Key,
    pub open: Open,
}

/// Modules with one key share a backend and its answers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    File(FileId),
    /// For what has no image file. Start the text with a word of your own: `jit 1234`.
    Named(String),
}
