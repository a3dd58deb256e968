//! Groups a batch's addresses by unit, shares the units out to threads, and keeps their digests within a limit.

use super::super::backend::Resolver;
use super::super::table::{Batch, Point};
use super::debug_file::DebugFile;
use super::digest::{UnitDigest, UnitFindings};
use super::fault::Fault;
use super::index::{CLAIMS, UnitIndex};
use super::reader::FileReader;
use super::split::{self, Package, SplitFiles};
use crate::Result;
use crate::files::{OpenFile, Outline, Search};
use crate::util::lock;
use foldhash::HashMap;
use gimli::SectionId;
use std::sync::{Arc, Mutex, OnceLock};

/// Starting a thread costs as much as a few small units.
const UNITS_PER_THREAD: usize = 4;

/// A file's debug info. Its points are link-time addresses: in PE, with the image base.
pub(in crate::symbolize::native) struct Dwarf {
    main: DebugFile,
    /// The file that dwz shares between binaries.
    dwz: Option<DebugFile>,
    package: OnceLock<Option<Package>>,
    /// The units in `.debug_aranges`, and then the others. Each is read when it is first needed.
    indexes: Vec<UnitIndex>,
    /// By the unit's offset.
    digests: HashMap<u64, Box<UnitDigest>>,
    /// Counts the batches.
    clock: u64,
    /// The lowest address of code.
    code_start: u64,
}

/// A unit, and the points to look for in it.
struct UnitJob<'p> {
    offset: u64,
    /// Sorted.
    points: &'p [Point],
    /// The thread that does the job takes it.
    digest: Mutex<Option<Box<UnitDigest>>>,
}

impl Dwarf {
    /// `None` if the file has no DWARF; also if that cannot be used, which is noted.
    pub fn new(file: &Arc<OpenFile>, outline: &Outline, search: &mut Search<'_>) -> Option<Self> {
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
        let (package, indexes, digests) = Default::default();
        Some(Self { main, dwz, package, indexes, digests, clock: 0, code_start })
    }

    fn reader(&self) -> FileReader<'_> {
        FileReader::new(&self.main, self.dwz.as_ref(), self.code_start)
    }

    fn add_index(&mut self, search: &mut Search<'_>) {
        let (index, failure) = match self.indexes.first() {
            None => (UnitIndex::of_listed_units(&self.reader()), None),
            Some(listed) => UnitIndex::of_other_units(&mut self.reader(), listed),
        };
        failure.into_iter().for_each(|(unit, fault)| self.report(unit, fault, search));
        self.indexes.push(index);
    }

    fn report(&self, unit: u64, fault: Fault, search: &mut Search<'_>) {
        search.lack(match fault {
            Fault::Unreadable(error) => error,
            _ => self.main.file.damaged(format_args!("the DWARF unit at {unit:#x}: {fault}")),
        });
    }

    /// Asks each point's unit. `claimed` is sorted by address.
    fn ask_units(&mut self, mut claimed: Vec<(u64, Point)>, batch: &mut Batch<'_>, search: &mut Search<'_>) {
        claimed.sort_by_key(|&(unit, _)| unit);
        let points: Vec<Point> = claimed.iter().map(|&(_, point)| point).collect();
        let mut rest = &points[..];
        let jobs = claimed.chunk_by(|a, b| a.0 == b.0).map(|same| {
            let (offset, points) = (same[0].0, rest.split_off(..same.len()).unwrap_or_default());
            UnitJob { offset, points, digest: Mutex::new(self.digests.remove(&offset)) }
        });
        let jobs: Vec<UnitJob<'_>> = jobs.collect();

        let (crew, split) = (search.crew(), SplitFiles { package: &self.package, search });
        let is_last = batch.is_last;
        let work = |reader: &mut FileReader<'_>, job: usize| {
            let (UnitJob { offset, points, digest }, mut findings) = (&jobs[job], UnitFindings::default());
            let mut digest = lock(digest).take().or_else(|| {
                let digest = UnitDigest::new(reader, *offset, &mut findings);
                findings.fault.ok(digest).map(Box::new)
            });
            let addresses: Vec<u64> = points.iter().map(|point| point.address).collect();
            digest.iter_mut().for_each(|digest| digest.look_up(reader, &split, (&addresses, is_last), &mut findings));
            if is_last {
                digest.iter_mut().for_each(|digest| digest.free_tables());
            }
            (digest, findings)
        };
        let results = crew.map(jobs.len(), UNITS_PER_THREAD, || self.reader(), work);

        let names = batch.names(results.iter().flat_map(|(_, findings)| findings.new_symbols()), crew);
        let mut names = &names[..];
        for (job, (digest, findings)) in jobs.iter().zip(results) {
            let own = names.split_off(..findings.new_symbols().len()).unwrap_or_default();
            if let Some(mut digest) = digest {
                digest.answer(&findings, job.points, own, batch);
                digest.used = self.clock;
                self.digests.extend((!is_last).then_some((job.offset, digest)));
            }
            findings.trail.into_iter().for_each(|trail| search.absorb(*trail));
            findings.fault.0.into_iter().for_each(|fault| self.report(job.offset, fault, search));
        }
    }

    fn files(&self) -> impl Iterator<Item = &DebugFile> {
        let package = self.package.get().and_then(Option::as_ref).map(|package| &package.file);
        [&self.main].into_iter().chain(package).chain(&self.dwz)
    }
}

impl Resolver for Dwarf {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        self.clock += 1;
        let mut points = batch.unanswered(points);
        for (stage, turn) in (0..2).flat_map(|stage| (0..CLAIMS).map(move |turn| (stage, turn))) {
            if points.is_empty() {
                break;
            }
            if self.indexes.len() == stage {
                self.add_index(search);
            }
            let claim = |&point: &Point| Some((self.indexes[stage].claim(turn, point.address)?, point));
            self.ask_units(points.iter().filter_map(claim).collect(), batch, search);
            points.retain(|&point| !batch.is_answered(point));
        }
        Ok(())
    }

    /// Decompressed bytes go first: a piece of those comes back sooner than a unit's digest does.
    fn shed(&mut self, excess: usize) {
        // Listing the units takes a few bytes of each, so do it while they are at hand.
        if let Some(last) = self.main.section(SectionId::DebugInfo).decompressed_len().checked_sub(1) {
            _ = self.reader().bounds_around(last);
        }
        let mut excess = self.files().fold(excess, |excess, file| file.shed(excess));
        if excess > 0 {
            let mut by_age: Vec<_> = self.digests.iter().map(|(&offset, digest)| (digest.used, offset)).collect();
            by_age.sort_unstable();
            for (_, offset) in by_age {
                excess = excess.saturating_sub(self.digests.remove(&offset).map_or(0, |digest| digest.memory()));
                if excess == 0 {
                    break;
                }
            }
            self.files().for_each(DebugFile::forget_unused);
        }
    }

    fn memory(&self) -> usize {
        self.main.memory()
            + self.dwz.as_ref().map_or(0, DebugFile::memory)
            + self.package.get().and_then(Option::as_ref).map_or(0, Package::memory)
            + self.indexes.iter().map(UnitIndex::memory).sum::<usize>()
            + self.digests.capacity() * 3 * size_of::<u64>()
            + self.digests.values().map(|digest| size_of::<UnitDigest>() + digest.memory()).sum::<usize>()
    }
}
