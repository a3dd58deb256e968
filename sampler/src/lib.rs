//! CPU and heap profilers for Rust programs, with whole stacks and no need for frame pointers.
//!
//! ```no_run
//! use pprof_deck_sampler::CpuProfiler;
//! use pprof_deck_sampler::pprof_deck::NativeSymbolizer;
//!
//! let cpu = CpuProfiler::start(100)?; // hertz; it stops when dropped
//! // ... the work to profile ...
//! let profile = cpu.take().resolve(&NativeSymbolizer::new());
//! profile.write_gzip(std::fs::File::create("cpu.pb.gz")?)?;
//! # Ok::<(), pprof_deck_sampler::pprof_deck::Error>(())
//! ```
//!
//! A [`HeapProfiler`] wraps the global allocator, a [`Scope`] gives samples labels and a trace link, and [`Endpoints`]
//! answers `/debug/pprof` requests. With the feature `tracing`, `SpanLayer` makes labels of spans' fields, and
//! `WaitProfiler` shows where spans wait. The CPU and heap profilers run on Linux, on x86-64 and AArch64; the crate builds
//! everywhere.

mod cpu;
#[cfg(feature = "criterion")]
mod criterion_hook;
mod endpoints;
mod heap;
#[cfg(supported)]
mod linux;
mod scope;
#[cfg(feature = "tracing")]
mod spans;

pub use cpu::{CpuOptions, CpuProfiler};
#[cfg(feature = "criterion")]
pub use criterion_hook::CriterionProfiler;
pub use endpoints::{Endpoints, Response};
pub use heap::HeapProfiler;
pub use pprof_deck;
pub use scope::{Scope, ScopeGuard, Scoped};
#[cfg(feature = "tracing")]
pub use spans::{SpanLayer, WaitProfiler};

/// Compiles the Rust examples of the manual.
#[cfg(all(doctest, feature = "criterion"))]
#[doc = include_str!("../../docs/sampler.md")]
mod manual {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/sampler-heap.md")]
mod heap_manual {}

#[cfg(all(doctest, feature = "tracing"))]
#[doc = include_str!("../../docs/services.md")]
mod services_manual {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}
