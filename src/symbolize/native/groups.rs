//! Groups the modules of a profile by file, so that each file is read once, and several can be read at a time.

use super::cache::{Cache, CacheKey, CacheSize, EntryRequest};
use super::file_entry::{FileGroup, OpenBackend};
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

/// All that is to be said of one module.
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
    Listed(Box<AnswerTable>),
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

    fn add(&mut self, trail: &Trail) {
        self.notes.extend_from_slice(&trail.notes);
        self.unverified |= trail.unverified;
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
}

impl Grouper<'_> {
    /// A reply for each request.
    pub fn run(&self, pass: Pass, requests: &[Request<'_>]) -> Vec<Reply> {
        let (mut keys, mut groups, mut replies) = (Interner::default(), Vec::new(), Vec::new());
        for (index, &(module, _)) in requests.iter().enumerate() {
            let (mut trail, mut reply) = (Trail::default(), Reply::default());
            if let Some((key, work)) = self.classify(pass, &mut Search::new(module, self.session, &mut trail)) {
                let group = keys.intern(key) as usize;
                if group == groups.len() {
                    groups.push(ModuleGroup { work, members: Vec::new() });
                }
                groups[group].members.push(index);
            }
            reply.add(&trail);
            replies.push(reply);
        }
        // The largest goes first, to this thread, and gets the other threads when they are done with the rest.
        let mut order: Vec<usize> = (0..groups.len()).collect();
        let size = |group: &ModuleGroup| group.members.iter().map(|&member| requests[member].1.len()).sum::<usize>();
        order.sort_by_cached_key(|&group| std::cmp::Reverse(size(&groups[group])));
        let answer = |_: &mut (), job: usize| {
            let group = &groups[order[job]];
            self.answer(&keys[order[job]], &group.work, group.members.iter().map(|&member| requests[member]).collect())
        };
        for (&group, answered) in order.iter().zip(self.session.crew.map(order.len(), 1, || (), answer)) {
            for (&member, mut answer) in groups[group].members.iter().zip(answered) {
                let reply = &mut replies[member];
                reply.notes.append(&mut answer.notes);
                (reply.unverified, reply.frames) = (reply.unverified || answer.unverified, answer.frames);
            }
        }
        replies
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

    fn answer(&self, key: &CacheKey, work: &Work, modules: Vec<Request<'_>>) -> Vec<Reply> {
        let request = EntryRequest { key, path: &modules[0].0.path, has_locator: self.session.has_locator() };
        match work {
            &Work::File(open) => {
                let (table, linked, common) = self.cache.with(request, self.limits, |entry| {
                    let will_close = self.limits.debug_data == 0;
                    let learned = entry.file.learn(&FileGroup { modules, open, will_close }, self.session);
                    let mut common = Reply { notes: learned.note.into_iter().collect(), ..Reply::default() };
                    common.add(&entry.file.trail);
                    (entry.file.table.clone(), learned.linked, common)
                });
                let reply = |linked| Reply {
                    notes: common.notes.clone(),
                    unverified: common.unverified,
                    frames: Some(Frames::Cached(table.clone(), linked)),
                };
                linked.into_iter().map(reply).collect()
            }
            Work::Listing(choice) => self.cache.with(request, self.limits, |entry| {
                let listing = entry.listing.get_or_insert_with(&choice.make);
                listing.begin_profile();
                let reply = |(module, addresses): Request<'_>| {
                    let (mut table, mut trail) = (Box::<AnswerTable>::default(), Trail::default());
                    let (mut batch, mut search) =
                        (Batch::new(&mut table, addresses), Search::new(module, self.session, &mut trail));
                    listing.lookup(&mut batch, &mut search).unwrap_or_else(|error| search.lack(error));
                    batch.finish();
                    Reply { notes: trail.notes, unverified: trail.unverified, frames: Some(Frames::Listed(table)) }
                };
                let replies = modules.into_iter().map(reply).collect();
                listing.end_profile();
                replies
            }),
        }
    }
}
