//! A buffer as it is in the file: Microsoft's `WMI_BUFFER_HEADER`, then records, which may be compressed.

use super::xpress;
use crate::util::fields::Fields;

pub(super) const HEADER_LEN: usize = 72;
/// The largest buffer that Windows makes.
const MAX_LEN: usize = 16 << 20;
/// Real buffers shrink to between a third and a twentieth. This keeps the work in proportion to the file.
const MAX_RATIO: usize = 1024;

const EVENTS_LOST: u16 = 0x02;
const BUFFER_LOST: u16 = 0x04;
/// The processor's number has 16 bits, not 8.
const WIDE_PROCESSOR: u16 = 0x20;
const COMPRESSED: u16 = 0x40;

#[derive(Clone, Copy)]
pub(super) struct BufferHeader {
    /// The bytes that follow the header in the file.
    pub stored_len: usize,
    /// The bytes of its records, once they are decompressed.
    pub records_len: usize,
    pub processor: u32,
    pub compressed: bool,
    /// Whether Windows dropped events since the processor's last buffer.
    pub follows_loss: bool,
}

impl BufferHeader {
    /// `None` if the sizes cannot be right.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let len_at = |at| (bytes.u32_at(at)? as usize).checked_sub(HEADER_LEN).filter(|&len| len <= MAX_LEN);
        let (stored_len, records_len, flags) = (len_at(0)?, len_at(48)?, bytes.u16_at(52)?);
        let compressed = flags & COMPRESSED != 0;
        let room = if compressed { (HEADER_LEN + stored_len).saturating_mul(MAX_RATIO) } else { stored_len };
        let processor = u32::from(bytes.u16_at(40)? & if flags & WIDE_PROCESSOR != 0 { 0x7ff } else { 0xff });
        let follows_loss = flags & (EVENTS_LOST | BUFFER_LOST) != 0;
        (records_len <= room).then_some(Self { stored_len, records_len, processor, compressed, follows_loss })
    }

    /// How many bytes after the header hold records. A plain buffer is padded to its full size.
    pub fn used_len(&self) -> usize {
        if self.compressed { self.stored_len } else { self.records_len }
    }

    /// Makes `out` the first `len` bytes of the records. `stored` is the start of what follows the header.
    pub fn start_of_records(&self, stored: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
        let len = len.min(self.records_len);
        if self.compressed {
            return xpress::decompress(stored, len, out);
        }
        out.clear();
        stored.get(..len).map(|records| out.extend_from_slice(records))
    }
}
