//! Turns raw program-counter stacks into pprof profiles, with every inlined frame.
//!
//! ```
//! # #[cfg(feature = "native")] {
//! use pprof_deck::{AddressSpace, Labels, NativeSymbolizer, ProfileBuilder, Sample};
//! use std::time::Duration;
//!
//! let symbols = NativeSymbolizer::new(); // keep it: it caches across profiles and threads
//! let mut builder = ProfileBuilder::cpu(Duration::from_millis(10));
//! let process = AddressSpace::current_process()?;
//! let labels = Labels::new([("thread", "worker-1")]);
//!
//! let pcs = [std::process::abort as *const () as u64]; // from your unwinder, leaf first
//! builder.add(Sample::new(&process, &pcs, &[1, 10_000_000]).labels(&labels))?;
//!
//! let profile = builder.take().resolve(&symbols);
//! profile.write_gzip(std::io::sink())?;
//! eprintln!("{}", profile.diagnostics()); // what stayed unnamed, cut or lost, and why
//! # }
//! # Ok::<(), pprof_deck::Error>(())
//! ```
//!
//! An [`AddressSpace`] knows which file was mapped where, and when. A [`ProfileBuilder`] counts [`Sample`]s, and hands
//! them over as a [`RawProfile`]. A [`Symbolizer`] names its addresses, which makes a [`Profile`].
//!
//! | If you have | Start with |
//! |---|---|
//! | Samples taken in signal handlers | [`queue`] |
//! | A whole machine's events, from ETW, perf or eBPF | [`system`] |
//! | Enter, leave and tail-call events | [`trace`] |
//! | Allocations, or a walk of a garbage-collected heap | [`heap`] |
//! | The stacks of all threads at one moment | [`threads`] |
//! | Another tool's file | [`import`] |
//! | A profile to show | [`report`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `native` (default) | `NativeSymbolizer`, with `WantedFile` and `FileKind` |
//! | `import`, `system`, `trace` (default) | The modules of those names |
//! | `unwind` | The module `unwind`, and stack copies in [`system`] |
//! | `perf`, `etl` | perf.data and `.etl` traces in [`import`]. `perf` includes `unwind` |
//! | `otlp` | `Profile::write_otlp`, `Profile::read_otlp` and `OtlpRevision` |
//! | `flamegraph` | `report::write_flame_graph`, which brings in the CDDL-licensed `inferno` |
//! | `cli`, `download` | The command, with all of the above; and its symbol download |
//!
//! The crate opens no socket, prints nothing, keeps no global state, and starts no thread unless an option allows it.

// Marks each item of the API reference with the features that it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod builder;
mod codec;
mod diagnostics;
mod error;
mod files;
mod frame;
mod labels;
mod link;
mod placeholder;
mod profile;
mod resolve;
mod sources;
mod space;
mod symbolize;
mod util;

#[cfg(feature = "import")]
pub mod import;
pub mod report;
#[cfg(feature = "unwind")]
pub mod unwind;

#[cfg(feature = "system")]
pub use sources::system;
#[cfg(feature = "trace")]
pub use sources::trace;
pub use sources::{heap, queue, threads};

pub use builder::{ProfileBuilder, RawProfile, Sample, Segment, StackKind};
#[cfg(feature = "otlp")]
pub use codec::OtlpRevision;
pub use codec::{Budget, OutputFile, WriteOptions};
pub use diagnostics::{Counter, Diagnostics, ModuleReport};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "native")]
pub use files::{FileKind, WantedFile};
pub use frame::Frame;
pub use labels::{LabelValue, Labels};
pub use link::TraceLink;
pub use profile::{LocationView, MappingView, Merger, Occurrence, Profile, SampleView, TextKind};
pub use space::{AddressSpace, Epoch, Mapping};
#[cfg(feature = "native")]
pub use symbolize::NativeSymbolizer;
pub use symbolize::{FrameSink, Lookups, Symbolizer};
pub use util::text::escape_bytes;

/// Compiles the Rust examples of the manual.
#[cfg(all(doctest, feature = "cli"))]
mod manual {
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../docs/import.md")]
    mod import {}
    #[doc = include_str!("../docs/symbols.md")]
    mod symbols {}
    #[doc = include_str!("../docs/system.md")]
    mod system {}
    #[doc = include_str!("../docs/trace.md")]
    mod trace {}
    #[doc = include_str!("../docs/unwinding.md")]
    mod unwinding {}
    #[doc = include_str!("../docs/otlp.md")]
    mod otlp {}
    #[doc = include_str!("../docs/editing.md")]
    mod editing {}
}
