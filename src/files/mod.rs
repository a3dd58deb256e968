//! Given what is known of a module, which bytes are it and its debug files?
//!
//! ```text
//! Module --key--> FileKey                the cache key of its frames; opens nothing
//! Module --find, through a Search--> OpenFile --outline--> sections and segments
//!                   `-- Trail            its notes, and where it looked in vain
//! ```
//!
//! This floor knows the formats as far as their ids and section tables. `docs/architecture.md` has its rules.

mod evidence;
mod held;
pub(crate) mod id;
#[cfg(any(feature = "native", feature = "perf"))]
pub(crate) mod jitdump;
mod module;
pub(crate) mod module_kind;
pub(crate) mod open;
pub(crate) mod process;
mod stamp;
#[cfg(any(feature = "native", feature = "import"))]
pub(crate) mod sysroot;
mod traced;
pub(crate) mod verdict;

pub(crate) use evidence::{Evidence, Inode};
pub(crate) use held::HeldFile;
pub(crate) use module::Module;
pub(crate) use module_kind::ModuleKind;
pub(crate) use stamp::FileStamp;
#[cfg(feature = "etl")]
pub(crate) use traced::TracedFunctions;

#[cfg(feature = "native")]
mod bytes;
#[cfg(feature = "native")]
mod content;
#[cfg(feature = "native")]
pub(crate) mod find;
#[cfg(feature = "native")]
mod folders;
#[cfg(feature = "native")]
mod key;
#[cfg(feature = "native")]
mod layout;
#[cfg(feature = "native")]
mod locator;
#[cfg(feature = "native")]
mod outline;
#[cfg(feature = "native")]
pub(crate) mod paths;
#[cfg(feature = "native")]
mod search;
#[cfg(feature = "native")]
pub(crate) mod section;
#[cfg(feature = "native")]
mod session;
#[cfg(feature = "native")]
mod trail;
#[cfg(feature = "native")]
pub(crate) mod windows_path;

#[cfg(feature = "native")]
pub(crate) use bytes::OpenFile;
#[cfg(feature = "native")]
pub(crate) use key::{FileKey, Identity};
#[cfg(feature = "native")]
pub(crate) use layout::Layout;
#[cfg(feature = "native")]
pub use locator::{FileKind, WantedFile};
#[cfg(feature = "native")]
pub(crate) use outline::{ImageKind, LoadSegment, Outline};
#[cfg(feature = "native")]
pub(crate) use search::Search;
#[cfg(feature = "native")]
pub(crate) use session::{SearchOptions, Session};
#[cfg(feature = "native")]
pub(crate) use trail::Trail;
