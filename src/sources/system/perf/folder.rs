//! The folders of `perf record --threads` and `--kcore`.
//!
//! The file `data` is a recording like any other. With `--threads`, the kernel's records are in `data.0`, `data.1` and
//! so on: one for each processor's buffer, with no header and no rounds, and nearly in the order of time.

use super::abi::kind;
use super::file::{Magic, read_header};
use super::header::RecordingHeader;
use super::records::{RecordHead, RecordReader};
use super::stream::RecordIntake;
use crate::files::open::open_regular;
use crate::sources::shared::options::ImportOptions;
use crate::system::summary::Summary;
use crate::{Error, ErrorKind, RawProfile, Result};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::path::Path;

/// Linux runs on up to 8,192 processors.
const MAX_PARTS: usize = 8192;
/// The merged records are sorted once more, in rounds of this size. An interrupt can swap two records of one buffer.
const ROUND_BYTES: usize = 1 << 20;

struct FolderPart {
    name: String,
    records: RecordReader<File>,
}

impl FolderPart {
    /// Reads a record, and gives its time, or 0 if it has none.
    fn next(&mut self, header: &RecordingHeader) -> Result<Option<(u64, RecordHead)>> {
        let Some(head) = self.records.next().map_err(|error| error.at(&self.name))? else { return Ok(None) };
        let body = self.records.body();
        // The intake reports a record that has no event.
        let event = (head.kind < kind::FIRST_OF_PERF).then(|| header.event_of(head.kind, body).ok()?).flatten();
        Ok(Some((
            event.and_then(|index| header.events[index].time_of(head.kind, header.fields(body))).unwrap_or(0),
            head,
        )))
    }
}

pub(crate) fn read_folder(folder: &Path, options: &ImportOptions) -> Result<(RawProfile, Summary)> {
    let mut file = open_regular(&folder.join("data")).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Error::new(
            ErrorKind::NotFound,
            "this folder has no file named data, so it is not one that perf record wrote",
        ),
        _ => Error::from(error).at("data"),
    })?;
    let read = Magic::read(&mut file).and_then(|magic| read_header(&mut file, &magic));
    let (mut header, data) = read.map_err(|error| error.at("data"))?;
    header.kallsyms = Some(folder.join("kcore_dir/kallsyms")).filter(|path| path.is_file()).map(Into::into);
    if !header.is_split {
        return super::stream::read(RecordReader::new(file, data, header.big_endian).seekable(), header, options)
            .map_err(|error| error.at("data"));
    }

    let mut parts = vec![FolderPart { name: "data".into(), records: RecordReader::new(file, data, header.big_endian) }];
    for name in part_names(folder)? {
        let opened = open_regular(&folder.join(&name)).and_then(|file| Ok((file.metadata()?.len(), file)));
        if let (len @ 1.., file) = opened.map_err(|error| Error::from(error).at(&name))? {
            parts.push(FolderPart { name, records: RecordReader::new(file, 0..len, header.big_endian) });
        }
    }
    merge(parts, RecordIntake::new(header, options))
}

/// A part that is missing would lose its samples in silence.
fn part_names(folder: &Path) -> Result<Vec<String>> {
    let mut count = 1;
    for entry in std::fs::read_dir(folder)? {
        let number = entry?.file_name().to_str().and_then(|name| name.strip_prefix("data.")?.parse::<usize>().ok());
        count = count.max(number.map_or(0, |number| number.saturating_add(1)));
    }
    if count > MAX_PARTS {
        return Err(Error::limit(format!("the folder has more than {MAX_PARTS} parts")));
    }
    Ok((0..count).map(|number| format!("data.{number}")).collect())
}

fn merge(mut parts: Vec<FolderPart>, mut intake: RecordIntake<'_>) -> Result<(RawProfile, Summary)> {
    let (mut heads, mut oldest_first) = (Vec::new(), BinaryHeap::new());
    for (index, part) in parts.iter_mut().enumerate() {
        let first = part.next(&intake.header)?;
        oldest_first.extend(first.map(|(time, _)| Reverse((time, index))));
        heads.push(first.map(|(_, head)| head));
    }
    // The rounds are small, so no record is left in its file.
    let (mut round_bytes, mut never_read_again) = (0, |_, _: &mut [u8]| Ok(()));
    while let Some(Reverse((_, index))) = oldest_first.pop() {
        let part = &mut parts[index];
        if let Some(head) = heads[index].filter(|head| head.kind != kind::FINISHED_ROUND) {
            intake.add(head, part.records.body()).map_err(|error| error.at(&part.name))?;
            round_bytes += 8 + part.records.body().len();
        }
        if round_bytes >= ROUND_BYTES {
            intake.end_round();
            round_bytes = 0;
        }
        intake.deliver(&mut never_read_again)?;
        let next = part.next(&intake.header)?;
        oldest_first.extend(next.map(|(time, _)| Reverse((time, index))));
        heads[index] = next.map(|(_, head)| head);
    }
    intake.has_unfinished_block = parts.iter().any(|part| part.records.has_unfinished_block());
    intake.finish(&mut never_read_again)
}
