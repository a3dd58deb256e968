//! Finds a running process in `/proc`.
#![allow(dead_code, reason = "each platform and feature uses a part")]

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// The margin for holding a file's time against a process's. Some file systems round down to an even second.
pub(crate) const TIME_STEP: Duration = Duration::from_secs(2);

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

/// The root of a running process that sees other files than we do: in a container, or after `chroot`.
pub(crate) fn foreign_root(pid: u32) -> Option<Arc<Path>> {
    let view = |folder: &Path| Some([folder.join("ns/mnt").read_link().ok()?, folder.join("root").read_link().ok()?]);
    let folder = cfg!(target_os = "linux").then(|| folder(pid))?;
    (view(&folder)? != view(Path::new("/proc/thread-self"))?).then(|| folder.join("root").into())
}

/// The clock ticks from boot to a process's start. They tell it from a later process with its pid.
pub(crate) fn start_ticks(pid: u32) -> Option<u64> {
    let stat = std::fs::read(main_thread_folder(pid).join("stat")).ok()?;
    // Field 22. Field 2 is the name in brackets, which may hold anything.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    std::str::from_utf8(after_name).ok()?.split_whitespace().nth(19)?.parse().ok()
}

#[cfg(any(target_os = "linux", target_os = "android"))]
pub(crate) fn start_time(pid: u32) -> Option<SystemTime> {
    let ticks = start_ticks(pid)?;
    // Not `/proc/uptime`, which some containers replace with their own.
    // SAFETY: zeros are a valid `timespec`, and neither call touches other memory.
    let (status, now, ticks_per_second) = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now), now, libc::sysconf(libc::_SC_CLK_TCK))
    };
    let since_boot = Duration::new(now.tv_sec.try_into().ok()?, now.tv_nsec.try_into().ok()?);
    let started = Duration::from_secs(ticks).checked_div(ticks_per_second.try_into().ok()?)?;
    SystemTime::now().checked_sub(since_boot.checked_sub(started).filter(|_| status == 0)?)
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub(crate) fn start_time(_pid: u32) -> Option<SystemTime> {
    None
}
