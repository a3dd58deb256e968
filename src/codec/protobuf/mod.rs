//! What both formats need of protobuf, beside the messages that prost generates.

pub(super) mod message;
pub(super) mod stream;
pub(super) mod wire;
