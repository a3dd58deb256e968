//! A protobuf message by its field numbers, read and written without any of the library's code.

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message<'a> {
    pub numbers: Vec<(u64, u64)>,
    pub payloads: Vec<(u64, &'a [u8])>,
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let len = 1 + bytes.iter().position(|byte| byte & 0x80 == 0).unwrap();
    bytes.split_off(..len).unwrap().iter().zip(0..).map(|(byte, at)| u64::from(byte & 0x7f) << (7 * at)).sum()
}

impl<'a> Message<'a> {
    pub fn of(mut bytes: &'a [u8]) -> Self {
        let mut message = Self::default();
        while !bytes.is_empty() {
            let key = varint(&mut bytes);
            match key & 7 {
                0 => message.numbers.push((key >> 3, varint(&mut bytes))),
                1 => message
                    .numbers
                    .push((key >> 3, u64::from_le_bytes(bytes.split_off(..8).unwrap().try_into().unwrap()))),
                2 => {
                    let len = varint(&mut bytes) as usize;
                    message.payloads.push((key >> 3, bytes.split_off(..len).unwrap()));
                }
                other => panic!("wire type {other}"),
            }
        }
        message
    }

    pub fn number(&self, field: u64) -> u64 {
        self.numbers.iter().find(|pair| pair.0 == field).map_or(0, |pair| pair.1)
    }

    pub fn bytes(&self, field: u64) -> Vec<&'a [u8]> {
        self.payloads.iter().filter(|pair| pair.0 == field).map(|pair| pair.1).collect()
    }

    pub fn texts(&self, field: u64) -> Vec<&'a str> {
        self.bytes(field).into_iter().map(|bytes| std::str::from_utf8(bytes).unwrap()).collect()
    }

    pub fn messages(&self, field: u64) -> Vec<Self> {
        self.bytes(field).into_iter().map(Self::of).collect()
    }

    pub fn packed(&self, field: u64) -> Vec<u64> {
        let bytes = self.bytes(field).concat();
        let mut rest = &bytes[..];
        std::iter::from_fn(|| (!rest.is_empty()).then(|| varint(&mut rest))).collect()
    }

    pub fn packed_fixed(&self, field: u64) -> Vec<u64> {
        self.bytes(field).concat().as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect()
    }
}

fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn put_number(out: &mut Vec<u8>, field: u64, number: u64) {
    put_varint(out, field << 3);
    put_varint(out, number);
}

pub fn put_bytes(out: &mut Vec<u8>, field: u64, bytes: &[u8]) {
    put_varint(out, field << 3 | 2);
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub fn put_packed(out: &mut Vec<u8>, field: u64, numbers: impl IntoIterator<Item = u64>) {
    let mut bytes = Vec::new();
    numbers.into_iter().for_each(|number| put_varint(&mut bytes, number));
    put_bytes(out, field, &bytes);
}
