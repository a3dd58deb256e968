//! Which process had a thread, and which files it had where, at any recent moment.
//!
//! A thread still runs in the kernel for a while after its end is logged. An event that may be of that *tail* goes to
//! the thread or process that has just ended. Any other event after an end is of a new one whose start was lost.

use super::event::{Change, NO_ID, Name};
use super::timeline::{Life, Lives, Moment, Timeline};
use crate::AddressSpace;
use crate::space::Pin;
use foldhash::HashSet;
use std::sync::{Arc, OnceLock};

/// A process under one of its names.
pub(super) struct Identity {
    pub pid: u32,
    /// Tells apart the processes that had one pid.
    pub process: u64,
    /// Tells apart all identities, and is higher for later ones.
    pub number: u64,
    pub name: OnceLock<Name>,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Identity {}

impl std::hash::Hash for Identity {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.number);
    }
}

/// Where a sample was taken. What is `None` is unknown.
#[derive(Default)]
pub(super) struct Place {
    pub process: Option<Arc<Identity>>,
    pub thread_name: Option<Name>,
    pub kernel: Option<Pin>,
    pub user: Option<Pin>,
}

struct Process {
    identity: Timeline<Arc<Identity>>,
    images: Timeline<Pin>,
    /// Those that have not ended.
    threads: HashSet<u32>,
    leader_ended: bool,
}

struct Thread {
    pid: u32,
    name: Timeline<Option<Name>>,
}

pub(super) struct Machine {
    processes: Lives<Process>,
    threads: Lives<Thread>,
    kernel: Timeline<Pin>,
    horizon: Moment,
    identities: u64,
}

fn pin(space: &AddressSpace) -> Pin {
    space.pin(space.epoch())
}

impl Machine {
    pub fn new() -> Self {
        let (processes, threads, horizon) = Default::default();
        Self { processes, threads, kernel: Timeline::new(pin(&AddressSpace::new())), horizon, identities: 0 }
    }

    /// The numbers of processes and threads in memory.
    pub fn size(&self) -> (usize, usize) {
        (self.processes.len(), self.threads.len())
    }

    #[inline]
    pub fn forget_before(&mut self, time: u64) {
        self.horizon = Moment(time, 0);
        self.processes.forget(self.horizon);
        self.threads.forget(self.horizon);
    }

    /// The process of a thread that is known to be running.
    pub fn owner(&mut self, tid: u32, at: Moment) -> Option<u32> {
        self.threads.get(tid, at).filter(|thread| at < thread.ended).map(|thread| thread.value.pid)
    }

    /// The time around `at` in which `tid` means one thread.
    pub fn span(&mut self, tid: u32, at: Moment) -> std::ops::Range<Moment> {
        match self.threads.get(tid, at).map(|thread| thread.since..thread.ended) {
            Some(life) if life.contains(&at) => life,
            last => last.map_or(Moment::default(), |life| life.end)..self.threads.next_use(tid, at),
        }
    }

    pub fn locate(&mut self, pid: Option<u32>, tid: u32, at: Moment, in_kernel: bool) -> Place {
        let mut place = Place { kernel: self.kernel.at(at).cloned(), ..Place::default() };
        let Some(pid) = pid.or_else(|| self.owner(tid, at)) else { return place };
        let name = |thread: &mut Life<Thread>| thread.value.name.at(at)?.clone();
        place.thread_name = match self.threads.get(tid, at) {
            Some(thread) if thread.value.pid == pid && at < thread.ended => name(thread),
            _ => {
                self.learn(pid, tid, at, in_kernel);
                self.threads.get(tid, at).and_then(name)
            }
        };
        if let Some(Life { value: process, .. }) = self.process(pid, at, true) {
            place.process = Some(process.identity.at(at).unwrap_or(process.identity.current()).clone());
            place.user = process.images.at(at).cloned();
        }
        place
    }

    /// Notes that `tid` was in `pid` at `at`. If that is news, it holds from when the id was last free.
    pub fn learn(&mut self, pid: u32, tid: u32, at: Moment, tail: bool) {
        let (since, ended) = match self.threads.get(tid, at) {
            Some(thread) if thread.value.pid == pid && (tail || at < thread.ended) => return,
            Some(thread) if at < thread.ended => (at, thread.ended),
            Some(thread) => (thread.ended, Moment::NEVER),
            None => (self.horizon.min(at), Moment::NEVER),
        };
        self.begin_thread(pid, tid, since..ended, at, tail, None);
    }

    pub fn apply(&mut self, at: Moment, change: Change, kernel_start: u64, late: bool) {
        match change {
            Change::ProcessStart { pid, name } => self.begin_process(pid, at, Some(name), &AddressSpace::new()),
            Change::ProcessName { pid, name } => self.rename_process(pid, at, name, false),
            Change::ProcessEnd { pid } => self.end_process(pid, at),
            Change::Fork { parent_pid, parent_tid, pid, tid } => self.fork(parent_pid, parent_tid, pid, tid, at),
            Change::Exec { pid, name } => self.exec(pid, at, name),
            Change::ThreadStart { pid, tid } => self.begin_thread(pid, tid, at..Moment::NEVER, at, false, None),
            Change::ThreadRundown { pid, tid } => self.learn(pid, tid, at, true),
            Change::ThreadName { pid, tid, name } => self.rename_thread(pid, tid, at, name),
            Change::ThreadEnd { pid, tid } => {
                let after_its_process = self.processes.get(pid, at).is_some_and(|process| process.ended <= at);
                self.learn(pid, tid, at, after_its_process);
                self.end_thread(tid, at, true);
            }
            Change::Image { pid, mapping, rundown } => {
                let pid = Some(pid).filter(|&pid| pid != NO_ID && mapping.range().start < kernel_start);
                // A new epoch of the kernel would count the stacks of every process anew, so a driver starts none.
                let backdate = rundown || late || pid.is_none();
                self.edit_images(pid, at, rundown, |space| match backdate {
                    true => space.discover(*mapping),
                    false => space.load(*mapping),
                });
            }
            Change::ImageUnload { pid, range } => {
                let pid = Some(pid).filter(|&pid| pid != NO_ID && range.start < kernel_start);
                self.edit_images(pid, at, true, |space| space.unmap(range));
            }
        }
    }

    /// The process that had `pid` at `at`. One is made if need be, so this is never `None`.
    #[inline]
    fn process(&mut self, pid: u32, at: Moment, tail: bool) -> Option<&mut Life<Process>> {
        let free_since = match self.processes.get(pid, at) {
            Some(process) => Some(process.ended).filter(|&ended| ended <= at && !tail),
            None => Some(self.horizon.min(at)),
        };
        if let Some(since) = free_since {
            self.begin_process(pid, since, None, &AddressSpace::new());
        }
        self.processes.get(pid, at)
    }

    fn begin_process(&mut self, pid: u32, since: Moment, name: Option<Name>, space: &AddressSpace) {
        self.end_process(pid, since);
        self.identities += 1;
        let identity = Timeline::new(identity(pid, self.identities, self.identities, name));
        let (images, threads) = (Timeline::new(pin(space)), HashSet::default());
        let value = Process { identity, images, threads, leader_ended: false };
        self.processes.begin(pid, Life { since, ended: Moment::NEVER, value });
    }

    fn end_process(&mut self, pid: u32, at: Moment) {
        let threads = self.processes.end(pid, at).map(|process| std::mem::take(&mut process.threads));
        threads.into_iter().flatten().for_each(|tid| self.drop_thread(pid, tid, at));
    }

    /// Ends a thread along with its process or program. If that news is late, the thread may have begun after it.
    fn drop_thread(&mut self, pid: u32, tid: u32, at: Moment) {
        if let Some(thread) = self.threads.get(tid, Moment::NEVER).filter(|thread| thread.value.pid == pid) {
            let at = at.max(thread.since);
            self.threads.end(tid, at);
        }
    }

    /// The thread goes into the process that has `pid` at `at`, and lives no longer than that.
    fn begin_thread(
        &mut self,
        pid: u32,
        tid: u32,
        life: std::ops::Range<Moment>,
        at: Moment,
        tail: bool,
        name: Option<Name>,
    ) {
        if tid == NO_ID {
            return;
        }
        let moved = self.owner(tid, at).is_some_and(|owner| owner != pid);
        self.end_thread(tid, at, moved);
        let next_use = self.threads.next_use(tid, at);
        let Some(process) = self.process(pid, at, tail) else { return };
        let since = life.start.max(process.since);
        let ended = life.end.min(process.ended).min(next_use).max(since);
        if ended == Moment::NEVER {
            process.value.threads.insert(tid);
            process.value.leader_ended &= tid != pid;
        }
        self.threads.begin(tid, Life { since, ended, value: Thread { pid, name: Timeline::new(name) } });
    }

    fn end_thread(&mut self, tid: u32, at: Moment, may_end_process: bool) {
        // A late event may move the end of an earlier thread with this id. The process has let go of that one already.
        let running = self.threads.get(tid, at).is_some_and(|thread| thread.ended == Moment::NEVER);
        let Some(pid) = self.threads.end(tid, at).map(|thread| thread.pid).filter(|_| running) else { return };
        let Some(Life { value: process, .. }) = self.processes.get(pid, at) else { return };
        process.threads.remove(&tid);
        process.leader_ended |= tid == pid;
        if may_end_process && process.leader_ended && process.threads.is_empty() {
            self.end_process(pid, at);
        }
    }

    fn fork(&mut self, parent_pid: u32, parent_tid: u32, pid: u32, tid: u32, at: Moment) {
        let parent =
            self.threads.get(parent_tid, at).filter(|thread| at < thread.ended && thread.value.pid == parent_pid);
        let name = parent.and_then(|thread| thread.value.name.current().clone());
        if pid != parent_pid {
            let parent = self.processes.get(parent_pid, at).map(|process| &process.value);
            let space = parent.and_then(|parent| parent.images.at(at)).map_or_else(AddressSpace::new, Pin::fork);
            let name = name.clone().or_else(|| parent?.identity.current().name.get().cloned());
            self.begin_process(pid, at, name, &space);
        }
        self.begin_thread(pid, tid, at..Moment::NEVER, at, false, name);
    }

    fn exec(&mut self, pid: u32, at: Moment, name: Name) {
        let horizon = self.horizon;
        let Some(Life { value: process, .. }) = self.process(pid, at, false) else { return };
        process.images.set(at, pin(&AddressSpace::new()), horizon);
        let threads = std::mem::take(&mut process.threads);
        threads.into_iter().for_each(|tid| self.drop_thread(pid, tid, at));
        self.rename_process(pid, at, name.clone(), true);
        self.begin_thread(pid, pid, at..Moment::NEVER, at, false, Some(name).filter(|name| !name.is_empty()));
    }

    fn rename_process(&mut self, pid: u32, at: Moment, name: Name, new_program: bool) {
        // Rundown can tell of a process just after its end.
        let last = self.processes.get(pid, at).and_then(|process| process.value.identity.current().name.get());
        let tail = last.is_none_or(|last| *last == name);
        self.identities += 1;
        let (number, horizon) = (self.identities, self.horizon);
        let Some(Life { value: process, .. }) = self.process(pid, at, tail) else { return };
        let current = process.identity.current();
        if new_program || !name.is_empty() && *current.name.get_or_init(|| name.clone()) != name {
            let next = identity(pid, current.process, number, Some(name));
            process.identity.set(at, next, horizon);
        }
    }

    fn rename_thread(&mut self, pid: u32, tid: u32, at: Moment, name: Name) {
        self.learn(pid, tid, at, true);
        let name = Some(name).filter(|name| !name.is_empty());
        if let Some(thread) = self.threads.get(tid, at).filter(|thread| *thread.value.name.current() != name) {
            thread.value.name.set(at, name, self.horizon);
        }
    }

    /// Without a `pid`, the kernel's.
    fn edit_images(&mut self, pid: Option<u32>, at: Moment, tail: bool, edit: impl FnOnce(&AddressSpace)) {
        let horizon = self.horizon;
        let images = match pid {
            Some(pid) => self.process(pid, at, tail).map(|process| &mut process.value.images),
            None => Some(&mut self.kernel),
        };
        let Some(images) = images else { return };
        let Pin { space, epoch, .. } = images.current();
        edit(space);
        if space.epoch() != *epoch {
            images.set(at, pin(space), horizon);
        }
    }
}

fn identity(pid: u32, process: u64, number: u64, name: Option<Name>) -> Arc<Identity> {
    let name = name.filter(|name| !name.is_empty()).map_or_else(OnceLock::new, OnceLock::from);
    Arc::new(Identity { pid, process, number, name })
}
