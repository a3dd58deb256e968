//! DWARF, in any file that `object` reads.
//!
//! A profile asks for thousands of addresses at once, so nothing is built for single lookups. The [`index`] groups the
//! addresses by unit, and the [`sweep`] reads each of those units once, from front to back, keeping only the entries
//! and rows that hold one. The few units that it does not cover go to addr2line, in [`general`].

mod abbrev;
mod cursor;
mod general;
mod index;
mod lines;
mod origin;
mod outline;
mod scopes;
mod sections;
mod split;
mod sweep;
mod unit;

use super::backend::Resolver;
use super::symbols::is_code;
use super::table::{Batch, Point};
use crate::Result;
use crate::files::OpenFile;
use crate::files::Search;
use crate::util::parallel::Crew;
use cursor::Fault;
use gimli::SectionId;
use index::{Index, Job};
use object::{Object, ObjectSection};
use origin::{File, Units};
use outline::Visited;
use sections::Sections;
use split::SplitFiles;
use std::sync::Arc;
use unit::{Data, Reference};

/// Starting a thread costs as much as a few small units.
const UNITS_PER_THREAD: usize = 4;

/// A file's debug info. Its points are link-time addresses: in PE, with the image base.
pub(super) struct Dwarf {
    sections: Sections,
    /// The file that dwz shares between binaries.
    shared: Option<Sections>,
    /// The `.dwp` file. `None` until a split unit has been met.
    package: Option<Option<Sections>>,
    /// The units in `.debug_aranges`, and the others. Each is read when it is first needed.
    indexes: Vec<Index>,
    /// By the unit's offset.
    visited: foldhash::HashMap<u64, Visited>,
    /// Linkers leave the debug info of dropped functions behind, at or near address 0.
    code_start: u64,
}

impl Dwarf {
    /// `None` if the file has no DWARF; also if that cannot be used, which is noted.
    pub fn new(file: &Arc<OpenFile>, outline: &crate::files::Outline, search: &mut Search<'_>) -> Option<Self> {
        let object = &file.object().map_err(|error| search.lack(error)).ok()?;
        let sections = Sections::new(file, 0, object, false).map_err(|error| search.lack(error)).ok()?;
        if sections.size(SectionId::DebugInfo) == 0 {
            return None;
        }
        search.found();
        let shared = split::find_shared(file, outline, search).map_err(|error| search.lack(error)).ok()?;
        let with = shared.as_ref().map(|shared| format!(" and {}", shared.file.path().display())).unwrap_or_default();
        search.note(format!("DWARF from {}{with}", file.path().display()));
        let code = object.sections().filter(|section| is_code(section) && section.size() > 0);
        let code_start = code.map(|section| section.address()).min().unwrap_or(1);
        Some(Self { sections, shared, package: None, indexes: Vec::new(), visited: Default::default(), code_start })
    }

    /// Makes the first `info` bytes of `.debug_info` readable, and all that they may refer to.
    fn load(&mut self, info: u64, threads: &Crew) -> Result<()> {
        self.sections.load(threads, |id| if id == SectionId::DebugInfo { info } else { u64::MAX })?;
        let wanted = |id| if id == SectionId::DebugLine { 0 } else { u64::MAX };
        self.shared.as_mut().map_or(Ok(()), |shared| shared.load(threads, wanted))
    }

    fn add_index(&mut self, search: &mut Search<'_>) -> Result<()> {
        let index = if self.indexes.is_empty() {
            self.sections.load(search.crew(), |id| if id == SectionId::DebugAranges { u64::MAX } else { 0 })?;
            Index::of_listed_units(&self.sections, self.code_start)
        } else {
            self.load(u64::MAX, search.crew())?;
            let (index, fault) = Index::of_other_units(&self.sections, &self.indexes[0], self.code_start);
            fault.into_iter().for_each(|(unit, fault)| self.report(unit, fault, search));
            index
        };
        self.indexes.push(index);
        Ok(())
    }

    fn report(&self, unit: u64, fault: Fault, search: &mut Search<'_>) {
        search.note(self.sections.file.damaged(format_args!("the DWARF unit at {unit:#x}: {fault}")).to_string());
    }

    /// A unit that fails costs its own addresses.
    fn run(&mut self, jobs: Vec<Job>, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let Some(&(last, _)) = jobs.last() else { return Ok(()) };
        self.load(self.indexes[0].bound(last), search.crew())?;
        let failed = self.sweep_all(jobs, batch, search);
        if failed.is_empty() {
            return Ok(());
        }
        // The cause may only be that a reference leads past what is decompressed, or that the units are split.
        self.load(u64::MAX, search.crew())?;
        if self.package.is_none() && failed.iter().any(|(_, fault)| *fault == Fault::NeedsPackage) {
            self.package = Some(split::find_package(self.sections.file.path(), search));
        }
        let mut uncovered = Vec::new();
        for ((unit, points), fault) in self.sweep_all(failed.into_iter().map(|(job, _)| job).collect(), batch, search) {
            match fault {
                Fault::NotCovered => uncovered.extend(points),
                _ => self.report(unit, fault, search),
            }
        }
        if !uncovered.is_empty() {
            let mut dwarf = self.sections.dwarf();
            dwarf.sup = self.shared.as_ref().map(|shared| Arc::new(shared.dwarf()));
            general::resolve(dwarf, &uncovered, batch).map_err(|error| self.sections.file.damaged(error))?;
        }
        Ok(())
    }

    /// Returns the jobs that failed.
    fn sweep_all(&mut self, jobs: Vec<Job>, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Vec<(Job, Fault)> {
        let shared = self.shared.as_ref().map(Sections::data).unwrap_or_default();
        let files = [File::new(Data { shared_str: shared.str, ..self.sections.data() }), File::new(shared)];
        let (file, threads) = (&self.sections.file, search.crew());
        let split_files = SplitFiles { package: self.package.as_ref().map(Option::as_ref), main: file.path(), search };
        let results = threads.map(
            jobs.len(),
            UNITS_PER_THREAD,
            || Units::new(&files),
            |units, job| {
                let (offset, points) = &jobs[job];
                let unit = units.parse(Reference { shared: false, offset: *offset })?;
                let addresses: Vec<u64> = points.iter().map(|point| point.address).collect();
                sweep::sweep(units, &unit, &split_files, self.visited.get(offset), &addresses, self.code_start)
            },
        );

        let callees = results.iter().flatten().flat_map(|findings| &findings.callees);
        let names = batch.names(callees.map(|callee| &*callee.symbol), threads);
        let (mut names, mut failed, mut missing) = (&names[..], Vec::new(), Vec::new());
        for (job, result) in jobs.into_iter().zip(results) {
            match result {
                Ok(findings) => {
                    let own;
                    (own, names) = names.split_at(findings.callees.len());
                    findings.answer(&job.1, own, batch);
                    missing.extend(findings.missing);
                    let visited = self.visited.entry(job.0).or_insert(Visited::Once);
                    if let Some(outline) = findings.outline {
                        *visited = Visited::Often(outline);
                    }
                }
                Err(fault) => failed.push((job, fault)),
            }
        }
        missing.into_iter().for_each(|trail| search.absorb(*trail));
        failed
    }
}

impl Resolver for Dwarf {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        for stage in 0..2 {
            let points = batch.unanswered(points);
            if points.is_empty() {
                break;
            }
            if self.indexes.len() == stage {
                self.add_index(search)?;
            }
            let claims = self.indexes[stage].claims(&points);
            for turn in 0..index::CLAIMS {
                let claimed = claims.iter().zip(&points).map(|(claim, &point)| (claim[turn], point));
                let jobs = index::jobs(claimed.filter(|&(_, point)| !batch.is_answered(point)));
                self.run(jobs, batch, search)?;
            }
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        let files = [Some(&self.sections), self.shared.as_ref(), self.package.as_ref().and_then(Option::as_ref)];
        let outlines = self.visited.values().map(|visited| match visited {
            Visited::Once => size_of::<Visited>(),
            Visited::Often(outline) => size_of::<Visited>() + outline.memory(),
        });
        let indexes = self.indexes.iter().map(Index::memory);
        files.into_iter().flatten().map(Sections::memory).chain(indexes).chain(outlines).sum()
    }
}
