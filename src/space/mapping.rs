//! A file, or anonymous code, at a range of addresses.

use crate::files::{Evidence, FileStamp, HeldFile, Inode, Module, ModuleKind};
use crate::util::text::{file_name, path_text};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// A module as a process sees it: a file, or anonymous code, at a range of run-time addresses.
///
/// | Code | Range and offset | Path | Build id |
/// |---|---|---|---|
/// | ELF | An executable segment and its file offset | The file | The GNU note, in hex |
/// | PE | The whole image, offset 0 | The file | The PDB's GUID and age, as in a symbol store |
/// | Mach-O | The `__TEXT` segment, offset 0 | The file | The UUID, in hex |
/// | ELF, translated | `0..u64::MAX` and offset 0, for link-time addresses | The file | The GNU note, in hex |
/// | JIT | The region, offset 0 | Empty; give the pid | |
/// | Linux | From `_text`, offset 0 | `[kernel.kallsyms]_text`, or `[name]` for a module | The kernel's note |
///
/// ```
/// let libc = pprof_deck::Mapping::new(0x7f00_0002_6000..0x7f00_0017_b000, 0x26000, "/usr/lib/libc.so.6")
///     .with_build_id("93ac61ec5a8eb1396f9fbd350e3169a558528a40");
/// assert_eq!(libc.file_offset(), 0x26000);
/// ```
#[derive(Clone, Debug)]
pub struct Mapping {
    main: bool,
    module: Module,
}

impl Mapping {
    /// The bytes of `path` from `file_offset` on, at the addresses in `range`.
    pub fn new(range: Range<u64>, file_offset: u64, path: impl Into<PathBuf>) -> Self {
        Self { main: false, module: Module { range, file_offset, path: path.into(), ..Module::default() } }
    }

    /// Says which build was mapped. A file with another id is never used for names.
    #[must_use]
    pub fn with_build_id(mut self, build_id: impl Into<String>) -> Self {
        self.module.build_id = build_id.into();
        self
    }

    /// Names the process, for symbolizers that find a JIT's map by it.
    #[must_use]
    pub fn with_pid(mut self, pid: u32) -> Self {
        self.module.pid = Some(pid);
        self
    }

    /// Keeps the file itself, so that it can be read after it is deleted or replaced, or the process is gone.
    #[must_use]
    pub fn with_file(self, file: Arc<File>) -> Self {
        self.with_held_file(HeldFile::given(file))
    }

    #[must_use]
    pub(crate) fn with_held_file(mut self, file: Arc<HeldFile>) -> Self {
        self.module.file = Some(file);
        self
    }

    /// Says whether this is the program itself, which a profile lists first. Where no mapping says so, it is the
    /// first one added whose path does not look like a library's.
    #[must_use]
    pub fn with_main(mut self, main: bool) -> Self {
        self.main = main;
        self
    }

    /// The run-time addresses.
    pub fn range(&self) -> Range<u64> {
        self.module.range.clone()
    }

    /// The offset in the file of the range's first byte.
    pub fn file_offset(&self) -> u64 {
        self.module.file_offset
    }

    /// The path as the process knew it. It may be in another host's syntax, a name in brackets, or empty.
    pub fn path(&self) -> &Path {
        &self.module.path
    }

    /// The build id, if known.
    pub fn build_id(&self) -> Option<&str> {
        self.module.build_id()
    }

    /// The process, if known.
    pub fn pid(&self) -> Option<u32> {
        self.module.pid
    }

    /// Whether it was [marked](Self::with_main) as the program itself.
    pub fn is_main(&self) -> bool {
        self.main
    }

    /// The file, if it was opened when it was mapped. Threads share it, so read it by position, and never seek.
    pub fn file(&self) -> Option<&File> {
        self.module.file.as_ref()?.get()
    }

    /// Adds what the mapping's source knows of the file.
    #[must_use]
    pub(crate) fn with_evidence(mut self, evidence: impl Into<Arc<Evidence>>) -> Self {
        self.module.evidence = Some(evidence.into());
        self
    }

    /// The same, and if it may be a JIT's code in a process whose start is known, with the profile's start too.
    pub(crate) fn with_profile_start(self: &Arc<Self>, sampled_from: Option<SystemTime>) -> Arc<Self> {
        match self.module.evidence() {
            Evidence { process_started: None, started_while_recorded: false, .. } => self.clone(),
            known => Arc::new(Self::clone(self).with_evidence(Evidence { sampled_from, ..known.clone() })),
        }
    }

    /// All that is known of the file.
    pub(crate) fn module(&self) -> &Module {
        &self.module
    }

    /// The same bytes of the same file, at other addresses.
    pub(crate) fn moved_to(&self, range: Range<u64>) -> Self {
        Self { main: self.main, module: Module { range, ..self.module.clone() } }
    }

    /// Where a run-time address of this mapping is in the file; for PE and Mach-O, in the image.
    pub(crate) fn offset_of(&self, address: u64) -> FileOffset {
        FileOffset(address.wrapping_sub(self.module.range.start).wrapping_add(self.module.file_offset))
    }

    /// About how much memory it takes in an `Arc`.
    pub(super) fn bytes(&self) -> usize {
        let evidence = self.module.evidence.as_ref().map_or(0, |_| size_of::<Evidence>());
        size_of::<Self>() + 32 + self.module.path.as_os_str().len() + self.module.build_id.len() + evidence
    }

    /// Whether an address that is in both gets the same name from each.
    pub(super) fn means_the_same_as(&self, other: &Self) -> bool {
        let (own, other_module) = (&self.module, &other.module);
        self.is_jit_memory() && other.is_jit_memory()
            || (&own.path, &own.build_id, self.offset_of(0))
                == (&other_module.path, &other_module.build_id, other.offset_of(0))
                && (own.build_id().is_some() || own.evidence().stamp == other_module.evidence().stamp)
    }

    /// Whether this listed mapping is memory that holds no library. One that was loaded from a memfd has a stamp.
    pub(super) fn is_jit_memory(&self) -> bool {
        self.module.is_anonymous() && !self.module.kind().is_kernel()
            || self.module.may_be_jit_memory() && self.module.evidence().stamp.is_none()
    }

    fn is_vdso(&self) -> bool {
        self.module.kind() == ModuleKind::Vdso
    }

    /// Whether it is looked up by file offset, so that a profile may show it at other addresses. The code of JITs and
    /// of the Linux kernel is looked up by its run-time address.
    pub(crate) fn is_movable(&self) -> bool {
        // Every mapping of a live process has its pid, but a JIT's has no build id.
        self.is_vdso() || self.module.has_path() && (self.pid().is_none() || self.build_id().is_some())
    }

    /// `None` if the build id says which file this is.
    pub(crate) fn identity(&self) -> Option<FileIdentity> {
        let evidence = self.module.evidence();
        self.build_id().is_none().then(|| match self.is_vdso() {
            true => FileIdentity::Vdso {
                kernel_release: evidence.kernel_release.clone(),
                is_32_bit: self.module.range.end <= 1 << 32,
            },
            false => FileIdentity::File {
                pid: self.pid(),
                inode: evidence.inode,
                stamp: evidence.stamp.clone(),
                handle: self.file().map_or(0, |file| std::ptr::from_ref(file).addr()),
            },
        })
    }

    /// How sure we are that this is the program: 2 if it was marked so, 1 if its path is no library's, and otherwise 0.
    pub(crate) fn main_rank(&self) -> u8 {
        if self.main {
            return 2;
        }
        let path = path_text(&self.module.path);
        let name = file_name(&path).to_ascii_lowercase();
        let is_library = [".so", ".dll", ".dylib"].iter().any(|end| name.ends_with(end)) || name.contains(".so.");
        u8::from(self.module.kind() == ModuleKind::Binary && !is_library && !name.is_empty())
    }
}

/// What tells apart two modules that have one path and no build id.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum FileIdentity {
    File {
        pid: Option<u32>,
        inode: Option<Inode>,
        stamp: Option<FileStamp>,
        /// The address of the open file, or 0.
        handle: usize,
    },
    /// A kernel gives the same one to all its processes of a word size.
    Vdso { kernel_release: Option<Arc<str>>, is_32_bit: bool },
}

/// A position in a module's file, as opposed to a run-time or link-time address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileOffset(pub u64);
