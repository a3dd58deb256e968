//! Which process had a thread, and which files it had where, at any recent moment.
//!
//! A thread still runs in the kernel for a while after its end is logged. An event that may be from that time
//! (`may_have_ended`) goes to the thread or process that has just ended. Any other event after an end is of a new one whose start was lost.

use super::event::{MachineChange, TaskName};
use super::image_cost::{ImageCost, mapping_bytes};
use super::lives::{EventMoment, Life, Lives, Versions};
use super::owner::{ProcessIdentity, SampleOwner};
use super::placed::{SampleImages, SamplePlace};
use super::sample::{NO_ID, SampleHead};
use crate::AddressSpace;
use crate::space::Pin;
use foldhash::HashSet;
use std::sync::{Arc, OnceLock};

/// What a name costs beside its text: its allocation, and its place in a list that may be half empty.
const NAME_BYTES: usize = 96;

struct ProcessState {
    identity: Versions<Arc<ProcessIdentity>>,
    images: Versions<Pin>,
    image_cost: ImageCost,
    /// Those that have not ended.
    threads: HashSet<u32>,
    /// Whether the thread whose id is the pid has ended.
    leader_ended: bool,
}

impl ProcessState {
    fn measure(&mut self) -> usize {
        let names: usize = self.identity.all().map(|identity| identity.bytes()).sum();
        names + self.image_cost.measure(&self.images) + 8 * self.threads.capacity()
    }
}

struct ThreadState {
    pid: u32,
    name: Versions<Option<TaskName>>,
}

impl ThreadState {
    fn measure(&mut self) -> usize {
        self.name.all().map(name_bytes).sum()
    }
}

fn name_bytes(name: &Option<TaskName>) -> usize {
    NAME_BYTES + name.as_ref().map_or(0, |name| name.len())
}

pub(super) struct Machine {
    processes: Lives<ProcessState>,
    threads: Lives<ThreadState>,
    kernel: Versions<Pin>,
    kernel_cost: ImageCost,
    max_kernel_bytes: usize,
    /// No sample that waits is older than this, so what ended before it can go.
    cutoff: EventMoment,
    /// How many identities have been numbered.
    identities: u64,
    /// How many running processes and threads were forgotten for lack of memory. The kernel counts as a process.
    pub forgotten: u64,
}

fn pin(space: &AddressSpace) -> Pin {
    space.pin(space.epoch())
}

impl Machine {
    pub fn new() -> Self {
        Self {
            processes: Lives::default(),
            threads: Lives::default(),
            kernel: Versions::new(pin(&AddressSpace::new())),
            kernel_cost: ImageCost::default(),
            max_kernel_bytes: usize::MAX,
            cutoff: EventMoment::default(),
            identities: 0,
            forgotten: 0,
        }
    }

    pub fn set_max_memory(&mut self, bytes: usize) {
        let share = bytes / 8;
        (self.processes.max_bytes, self.threads.max_bytes, self.max_kernel_bytes) = (5 * share, 2 * share, share);
    }

    #[inline]
    pub fn keep_within_limit(&mut self) {
        if self.threads.may_be_full() {
            for (tid, ThreadState { pid, .. }) in self.threads.trim(ThreadState::measure) {
                self.forgotten += 1;
                if let Some(process) = self.processes.get(pid, EventMoment::NEVER) {
                    process.value.threads.remove(&tid);
                }
            }
        }
        if self.processes.may_be_full() {
            self.forgotten += self.processes.trim(ProcessState::measure).len() as u64;
        }
        let max = self.max_kernel_bytes;
        if self.kernel_cost.added() > max && self.kernel_cost.measure(&self.kernel) > max / 4 * 3 {
            (self.kernel, self.kernel_cost) = (Versions::new(pin(&AddressSpace::new())), ImageCost::default());
            self.forgotten += 1;
        }
    }

    /// The numbers of processes and threads in memory.
    pub fn size(&self) -> (usize, usize) {
        (self.processes.len(), self.threads.len())
    }

    #[inline]
    pub fn forget_before(&mut self, time: u64) {
        self.cutoff = EventMoment(time, 0);
        self.processes.forget(self.cutoff);
        self.threads.forget(self.cutoff);
    }

    /// The process of a thread that is known to be running.
    pub fn owner(&mut self, tid: u32, at: EventMoment) -> Option<u32> {
        self.threads.get(tid, at).filter(|thread| at < thread.ended).map(|thread| thread.value.pid)
    }

    /// The time around `at` in which `tid` means one thread.
    pub fn span(&mut self, tid: u32, at: EventMoment) -> std::ops::Range<EventMoment> {
        match self.threads.get(tid, at).map(|thread| thread.since..thread.ended) {
            Some(life) if life.contains(&at) => life,
            last => last.map_or(EventMoment::default(), |life| life.end)..self.threads.next_use(tid, at),
        }
    }

    /// The images that a process has now.
    #[cfg(feature = "perf")]
    pub fn images(&mut self, pid: u32) -> Option<&Pin> {
        Some(self.processes.get(pid, EventMoment::NEVER)?.value.images.current())
    }

    #[cfg(feature = "perf")]
    pub fn has_process(&mut self, pid: u32) -> bool {
        self.processes.get(pid, EventMoment::NEVER).is_some_and(|process| process.ended == EventMoment::NEVER)
    }

    #[cfg(feature = "perf")]
    pub fn is_running(&mut self, tid: u32) -> bool {
        self.threads.get(tid, EventMoment::NEVER).is_some_and(|thread| thread.ended == EventMoment::NEVER)
    }

    /// The owner of a sample, and the images at its time.
    pub fn locate(&mut self, head: &SampleHead, at: EventMoment, may_have_ended: bool) -> SamplePlace {
        let SampleHead { pid, tid, interrupt, .. } = *head;
        let owner = SampleOwner { process: None, tid, thread_name: None, interrupt, labels: head.labels.clone() };
        let mut place = SamplePlace { owner, images: SampleImages { kernel: self.kernel.at(at).cloned(), user: None } };
        let Some(pid) = pid.or_else(|| self.owner(tid, at)) else { return place };
        let name = |thread: &mut Life<ThreadState>| thread.value.name.at(at)?.clone();
        place.owner.thread_name = match self.threads.get(tid, at) {
            Some(thread) if thread.value.pid == pid && at < thread.ended => name(thread),
            _ => {
                self.learn(pid, tid, at, may_have_ended);
                self.threads.get(tid, at).and_then(name)
            }
        };
        if let Some(Life { value: process, .. }) = self.process(pid, at, true) {
            place.owner.process = Some(process.identity.at(at).unwrap_or(process.identity.current()).clone());
            place.images.user = process.images.at(at).cloned();
        }
        place
    }

    /// Notes that `tid` was in `pid` at `at`. A thread that we did not know of is taken to have begun when its id was
    /// last free, so that its earlier samples get this owner too.
    pub fn learn(&mut self, pid: u32, tid: u32, at: EventMoment, may_have_ended: bool) {
        let (since, ended) = match self.threads.get(tid, at) {
            Some(thread) if thread.value.pid == pid && (may_have_ended || at < thread.ended) => return,
            Some(thread) if at < thread.ended => (at, thread.ended),
            Some(thread) => (thread.ended, EventMoment::NEVER),
            None => (self.cutoff.min(at), EventMoment::NEVER),
        };
        self.begin_thread(pid, tid, since..ended, at, may_have_ended, None);
    }

    pub fn apply(&mut self, at: EventMoment, change: MachineChange, kernel_start: u64, late: bool) {
        match change {
            MachineChange::ProcessStart { pid, name } => self.begin_process(pid, at, Some(name), None),
            MachineChange::ProcessName { pid, name } => self.rename_process(pid, at, name, false),
            MachineChange::ProcessEnd { pid } => self.end_process(pid, at),
            MachineChange::Fork { parent_pid, parent_tid, pid, tid } => self.fork(parent_pid, parent_tid, pid, tid, at),
            MachineChange::Exec { pid, name } => self.exec(pid, at, name),
            MachineChange::ThreadStart { pid, tid } => {
                self.begin_thread(pid, tid, at..EventMoment::NEVER, at, false, None)
            }
            MachineChange::ThreadRundown { pid, tid } => self.learn(pid, tid, at, true),
            MachineChange::ThreadName { pid, tid, name } => self.rename_thread(pid, tid, at, name),
            MachineChange::ThreadEnd { pid, tid } => {
                let after_its_process = self.processes.get(pid, at).is_some_and(|process| process.ended <= at);
                self.learn(pid, tid, at, after_its_process);
                self.end_thread(tid, at, true);
            }
            MachineChange::Image { pid, mapping, rundown } => {
                let pid = Some(pid).filter(|&pid| pid != NO_ID && mapping.range().start < kernel_start);
                // A new epoch of the kernel would store the stacks of every process anew. So a driver is taken to have
                // been there all along, which starts none.
                let backdate = rundown || late || pid.is_none();
                self.edit_images(pid, at, rundown, mapping_bytes(&mapping), |space| match backdate {
                    true => space.discover(*mapping),
                    false => space.load(*mapping),
                });
            }
            MachineChange::ImageUnload { pid, range } => {
                let pid = Some(pid).filter(|&pid| pid != NO_ID && range.start < kernel_start);
                self.edit_images(pid, at, true, 0, |space| space.unmap(range));
            }
        }
    }

    /// The process that had `pid` at `at`. One is made if need be, so this is never `None`.
    #[inline]
    fn process(&mut self, pid: u32, at: EventMoment, may_have_ended: bool) -> Option<&mut Life<ProcessState>> {
        let free_since = match self.processes.get(pid, at) {
            Some(process) => Some(process.ended).filter(|&ended| ended <= at && !may_have_ended),
            None => Some(self.cutoff.min(at)),
        };
        if let Some(since) = free_since {
            self.begin_process(pid, since, None, None);
        }
        self.processes.get(pid, at)
    }

    fn begin_process(
        &mut self,
        pid: u32,
        since: EventMoment,
        name: Option<TaskName>,
        forked: Option<(Pin, ImageCost)>,
    ) {
        self.end_process(pid, since);
        self.identities += 1;
        let identity = Versions::new(identity(pid, self.identities, self.identities, name));
        let (images, image_cost) = forked.unwrap_or_else(|| (pin(&AddressSpace::new()), ImageCost::default()));
        let (images, threads) = (Versions::new(images), HashSet::default());
        let bytes = identity.current().bytes() + ImageCost::SPACE_BYTES;
        let value = ProcessState { identity, images, image_cost, threads, leader_ended: false };
        self.processes.begin(pid, Life { since, ended: EventMoment::NEVER, value }, bytes);
    }

    fn end_process(&mut self, pid: u32, at: EventMoment) {
        let threads = self.processes.end(pid, at).map(|process| std::mem::take(&mut process.threads));
        threads.into_iter().flatten().for_each(|tid| self.drop_thread(pid, tid, at));
    }

    /// Ends a thread along with its process or program. If that event is late, the thread may have begun after `at`.
    fn drop_thread(&mut self, pid: u32, tid: u32, at: EventMoment) {
        if let Some(thread) = self.threads.get(tid, EventMoment::NEVER).filter(|thread| thread.value.pid == pid) {
            let at = at.max(thread.since);
            self.threads.end(tid, at);
        }
    }

    /// The thread goes into the process that has `pid` at `at`, and lives no longer than that.
    fn begin_thread(
        &mut self,
        pid: u32,
        tid: u32,
        life: std::ops::Range<EventMoment>,
        at: EventMoment,
        may_have_ended: bool,
        name: Option<TaskName>,
    ) {
        if tid == NO_ID {
            return;
        }
        let moved = self.owner(tid, at).is_some_and(|owner| owner != pid);
        self.end_thread(tid, at, moved);
        let next_use = self.threads.next_use(tid, at);
        let Some(process) = self.process(pid, at, may_have_ended) else { return };
        let since = life.start.max(process.since);
        let ended = life.end.min(process.ended).min(next_use).max(since);
        if ended == EventMoment::NEVER {
            process.value.threads.insert(tid);
            process.value.leader_ended &= tid != pid;
        }
        let bytes = name_bytes(&name);
        self.threads.begin(tid, Life { since, ended, value: ThreadState { pid, name: Versions::new(name) } }, bytes);
    }

    fn end_thread(&mut self, tid: u32, at: EventMoment, may_end_process: bool) {
        // A late event may move the end of an earlier thread with this id. The process has let go of that one already.
        let running = self.threads.get(tid, at).is_some_and(|thread| thread.ended == EventMoment::NEVER);
        let Some(pid) = self.threads.end(tid, at).map(|thread| thread.pid).filter(|_| running) else { return };
        let Some(Life { value: process, .. }) = self.processes.get(pid, at) else { return };
        process.threads.remove(&tid);
        process.leader_ended |= tid == pid;
        if may_end_process && process.leader_ended && process.threads.is_empty() {
            self.end_process(pid, at);
        }
    }

    fn fork(&mut self, parent_pid: u32, parent_tid: u32, pid: u32, tid: u32, at: EventMoment) {
        let parent =
            self.threads.get(parent_tid, at).filter(|thread| at < thread.ended && thread.value.pid == parent_pid);
        let name = parent.and_then(|thread| thread.value.name.current().clone());
        if pid != parent_pid {
            let parent = self.processes.get(parent_pid, at).map(|process| &mut process.value);
            let name = name.clone().or_else(|| parent.as_ref()?.identity.current().name.get().cloned());
            let forked = parent.and_then(|parent| Some((pin(&parent.images.at(at)?.fork()), parent.image_cost.fork())));
            self.begin_process(pid, at, name, forked);
        }
        self.begin_thread(pid, tid, at..EventMoment::NEVER, at, false, name);
    }

    fn exec(&mut self, pid: u32, at: EventMoment, name: TaskName) {
        let cutoff = self.cutoff;
        let Some(Life { value: process, .. }) = self.process(pid, at, false) else { return };
        process.images.set(at, pin(&AddressSpace::new()), cutoff);
        let threads = std::mem::take(&mut process.threads);
        threads.into_iter().for_each(|tid| self.drop_thread(pid, tid, at));
        self.processes.bytes += ImageCost::SPACE_BYTES;
        self.rename_process(pid, at, name.clone(), true);
        self.begin_thread(pid, pid, at..EventMoment::NEVER, at, false, Some(name).filter(|name| !name.is_empty()));
    }

    fn rename_process(&mut self, pid: u32, at: EventMoment, name: TaskName, new_program: bool) {
        // Rundown can tell of a process just after its end.
        let last = self.processes.get(pid, at).and_then(|process| process.value.identity.current().name.get());
        let may_have_ended = last.is_none_or(|last| *last == name);
        self.identities += 1;
        self.processes.bytes += ProcessIdentity::BYTES + name.len();
        let (number, cutoff) = (self.identities, self.cutoff);
        let Some(Life { value: process, .. }) = self.process(pid, at, may_have_ended) else { return };
        let current = process.identity.current();
        if new_program || !name.is_empty() && *current.name.get_or_init(|| name.clone()) != name {
            let next = identity(pid, current.process, number, Some(name));
            process.identity.set(at, next, cutoff);
        }
    }

    fn rename_thread(&mut self, pid: u32, tid: u32, at: EventMoment, name: TaskName) {
        self.learn(pid, tid, at, true);
        let name = Some(name).filter(|name| !name.is_empty());
        self.threads.bytes += name_bytes(&name);
        if let Some(thread) = self.threads.get(tid, at).filter(|thread| *thread.value.name.current() != name) {
            thread.value.name.set(at, name, self.cutoff);
        }
    }

    /// Edits the images of a process, or without a `pid` the kernel's. `bytes` is the size of the new mapping.
    fn edit_images(
        &mut self,
        pid: Option<u32>,
        at: EventMoment,
        may_have_ended: bool,
        bytes: usize,
        edit: impl FnOnce(&AddressSpace),
    ) {
        let cutoff = self.cutoff;
        let (images, cost) = match pid {
            Some(pid) => match self.process(pid, at, may_have_ended) {
                Some(Life { value: process, .. }) => (&mut process.images, &mut process.image_cost),
                None => return,
            },
            None => (&mut self.kernel, &mut self.kernel_cost),
        };
        let Pin { space, epoch, .. } = images.current();
        edit(space);
        if space.epoch() != *epoch {
            images.set(at, pin(space), cutoff);
        }
        let added = cost.add_edit(bytes);
        if pid.is_some() {
            self.processes.bytes += added;
        }
    }
}

fn identity(pid: u32, process: u64, number: u64, name: Option<TaskName>) -> Arc<ProcessIdentity> {
    let name = name.filter(|name| !name.is_empty()).map_or_else(OnceLock::new, OnceLock::from);
    Arc::new(ProcessIdentity { pid, process, number, name })
}
