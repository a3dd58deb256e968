//! From perf's names for code to mappings, with the evidence that tells whether a file is still the one that ran.

use super::header::RecordingHeader;
use super::mmap::MmapRecord;
use crate::Mapping;
use crate::files::module_kind::{KERNEL_PATH, ModuleKind, VDSO_PATH};
use crate::files::{Evidence, Inode, process};
use crate::sources::shared::options::ImportOptions;
use crate::util::text::{hex, path_from_bytes};
use foldhash::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// How far the time of day may drift from the records' clock during a recording.
const CLOCK_DRIFT: Duration = Duration::from_secs(1);

pub(super) struct ImageMaker {
    /// Whether the recording's inodes are those of this machine.
    is_local: bool,
    end_time: Option<SystemTime>,
    /// For the kernel, its modules and the vDSO.
    kernel_evidence: Arc<Evidence>,
    /// The root of each process that still runs in a container.
    containers: HashMap<u32, Option<Arc<Evidence>>>,
    /// For each process that ran `exec` during the recording.
    started: HashMap<u32, Arc<Evidence>>,
}

impl ImageMaker {
    pub fn new(header: &RecordingHeader, options: &ImportOptions) -> Self {
        let (kernel_release, kallsyms) = (header.release.as_deref().map(Into::into), header.kallsyms.clone());
        // Many machines are called `localhost`, so the kernel must agree too.
        let is_local = this_machine().is_some_and(|(host, release)| {
            (Some(host), Some(release)) == (header.host.clone(), header.release.clone())
        });
        Self {
            is_local,
            end_time: options.time,
            kernel_evidence: Arc::new(Evidence { kernel_release, kallsyms, ..Evidence::NONE }),
            containers: HashMap::default(),
            started: HashMap::default(),
        }
    }

    /// `time` is on the records' clock.
    pub fn in_process(&mut self, header: &RecordingHeader, mmap: &MmapRecord<'_>, time: u64) -> Mapping {
        let range = mmap.range.clone();
        if mmap.kind().is_anonymous() {
            // A profile stores no pid, so the path says where the names are. With this offset, parts of a region that
            // has grown are alike.
            return self
                .jit_code(Mapping::new(range, mmap.range.start, format!("/tmp/perf-{}.map", mmap.pid)), mmap.pid);
        }
        if mmap.kind() == ModuleKind::Vdso {
            // Only `exec` maps it. The records that perf makes up for running processes have no time.
            if time > 0 {
                let process_started = wall_time(header, time);
                let evidence = Evidence { process_started, started_while_recorded: true, ..Evidence::NONE };
                self.started.insert(mmap.pid, Arc::new(evidence));
            }
            // A 64-bit kernel has another vDSO for 32-bit processes, and perf has its build id under this name.
            let is_wide = header.architecture.as_deref().is_some_and(|name| name.contains("64") || name == "s390x");
            let path = if is_wide && range.end <= 1 << 32 { b"[vdso32]" } else { VDSO_PATH.as_bytes() };
            let mapping = Mapping::new(range, 0, path_from_bytes(path)).with_build_id(build_id(header, mmap, path));
            return mapping.with_evidence(self.kernel_evidence.clone());
        }
        let (build_id, container) = (build_id(header, mmap, mmap.path), self.container(mmap.pid));
        if !build_id.is_empty() {
            // Another file may have the path by now, and the build id will tell.
            let path = mmap.path.strip_suffix(b" (deleted)").unwrap_or(mmap.path);
            let mapping = Mapping::new(range, mmap.offset, path_from_bytes(path)).with_build_id(build_id);
            return container.into_iter().fold(mapping, Mapping::with_evidence);
        }
        let mapping = Mapping::new(range, mmap.offset, path_from_bytes(mmap.path));
        // .NET runs its JIT's code from such a file.
        if mmap.kind() == ModuleKind::MemoryFile {
            return self.jit_code(mapping, mmap.pid);
        }
        let inode = mmap.inode.filter(|_| self.is_local);
        // Only the inode can show that a file in there is not that of another process with this pid.
        let process_root = container.filter(|_| inode.is_some()).and_then(|known| known.process_root.clone());
        mapping.with_evidence(match mmap.file_name().starts_with(b"jitted-") {
            // `perf inject --jit` writes these files after the recording, and makes up their generation.
            true => Evidence {
                inode: inode.map(|inode| Inode { generation: 0, ..inode }),
                mapped_by: self.end_time,
                ..Evidence::NONE
            },
            false => Evidence { inode, process_root, mapped_by: self.mapped_by(header, time), ..Evidence::NONE },
        })
    }

    pub fn container(&mut self, pid: u32) -> Option<Arc<Evidence>> {
        let evidence = |root| Arc::new(Evidence { process_root: Some(root), ..Evidence::NONE });
        self.containers.entry(pid).or_insert_with(|| process::foreign_root(pid).map(evidence)).clone()
    }

    fn jit_code(&self, mapping: Mapping, pid: u32) -> Mapping {
        self.started.get(&pid).cloned().into_iter().fold(mapping.with_pid(pid), Mapping::with_evidence)
    }

    /// The earliest time of day that is known to be after the record's.
    fn mapped_by(&self, header: &RecordingHeader, time: u64) -> Option<SystemTime> {
        let exact = wall_time(header, time).and_then(|wall| wall.checked_add(CLOCK_DRIFT));
        exact.into_iter().chain(self.end_time).min()
    }

    pub fn in_kernel(&self, header: &RecordingHeader, mmap: &MmapRecord<'_>) -> Mapping {
        let mapping = if matches!(mmap.kind(), ModuleKind::Kernel { .. }) {
            // The offset is the address of the symbol that the name ends with.
            let start = if mmap.range.contains(&mmap.offset) { mmap.offset } else { mmap.range.start };
            Mapping::new(start..mmap.range.end, 0, path_from_bytes(mmap.path)).with_build_id(build_id(
                header,
                mmap,
                KERNEL_PATH.as_bytes(),
            ))
        } else {
            // kallsyms knows `/lib/modules/…/snd-pcm.ko.xz` as `[snd_pcm]`.
            let path = match mmap.kind() {
                ModuleKind::KernelModule { name, .. } => format!("[{}]", name.replace('-', "_")).into(),
                _ => path_from_bytes(mmap.path),
            };
            Mapping::new(mmap.range.clone(), 0, path).with_build_id(build_id(header, mmap, mmap.path))
        };
        mapping.with_evidence(self.kernel_evidence.clone())
    }
}

/// The time of day of a record, if the recording has a reading of both clocks.
fn wall_time(header: &RecordingHeader, time: u64) -> Option<SystemTime> {
    // The records that perf makes up have no time, and tell of what was there when it read the clocks.
    let wall = header.clock_reading().map(|(own, wall)| wall.saturating_add(time.saturating_sub(own)));
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(wall.filter(|&wall| wall > 0)?))
}

/// The record's own, or else the one that the header has for `path`, or else none.
fn build_id(header: &RecordingHeader, mmap: &MmapRecord<'_>, path: &[u8]) -> String {
    mmap.build_id.map(hex).or_else(|| header.build_ids.get(path).cloned()).unwrap_or_default()
}

/// The host's name and the kernel's release.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn this_machine() -> Option<(String, String)> {
    // SAFETY: The struct is arrays of bytes, which the call fills with texts that end in a NUL.
    unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        let text = |field: &[libc::c_char]| {
            crate::escape_bytes(std::ffi::CStr::from_ptr(field.as_ptr()).to_bytes()).into_owned()
        };
        (libc::uname(&mut names) == 0).then(|| (text(&names.nodename), text(&names.release)))
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn this_machine() -> Option<(String, String)> {
    None
}
