//! From a file to a raw profile.

use super::convert::EventFeed;
use super::header::{self, TraceHeader};
use super::merge::BufferList;
use super::payload::Payload;
use super::survey::Survey;
use crate::sources::shared::ReadSeek;
use crate::sources::shared::options::ImportOptions;
use crate::system::Summary;
use crate::{Error, ErrorKind, RawProfile, Result};
use std::io::Read;

const NO_SAMPLES: &str = "the trace has no CPU samples; record them as an administrator, with `wpr -start CPU -filemode` \
                          and `wpr -stop trace.etl`, or with `PerfView collect`";

/// Reads a trace from its first byte. `input` needs no buffer. No other file is opened, and the clock is not used.
///
/// The first sample type is `samples/count`. The timer's samples add `cpu/nanoseconds`, and each hardware counter adds
/// one of its own; with several of these, samples have the label `event`. .NET methods have their names already.
///
/// Of a file that is cut short or damaged, all that is whole is read. The profile's [notes](crate::Diagnostics::notes)
/// and comments then give the bytes at which something was left out.
///
/// # Errors
///
/// If it is not a trace, its header is damaged, or it has no samples.
pub(crate) fn read(mut input: &mut dyn ReadSeek, options: &ImportOptions) -> Result<(RawProfile, Summary)> {
    let mut start = Vec::new();
    input.rewind()?;
    (&mut input).take(header::START_LEN as u64).read_to_end(&mut start)?;
    let trace = TraceHeader::parse(&start)?;
    let buffers = BufferList::read(&mut input, &trace)?;

    let (mut survey, mut now) = (Survey::default(), 0);
    let mut feed = Some(EventFeed::new(&trace, &Survey::usual(), options)?);
    let mut damage = buffers.for_each(&mut input, |record, origin| {
        let Some(payload) = Payload::parse(record) else { return Ok(false) };
        now = now.max(record.time());
        if survey.learn(&payload) && feed.is_some() && !survey.is_usual(trace.pointer_len) {
            feed = None;
        }
        feed.as_mut().map_or(Ok(()), |feed| feed.add(record.time(), origin, payload)).map(|()| true)
    })?;
    if survey.sampled().next().is_none() {
        return Err(match damage.into_notes().first() {
            Some(damage) => Error::malformed(format!("{damage}, and the rest has no CPU samples")),
            None => Error::new(ErrorKind::NotFound, NO_SAMPLES),
        });
    }

    // Damage is found only on the way, and may have taken the definition of a stack key.
    survey.lacks_events = !damage.is_empty();
    let feed = match feed.filter(|_| !survey.lacks_events) {
        Some(feed) => feed,
        None => {
            let mut feed = EventFeed::new(&trace, &survey, options)?;
            damage = buffers.for_each(&mut input, |record, origin| {
                Payload::parse(record)
                    .map_or(Ok(false), |payload| feed.add(record.time(), origin, payload).map(|()| true))
            })?;
            feed
        }
    };
    feed.finish(now, damage.into_notes())
}
