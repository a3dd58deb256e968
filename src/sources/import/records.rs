//! Counts the records of a file, on a second thread if there may be one.

use crate::profile::Header;
use crate::{AddressSpace, Labels, ProfileBuilder, RawProfile, Result, Sample, StackKind};
use std::sync::mpsc::{self, Receiver, SyncSender};

/// Addresses in a batch: enough to make handing it over cheap, and few enough to stay in the cache.
const BATCH_WORDS: usize = 64 << 10;
const BATCHES_IN_FLIGHT: usize = 2;

/// The header of a profile whose period is of its last sample type.
pub(super) fn header(sample_types: &[(&str, &str)]) -> Header {
    let sample_types: Vec<_> = sample_types.iter().map(|&column| column.into()).collect();
    Header { period_type: sample_types.last().cloned(), period: 1, sample_types, ..Header::default() }
}

/// Where a reader puts a file's records, its header and its notes.
pub(super) struct Records<'a> {
    /// A reader may change anything in it but the number of sample types.
    pub header: Header,
    pub notes: Vec<String>,
    to: RecordRoute<'a>,
}

/// Where records are counted: on the reading thread, or in batches on another, which returns each batch for reuse.
enum RecordRoute<'a> {
    Here(&'a mut RecordCounter),
    Thread { batch: RecordBatch, full: SyncSender<RecordBatch>, empty: Receiver<RecordBatch> },
}

struct RecordCounter {
    builder: ProfileBuilder,
    space: AddressSpace,
    kind: StackKind,
}

#[derive(Default)]
struct RecordBatch {
    /// The depth and labels of each record.
    records: Vec<(usize, Option<Labels>)>,
    pcs: Vec<u64>,
    values: Vec<i64>,
}

impl Records<'_> {
    #[inline]
    pub fn add(&mut self, pcs: &[u64], values: &[i64], labels: Option<&Labels>) -> Result<()> {
        match &mut self.to {
            RecordRoute::Here(counter) => return counter.add(pcs, values, labels),
            RecordRoute::Thread { batch, full, empty } => {
                batch.records.push((pcs.len(), labels.cloned()));
                batch.pcs.extend_from_slice(pcs);
                batch.values.extend_from_slice(values);
                if batch.pcs.len() + batch.values.len() >= BATCH_WORDS {
                    // If the thread has ended, joining it says why.
                    _ = full.send(std::mem::replace(batch, empty.try_recv().unwrap_or_default()));
                }
            }
        }
        Ok(())
    }

    fn finish(self) -> (Header, Vec<String>) {
        if let RecordRoute::Thread { batch, full, .. } = self.to {
            _ = full.send(batch);
        }
        (self.header, self.notes)
    }
}

impl RecordCounter {
    #[inline]
    fn add(&mut self, pcs: &[u64], values: &[i64], labels: Option<&Labels>) -> Result<()> {
        let sample = Sample::new(&self.space, pcs, values).kind(self.kind);
        self.builder.add(labels.map_or(sample, |labels| sample.labels(labels)))
    }

    fn add_batches(&mut self, full: Receiver<RecordBatch>, empty: SyncSender<RecordBatch>) -> Result<()> {
        let columns = self.builder.sample_types().len();
        for mut batch in full {
            let mut start = 0;
            for ((depth, labels), values) in batch.records.drain(..).zip(batch.values.chunks(columns)) {
                self.add(&batch.pcs[start..start + depth], values, labels.as_ref())?;
                start += depth;
            }
            batch.pcs.clear();
            batch.values.clear();
            _ = empty.try_send(batch);
        }
        Ok(())
    }
}

/// Counts what `read` adds. The address space is empty, since the memory map comes after the records, and the header
/// is not in the profile yet.
pub(super) fn count(
    header: Header,
    kind: StackKind,
    threads: usize,
    mut read: impl FnMut(&mut Records<'_>) -> Result<()>,
) -> Result<(RawProfile, AddressSpace, Header)> {
    let builder = ProfileBuilder::with_types(header.sample_types.clone());
    let mut counter = RecordCounter { builder, space: AddressSpace::new(), kind };
    let mut run = |to: RecordRoute<'_>| {
        let mut samples = Records { header: header.clone(), notes: Vec::new(), to };
        read(&mut samples).map(|()| samples.finish())
    };
    let threaded = std::thread::scope(|scope| {
        let (full, inbox) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        let (outbox, empty) = mpsc::sync_channel(BATCHES_IN_FLIGHT + 2);
        let thread = (threads > 1).then(|| std::thread::Builder::new().name("pprof-deck".into()))?;
        let thread = thread.spawn_scoped(scope, || counter.add_batches(inbox, outbox)).ok()?;
        let result = run(RecordRoute::Thread { batch: RecordBatch::default(), full, empty });
        Some(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(result))
    });
    let (header, notes) = threaded.unwrap_or_else(|| run(RecordRoute::Here(&mut counter)))?;
    let mut raw = counter.builder.take();
    notes.into_iter().for_each(|note| raw.add_note(note));
    Ok((raw, counter.space, header))
}
