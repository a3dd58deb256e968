//! Reads the fields of binary headers and records.

/// Little-endian fields at byte offsets. Each is `None` past the end.
pub(crate) trait Fields {
    fn u16_at(&self, at: usize) -> Option<u16>;
    fn u32_at(&self, at: usize) -> Option<u32>;
    fn u64_at(&self, at: usize) -> Option<u64>;
    /// `len` bytes.
    fn bytes_at(&self, at: usize, len: usize) -> Option<&[u8]>;
    /// The bytes up to the next NUL, or to the end.
    fn text_at(&self, at: usize) -> Option<&[u8]>;
}

impl Fields for [u8] {
    #[inline]
    fn u16_at(&self, at: usize) -> Option<u16> {
        self.get(at..)?.first_chunk().copied().map(u16::from_le_bytes)
    }

    #[inline]
    fn u32_at(&self, at: usize) -> Option<u32> {
        self.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    #[inline]
    fn u64_at(&self, at: usize) -> Option<u64> {
        self.get(at..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    #[inline]
    fn bytes_at(&self, at: usize, len: usize) -> Option<&[u8]> {
        self.get(at..)?.get(..len)
    }

    #[inline]
    fn text_at(&self, at: usize) -> Option<&[u8]> {
        let rest = self.get(at..)?;
        Some(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())])
    }
}
