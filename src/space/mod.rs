//! Which file was mapped where, and when.

mod address_space;
mod bpf;
mod history;
pub(crate) mod kallsyms;
mod kernel;
mod live;
mod loader;
mod mapping;
mod os;
pub(crate) mod proc_maps;
#[cfg(feature = "system")]
mod replay;
mod tree;

pub(crate) use address_space::Pin;
pub use address_space::{AddressSpace, Epoch};
pub(crate) use mapping::FileIdentity;
pub use mapping::Mapping;
pub(crate) use tree::{Tree, TreeSize};
