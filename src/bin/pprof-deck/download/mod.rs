//! Fetches debug files from debuginfod and symbol servers. Nothing else in the project uses the network.

mod flags;

#[cfg(not(feature = "download"))]
mod absent;
#[cfg(feature = "download")]
mod cache;
#[cfg(feature = "download")]
mod debuginfod;
#[cfg(feature = "download")]
mod downloads;
#[cfg(feature = "download")]
mod fault;
#[cfg(feature = "download")]
mod fetch;
#[cfg(feature = "download")]
mod meter;
#[cfg(feature = "download")]
mod redirect;
#[cfg(feature = "download")]
mod server;
#[cfg(feature = "download")]
mod symbol_path;
#[cfg(feature = "download")]
mod symbol_store;
#[cfg(feature = "download")]
mod transfer;
#[cfg(feature = "download")]
mod verify;

#[cfg(not(feature = "download"))]
pub use absent::Downloads;
#[cfg(feature = "download")]
pub use downloads::Downloads;
pub use flags::DownloadFlags;
