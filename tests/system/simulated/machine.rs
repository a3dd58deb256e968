//! A machine with few ids, so that they are soon reused. It logs events as ETW and perf do, and knows the truth.

use crate::K;
use pprof_deck::Mapping;
use pprof_deck::system::Event;
use std::collections::BTreeMap;

const SLOTS: u64 = 3;
const SLOT_BYTES: u64 = 0x1000;
const IDS: std::ops::Range<u32> = 10..16;

/// What the machine does next. Each number picks one of whatever there is to pick from.
pub type Step = (u8, [u8; 3]);

/// An event, which owns its lists.
#[derive(Clone, Debug)]
pub enum Logged {
    /// A thread's start or rundown.
    Arrival(Event<'static>),
    Other(Event<'static>),
    Sample {
        id: usize,
        pid: Option<u32>,
        tid: u32,
        ip: u64,
        stack: Option<[Vec<u64>; 2]>,
    },
    Part {
        pid: u32,
        tid: u32,
        time: u64,
        pcs: Vec<u64>,
        key: Option<u64>,
    },
    Definition(u64, Vec<u64>),
}

#[derive(Debug)]
pub struct Truth {
    pub pid: u32,
    pub tid: u32,
    pub process: String,
    pub frames: String,
    /// Whether the sample or its stack has the pid.
    pub tells_pid: bool,
}

#[derive(Clone, Default)]
struct Process {
    name: String,
    files: BTreeMap<u64, String>,
    /// Older than the trace, and not run down yet.
    hidden: bool,
}

/// Its user stack, and the samples that wait for that, each with the frames that it will then have.
type SystemCall = (Vec<u64>, Vec<(usize, String)>);

struct Thread {
    pid: u32,
    call: Option<SystemCall>,
}

#[derive(Default)]
pub struct Machine {
    processes: BTreeMap<u32, Process>,
    threads: BTreeMap<u32, Thread>,
    /// Stack parts that are taken, but not logged yet.
    backlog: Vec<Logged>,
    /// By whether they are the kernel's, and number.
    keys: BTreeMap<(bool, u64), Vec<u64>>,
    /// An event's time is its index.
    pub log: Vec<Logged>,
    pub truth: Vec<Truth>,
}

fn image(slot: u64, file: &str) -> Mapping {
    Mapping::new(slot * SLOT_BYTES..(slot + 1) * SLOT_BYTES, 0, file)
}

impl Machine {
    pub fn run(steps: &[Step], late_rundown: bool) -> Self {
        let mut machine = Self::default();
        machine.say(Event::image_rundown(0, Mapping::new(K..K + SLOT_BYTES, 0, "kernel")));
        for pid in [10, 11] {
            let files = [(1, format!("old{pid}")), (2, "lib0".into())].into();
            machine.processes.insert(pid, Process { name: format!("old{pid}"), files, hidden: true });
            machine.threads.insert(pid, Thread { pid, call: None });
            machine.log.push(Logged::Arrival(Event::thread_rundown(pid, pid)));
            if !late_rundown {
                machine.run_down(pid);
            }
        }
        steps.iter().for_each(|&step| machine.step(step));
        machine.log_backlog();
        Vec::from_iter(machine.processes.keys().copied()).into_iter().for_each(|pid| machine.run_down(pid));
        machine.log.extend(machine.keys.iter().map(|(&(_, key), pcs)| Logged::Definition(key, pcs.clone())));
        machine
    }

    fn say(&mut self, event: Event<'static>) {
        self.log.push(Logged::Other(event));
    }

    fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.get_mut(&pid).unwrap()
    }

    fn run_down(&mut self, pid: u32) {
        let Process { name, files, .. } = self.process(pid).clone();
        self.process(pid).hidden = false;
        self.say(Event::process_name(pid, name));
        files.iter().for_each(|(&slot, file)| self.say(Event::image_rundown(pid, image(slot, file))));
    }

    fn step(&mut self, (what, [a, b, c]): Step) {
        let (&tid, &Thread { pid, .. }) = self.threads.iter().nth(usize::from(a) % self.threads.len()).unwrap();
        let free = IDS.cycle().skip(b.into()).take(IDS.len()).find(|id| !self.threads.contains_key(id));
        let (slot, name) = (1 + u64::from(b) % SLOTS, format!("p{}", self.log.len()));
        let what = what % 20;
        let replaces = what == 7 && self.process(pid).files.contains_key(&slot);
        if self.process(pid).hidden && (matches!(what, 2..=6) || replaces) {
            self.run_down(pid);
        }
        match (what, free) {
            (0, Some(new)) => self.start_thread(pid, new),
            (1, Some(new)) => {
                self.say(Event::process_start(new, &name));
                self.processes.insert(new, Process { name, ..Process::default() });
                self.start_thread(new, new);
            }
            (2, Some(new)) => {
                let child = self.process(pid).clone();
                self.processes.insert(new, child);
                self.threads.insert(new, Thread { pid: new, call: None });
                self.say(Event::fork(pid, pid, new, new));
            }
            (3, _) => {
                self.end_threads(|other, thread| thread.pid == pid && other != pid);
                self.threads.insert(pid, Thread { pid, call: None });
                self.say(Event::exec(pid, &name));
                *self.process(pid) = Process { name, ..Process::default() };
            }
            (4 | 5, _) if tid != pid => self.end_threads(|other, _| other == tid),
            (4 | 5, _) if self.processes.len() > 1 => {
                self.end_threads(|_, thread| thread.pid == pid);
                self.processes.remove(&pid);
                if c % 2 == 0 {
                    self.say(Event::process_end(pid));
                }
            }
            (6, _) => {
                self.process(pid).files.remove(&slot);
                self.say(Event::image_unload(pid, image(slot, "").range()));
            }
            (7, _) => {
                let file = format!("lib{}", c % 3);
                self.say(Event::image_load(pid, image(slot, &file)));
                self.process(pid).files.insert(slot, file);
            }
            (8 | 9, _) => self.log_backlog(),
            (10 | 11, _) => self.leave_kernel(tid, c),
            _ => self.sample(pid, tid, b, c),
        }
    }

    fn start_thread(&mut self, pid: u32, tid: u32) {
        self.threads.insert(tid, Thread { pid, call: None });
        self.log.push(Logged::Arrival(Event::thread_start(pid, tid)));
    }

    /// A process's first thread goes last.
    fn end_threads(&mut self, doomed: impl Fn(u32, &Thread) -> bool) {
        let ids = self.threads.iter().filter(|(tid, thread)| doomed(**tid, thread)).map(|(&tid, own)| (own.pid, tid));
        let mut ids = Vec::from_iter(ids);
        ids.sort_by_key(|(pid, tid)| pid == tid);
        for (pid, tid) in ids {
            self.threads.remove(&tid);
            self.say(Event::thread_end(pid, tid));
        }
    }

    fn describe(&self, pid: u32, pcs: &[u64]) -> String {
        let addresses = pcs.iter().zip(0..).map(|(pc, depth)| pc - u64::from(depth > 0));
        let names = addresses.map(|pc| match self.processes[&pid].files.get(&(pc / SLOT_BYTES)) {
            _ if pc >= K => format!("kernel+{:x}", pc - K),
            Some(file) => format!("{file}+{:x}", pc % SLOT_BYTES),
            None => format!("{pc:x}"),
        });
        Vec::from_iter(names).join(" ")
    }

    fn sample(&mut self, pid: u32, tid: u32, place: u8, style: u8) {
        let pc = |bits: u8| (1 + u64::from(bits) % SLOTS) * SLOT_BYTES + 0x10 + u64::from(bits % 2);
        let call = self.threads[&tid].call.as_ref().map(|(user, _)| user.clone());
        let in_kernel = call.is_some() || place.is_multiple_of(3);
        let user = call.unwrap_or(vec![pc(place / 3), pc(place / 16)]);
        let kernel = if in_kernel { vec![K + 0x10 + u64::from(place % 4), K + 0x40] } else { vec![] };
        let (id, time, ip) = (self.truth.len(), self.log.len() as u64, *kernel.first().unwrap_or(&user[0]));
        let (inner, outer) = (self.describe(pid, &kernel), self.describe(pid, &user));
        let mut frames = format!("{inner} {outer}").trim().to_owned();
        let (told, stack) =
            (Some(pid).filter(|_| style.is_multiple_of(8)), (style % 8 < 2).then(|| [kernel.clone(), user.clone()]));
        self.log.push(Logged::Sample { id, pid: told, tid, ip, stack });
        let key = |bits: u8| Some(u64::from(bits % 4)).filter(|&key| key < 2);
        match style % 8 {
            0 | 1 => {}
            2 => frames = format!("{} [no stack]", self.describe(pid, &[ip])),
            _ if in_kernel => {
                self.backlog.push(Logged::Part { pid, tid, time, pcs: kernel, key: key(style / 8) });
                let (_, waiting) = self.threads.get_mut(&tid).unwrap().call.get_or_insert((user, Vec::new()));
                waiting.push((id, frames));
                frames = format!("{inner} [no user stack]");
            }
            _ => self.backlog.push(Logged::Part { pid, tid, time, pcs: user, key: key(style / 8) }),
        }
        let process = self.process(pid).name.clone();
        self.truth.push(Truth { pid, tid, process, frames, tells_pid: !matches!(style % 8, 1 | 2) });
    }

    /// The user part names the first or the last sample of the call.
    fn leave_kernel(&mut self, tid: u32, choice: u8) {
        let Thread { pid, call } = self.threads.get_mut(&tid).unwrap();
        let (pid, Some((pcs, waiting))) = (*pid, call.take()) else { return };
        let named = if choice.is_multiple_of(2) { waiting[0].0 } else { waiting[waiting.len() - 1].0 };
        let time = self.log.iter().position(|event| matches!(event, Logged::Sample { id, .. } if *id == named));
        let key = Some(u64::from(choice / 2 % 4)).filter(|&key| key < 2);
        self.backlog.push(Logged::Part { pid, tid, time: time.unwrap() as u64, pcs, key });
        waiting.into_iter().for_each(|(id, frames)| self.truth[id].frames = frames);
    }

    /// A key is defined when its number is needed for another stack.
    fn log_backlog(&mut self) {
        for part in std::mem::take(&mut self.backlog) {
            if let Logged::Part { pcs, key: Some(key), .. } = &part
                && let Some(old) = self.keys.insert((pcs[0] >= K, *key), pcs.clone()).filter(|old| old != pcs)
            {
                self.log.push(Logged::Definition(*key, old));
            }
            self.log.push(part);
        }
    }
}
