//! Trace links.

use pprof_deck::TraceLink;

/// The span of a distributed trace, by W3C Trace Context's two ids. Their bytes are in the order in which they are
/// written in hex. All zeros means "outside any span". Final.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct pprof_deck_trace_link {
    /// The id of the trace.
    pub trace_id: [u8; 16],
    /// The id of the span.
    pub span_id: [u8; 8],
}

impl From<pprof_deck_trace_link> for TraceLink {
    #[inline]
    fn from(link: pprof_deck_trace_link) -> Self {
        Self::new(link.trace_id, link.span_id)
    }
}

impl From<TraceLink> for pprof_deck_trace_link {
    fn from(link: TraceLink) -> Self {
        Self { trace_id: link.trace_id(), span_id: link.span_id() }
    }
}
