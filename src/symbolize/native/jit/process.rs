//! What a live Linux process tells about its perf map and its jitdump.

use crate::files::paths::under;
use crate::files::process::{self, TIME_STEP};
use crate::files::{Module, jitdump};
use crate::space::proc_maps;
use crate::util::text::path_from_bytes;
use std::fs::Metadata;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// A recording without the time of day is dated by its file, which perf may go on writing for this long.
const MAX_WRITING_TIME: Duration = Duration::from_secs(600);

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

/// Whether `map` was written by another process with the module's pid.
pub(super) fn is_of_another_process(module: &Module, map: &Metadata) -> Option<bool> {
    let written = map.modified().ok()?;
    let is_before = |start| is_earlier(written, start);
    let running_since = pid(module).and_then(process::start_time);
    if let Some(started) = module.evidence().process_started {
        let successor = running_since.filter(|now| now.duration_since(started).is_ok_and(|gap| gap > TIME_STEP));
        return Some(is_before(started) || successor.is_some_and(|start| start < written));
    }
    let recorded_from = module.evidence().sampled_from.filter(|_| module.evidence().started_while_recorded);
    if recorded_from.and_then(|time| time.checked_sub(MAX_WRITING_TIME)).is_some_and(is_before) {
        return Some(true);
    }
    if !is_before(running_since?) {
        return Some(false);
    }
    // The module may be from a recording of the earlier process, and then the map is its own.
    has_code_of(pid(module)?, module)
}

/// Whether the time at which the module's process started, or else the process `pid` that runs now, shows `map` to be
/// the module's.
pub(super) fn confirms(module: &Module, pid: u32, map: &Metadata) -> bool {
    let Ok(written) = map.modified() else { return false };
    let known = module.evidence();
    if known.process_started.is_some() || known.started_while_recorded && known.sampled_from.is_some() {
        return is_of_another_process(module, map) != Some(true);
    }
    process::start_time(pid).is_some_and(|start| !is_earlier(written, start)) && has_code_of(pid, module) == Some(true)
}

fn is_earlier(written: SystemTime, start: SystemTime) -> bool {
    start.duration_since(written).is_ok_and(|gap| gap > TIME_STEP)
}

/// Whether the running process has code at the module's addresses.
fn has_code_of(pid: u32, module: &Module) -> Option<bool> {
    let (maps, range) = (std::fs::read(process::folder(pid).join("maps")).ok()?, &module.range);
    let lines = proc_maps::parse(&maps).ok()?;
    Some(lines.into_iter().any(|line| line.executable && line.range.start < range.end && range.start < line.range.end))
}
