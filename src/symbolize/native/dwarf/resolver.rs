//! Groups a batch's addresses by unit, takes them through the three steps, and keeps the units' digests.

use super::super::backend::Resolver;
use super::super::budget::CallMemory;
use super::super::table::{Batch, Point};
use super::answer::{KnownTexts, answer};
use super::debug_file::DebugFile;
use super::digest::UnitDigest;
use super::fault::Fault;
use super::index::{CLAIMS, UnitIndex, UnlistedUnits};
use super::lookup::UnitLookup;
use super::reader::FileReader;
use super::references::finish_searches;
use super::split::{self, Package, SplitFiles};
use super::window::SectionWindow;
use crate::Result;
use crate::files::section::Compression;
use crate::files::{OpenFile, Outline, Search};
use crate::util::lock;
use foldhash::HashMap;
use gimli::SectionId;
use std::sync::{Arc, Mutex, OnceLock};

/// Starting a thread costs as much as a few small units.
const UNITS_PER_THREAD: usize = 4;
/// No more threads read units than can each have a buffer of this size.
const MIN_UNIT_BUFFER: usize = 1 << 20;
/// Decompressing is more than half of the work on a unit, and only one thread can do it at a time.
const MAX_THREADS_IF_COMPRESSED: usize = 2;

/// A file's debug info. Its points are link-time addresses: in PE, with the image base.
pub(in crate::symbolize::native) struct Dwarf {
    files: DebugFiles,
    /// The units in `.debug_aranges`, and then the others. Each index is made when it is first needed.
    indexes: Vec<UnitIndex>,
    /// There is one from when the first index is made until the second is.
    unlisted: Option<UnlistedUnits>,
    /// By the unit's offset.
    digests: HashMap<u64, Box<UnitDigest>>,
    digest_bytes: usize,
    texts: KnownTexts,
    /// Counts the batches.
    clock: u64,
}

struct DebugFiles {
    main: DebugFile,
    /// The file that dwz shares between binaries.
    dwz: Option<DebugFile>,
    /// It is looked for when the first split unit is met.
    package: OnceLock<Option<Package>>,
    /// The lowest address of code.
    code_start: u64,
}

impl DebugFiles {
    fn package(&self) -> Option<&Package> {
        self.package.get()?.as_ref()
    }

    fn iter(&self) -> impl Iterator<Item = &DebugFile> {
        [&self.main].into_iter().chain(self.package().map(|package| &package.file)).chain(&self.dwz)
    }

    fn reader<'f>(&'f self, budget: &'f CallMemory) -> FileReader<'f> {
        let mut reader = FileReader::new(&self.main, self.dwz.as_ref(), self.code_start, budget);
        let package_str = self.package().map(|package| package.file.section(SectionId::DebugStr));
        reader.package_str = package_str.map(|section| SectionWindow::new(section, budget));
        reader
    }

    fn report(&self, unit: u64, fault: Fault, search: &mut Search<'_>) {
        search.lack(match fault {
            Fault::Unreadable(error) => error,
            _ => self.main.file.damaged(format_args!("the DWARF unit at {unit:#x}: {fault}")),
        });
    }
}

impl Dwarf {
    /// `None` if the file has no DWARF or none is wanted; also if it cannot be used, which is noted.
    pub fn new(file: &Arc<OpenFile>, outline: &Outline, search: &mut Search<'_>) -> Option<Self> {
        if !search.options().reads_dwarf {
            return None;
        }
        let main = DebugFile::new(file, outline, false).map_err(|error| search.lack(error)).ok()?;
        if main.section(SectionId::DebugInfo).size == 0 {
            return None;
        }
        search.found();
        let dwz = split::find_dwz_file(file, outline, search).map_err(|error| search.lack(error)).ok().flatten();
        let with = dwz.as_ref().map(|dwz| format!(" and {}", dwz.file.path().display())).unwrap_or_default();
        search.note(format!("DWARF from {}{with}", file.path().display()));
        let code = outline.sections.iter().filter(|section| section.is_code && section.size > 0);
        let code_start = code.map(|section| section.address).min().unwrap_or(1);
        Some(Self {
            files: DebugFiles { main, dwz, package: OnceLock::new(), code_start },
            indexes: Vec::new(),
            unlisted: None,
            digests: HashMap::default(),
            digest_bytes: 0,
            texts: KnownTexts::default(),
            clock: 0,
        })
    }

    fn add_index(&mut self, budget: &CallMemory, search: &mut Search<'_>) {
        let mut reader = self.files.reader(budget);
        let index = if let Some(unlisted) = self.unlisted.take() {
            let (index, failure) = unlisted.into_index(&mut reader);
            failure.into_iter().for_each(|(unit, fault)| self.files.report(unit, fault, search));
            index
        } else {
            let index = UnitIndex::of_listed_units(&reader);
            self.unlisted = Some(UnlistedUnits::new(&index));
            self.files.iter().for_each(|file| budget.spend(file.cost_of_pass(budget)));
            index
        };
        budget.spend(index.memory());
        self.indexes.push(index);
    }

    /// Asks each point's unit. `claimed` has the unit's offset for each, and is sorted by address.
    fn ask_units(&mut self, mut claimed: Vec<(u64, Point)>, batch: &mut Batch<'_>, search: &mut Search<'_>) {
        claimed.sort_by_key(|&(unit, _)| unit);
        let (points, addresses): (Vec<_>, Vec<_>) = claimed.iter().map(|&(_, point)| (point, point.address)).unzip();
        let mut rest = &addresses[..];
        let lookups = claimed.chunk_by(|a, b| a.0 == b.0).map(|same| {
            let (offset, addresses) = (same[0].0, rest.split_off(..same.len()).unwrap_or_default());
            let digest = self.digests.remove(&offset).inspect(|digest| self.digest_bytes -= digest.memory());
            UnitLookup { offset, addresses, digest, ..UnitLookup::default() }
        });
        let mut lookups: Vec<UnitLookup<'_>> = lookups.collect();
        self.read_units(&mut lookups, batch.budget, search);

        let mut reader = self.files.reader(batch.budget);
        finish_searches(lookups.iter_mut().flat_map(|lookup| &mut lookup.searches).collect(), &mut reader);
        lookups.iter_mut().for_each(UnitLookup::take_declarations);
        let texts = self.texts.read(&mut lookups, &mut reader);
        drop(reader);
        if !batch.budget.is_small_call {
            self.files.iter().for_each(|file| file.end_batch(batch.budget));
        }
        self.texts.name(&mut lookups, texts, batch, search.permits());

        let mut rest = &points[..];
        for mut lookup in lookups {
            let own = rest.split_off(..lookup.addresses.len()).unwrap_or_default();
            answer(&mut lookup, own, batch);
            if let Some(mut digest) = lookup.digest.filter(|_| lookup.keeps_digest) {
                digest.last_used = self.clock;
                self.digest_bytes += digest.memory();
                self.digests.insert(lookup.offset, digest);
            }
            lookup.trail.into_iter().for_each(|trail| search.absorb(*trail));
            lookup.fault.0.into_iter().for_each(|fault| self.files.report(lookup.offset, fault, search));
        }
    }

    /// Runs the lookups, which are in the order of the file, on as many threads as the budget allows.
    fn read_units(&mut self, lookups: &mut [UnitLookup<'_>], budget: &CallMemory, search: &Search<'_>) {
        let (files, count) = (&self.files, lookups.len());
        let compression = files.main.section(SectionId::DebugInfo).compression;
        let max_threads = match compression {
            Compression::None => budget.unit_buffers() / MIN_UNIT_BUFFER,
            Compression::Zlib => MAX_THREADS_IF_COMPRESSED,
            // A section is often a single frame, so a thread that falls behind would have to start it anew.
            Compression::Zstd => 1,
        };
        let threads = search.options().threads.min(max_threads);
        let new_reader = || {
            let mut reader = files.reader(budget);
            reader.unit_buffer = reader.unit_buffer.min(budget.unit_buffers() / threads);
            reader
        };
        let split = SplitFiles { package: &files.package, search };
        let queue = Mutex::new((lookups.iter_mut(), &mut self.unlisted));
        let run_next = |reader: &mut FileReader<'_>, _| {
            let mut guard = lock(&queue);
            let (lookups, unlisted) = &mut *guard;
            let Some(lookup) = lookups.next() else { return };
            // Taking a unit and decompressing it are one step, so that the decoder never has to go back.
            if compression != Compression::None && !lookup.digest.as_ref().is_some_and(|it| it.covers(lookup.addresses))
            {
                unlisted.iter_mut().for_each(|unlisted| unlisted.read_up_to(lookup.offset, reader));
                reader.unit(lookup.offset).into_iter().for_each(|unit| reader.load(&unit));
            }
            drop(guard);
            lookup.run(reader, &split);
        };
        search.permits().map(count, count.div_ceil(threads).max(UNITS_PER_THREAD), new_reader, run_next);
    }

    /// Drops the digests that were used longest ago, and a few more, so that this is not needed after every batch.
    fn drop_digests(&mut self, excess: usize) {
        let target = self.digest_bytes.saturating_sub(excess) / 16 * 15;
        let mut by_age: Vec<_> = self.digests.iter().map(|(&offset, digest)| (digest.last_used, offset)).collect();
        by_age.sort_unstable();
        for (_, offset) in by_age {
            if self.digest_bytes > target {
                self.digest_bytes -= self.digests.remove(&offset).map_or(0, |digest| digest.memory());
            }
        }
        self.files.iter().for_each(DebugFile::drop_units);
    }
}

impl Resolver for Dwarf {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        self.clock += 1;
        let mut points = batch.unanswered(points);
        for (index, turn) in (0..2).flat_map(|index| (0..CLAIMS).map(move |turn| (index, turn))) {
            if points.is_empty() {
                break;
            }
            if self.indexes.len() == index {
                self.add_index(batch.budget, search);
            }
            let claim = |&point: &Point| Some((self.indexes[index].claim(turn, point.address)?, point));
            let claimed: Vec<_> = points.iter().filter_map(claim).collect();
            if !claimed.is_empty() {
                self.ask_units(claimed, batch, search);
                points.retain(|&point| !batch.is_answered(point));
            }
        }
        Ok(())
    }

    /// What is cheapest to get back goes first. The indexes and the restart points stay.
    fn shrink_to(&mut self, limit: usize) {
        self.files.iter().for_each(DebugFile::drop_buffers);
        if self.memory() > limit && self.texts.memory() > self.digest_bytes {
            self.texts = KnownTexts::default();
        }
        if let excess @ 1.. = self.memory().saturating_sub(limit) {
            self.drop_digests(excess);
        }
        if self.memory() > limit {
            self.texts = KnownTexts::default();
        }
    }

    fn memory(&self) -> usize {
        self.files.iter().map(DebugFile::memory).sum::<usize>()
            + self.files.package().map_or(0, Package::index_memory)
            + self.indexes.iter().map(UnitIndex::memory).sum::<usize>()
            + self.unlisted.as_ref().map_or(0, UnlistedUnits::memory)
            + self.digests.capacity() * 3 * size_of::<u64>()
            + self.digest_bytes
            + self.texts.memory()
    }
}
