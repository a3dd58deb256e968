//! Retention paths.

use crate::exclusive::Exclusive;
use crate::input::{Growable, pprof_deck_str, read_options, slice};
use crate::profile::pprof_deck_raw_profile;
use crate::status::{create, free, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::Result;
use pprof_deck::heap::{ObjectGraph, RootKind};
use std::time::{Duration, SystemTime};

/// Turns a walk of a garbage-collected heap into a profile whose stacks are the shortest paths from a root to each
/// type. Objects and roots can come in any order. It is for one call at a time, on any thread.
#[derive(Debug)]
pub struct pprof_deck_object_graph(Exclusive<ObjectGraph>);

fn with_graph<T>(graph: Option<&pprof_deck_object_graph>, body: impl FnOnce(&mut ObjectGraph) -> T) -> Result<T> {
    Ok(body(&mut *required(graph, "graph")?.0.enter("graph")?))
}

/// The settings of an object graph.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_object_graph_options {
    /// The sizeof this struct.
    pub size: usize,
    /// Beyond so many paths, those that lead to the fewest bytes become their root, `[...]` and their type. The
    /// default is 65,536.
    pub max_paths: usize,
}

// SAFETY: it starts with its size, and holds only numbers.
unsafe impl Growable for pprof_deck_object_graph_options {}

/// What holds a root: one of `PPROF_DECK_ROOT_*`. Leave weak references out.
pub type pprof_deck_root_kind = u32;

/// Anything else that keeps an object alive.
pub const PPROF_DECK_ROOT_OTHER: pprof_deck_root_kind = 0;
/// A static field or a global.
pub const PPROF_DECK_ROOT_STATIC: pprof_deck_root_kind = 1;
/// A local variable or a register.
pub const PPROF_DECK_ROOT_STACK: pprof_deck_root_kind = 2;
/// A strong or pinning handle.
pub const PPROF_DECK_ROOT_HANDLE: pprof_deck_root_kind = 3;
/// The finalizer queue. It gets only the objects that no other kind of root reaches.
pub const PPROF_DECK_ROOT_FINALIZER: pprof_deck_root_kind = 4;

/// Makes an empty graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_object_graph_new(
    options: *const pprof_deck_object_graph_options,
    out: Option<&mut *mut pprof_deck_object_graph>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        let mut graph = ObjectGraph::new();
        // SAFETY: the caller's contract.
        if let paths @ 1.. = unsafe { read_options(options) }?.max_paths {
            graph.set_max_paths(paths);
        }
        Ok(pprof_deck_object_graph(Exclusive::new(graph)))
    })
}

/// Frees a graph.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_object_graph_free(graph: Option<Box<pprof_deck_object_graph>>) {
    free(graph);
}

/// Adds an object with its own size in bytes and the ids of the objects that it refers to. References to ids that are
/// never added are skipped. An id that comes again adds only its references. On failure, nothing is added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_object_graph_add_object(
    graph: Option<&pprof_deck_object_graph>,
    id: u64,
    type_name: pprof_deck_str,
    size: u64,
    references: *const u64,
    references_len: usize,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        // SAFETY: the caller's contract.
        let (name, ids) = unsafe { (type_name.bytes("type_name")?, slice(references, references_len, "references")?) };
        with_graph(graph, |graph| graph.add_object(id, name, size, ids.iter().copied()))?
    })
}

/// Adds a reference that you learn of apart from its object: from the key of a weak table to its value, say.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_object_graph_add_reference(
    graph: Option<&pprof_deck_object_graph>,
    from: u64,
    to: u64,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || with_graph(graph, |graph| graph.add_reference(from, to)))
}

/// Says that the object `id` is a root. A `name` that is not empty, such as a field's, is a frame under the kind's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_object_graph_add_root(
    graph: Option<&pprof_deck_object_graph>,
    id: u64,
    kind: pprof_deck_root_kind,
    name: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let kind = match kind {
            PPROF_DECK_ROOT_OTHER => RootKind::Other,
            PPROF_DECK_ROOT_STATIC => RootKind::Static,
            PPROF_DECK_ROOT_STACK => RootKind::Stack,
            PPROF_DECK_ROOT_HANDLE => RootKind::Handle,
            PPROF_DECK_ROOT_FINALIZER => RootKind::Finalizer,
            _ => return Err(invalid(format!("{kind} is no PPROF_DECK_ROOT_* kind"))),
        };
        // SAFETY: the caller's contract.
        let name = unsafe { name.bytes("name") }?;
        with_graph(graph, |graph| graph.add_root(id, kind, name))
    })
}

/// Gives the time of the next profile, in nanoseconds since 1970. Without it, that is when it is taken.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_object_graph_set_time(
    graph: Option<&pprof_deck_object_graph>,
    nanos: u64,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || with_graph(graph, |graph| graph.set_time(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos))))
}

/// Finds the paths, and leaves the graph empty. The columns are `inuse_objects` and `inuse_space`. Resolving the
/// result needs no symbolizer.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_object_graph_take(
    graph: Option<&pprof_deck_object_graph>,
    out: Option<&mut *mut pprof_deck_raw_profile>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || with_graph(graph, |graph| graph.take().into()))
}
