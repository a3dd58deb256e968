//! The CPU profiler's side of Linux.
//!
//! ```text
//! System: timers --signal--> entry.rs --on a stack of ours--> handler.rs --walks into--> a slot --> Inbox
//! ```

mod action;
mod context;
mod doorbell;
mod entry;
mod handler;
mod inbox;
mod libraries;
mod procfs;
mod slots;
mod system;
mod tables;
mod timer;

pub(super) use doorbell::Doorbell;
pub(super) use inbox::Inbox;
pub(super) use system::System;
