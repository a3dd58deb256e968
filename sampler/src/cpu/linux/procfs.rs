//! Lists the threads, and reads their status, from `/proc`.

use crate::cpu::time::ThreadId;
use std::collections::HashMap;
use std::ffi::c_int;
use std::io::{self, Read};

/// The text of a thread's `status` file.
pub(super) struct StatusFile(Vec<u8>);

impl StatusFile {
    pub fn of_calling_thread() -> io::Result<Self> {
        // Some emulators have no `thread-self`, and no pid namespaces either.
        Self::read("/proc/thread-self/status").or_else(|_| Self::of_listed(crate::linux::thread_id()))
    }

    fn of_listed(listed_id: ThreadId) -> io::Result<Self> {
        Self::read(&format!("/proc/self/task/{listed_id}/status"))
    }

    fn read(path: &str) -> io::Result<Self> {
        let mut text = Vec::with_capacity(4096);
        // `take` keeps it from asking for the file's size, which `/proc` does not know.
        std::fs::File::open(path)?.take(u64::MAX).read_to_end(&mut text)?;
        Ok(Self(text))
    }

    /// The rest of the line that starts with `name` and a colon.
    pub fn field(&self, name: &str) -> Option<&str> {
        let mut lines = self.0.split(|&byte| byte == b'\n');
        let value = lines.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":"))?;
        Some(std::str::from_utf8(value).ok()?.trim())
    }

    pub fn number(&self, name: &str) -> u64 {
        self.field(name).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    pub fn blocks(&self, signal: c_int) -> bool {
        let mask = self.field("SigBlk").and_then(|mask| u128::from_str_radix(mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
    }

    /// The thread's id in each pid namespace, from that of `/proc` to its own.
    fn ids(&self) -> impl Iterator<Item = ThreadId> {
        self.field("NSpid").unwrap_or_default().split_whitespace().filter_map(|id| id.parse().ok())
    }
}

pub(super) struct ThreadList {
    /// In a pid namespace that has kept an outer `/proc`, the listed ids are not those that system calls take. This
    /// then has each thread's listed id, by its own.
    listed_ids: Option<HashMap<ThreadId, ThreadId>>,
}

impl ThreadList {
    pub fn new() -> io::Result<Self> {
        let is_outer = StatusFile::of_calling_thread()?.ids().count() > 1;
        Ok(Self { listed_ids: is_outer.then(HashMap::new) })
    }

    /// It is empty when the process has run out of descriptors.
    pub fn list(&mut self) -> Vec<ThreadId> {
        let Ok(entries) = std::fs::read_dir("/proc/self/task") else { return Vec::new() };
        let listed = entries.map_while(Result::ok).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let Some(listed_ids) = &mut self.listed_ids else { return listed.collect() };
        let own_ids: HashMap<_, _> = listed_ids.drain().map(|(own, listed)| (listed, own)).collect();
        let own_id = |id| own_ids.get(&id).copied().or_else(|| StatusFile::of_listed(id).ok()?.ids().last());
        listed_ids.extend(listed.filter_map(|id| Some((own_id(id)?, id))));
        listed_ids.keys().copied().collect()
    }

    fn listed_id(&self, thread: ThreadId) -> Option<ThreadId> {
        self.listed_ids.as_ref().map_or(Some(thread), |listed_ids| listed_ids.get(&thread).copied())
    }

    pub fn status(&self, thread: ThreadId) -> Option<StatusFile> {
        StatusFile::of_listed(self.listed_id(thread)?).ok()
    }

    pub fn name(&self, thread: ThreadId) -> Option<Vec<u8>> {
        let line = std::fs::read(format!("/proc/self/task/{}/comm", self.listed_id(thread)?)).ok()?;
        Some(line.strip_suffix(b"\n")?.to_vec())
    }
}
