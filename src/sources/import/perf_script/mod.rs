//! The text of `perf script`: a line for each sample, and under it a line for each frame, leaf first.
//!
//! ```text
//! server 4242/4250 [001] 77.000250:     250000 cpu-clock:
//!         4010ab parse+0x1b (inlined)
//!         4010ab serve+0xab (/opt/server)
//!         4020cd main+0x2d (/opt/server)
//! ```
//!
//! [`line`] takes one line apart, and [`frames`] sees to it that a frame's line is taken apart only once. [`reader`]
//! adds up equal samples, and [`chunks`] runs several readers at once. [`profile`] gives the sums the sample types and
//! marks that their perf.data would get, which can be done only when all [`events`] and the longest chain are known.

mod chunks;
mod events;
mod frames;
mod line;
mod profile;
mod reader;

pub(crate) use line::{SampleMark, are_bare_frames};

use super::lines::Lines;
use crate::sources::shared::options::ImportOptions;
use crate::{Profile, Result};
use reader::ScriptReader;

pub(crate) fn read(lines: &mut Lines<'_>, mark: SampleMark, options: &ImportOptions) -> Result<Profile> {
    let samples = if options.threads > 1 {
        chunks::read(lines, mark, options.timeline, options.threads)?
    } else {
        let mut reader = ScriptReader::new(mark, options.timeline);
        reader.read(lines)?;
        reader.finish()
    };
    Ok(profile::make(&samples, options))
}
