//! Finds a running process in `/proc`.
#![cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code, reason = "only Linux has it"))]

use std::path::{Path, PathBuf};

/// The folder that has the process's map, memory and root.
///
/// Our own is `/proc/self`, since `/proc` may be of an outer pid namespace, where our pid is another process's. Once the
/// main thread has ended, its folder is empty, so another thread's is taken. That is `/proc/TID`, which `/proc` does not
/// list, and not `task/TID`, which lacks `map_files`.
pub(crate) fn folder(pid: u32) -> PathBuf {
    let main = main_thread_folder(pid);
    let is_running = |folder: &Path| match std::fs::read_link(folder.join("exe")) {
        Ok(_) => true,
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    };
    if is_running(&main) {
        return main;
    }
    let threads = std::fs::read_dir(main.join("task")).into_iter().flatten().flatten();
    threads.map(|thread| Path::new("/proc").join(thread.file_name())).find(|folder| is_running(folder)).unwrap_or(main)
}

/// The folder whose `stat` has the process's start time. It stays for as long as any thread runs.
pub(crate) fn main_thread_folder(pid: u32) -> PathBuf {
    if pid == std::process::id() { "/proc/self".into() } else { format!("/proc/{pid}").into() }
}
