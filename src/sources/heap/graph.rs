//! Collects objects and roots as a heap walk reports them.

use super::columns::COLUMNS;
use super::objects::{Object, ReportedHeap, RootKind};
use super::paths::Paths;
use super::walk;
use crate::util::intern::Strings;
use crate::{Diagnostics, Error, ProfileBuilder, RawProfile, Result, escape_bytes};
use std::time::{Duration, SystemTime};

const DEFAULT_MAX_PATHS: usize = 1 << 16;
/// Objects and references are numbered in 32 bits.
const MAX_COUNT: usize = 4_000_000_000;

/// Turns a walk of a garbage-collected heap into a profile of who keeps what alive.
///
/// The columns are `inuse_objects` and `inuse_space`. Each object counts once, under the types on a shortest path from
/// a root to it. So the flat view is the statistics by type, and the callers of a type are what holds it. Objects that
/// no root reaches are under `[unreachable]`.
///
/// A loop is cut out of a path if all its types were on the path before it. A list of a million `Node`s is one frame,
/// but `List → Object[] → Customer → List → Object[] → Order` stays whole. Past 64 frames, `[...]` stands for the rest
/// of the way.
///
/// Objects and roots can come in any order. Adding only stores them, so that the host can resume its threads soon. With
/// [`take`](Self::take), time is linear, and memory is about 45 bytes for an object and 10 for a reference.
///
/// ```
/// use pprof_deck::heap::{ObjectGraph, RootKind};
///
/// let mut graph = ObjectGraph::new();
/// graph.add_root(0x100, RootKind::Static, "App.Sessions");
/// graph.add_object(0x100, "List", 32, [0x200, 0x300])?;
/// graph.add_object(0x200, "Session", 80, [])?;
/// graph.add_object(0x300, "Session", 80, [0x100])?;
///
/// let profile = graph.take().resolve(&());
/// let sessions = profile.samples().find(|sample| sample.values() == [2, 160]).unwrap();
/// let path: Vec<_> = sessions.frames().rev().map(|frame| frame.name()).collect();
/// assert_eq!(path, ["[static]", "App.Sessions", "List", "Session"]);
/// # Ok::<(), pprof_deck::Error>(())
/// ```
pub struct ObjectGraph {
    heap: ReportedHeap,
    names: Strings,
    max_paths: usize,
    time: Option<SystemTime>,
}

impl ObjectGraph {
    /// An empty graph.
    pub fn new() -> Self {
        Self { heap: ReportedHeap::default(), names: Strings::default(), max_paths: DEFAULT_MAX_PATHS, time: None }
    }

    /// Keeps the `paths` that lead to the most bytes. The other objects are shown as their root, `[...]` and their
    /// type, so the sums by root and by type stay exact. The default is 65,536.
    ///
    /// They are chosen among the shortest paths found: as many as `paths`, or one for every eight objects if that is
    /// more.
    pub fn set_max_paths(&mut self, paths: usize) {
        self.max_paths = paths;
    }

    /// Gives the time of the next profile. Without it, that is when it is taken.
    pub fn set_time(&mut self, time: SystemTime) {
        self.time = Some(time);
    }

    /// Adds an object with its own size in bytes and the ids of the objects that it refers to.
    ///
    /// References to ids that are never added are skipped, and noted in the diagnostics unless the id is 0. An id that
    /// comes again adds only its references, and is noted too.
    ///
    /// # Errors
    ///
    /// Past 4 billion objects or references, or if there is no memory for more. Nothing is added then.
    pub fn add_object(
        &mut self,
        id: u64,
        type_name: impl AsRef<[u8]>,
        size: u64,
        references: impl IntoIterator<Item = u64>,
    ) -> Result<()> {
        let ReportedHeap { objects, references: all, .. } = &mut self.heap;
        make_room(objects, "objects")?;
        let start = all.len();
        for reference in references {
            make_room(all, "references").inspect_err(|_| all.truncate(start))?;
            all.push(reference);
        }
        // Neighbours in a heap are often of one type.
        let (text, last) = (type_name.as_ref(), objects.last().map_or(0, |object| object.name));
        let same = self.names[last].as_bytes() == text && text.is_ascii();
        let name = if same { last } else { self.names.intern(&escape_bytes(text)) };
        objects.push(Object { id, size, name, references_end: all.len() as u32 });
        Ok(())
    }

    /// Adds a reference that the host learns of apart from its object: from the key of a weak table to its value, say.
    pub fn add_reference(&mut self, from: u64, to: u64) {
        self.heap.extra_references.push((from, to));
    }

    /// Says that the object `id` is a root. A `name` that is not empty, such as a field's or a thread's, is a frame
    /// under the kind's.
    pub fn add_root(&mut self, id: u64, kind: RootKind, name: impl AsRef<[u8]>) {
        self.heap.roots.push((id, kind, self.names.intern(&escape_bytes(name.as_ref()))));
    }

    /// Finds the paths, and leaves the graph empty. Every frame has its name, so resolve the result with `&()`.
    pub fn take(&mut self) -> RawProfile {
        let (heap, names) = (std::mem::take(&mut self.heap), std::mem::take(&mut self.names));
        let mut diagnostics = Diagnostics::default();
        let mut paths = Paths::new(names, self.max_paths.max(heap.objects.len() / 8));
        walk::walk(heap, &mut paths, &mut diagnostics.notes);
        paths.keep_heaviest(self.max_paths);

        let mut builder = ProfileBuilder::with_types(vec![COLUMNS[2].into(), COLUMNS[3].into()]);
        builder.set_period(("space", "bytes"), 1);
        builder.set_time(self.time.take().unwrap_or_else(SystemTime::now), Duration::ZERO);
        paths.write(&mut builder, &mut diagnostics);
        let mut profile = builder.take();
        profile.add_diagnostics(&diagnostics);
        profile
    }
}

/// Grows by a quarter, and can fail: the process that is being examined is short of memory already.
#[inline]
fn make_room<T>(items: &mut Vec<T>, what: &str) -> Result<()> {
    if items.len() >= MAX_COUNT {
        return Err(Error::limit(format!("an object graph holds at most {MAX_COUNT} {what}")));
    }
    if items.len() == items.capacity() && items.try_reserve_exact(items.len() / 4 + 256).is_err() {
        return Err(Error::limit(format!("no memory for more than {} {what} in an object graph", items.len())));
    }
    Ok(())
}

impl Default for ObjectGraph {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for ObjectGraph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (objects, roots) = (self.heap.objects.len(), self.heap.roots.len());
        f.debug_struct("ObjectGraph").field("objects", &objects).field("roots", &roots).finish_non_exhaustive()
    }
}
