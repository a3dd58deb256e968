//! Maps each function of a jitdump at the time when it was loaded, as `perf inject --jit` does.
//!
//! A runtime maps its `jit-PID.dump` so that perf records the path. Each function becomes a mapping of the dump, at
//! the offset of its code there. An address that is used again so gets the name that it had at the sample's time.

use super::header::RecordingHeader;
use crate::files::jitdump::{self, JitDump, Placement};
use crate::files::{Evidence, Search, SearchOptions, Session, Trail};
use crate::system::event::Event;
use crate::system::profiler::SystemProfiler;
use crate::{Mapping, Result};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const CLOCK_MONOTONIC: u32 = 1;
/// Each holds its file open. The code of further processes is named from their perf maps.
const MAX_OPEN_DUMPS: usize = 256;
const MAX_NOTES: usize = 32;

struct JitProcess {
    dump: JitDump,
    /// As the process knew it.
    path: PathBuf,
    /// Leads to the dump, if the process still runs in a container.
    container: Option<Arc<Evidence>>,
    /// Whether the dump's times are on the records' clock.
    is_timed: bool,
    /// How many of its placements have been dealt with.
    done: usize,
}

pub(super) struct JitProcesses {
    options: SearchOptions,
    by_pid: HashMap<u32, JitProcess>,
    pub notes: BTreeSet<String>,
}

impl JitProcesses {
    pub fn new(options: &SearchOptions) -> Self {
        Self { options: options.clone(), by_pid: HashMap::default(), notes: BTreeSet::new() }
    }

    /// Takes the mapping of the dump itself.
    pub fn open(&mut self, header: &RecordingHeader, pid: u32, path: &Path, container: Option<Arc<Evidence>>) {
        if self.by_pid.get(&pid).is_some_and(|known| known.path == path) {
            return;
        }
        if self.by_pid.len() >= MAX_OPEN_DUMPS {
            return self.note(format!(
                "more than {MAX_OPEN_DUMPS} processes at a time have a jitdump; the others' are not read"
            ));
        }
        let marker = container.iter().cloned().fold(Mapping::new(0..1, 0, path), Mapping::with_evidence);
        let (session, mut trail) = (Session::new(&self.options), Trail::default());
        let Some(dump) = jitdump::find(&mut Search::new(marker.module(), &session, &mut trail)) else {
            return self.note(trail.notes.join("; "));
        };
        dump.damage().into_iter().for_each(|note| self.note(note));
        let is_timed = header.clock() == Some(CLOCK_MONOTONIC) && !dump.counts_ticks();
        self.by_pid.insert(pid, JitProcess { dump, path: path.to_owned(), container, is_timed, done: 0 });
    }

    /// For a process that ends, or runs another program.
    pub fn close(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
    }

    /// Reads what the runtimes have added to their dumps, which grow while a pipe is being read.
    pub fn reread(&mut self) {
        let processes = std::mem::take(&mut self.by_pid).into_iter();
        let reread = processes.filter_map(|(pid, process)| {
            let (path, id) = (process.dump.path().to_owned(), process.dump.id());
            let dump = JitDump::resume(&path, process.dump.into_index()).ok().filter(|dump| dump.id() == id)?;
            Some((pid, JitProcess { dump, ..process }))
        });
        self.by_pid.extend(reread);
    }

    /// Maps the functions that a process has loaded by `now`.
    #[inline]
    pub fn catch_up(&mut self, pid: u32, now: u64, profiler: &mut SystemProfiler) -> Result<()> {
        let Some(process) = self.by_pid.get_mut(&pid) else { return Ok(()) };
        let waiting = process.dump.placements().get(process.done..).unwrap_or_default();
        let due = match process.is_timed {
            true => &waiting[..waiting.iter().take_while(|placement| placement.time <= now).count()],
            false => waiting,
        };
        if due.is_empty() {
            return Ok(());
        }
        let usable = if process.is_timed { due.iter().collect() } else { unambiguous(due) };
        let (id, any_left_out) = (process.dump.id(), usable.len() < due.len());
        for Placement { range, file_offset, .. } in usable.into_iter().filter(|placement| !placement.range.is_empty()) {
            let function = Mapping::new(range.clone(), *file_offset, &process.path).with_build_id(&id);
            let function = process.container.iter().cloned().fold(function, Mapping::with_evidence);
            profiler.add(now, Event::image_load(pid, function))?;
        }
        process.done += due.len();
        if any_left_out {
            self.note(
                "a JIT has used addresses again, and its jitdump names those only with `perf record -k mono`".into(),
            );
        }
        Ok(())
    }

    fn note(&mut self, text: String) {
        if self.notes.len() < MAX_NOTES {
            self.notes.insert(text);
        }
    }
}

/// The placements that overlap no other. Only these are right at any time.
fn unambiguous(placements: &[Placement]) -> Vec<&Placement> {
    let mut sorted = Vec::from_iter(placements);
    sorted.sort_by_key(|placement| placement.range.start);
    let mut highest_end = 0;
    let alone = sorted.iter().enumerate().filter(|&(index, Placement { range, .. })| {
        let is_clear =
            highest_end <= range.start && sorted.get(index + 1).is_none_or(|next| range.end <= next.range.start);
        highest_end = highest_end.max(range.end);
        is_clear
    });
    alone.map(|(_, &placement)| placement).collect()
}
