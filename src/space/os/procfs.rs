//! A live process, through `/proc`.

use super::loader_memory::{LoaderMemory, auxiliary_value};
use crate::files::module_kind::VDSO_PATH;
use crate::files::{self, Evidence, FileStamp, HeldFile, ModuleKind, id, open, process};
use crate::space::live::Lister;
use crate::space::loader::Loader;
use crate::space::proc_maps::{self, ProcMapsLine};
use crate::util::text::path_from_bytes;
use crate::{Error, ErrorKind, Mapping, Result};
use foldhash::HashMap;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

/// Device and inode, as the map has them.
type MapInode = ((u32, u32), u64);
/// Start, end, offset and file. A rename or a deletion does not change a mapping.
type MapLineKey = (u64, u64, u64, MapInode);

pub(super) struct ProcFolder {
    /// Where the last listing found the process.
    folder: PathBuf,
    /// Finds the folder by the pid. Tests put in their own.
    find_folder: Box<dyn Fn(u32) -> PathBuf + Send>,
    /// The pid and its start time, which tells it from a later process with that pid. Our own needs neither.
    other: Option<(u32, Option<u64>)>,
    /// What all mappings of anonymous code share, once there is one.
    jit_evidence: Option<Arc<Evidence>>,
    max_open_files: usize,
    /// Weak: a file closes when the last epoch that has it expires.
    open: HashMap<MapInode, Weak<HeldFile>>,
    known: HashMap<MapLineKey, Arc<Mapping>>,
}

impl ProcFolder {
    pub fn own(max_open_files: usize) -> Self {
        Self {
            folder: PathBuf::new(),
            find_folder: Box::new(process::folder),
            other: None,
            jit_evidence: None,
            max_open_files,
            open: HashMap::default(),
            known: HashMap::default(),
        }
    }

    pub fn other(pid: u32, max_open_files: usize) -> Self {
        Self { other: Some((pid, process::start_ticks(pid))), ..Self::own(max_open_files) }
    }

    fn pid(&self) -> u32 {
        self.other.map_or_else(std::process::id, |(pid, _)| pid)
    }
}

impl Lister for ProcFolder {
    fn loader(&self) -> Option<Arc<dyn Loader>> {
        self.other.map(|(pid, _)| Arc::new(LoaderMemory::new(Some(pid))) as _)
    }

    fn list(&mut self, may_be_reloaded: &dyn Fn(&Mapping) -> bool) -> Result<Vec<Arc<Mapping>>> {
        self.folder = (self.find_folder)(self.pid());
        let text = read(self.folder.join("maps"))?;
        let reused = match self.other {
            Some((pid, started)) => started != process::start_ticks(pid),
            None => false,
        };
        if reused || text.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, "the process has ended").at(self.folder.display()));
        }
        let program = fs::read_link(self.folder.join("exe")).unwrap_or_default();
        let program = program.as_os_str().as_encoded_bytes();
        let program = program.strip_suffix(b" (deleted)").unwrap_or(program);

        self.open.retain(|_, file| file.strong_count() > 0);
        let mut before = std::mem::take(&mut self.known);
        let (mut listed, mut headers) = (Vec::new(), HashMap::default());
        let mut lines = without_outdated(proc_maps::parse(&text)?);
        proc_maps::restore_moved_code(&mut lines);
        self.name_vdso(&mut lines);
        for line in lines {
            let inode = (line.device, line.inode);
            if line.file_offset == 0 {
                headers.insert(inode, line.range.start);
            }
            if line.executable {
                let key = (line.range.start, line.range.end, line.file_offset, inode);
                let main = !program.is_empty() && line.path == program;
                let old = before.remove(&key).filter(|old| !(may_be_reloaded(old) && self.is_rewritten(old, &line)));
                let mapping = old.unwrap_or_else(|| Arc::new(self.describe(&line, main, headers.get(&inode).copied())));
                self.known.insert(key, mapping.clone());
                listed.push(mapping);
            }
        }
        Ok(listed)
    }
}

impl ProcFolder {
    /// gVisor lists the vDSO without a name.
    fn name_vdso(&self, lines: &mut [ProcMapsLine<'_>]) {
        if lines.iter().any(|line| line.path == VDSO_PATH.as_bytes()) {
            return;
        }
        let auxv = fs::read(self.folder.join("auxv")).unwrap_or_default();
        let start = auxiliary_value(&auxv, libc::AT_SYSINFO_EHDR).map(|start| start as u64);
        if let Some(line) = lines.iter_mut().find(|line| Some(line.range.start) == start) {
            (line.path, line.file_offset) = (VDSO_PATH.as_bytes(), 0);
        }
    }

    /// Whether the line's file has other code in it than when `old` was described.
    fn is_rewritten(&self, old: &Mapping, line: &ProcMapsLine<'_>) -> bool {
        let Some(then) = &old.module().evidence().stamp else { return false };
        let found = if old.file().is_none() { self.find_file(line, old.is_main()) } else { None };
        let Some(file) = old.file().or(found.as_ref()) else { return false };
        file.metadata().is_ok_and(|now| !then.has_same_bytes(&FileStamp::new(&now, old.path()), old.path()))
            && old.build_id().is_none_or(|id| id::elf::build_id_of_file(file).as_deref() != Some(id))
    }

    /// `header` is where the start of the line's file is in the process's memory.
    fn describe(&mut self, line: &ProcMapsLine<'_>, main: bool, header: Option<u64>) -> Mapping {
        let mut mapping = line.mapping().with_pid(self.pid()).with_main(main);
        if line.inode == 0 && mapping.module().kind() != ModuleKind::Vdso {
            return mapping.with_evidence(self.jit_evidence());
        }
        let inode = (line.device, line.inode);
        let seen =
            Evidence { live_range: Some(line.range.clone()), mapped_by: Some(SystemTime::now()), ..Evidence::NONE };
        let held = self.open.get(&inode).and_then(Weak::upgrade).filter(|held| held.get().is_some());
        let held = held.or_else(|| self.find_file(line, main).map(HeldFile::opened));
        let Some((held, file)) = held.as_ref().and_then(|held| Some((held, held.get()?))) else {
            let inode = (line.inode != 0).then(|| files::Inode::from_parts(line.device, line.inode));
            mapping = mapping.with_evidence(Evidence { inode, ..seen });
            let build_id = header.zip(File::open(self.folder.join("mem")).ok()).and_then(|(header, memory)| {
                id::elf::build_id(|buffer, at| open::read_at(&memory, buffer, header.checked_add(at)?))
            });
            return mapping.with_build_id(build_id.unwrap_or_default());
        };
        // A JIT's shared memory changes all the time, and to hold it open would keep it from being freed.
        if mapping.module().may_be_jit_memory() && !id::elf::may_be_elf(file) {
            return mapping.with_evidence(Evidence { process_started: self.jit_evidence().process_started, ..seen });
        }
        let stamp = file.metadata().ok().map(|metadata| FileStamp::new(&metadata, mapping.path()));
        mapping = mapping.with_evidence(Evidence { stamp, ..seen });
        mapping = mapping.with_build_id(id::elf::build_id_of_file(file).unwrap_or_default());
        if self.open.len() < self.max_open_files || self.open.contains_key(&inode) {
            self.open.insert(inode, Arc::downgrade(held));
            mapping = mapping.with_held_file(held.clone());
        }
        mapping
    }

    fn jit_evidence(&mut self) -> Arc<Evidence> {
        let pid = self.pid();
        let new = || Arc::new(Evidence { process_started: process::start_time(pid), ..Evidence::NONE });
        self.jit_evidence.get_or_insert_with(new).clone()
    }

    fn find_file(&self, line: &ProcMapsLine<'_>, main: bool) -> Option<File> {
        let open = |name: PathBuf| open::open_regular(&self.folder.join(name)).ok();
        // The first two are the mapped file itself, even if it is deleted; `map_files` needs privileges.
        let by_range = PathBuf::from(format!("map_files/{:x}-{:x}", line.range.start, line.range.end));
        // Another library may have taken the range since the line was read. Some file systems renumber inodes.
        let is_mapped_here = |file: &File| {
            let path = || fs::read_link(format!("/proc/thread-self/fd/{}", file.as_raw_fd()));
            file.metadata().is_ok_and(|metadata| metadata.ino() == line.inode)
                || path().is_ok_and(|path| path.as_os_str().as_encoded_bytes() == line.path)
        };
        open(by_range).filter(is_mapped_here).or_else(|| main.then(|| open("exe".into()))?).or_else(|| {
            let file = open(path_from_bytes(&[b"root", line.path].concat()))?;
            let metadata = file.metadata().ok()?;
            // On overlayfs and btrfs, the map has another device than `stat`.
            (metadata.ino() == line.inode
                && (!line.deleted || metadata.dev() == files::Inode::from_parts(line.device, 0).device))
                .then_some(file)
        })
    }
}

fn read(path: PathBuf) -> Result<Vec<u8>> {
    fs::read(&path).map_err(|error| Error::from(error).at(path.display()))
}

/// The map is read in pieces while the process runs, so a range that changed in between may come twice. The later
/// line holds.
fn without_outdated(lines: Vec<ProcMapsLine<'_>>) -> Vec<ProcMapsLine<'_>> {
    let mut kept: Vec<ProcMapsLine<'_>> = Vec::with_capacity(lines.len());
    for line in lines {
        while kept.pop_if(|earlier| earlier.range.end > line.range.start).is_some() {}
        kept.push(line);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AddressSpace, Counter, ProfileBuilder, Sample};

    fn listed_from(folder: PathBuf, max_open_files: usize) -> AddressSpace {
        let find_folder = Box::new(move |_| folder.clone());
        AddressSpace::listed_by(Box::new(ProcFolder { find_folder, ..ProcFolder::own(max_open_files) })).unwrap()
    }

    #[test]
    fn vdso_without_a_name_is_known_by_the_auxiliary_vector() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("maps"), "1000-2000 r-xp 0 00:00 0\n3000-5000 r-xp 0 00:00 0\n").unwrap();
        let auxv = [libc::AT_SYSINFO_EHDR as usize, 0x3000, 0, 0].map(usize::to_ne_bytes);
        fs::write(folder.path().join("auxv"), auxv.concat()).unwrap();
        let mappings = listed_from(folder.path().into(), 0).mappings();
        assert_eq!(mappings.iter().map(|mapping| mapping.path().as_os_str()).collect::<Vec<_>>(), ["", "[vdso]"]);
    }

    #[test]
    fn range_that_grew_while_the_map_was_read_leaves_no_hole() {
        let (folder, grown) = (tempfile::tempdir().unwrap(), "1000-3000 r-xp 0 00:00 0\n");
        fs::write(folder.path().join("maps"), format!("1000-2000 r-xp 0 00:00 0\n{grown}")).unwrap();
        let space = listed_from(folder.path().into(), 0);
        fs::write(folder.path().join("maps"), grown).unwrap();
        space.refresh().unwrap();
        assert_eq!(space.tree().find(0x1000).map(|(mapping, _)| mapping.range()), Some(0x1000..0x3000));
    }

    /// A page of a file is sampled. Then the file grows, and is mapped as `later` says. Is the sample ambiguous?
    fn is_ambiguous_after_a_write(path: &str, content: &str, later: (&str, &str)) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        fs::create_dir(folder.path().join("map_files")).unwrap();
        let map = |(range, offset), content: &str| {
            fs::write(&file, content).unwrap();
            _ = std::os::unix::fs::symlink(&file, folder.path().join("map_files").join(range));
            let line = format!("{range} r-xs {offset} 00:01 {} {path} (deleted)\n", file.metadata().unwrap().ino());
            fs::write(folder.path().join("maps"), line).unwrap();
        };
        map(("1000-2000", "0"), content);
        let space = listed_from(folder.path().into(), 8);
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        builder.add(Sample::new(&space, &[0x1010], &[1])).unwrap();
        map(later, &format!("{content} and more"));
        builder.take().resolve(&()).diagnostics().count(Counter::AmbiguousSample) > 0
    }

    #[test]
    fn jit_that_writes_to_its_shared_memory_is_not_taken_for_another_library() {
        for later in [("1000-2000", "0"), ("1000-3000", "0"), ("1000-2000", "5000")] {
            for path in ["/memfd:doublemapper", "/dev/shm/shm-dotnet-7", "/dev/zero", "/SYSV00000000"] {
                assert!(!is_ambiguous_after_a_write(path, "code", later), "{path} {later:?}");
            }
            assert!(is_ambiguous_after_a_write("/memfd:library", "\x7fELF", later), "{later:?}");
            assert!(is_ambiguous_after_a_write("/opt/app.dll", "MZ..", later), "{later:?}");
        }
    }
}
