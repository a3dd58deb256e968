//! Whose a sample is, and the labels that say so.

use super::event::TaskName;
use super::sample::NO_ID;
use crate::{Error, Labels, Result};
use foldhash::HashMap;
use std::sync::{Arc, OnceLock};

/// A process under one of its names.
pub(super) struct ProcessIdentity {
    pub pid: u32,
    /// Tells apart the processes that had one pid.
    pub process: u64,
    /// Tells apart all identities, and is higher for later ones.
    pub number: u64,
    pub name: OnceLock<TaskName>,
}

impl ProcessIdentity {
    /// Its allocation and its name's, and its place in a list that may be half empty.
    pub const BYTES: usize = size_of::<Self>() + 112;

    pub fn bytes(&self) -> usize {
        Self::BYTES + self.name.get().map_or(0, |name| name.len())
    }
}

impl PartialEq for ProcessIdentity {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for ProcessIdentity {}

impl std::hash::Hash for ProcessIdentity {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.number);
    }
}

/// All that a sample's labels are made from. What is `None` is unknown.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SampleOwner {
    pub process: Option<Arc<ProcessIdentity>>,
    pub tid: u32,
    pub thread_name: Option<TaskName>,
    pub interrupt: Option<&'static str>,
    /// The host's own.
    pub labels: Option<Labels>,
}

impl SampleOwner {
    pub fn is_unnamed(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.name.get().is_none())
    }

    /// False in the "minimal processes" of Windows 10 and later, whose threads run only in the kernel. No event marks
    /// them, but their names are fixed, and lack the `.exe` of a program.
    pub fn has_user_mode(&self) -> bool {
        const MINIMAL: [&str; 6] =
            ["MemCompression", "Memory Compression", "Registry", "Secure System", "vmmem", "vmmemWSL"];
        let name = self.process.as_ref().and_then(|process| process.name.get());
        name.is_none_or(|name| !MINIMAL.iter().any(|minimal| minimal.as_bytes() == &name[..]))
    }

    /// The memory that it keeps alive.
    pub fn bytes(&self) -> usize {
        let process = self.process.as_ref().map_or(0, |process| process.bytes());
        process + self.thread_name.as_ref().map_or(0, |name| name.len()) + self.labels.as_ref().map_or(0, Labels::bytes)
    }

    fn labels(&self, choice: LabelChoice) -> Labels {
        let mut labels = self.labels.clone().unwrap_or_default();
        if choice.process {
            labels = match self.process.as_deref().map(|process| (process.pid, process.name.get())) {
                Some((_, Some(name))) => labels.with_text("process", name),
                Some((pid, None)) if choice.pid => labels.with_text("process", format!("[pid {pid}]")),
                Some((_, None)) => labels.with_text("process", "[unnamed]"),
                None => labels.with_text("process", "[unknown]"),
            };
        }
        if let Some(process) = self.process.as_ref().filter(|_| choice.pid) {
            labels = labels.with_number("pid", process.pid.into(), "");
        }
        if choice.tid && self.tid != NO_ID {
            labels = labels.with_number("tid", self.tid.into(), "");
        }
        if let Some(name) = self.thread_name.as_ref().filter(|_| choice.thread) {
            labels = labels.with_text("thread", name);
        }
        if let Some(kind) = self.interrupt.filter(|_| choice.interrupt) {
            labels = labels.with_text("interrupt", kind);
        }
        labels
    }
}

/// Which of the profiler's own labels samples get.
#[derive(Clone, Copy, Default)]
pub(super) struct LabelChoice {
    pid: bool,
    tid: bool,
    process: bool,
    thread: bool,
    interrupt: bool,
}

impl LabelChoice {
    const ALL: Self = Self { pid: true, tid: true, process: true, thread: true, interrupt: true };

    pub fn of<'a>(keys: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        keys.into_iter().try_fold(Self::default(), |choice, key| match key {
            "pid" => Ok(Self { pid: true, ..choice }),
            "tid" => Ok(Self { tid: true, ..choice }),
            "process" => Ok(Self { process: true, ..choice }),
            "thread" => Ok(Self { thread: true, ..choice }),
            "interrupt" => Ok(Self { interrupt: true, ..choice }),
            _ => {
                Err(Error::invalid(format!("\"{key}\" is none of the labels pid, tid, process, thread and interrupt")))
            }
        })
    }
}

/// Makes each owner's labels once. It starts afresh when it is full.
pub(super) struct OwnerLabels {
    choice: LabelChoice,
    by_owner: HashMap<SampleOwner, Labels>,
    bytes: usize,
    pub max_bytes: usize,
}

impl OwnerLabels {
    pub fn new() -> Self {
        Self { choice: LabelChoice::ALL, by_owner: HashMap::default(), bytes: 0, max_bytes: 0 }
    }

    pub fn choose(&mut self, choice: LabelChoice) {
        self.choice = choice;
        self.clear();
    }

    pub fn clear(&mut self) {
        self.by_owner.clear();
        self.bytes = 0;
    }

    #[inline]
    pub fn of(&mut self, owner: &SampleOwner) -> Labels {
        if let Some(labels) = self.by_owner.get(owner) {
            return labels.clone();
        }
        let labels = owner.labels(self.choice);
        // An unnamed process may still get its name.
        if !owner.is_unnamed() {
            if self.bytes > self.max_bytes {
                self.clear();
            }
            self.bytes += 2 * size_of::<(SampleOwner, Labels)>() + owner.bytes() + labels.bytes();
            self.by_owner.insert(owner.clone(), labels.clone());
        }
        labels
    }
}
