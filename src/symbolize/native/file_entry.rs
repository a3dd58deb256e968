//! One file's answers, and the decision when to search and read again.

use super::backend::Backend;
use super::budget::CallMemory;
use super::table::{AnswerTable, Batch};
use crate::Result;
use crate::files::{FileStamp, Layout, Module, Search, Session, Trail};
use std::hash::BuildHasher;
use std::sync::Arc;

/// One file can have many paths, each with other files beside it. This many are searched from for one profile.
const MAX_PLACES_SEARCHED: usize = 8;
const MAX_PLACES_KEPT: usize = 64;

/// Finds and opens a module's files.
pub(super) type OpenBackend = fn(&mut Search<'_>) -> Result<Backend>;

/// The mappings of one file in one profile, each with its run-time addresses.
pub(super) struct FileGroup<'a> {
    pub modules: &'a [(&'a Module, &'a [u64])],
    pub open: OpenBackend,
    pub budget: &'a CallMemory,
}

#[derive(Default)]
pub(super) struct FileEntry {
    /// Replies share it, so that their frames are read under no lock. Adding to it copies it only while a reply has it.
    table: Arc<AnswerTable>,
    /// Whether that has happened, as it does when several threads ask about single addresses.
    was_copied: bool,
    pub trail: Trail,
    /// `None` until a search has found something.
    layout: Option<Layout>,
    backend: Option<Backend>,
    /// The [`place`] of each search so far.
    places: Vec<u64>,
    /// What the backend held, if it was closed for being over the limit all by itself.
    pub size_over_limit: Option<usize>,
}

/// What [`FileEntry::learn`] gives.
pub(super) struct Learned {
    /// For each module, the link-time address of each of its addresses that has one.
    pub linked: Vec<Vec<Option<u64>>>,
    /// A note for this profile only.
    pub note: Option<String>,
}

impl FileEntry {
    /// Brings the answers for all of the group's addresses into the table, with one pass over the file.
    pub fn learn(&mut self, group: &FileGroup<'_>, session: &Session<'_>) -> Learned {
        // A file that was replaced under our hands is searched for once more: the new one may be whole by now.
        let learned = self.try_to_learn(group, session).or_else(|| self.try_to_learn(group, session));
        learned.unwrap_or_else(|| {
            let note = Some("its files changed while they were read, so nothing new was taken from them".into());
            Learned { linked: self.translate(group), note }
        })
    }

    /// `None` if a file changed or could not be read. Nothing that was read is kept then.
    fn try_to_learn(&mut self, group: &FileGroup<'_>, session: &Session<'_>) -> Option<Learned> {
        if !self.trail.is_intact() {
            self.backend = None;
        }
        let new_place = || places(group, session).any(|(place, _)| !self.places.contains(&place));
        let renew = self.layout.is_none() || self.trail.may_find_more(session) || self.trail.lacking && new_place();
        let layout_before = self.layout.clone();
        if renew && self.search(group, session) {
            Arc::make_mut(&mut self.table).mark_stale();
        }
        let (mut linked, mut note) = (self.translate(group), None);
        let mut unknown = self.table.unknown(&linked);
        if !unknown.is_empty() && !renew && self.backend.is_none() {
            note = self.size_over_limit.take().map(|bytes| {
                let size = bytes.div_ceil(1 << 20);
                format!("its debug data was read again; raise max_debug_memory above {size} MiB to keep it")
            });
            self.search(group, session);
            linked = self.translate(group);
            unknown = self.table.unknown(&linked);
        }
        let mut batch = None;
        if let Some(backend) = self.backend.as_mut().filter(|_| !unknown.is_empty()) {
            let search = &mut Search::new(group.modules[0].0, session, &mut self.trail);
            self.was_copied |= Arc::strong_count(&self.table) > 1;
            let batch = batch.insert(Batch::new(Arc::make_mut(&mut self.table), &unknown, group.budget));
            backend.lookup(batch, search);
        }
        if !self.trail.settle() {
            (self.backend, self.layout) = (None, layout_before);
            return None;
        }
        batch.into_iter().for_each(Batch::finish);
        Some(Learned { linked, note })
    }

    /// Searches from each of the group's places, until nothing is lacking. Says whether it has a new backend.
    fn search(&mut self, group: &FileGroup<'_>, session: &Session<'_>) -> bool {
        let rank = |backend: &Option<Backend>, trail: &Trail| {
            backend.as_ref().map(|backend| (backend.has_debug_info, !trail.lacking))
        };
        let (mut searched, mut renewed) = (Vec::new(), false);
        for (place, module) in places(group, session) {
            let mut trail = Trail::default();
            let mut search = Search::new(module, session, &mut trail);
            search.has_opened_copy = !searched.is_empty() && self.backend.is_some();
            let backend = (group.open)(&mut search).map_err(|error| search.lack(error)).ok();
            // Files that are still open serve on, even if they were deleted and only worse ones are left.
            let (new, old) = (rank(&backend, &trail), rank(&self.backend, &self.trail));
            let is_better = new > old || new == old && searched.is_empty();
            if searched.is_empty() {
                self.trail.forget_watches();
            }
            if is_better {
                std::mem::swap(&mut self.trail, &mut trail);
                (renewed, self.backend) = (backend.is_some(), backend);
            }
            self.trail.watch_too(trail);
            searched.push(place);
            if !self.trail.lacking {
                break;
            }
        }
        searched.extend(self.places.iter().filter(|&place| !searched.contains(place)).copied().collect::<Vec<_>>());
        searched.truncate(MAX_PLACES_KEPT);
        self.places = searched;
        group.budget.spend(self.debug_memory().filter(|_| renewed).unwrap_or(0));
        if let Some(backend) = self.backend.as_ref().filter(|new| self.layout.is_none() || !new.layout.is_guessed()) {
            self.layout = Some(backend.layout.clone());
        }
        renewed
    }

    fn translate(&self, group: &FileGroup<'_>) -> Vec<Vec<Option<u64>>> {
        let linked = |&(module, addresses): &(&Module, &[u64])| {
            let translate = self.layout.as_ref()?.translator(module);
            Some(addresses.iter().map(|&address| translate(address)).collect())
        };
        group.modules.iter().map(|module| linked(module).unwrap_or_default()).collect()
    }

    /// A table that has the answers for `linked`, for a reply.
    pub fn answers(&self, linked: &[Option<u64>], budget: &CallMemory) -> Arc<AnswerTable> {
        if self.was_copied && budget.is_small_call { Arc::new(self.table.excerpt(linked)) } else { self.table.clone() }
    }

    /// Drops the backend. The answers stay.
    pub fn close(&mut self) {
        self.backend = None;
    }

    /// Has the backend free what it can spare, until it holds no more than `limit` bytes.
    pub fn shrink_to(&mut self, limit: usize) {
        self.backend.iter_mut().for_each(|backend| backend.shrink_to(limit));
    }

    pub fn answer_memory(&self) -> usize {
        self.table.memory() + self.trail.memory() + self.layout.as_ref().map_or(0, Layout::memory)
    }

    pub fn debug_memory(&self) -> Option<usize> {
        self.backend.as_ref().map(Backend::memory)
    }
}

/// The places that a group is searched from, each with its first module.
fn places<'a>(group: &FileGroup<'a>, session: &Session<'_>) -> impl Iterator<Item = (u64, &'a Module)> {
    let mut seen = foldhash::HashSet::default();
    let all = group.modules.iter().map(move |&(module, _)| (place(module, session), module));
    all.filter(move |&(place, _)| seen.insert(place)).take(MAX_PLACES_SEARCHED)
}

/// A hash of all that decides where a module's files are looked for. Processes with one root are in one place.
fn place(module: &Module, session: &Session<'_>) -> u64 {
    let root = Search::new(module, session, &mut Trail::default()).process_root();
    let root = root.and_then(|root| Some(FileStamp::new(&root.metadata().ok()?, &root).inode));
    foldhash::fast::FixedState::default().hash_one((&module.path, root, module.file.is_some()))
}
