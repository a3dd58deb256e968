//! The objects, references and roots of a garbage-collected heap, as the host reported them.

/// What holds a root. It is the outermost frame of the paths from that root.
///
/// Of two paths that are equally short, the one whose kind comes first here is shown. Leave weak references out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RootKind {
    /// `[static]`: a static field or a global.
    Static,
    /// `[stack]`: a local variable or a register.
    Stack,
    /// `[handle]`: a strong or pinning handle that the runtime or native code holds.
    Handle,
    /// `[other root]`: anything else that keeps an object alive.
    Other,
    /// `[finalizer queue]`: it gets only the objects that no other kind of root reaches, by however long a path.
    Finalizer,
}

impl RootKind {
    pub(super) fn frame(self) -> &'static str {
        match self {
            Self::Static => "[static]",
            Self::Stack => "[stack]",
            Self::Handle => "[handle]",
            Self::Other => "[other root]",
            Self::Finalizer => "[finalizer queue]",
        }
    }
}

/// An *id* is the host's number for an object, such as its address. A *name* is an index into the graph's strings.
#[derive(Default)]
pub(super) struct ReportedHeap {
    pub objects: Vec<Object>,
    /// The ids that the objects refer to, in the objects' order.
    pub references: Vec<u64>,
    /// References that were reported apart from their object, as pairs of ids: from, to.
    pub extra_references: Vec<(u64, u64)>,
    /// Each root's id, kind and name.
    pub roots: Vec<(u64, RootKind, u32)>,
}

#[derive(Clone, Copy)]
pub(super) struct Object {
    pub id: u64,
    pub size: u64,
    /// The name of its type.
    pub name: u32,
    /// Its references start where those of the object before it end.
    pub references_end: u32,
}
