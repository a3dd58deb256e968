//! What a live Linux process tells about its perf map and its jitdump.

use crate::files::paths::under;
use crate::files::{Module, jitdump, process};
use crate::space::proc_maps;
use crate::util::text::path_from_bytes;
use std::fs::Metadata;
use std::path::PathBuf;
use std::time::Duration;

/// Some file systems round times down to an even second.
const TIME_STEP: Duration = Duration::from_secs(2);

fn pid(module: &Module) -> Option<u32> {
    module.pid.filter(|_| cfg!(any(target_os = "linux", target_os = "android")))
}

/// A process in a container writes to its own `/tmp`, under the pid that it knows itself by.
pub(super) fn map_in_own_root(module: &Module) -> Option<PathBuf> {
    let pid = pid(module)?;
    let status = std::fs::read(process::main_thread_folder(pid).join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    let own = pids.split_whitespace().next_back().and_then(|own| own.parse().ok()).unwrap_or(pid);
    Some(process::folder(pid).join(format!("root/tmp/perf-{own}.map")))
}

/// A runtime maps its jitdump, so that profilers learn of it.
pub(super) fn mapped_dump(module: &Module) -> Option<PathBuf> {
    let pid = pid(module)?;
    let maps = std::fs::read(process::folder(pid).join("maps")).ok()?;
    let lines = proc_maps::parse(&maps).ok()?;
    // The module may be from a recording of an earlier process with this pid.
    lines.iter().find(|line| line.executable && line.range.contains(&module.range.start))?;
    let path = lines.iter().map(|line| path_from_bytes(line.path)).find(|path| jitdump::pid_in_name(path).is_some())?;
    Some(under(process::folder(pid).join("root"), &path))
}

/// Whether the module's process is running, and started after the last write to `map`.
pub(super) fn started_after(module: &Module, map: &Metadata) -> Option<bool> {
    let pid = pid(module)?;
    if map.modified().ok()?.elapsed().ok()? <= age(pid)?.saturating_add(TIME_STEP) {
        return Some(false);
    }
    // The module may be from a recording of the earlier process, and then the map is its own.
    let (maps, range) = (std::fs::read(process::folder(pid).join("maps")).ok()?, &module.range);
    let lines = proc_maps::parse(&maps).ok()?;
    Some(lines.into_iter().any(|line| line.executable && line.range.start < range.end && range.start < line.range.end))
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn age(pid: u32) -> Option<Duration> {
    let ticks = proc_maps::start_time(&std::fs::read(process::main_thread_folder(pid).join("stat")).ok()?)?;
    // Not `/proc/uptime`, which some containers replace with their own.
    // SAFETY: zeros are a valid `timespec`, and neither call touches other memory.
    let (status, now, ticks_per_second) = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now), now, libc::sysconf(libc::_SC_CLK_TCK))
    };
    let now = Duration::new(now.tv_sec.try_into().ok()?, now.tv_nsec.try_into().ok()?);
    let started = Duration::from_secs(ticks).checked_div(ticks_per_second.try_into().ok()?)?;
    now.checked_sub(started).filter(|_| status == 0)
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn age(_pid: u32) -> Option<Duration> {
    None
}
