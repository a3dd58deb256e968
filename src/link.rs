//! The span of a distributed trace that a sample was taken in.

/// Ties a sample to a span of a distributed trace, by W3C Trace Context's two ids.
///
/// It is plain data, so a signal handler can make and copy one. The default, all zeros, means "outside any span".
///
/// ```
/// let link = pprof_deck::TraceLink::new(0x4bf9_2f35_u128.to_be_bytes(), 0x00f0_67aa_u64.to_be_bytes());
/// assert_eq!(link.span_id()[7], 0xaa);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TraceLink {
    trace_id: [u8; 16],
    span_id: [u8; 8],
}

impl TraceLink {
    /// The ids' bytes are in the order in which they are written in hex.
    #[inline]
    pub const fn new(trace_id: [u8; 16], span_id: [u8; 8]) -> Self {
        Self { trace_id, span_id }
    }

    /// The id of the trace.
    #[inline]
    pub const fn trace_id(&self) -> [u8; 16] {
        self.trace_id
    }

    /// The id of the span.
    #[inline]
    pub const fn span_id(&self) -> [u8; 8] {
        self.span_id
    }
}
