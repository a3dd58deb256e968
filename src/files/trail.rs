//! The record of a search: its notes, the files that it took, and where it looked in vain. The last tells when a new
//! search is worth making.

use super::bytes::{Descriptor, OpenFile};
use super::locator::WantedFile;
use super::session::Session;
use super::stamp::FileStamp;
use foldhash::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

/// A module with thousands of damaged units or missing `.dwo` files needs no note for each.
const MAX_NOTES: usize = 32;

#[derive(Default)]
pub(crate) struct Trail {
    pub notes: Vec<String>,
    /// Whether a file was missing or damaged, so that better names may be had later.
    pub lacking: bool,
    /// Whether a file was taken although nothing shows it to be the right one.
    pub unverified: bool,
    /// Whether something failed that may work next time, such as opening a file with no descriptor left.
    pub(super) failed: bool,
    /// Each path that was tried, and what was there.
    pub(super) paths: HashMap<PathBuf, Option<FileStamp>>,
    /// Each id that the debug dirs were searched for, and the files that had it.
    pub(super) ids: Vec<(String, Vec<PathBuf>)>,
    /// What the locator was asked for in vain, and the wrong file that it gave, if any.
    pub(super) requests: Vec<(WantedFile, Option<FileStamp>)>,
    /// The files that were taken during this call, which stay open until [`settle`](Self::settle).
    taken: Vec<Arc<Descriptor>>,
    /// Those of earlier calls, which are open for as long as a backend holds them.
    held: Vec<Weak<Descriptor>>,
}

impl Trail {
    pub fn note(&mut self, text: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    pub(super) fn take(&mut self, file: &OpenFile) {
        self.taken.extend(file.descriptor().cloned());
    }

    /// Whether searching again could find what is lacking: a file has appeared or changed where the search looked. This
    /// opens nothing, apart from new files in the debug dirs.
    pub fn may_find_more(&self, session: &Session<'_>) -> bool {
        let is_new = |now: Option<&FileStamp>, then: &Option<FileStamp>| now.is_some() && now != then.as_ref();
        let located = |(wanted, then): &(WantedFile, _)| {
            session.ask_locator(wanted).ok().flatten().is_some_and(|file| is_new(file.stamp(), then))
        };
        self.failed
            || self.lacking
                && (self.paths.iter().any(|(path, then)| is_new(FileStamp::at(path).as_ref(), then))
                    || self
                        .ids
                        .iter()
                        .any(|(id, then)| session.files_with_id(id).iter().any(|now| !then.contains(now)))
                    || self.requests.iter().any(located))
    }

    /// Whether all that has been read is of the files as they were opened. If not, it must be thrown away.
    pub fn is_intact(&self) -> bool {
        self.taken.iter().cloned().chain(self.held.iter().filter_map(Weak::upgrade)).all(|file| file.is_intact())
    }

    /// [`is_intact`](Self::is_intact), at the end of a call. The files that no backend holds are then closed.
    pub fn settle(&mut self) -> bool {
        let intact = self.is_intact();
        self.failed |= !intact;
        self.held.extend(self.taken.drain(..).map(|file| Arc::downgrade(&file)));
        self.held.retain(|file| file.strong_count() > 0);
        intact
    }

    /// How many files are still open.
    pub fn open_files(&self) -> usize {
        self.held.iter().filter(|file| file.strong_count() > 0).count()
    }

    /// Forgets where the search has looked, since it is about to be made again.
    pub fn forget_watches(&mut self) {
        self.failed = false;
        self.paths.clear();
        self.ids.clear();
        self.requests.clear();
    }

    /// Adds the places where another search has looked.
    pub fn watch_too(&mut self, other: Self) {
        self.failed |= other.failed;
        self.paths.extend(other.paths);
        self.ids.retain(|(id, _)| other.ids.iter().all(|(new, _)| new != id));
        self.ids.extend(other.ids);
        self.requests.retain(|(wanted, _)| other.requests.iter().all(|(new, _)| new != wanted));
        self.requests.extend(other.requests);
    }

    /// Adds all of a search that ran beside this one, on another thread.
    pub fn absorb(&mut self, mut other: Self) {
        std::mem::take(&mut other.notes).into_iter().for_each(|note| self.note(note));
        self.lacking |= other.lacking;
        self.taken.append(&mut other.taken);
        self.watch_too(other);
    }

    pub fn memory(&self) -> usize {
        /// A request or an id with its few short texts, or a closed file's place on the heap.
        const ITEM: usize = 256;
        let texts = self.notes.iter().map(String::capacity).chain(self.paths.keys().map(PathBuf::capacity));
        texts.sum::<usize>()
            + self.paths.capacity() * size_of::<(PathBuf, FileStamp)>()
            + (self.ids.len() + self.requests.len() + self.held.len()) * ITEM
    }
}
