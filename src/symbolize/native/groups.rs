//! Groups the modules of a profile by file, so that each file is read once, and several can be read at a time.

use super::budget::CallMemory;
use super::cache::{Cache, CacheKey, CacheSize};
use super::file_entry::{FileGroup, Learned, OpenBackend};
use super::listing::ListingChoice;
use super::table::{AnswerTable, Batch};
use super::{elf, formats};
use crate::FrameSink;
use crate::files::{Identity, Module, Search, Session, Trail};
use crate::util::intern::Interner;
use std::sync::Arc;

/// A module and its run-time addresses.
pub(super) type Request<'a> = (&'a Module, &'a [u64]);

/// The kernel has two sources. What vmlinux leaves, or all if there is none, goes to kallsyms in the second pass.
#[derive(Clone, Copy)]
pub(super) enum Pass {
    Vmlinux,
    Main,
}

/// One module's frames and notes.
#[derive(Default)]
pub(super) struct Reply {
    notes: Vec<String>,
    unverified: bool,
    frames: Option<Frames>,
}

enum Frames {
    /// With the link-time address of each address.
    Cached(Arc<AnswerTable>, Vec<Option<u64>>),
    /// By run-time address.
    Listed(Arc<AnswerTable>),
}

impl Reply {
    pub fn give(self, addresses: &[u64], sink: &mut FrameSink<'_>) {
        self.notes.into_iter().for_each(|note| sink.note(note));
        let named = match self.frames {
            Some(Frames::Cached(table, linked)) => table.replay(linked, addresses, sink),
            Some(Frames::Listed(table)) => table.replay(addresses.iter().copied().map(Some), addresses, sink),
            None => false,
        };
        if named && self.unverified {
            sink.set_unverified();
        }
    }

    fn complete(&mut self, mut rest: Self) {
        rest.notes.splice(..0, self.notes.drain(..));
        *self = Self { unverified: self.unverified || rest.unverified, ..rest };
    }
}

enum Work {
    File(OpenBackend),
    Listing(ListingChoice),
}

struct ModuleGroup {
    work: Work,
    /// Indexes of requests.
    members: Vec<usize>,
}

pub(super) struct Grouper<'a> {
    pub session: &'a Session<'a>,
    pub cache: &'a Cache,
    pub limits: &'a CacheSize,
    pub budget: &'a CallMemory,
}

impl Grouper<'_> {
    /// A reply for each request.
    pub fn run(&self, pass: Pass, requests: &[Request<'_>]) -> Vec<Reply> {
        if let [request] = *requests {
            let (mut reply, job) = self.begin(pass, request.0);
            let answers = job.map(|(key, work)| self.answer(&Arc::new(key), &work, requests));
            answers.into_iter().flatten().for_each(|answer| reply.complete(answer));
            return vec![reply];
        }
        let (mut keys, mut groups, mut replies) = (Interner::default(), Vec::new(), Vec::new());
        for (index, &(module, _)) in requests.iter().enumerate() {
            let (reply, job) = self.begin(pass, module);
            if let Some((key, work)) = job {
                let group = keys.intern(Arc::new(key)) as usize;
                if group == groups.len() {
                    groups.push(ModuleGroup { work, members: Vec::new() });
                }
                groups[group].members.push(index);
            }
            replies.push(reply);
        }
        // The largest goes first, to this thread, and gets the other threads when they are done with the rest.
        let mut order: Vec<usize> = (0..groups.len()).collect();
        let size = |group: &ModuleGroup| group.members.iter().map(|&member| requests[member].1.len()).sum::<usize>();
        order.sort_by_cached_key(|&group| std::cmp::Reverse(size(&groups[group])));
        let answer = |_: &mut (), job: usize| {
            let group = &groups[order[job]];
            self.answer(
                &keys[order[job]],
                &group.work,
                &Vec::from_iter(group.members.iter().map(|&member| requests[member])),
            )
        };
        for (&group, answered) in order.iter().zip(self.session.permits.map(order.len(), 1, || (), answer)) {
            groups[group].members.iter().zip(answered).for_each(|(&member, answer)| replies[member].complete(answer));
        }
        replies
    }

    /// The start of a module's reply, and the work that will complete it.
    fn begin(&self, pass: Pass, module: &Module) -> (Reply, Option<(CacheKey, Work)>) {
        let mut trail = Trail::default();
        let job = self.classify(pass, &mut Search::new(module, self.session, &mut trail));
        (Reply { notes: trail.notes, unverified: trail.unverified, frames: None }, job)
    }

    /// `None` if this pass has nothing for the module. It opens no binary.
    fn classify(&self, pass: Pass, search: &mut Search<'_>) -> Option<(CacheKey, Work)> {
        let module = search.module;
        if let Pass::Vmlinux = pass {
            let key = elf::may_have_vmlinux(module).then(|| Identity::of(search, || None).key)?;
            return Some((CacheKey::Vmlinux(key), Work::File(elf::open_vmlinux)));
        }
        if let Some(choice) = formats::choose_listing(search) {
            let choice = choice.map_err(|error| search.note(error.to_string())).ok()?;
            return Some((CacheKey::Listing(choice.key.clone()), Work::Listing(choice)));
        }
        if module.is_anonymous() {
            return None;
        }
        let Identity { key, verified } = Identity::of(search, || self.cache.last_key(&module.path));
        if !verified {
            search.set_unverified();
        }
        Some((CacheKey::File(key), Work::File(formats::open)))
    }

    /// `modules` all have this key.
    fn answer(&self, key: &Arc<CacheKey>, work: &Work, modules: &[Request<'_>]) -> Vec<Reply> {
        let path = &modules[0].0.path;
        match work {
            &Work::File(open) => self.cache.with(key, path, self.limits, |entry| {
                let (file, group) = (&mut entry.file, FileGroup { modules, open, budget: self.budget });
                let Learned { linked, note } = file.learn(&group, self.session);
                let reply = |linked: Vec<_>| Reply {
                    notes: note.iter().chain(&file.trail.notes).cloned().collect(),
                    unverified: file.trail.unverified,
                    frames: Some(Frames::Cached(file.answers(&linked, self.budget), linked)),
                };
                linked.into_iter().map(reply).collect()
            }),
            Work::Listing(choice) => self.cache.with(key, path, self.limits, |entry| {
                let listing = entry.listing.get_or_insert_with(&choice.make);
                listing.begin_profile();
                let reply = |&(module, addresses): &Request<'_>| {
                    let (mut table, mut trail) = (AnswerTable::default(), Trail::default());
                    let (mut batch, mut search) =
                        (Batch::new(&mut table, addresses, self.budget), Search::new(module, self.session, &mut trail));
                    listing.lookup(&mut batch, &mut search).unwrap_or_else(|error| search.lack(error));
                    batch.finish();
                    Reply {
                        notes: trail.notes,
                        unverified: trail.unverified,
                        frames: Some(Frames::Listed(Arc::new(table))),
                    }
                };
                let replies = modules.iter().map(reply).collect();
                listing.end_profile();
                replies
            }),
        }
    }
}
