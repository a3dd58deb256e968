//! Given what is known of a module, which bytes are it and its debug files?

pub(crate) mod id;
mod module;
pub(crate) mod open;
mod stamp;

pub(crate) use module::{Evidence, Inode, Module};
pub(crate) use stamp::FileStamp;
