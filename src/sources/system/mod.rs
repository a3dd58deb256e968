//! Gives each sample of a whole machine to the process, thread and files that it was taken in.
//!
//! An ETW, perf or eBPF profiler passes its events to a [`SystemProfiler`], and takes profiles from it. Ids may be
//! reused, threads may be older than the trace, and a sample's stack may come later, in parts, or as a key.
//!
//! ```
//! use pprof_deck::system::{Event, StackPart, SystemProfiler, ThreadSample};
//! use pprof_deck::{LabelValue, Mapping, ProfileBuilder};
//! use std::time::Duration;
//!
//! let mut profiler = SystemProfiler::new(ProfileBuilder::cpu(Duration::from_millis(1)))?;
//! profiler.add(10, Event::process_name(300, "app.exe"))?;
//! profiler.add(11, Event::image_rundown(300, Mapping::new(0x40_0000..0x48_0000, 0, r"C:\app.exe")))?;
//! // Nothing has told of thread 7. Its stack, which comes later, says whose it is.
//! profiler.add(500, ThreadSample::new(7, 0x40_1010, &[1, 1_000_000]))?;
//! profiler.add(520, StackPart::new(300, 7, 500, &[0x40_1010, 0x40_2000]))?;
//!
//! let (raw, summary) = profiler.finish();
//! let profile = raw.resolve(&());
//! assert_eq!(profile.samples().next().unwrap().label("process"), Some(LabelValue::Text("app.exe")));
//! assert_eq!(summary.processes()[0].samples(), 1);
//! # Ok::<(), pprof_deck::Error>(())
//! ```

mod clock;
#[cfg(feature = "unwind")]
mod copy;
mod engine;
mod event;
mod image_cost;
mod keys;
mod lives;
mod machine;
mod order;
mod owner;
mod placed;
mod profiler;
mod sample;
mod summary;
mod tally;
mod waiting;

#[cfg(feature = "etl")]
pub(crate) mod etl;
#[cfg(feature = "perf")]
pub(crate) mod perf;

pub use event::Event;
pub use profiler::SystemProfiler;
pub use sample::{StackPart, ThreadSample};
pub use summary::{ProcessSummary, Summary};
