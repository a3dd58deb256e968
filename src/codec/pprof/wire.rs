//! Writes samples and locations, which are most of a profile, in one pass.
//!
//! prost measures a message again at each level of nesting. Here a length gets one byte, and the rare longer message is
//! moved. The bytes are the same as prost's.

pub(super) const LENGTH_DELIMITED: u8 = 2;
const MAX_VARINT: usize = 10;

/// Appends to a vector. Until it is dropped, the vector is longer than what has been written.
pub(super) struct Wire<'a> {
    out: &'a mut Vec<u8>,
    len: usize,
}

impl<'a> Wire<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { len: out.len(), out }
    }

    /// Fields 1, 2, 3 and so on.
    #[inline(always)]
    pub fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        let room = self.room(N * (1 + MAX_VARINT));
        self.len += (1..).zip(numbers).fold(0, |at, (field, number)| put_number(room, at, field, number));
    }

    #[inline(always)]
    pub fn number(&mut self, field: u8, number: u64) {
        self.len += put_number(self.room(1 + MAX_VARINT), 0, field, number);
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

    #[inline(always)]
    fn room(&mut self, bytes: usize) -> &mut [u8] {
        if self.out.len() < self.len + bytes {
            self.out.resize(self.len + bytes + 4096, 0);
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

#[cfg(test)]
mod tests {
    use crate::Profile;
    use crate::codec::pprof::{WriteOptions, proto};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use prost::Message;

    fn number() -> impl Strategy<Value = i64> {
        (any::<i64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn samples_and_locations_have_the_bytes_that_prost_gives_them(
            depth in prop_oneof![0..200usize, 16_370..16_390usize],
            (value, label, address, is_folded) in (number(), number(), number(), any::<bool>()),
            lines in prop::collection::vec((number(), number()), 0..20),
        ) {
            let line = lines.iter().map(|&(line, column)| proto::Line { function_id: 1, line, column }).collect();
            let label = vec![proto::Label { key: 1, str: 0, num: label, num_unit: 2 }];
            let rows = proto::Profile {
                sample: vec![proto::Sample { location_id: vec![1; depth], value: vec![value], label }],
                location: vec![proto::Location { id: 1, mapping_id: 0, address: address as u64, line, is_folded }],
                ..proto::Profile::default()
            };
            let whole = proto::Profile {
                sample_type: vec![proto::ValueType { r#type: 1, unit: 2 }],
                function: vec![proto::Function { id: 1, name: 1, ..proto::Function::default() }],
                string_table: ["", "a", "b"].map(String::from).into(),
                ..rows.clone()
            };
            let (profile, mut ours) = (Profile::read(&whole.encode_to_vec()[..]).unwrap(), Vec::new());
            profile.write_with(&mut ours, &WriteOptions::new().with_gzip_level(None)).unwrap();
            prop_assert!(ours.starts_with(&rows.encode_to_vec()));
        }
    }
}
