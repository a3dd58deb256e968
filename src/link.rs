//! The span of a distributed trace that a sample was taken in.

/// The labels that hold a link in pprof, as Pyroscope reads them.
pub(crate) const TRACE_ID_KEY: &str = "trace_id";
pub(crate) const SPAN_ID_KEY: &str = "span_id";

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

    /// Whether it means "outside any span".
    #[inline]
    pub(crate) fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// The ids as numbers, which sort and print as their hex does.
    #[inline]
    pub(crate) fn numbers(&self) -> (u128, u64) {
        (u128::from_be_bytes(self.trace_id), u64::from_be_bytes(self.span_id))
    }

    /// The link that the texts of the labels [`TRACE_ID_KEY`] and [`SPAN_ID_KEY`] stand for, if they are as we write
    /// them: in lower-case hex, of full length, and not zero.
    pub(crate) fn from_hex(trace_id: &str, span_id: &str) -> Option<Self> {
        let number = |text: &str, digits: usize| {
            let is_hex = text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(text, 16).ok().filter(|&number| is_hex && number != 0)
        };
        Some(Self::new(number(trace_id, 32)?.to_be_bytes(), (number(span_id, 16)? as u64).to_be_bytes()))
    }
}
