//! Walks the repeated fields of OTLP's messages.

use crate::codec::allowance::Allowance;
use crate::codec::protobuf::message::{Fields, Payload, check_row_size};
use crate::{Error, Result};
use prost::Message;

/// Calls `take` with the number, from 0, and the bytes of each occurrence of a field. An error names it so.
pub(super) fn each<'a>(
    what: &str,
    message: &'a [u8],
    number: u8,
    mut take: impl FnMut(usize, &'a [u8]) -> Result<()>,
) -> Result<()> {
    let mut index = 0;
    for field in Fields::new(message) {
        let field = field?;
        if field.number == u64::from(number) {
            let taken = match field.payload {
                Payload::Bytes(bytes) => take(index, bytes),
                Payload::Number(_) => Err(Error::malformed("it is a number, not a message")),
            };
            taken.map_err(|error| error.at(format_args!("{what} {index}")))?;
            index += 1;
        }
    }
    Ok(())
}

/// Decodes a message that has lists inside its fields. Two of its bytes can become 64, in a half-full vector.
pub(super) fn decode_nested<M: Message + Default>(bytes: &[u8], allowance: &Allowance) -> Result<M> {
    check_row_size(bytes.len() as u64)?;
    allowance.check_temporary(64 * bytes.len())?;
    M::decode(bytes).map_err(|error| Error::malformed(error.to_string()))
}

/// Checks an index into a table of `len` entries. 0 is always valid, since it means "none".
#[inline]
pub(super) fn index(what: &str, index: i32, len: usize) -> Result<u32> {
    let valid = u32::try_from(index).ok().filter(|&index| index == 0 || (index as usize) < len);
    valid.ok_or_else(|| Error::malformed(format!("there is no {what} {index} in a table of {len}")))
}
