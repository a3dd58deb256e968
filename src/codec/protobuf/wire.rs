//! Writes samples and locations, which are most of a profile, in one pass.
//!
//! prost measures a message again at each level of nesting. Here a length gets one byte, and the rare longer message is
//! moved. The bytes are the same as prost's.

// The wire types, which are the low three bits of a field's key.
pub(super) const VARINT: u8 = 0;
pub(super) const FIXED_64: u8 = 1;
pub(in crate::codec) const LENGTH_DELIMITED: u8 = 2;
pub(super) const FIXED_32: u8 = 5;

const MAX_VARINT: usize = 10;

/// Appends to a vector. Until it is dropped, the vector is longer than what has been written.
pub(in crate::codec) struct Wire<'a> {
    out: &'a mut Vec<u8>,
    len: usize,
}

impl<'a> Wire<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { len: out.len(), out }
    }

    /// Writes these numbers as fields 1, 2, 3 and so on.
    #[inline(always)]
    pub fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        let room = self.room(N * (1 + MAX_VARINT));
        self.len += (1..).zip(numbers).fold(0, |at, (field, number)| put_number(room, at, field, number));
    }

    #[inline(always)]
    pub fn number(&mut self, field: u8, number: u64) {
        self.len += put_number(self.room(1 + MAX_VARINT), 0, field, number);
    }

    /// A number that is written even if it is 0, as the member of a `oneof` is.
    #[cfg(feature = "otlp")]
    pub fn present_number(&mut self, field: u8, number: u64) {
        let room = self.room(1 + MAX_VARINT);
        room[0] = field << 3;
        self.len += put_varint(room, 1, number);
    }

    #[cfg(feature = "otlp")]
    pub fn fixed(&mut self, field: u8, number: u64) {
        let room = self.room(9);
        room[0] = field << 3 | FIXED_64;
        room[1..].copy_from_slice(&number.to_le_bytes());
        self.len += if number == 0 { 0 } else { 9 };
    }

    #[inline]
    pub fn bytes(&mut self, field: u8, bytes: &[u8]) {
        let room = self.room(1 + MAX_VARINT + bytes.len());
        room[0] = field << 3 | LENGTH_DELIMITED;
        let start = put_varint(room, 1, bytes.len() as u64);
        room[start..][..bytes.len()].copy_from_slice(bytes);
        self.len += start + bytes.len();
    }

    #[inline(always)]
    pub fn packed(&mut self, field: u8, numbers: impl ExactSizeIterator<Item = u64>) {
        if numbers.len() > 0 {
            self.nested(field, |wire| {
                let room = wire.room(numbers.len() * MAX_VARINT);
                wire.len += numbers.fold(0, |at, number| put_varint(room, at, number));
            });
        }
    }

    #[inline(always)]
    pub fn nested(&mut self, field: u8, write: impl FnOnce(&mut Self)) {
        self.room(2)[0] = field << 3 | LENGTH_DELIMITED;
        self.len += 2;
        let start = self.len;
        write(self);
        match self.len - start {
            len @ ..0x80 => self.out[start - 1] = len as u8,
            len => self.put_long_length(start, len),
        }
    }

    #[inline(never)]
    fn put_long_length(&mut self, start: usize, len: usize) {
        let mut bytes = [0; MAX_VARINT];
        let more = put_varint(&mut bytes, 0, len as u64) - 1;
        self.room(more);
        self.out.copy_within(start..self.len, start + more);
        self.out[start - 1..start + more].copy_from_slice(&bytes[..=more]);
        self.len += more;
    }

    /// The next `bytes` bytes of the vector, to write into. The caller then adds what it used to `len`.
    #[inline(always)]
    fn room(&mut self, bytes: usize) -> &mut [u8] {
        if self.out.len() < self.len + bytes {
            self.out.resize(self.len + bytes + self.len.clamp(64, 4096), 0);
        }
        &mut self.out[self.len..][..bytes]
    }
}

impl Drop for Wire<'_> {
    fn drop(&mut self) {
        self.out.truncate(self.len);
    }
}

/// Returns where it ends. A field that is 0 is left out.
#[inline(always)]
fn put_number(room: &mut [u8], at: usize, field: u8, number: u64) -> usize {
    room[at] = field << 3;
    let end = put_varint(room, at + 1, number);
    if number == 0 { at } else { end }
}

/// Returns where it ends. It may write one byte more.
#[inline(always)]
fn put_varint(room: &mut [u8], mut at: usize, mut number: u64) -> usize {
    while number >= 1 << 14 {
        (room[at], number, at) = (number as u8 | 0x80, number >> 7, at + 1);
    }
    // One or two bytes, without a branch: lengths alternate at random.
    let long = u8::from(number >= 1 << 7);
    room[at..at + 2].copy_from_slice(&[number as u8 | long << 7, (number >> 7) as u8]);
    at + 1 + usize::from(long)
}
