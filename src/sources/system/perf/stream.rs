//! Takes a recording's records as they come. Those of perf itself take effect at once; the kernel's are sorted first.

use super::abi::kind;
use super::convert::Converter;
use super::header::RecordingHeader;
use super::records::{RecordHead, RecordReader, at_byte};
use super::rounds::{KernelRecord, ReadAgain, Rounds};
use super::sample::SampleRecord;
use crate::sources::shared::options::ImportOptions;
use crate::system::summary::Summary;
use crate::{Error, ErrorKind, RawProfile, Result};
use std::io::Read;

pub(super) fn read(
    mut records: RecordReader<impl Read>,
    header: RecordingHeader,
    options: &ImportOptions,
) -> Result<(RawProfile, Summary)> {
    if header.is_split {
        let message = "its samples are in the other files of its folder; name that folder as the input";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let mut intake = RecordIntake::new(header, options);
    while let Some(head) = records.next()? {
        intake.add(head, records.body())?;
        intake.deliver(&mut |offset, bytes| records.read_again(offset, bytes))?;
    }
    intake.has_unfinished_block = records.has_unfinished_block();
    intake.finish(&mut |offset, bytes| records.read_again(offset, bytes))
}

pub(super) struct RecordIntake<'a> {
    pub header: RecordingHeader,
    options: &'a ImportOptions,
    rounds: Rounds,
    /// Made for the first record that is due, when a pipe has described its events.
    converter: Option<Box<Converter>>,
    samples_of_unknown_events: u64,
    /// Whether compressed data ends in the middle of a block or a record.
    pub has_unfinished_block: bool,
}

impl<'a> RecordIntake<'a> {
    pub fn new(header: RecordingHeader, options: &'a ImportOptions) -> Self {
        Self {
            header,
            options,
            rounds: Rounds::default(),
            converter: None,
            samples_of_unknown_events: 0,
            has_unfinished_block: false,
        }
    }

    #[inline]
    pub fn add(&mut self, head: RecordHead, body: &[u8]) -> Result<()> {
        self.take(head, body).map_err(|error| at_byte(error, head.offset))
    }

    pub fn end_round(&mut self) {
        self.rounds.end_round();
    }

    #[inline]
    fn take(&mut self, head: RecordHead, body: &[u8]) -> Result<()> {
        let mut fields = self.header.fields(body);
        match head.kind {
            ..kind::FIRST_OF_PERF => match self.header.event_of(head.kind, body)? {
                Some(index) => {
                    let event = &self.header.events[index];
                    let len =
                        if head.kind == kind::SAMPLE { SampleRecord::useful_len(event, fields)? } else { body.len() };
                    self.rounds.push(
                        KernelRecord { head, event: index, time: event.time_of(head.kind, fields) },
                        &body[..len],
                    );
                }
                None => self.samples_of_unknown_events += 1,
            },
            kind::FINISHED_ROUND => self.rounds.end_round(),
            kind::HEADER_ATTR if self.converter.is_some() => {
                return Err(Error::malformed("it describes an event after the samples have begun"));
            }
            kind::HEADER_ATTR => {
                self.header.add_event(&mut fields)?;
                self.header.add_ids(fields)?;
            }
            kind::HEADER_FEATURE => {
                let number = fields.u64()?.try_into().unwrap_or(u32::MAX);
                // An empty one ends the list. Its number is the first that this perf does not know, and we may.
                if !fields.rest.is_empty() {
                    self.header.feature(number, fields)?;
                }
            }
            kind::HEADER_BUILD_ID => self.header.build_id(head.misc, fields)?,
            kind::EVENT_UPDATE => self.header.update_event(fields)?,
            _ => {}
        }
        Ok(())
    }

    /// Converts the records that are due.
    #[inline]
    pub fn deliver(&mut self, read_again: &mut ReadAgain<'_>) -> Result<()> {
        if !self.rounds.any_due() {
            return Ok(());
        }
        let converter = match &mut self.converter {
            Some(converter) => converter,
            empty => empty.insert(Converter::new(&self.header, self.options)?),
        };
        converter.begin_round(&self.header);
        self.rounds.drain(read_again, |record, body| {
            converter.record(&self.header, record, body).map_err(|error| at_byte(error, record.head.offset))
        })
    }

    pub fn finish(mut self, read_again: &mut ReadAgain<'_>) -> Result<(RawProfile, Summary)> {
        if self.header.events.is_empty() {
            return Err(Error::malformed("the recording describes no event"));
        }
        self.rounds.release_all();
        self.deliver(read_again)?;
        let converter = self.converter.map_or_else(|| Converter::new(&self.header, self.options), Ok)?;
        let (mut raw, summary) = converter.finish(&self.header, self.samples_of_unknown_events)?;
        if self.has_unfinished_block {
            let warning = "the last records are missing: the compressed data ends inside a block, as `perf record -z` \
                sometimes leaves it";
            raw.add_comment(warning);
            raw.add_note(warning.into());
        }
        Ok((raw, summary))
    }
}
