//! A profile as people read it: folded stacks, totals by function, plain text, and flame graphs.
//!
//! ```
//! use pprof_deck::report::{Report, ReportOptions};
//! use pprof_deck::{Frame, ProfileBuilder, Sample, Segment};
//!
//! let mut builder = ProfileBuilder::new([("calls", "count")])?;
//! let frames = [Frame::new("peek").with_inlined(true), Frame::new("parse"), Frame::new("main")];
//! builder.add(Sample::from_segments(&[Segment::named(&frames)], &[3]))?;
//! builder.add(Sample::from_segments(&[Segment::named(&frames[1..])], &[1]))?;
//! let report = Report::new(&builder.take().resolve(&()), &ReportOptions::new())?;
//!
//! let mut folded = Vec::new();
//! report.write_folded(&mut folded)?;
//! assert_eq!(folded, b"main;parse 1\nmain;parse;peek 3\n");
//! let hottest = report.functions()[0];
//! assert_eq!((hottest.name(), hottest.flat()), ("peek", 3));
//! # Ok::<(), pprof_deck::Error>(())
//! ```

mod amount;
mod code;
mod entries;
#[cfg(feature = "flamegraph")]
mod flame;
mod folded;
mod functions;
mod name_filter;
mod namesakes;
mod options;
mod short;
mod stacks;
mod text;

pub use amount::format_amount;
#[cfg(feature = "flamegraph")]
pub use flame::{FlameGraphOptions, write_flame_graph};
pub use functions::FunctionTotal;
pub use options::{Grouping, ReportOptions};
pub use short::{ShortNames, short_name};
pub use stacks::Report;
pub use text::write_text;
