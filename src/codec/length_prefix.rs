//! How OpenTelemetry's collector frames the messages in its files.

/// The collector's file exporter puts a big-endian length of this many bytes before each message.
pub(super) const LENGTH_PREFIX_BYTES: usize = 4;
/// With `compression` set, each of its messages starts with this.
pub(super) const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// The first byte of a length below 128 MiB would be the key of field 0, which protobuf does not have.
pub(super) fn has_length_prefix(head: &[u8]) -> bool {
    head.len() > LENGTH_PREFIX_BYTES && head[0] < 8 && head[..LENGTH_PREFIX_BYTES] != [0; LENGTH_PREFIX_BYTES]
}
