//! JIT code, from the `perf-PID.map` that .NET, the JVM, V8, LuaJIT, Python and others write.

mod map;
mod process;

use super::listing::{Listing, ListingChoice};
use super::table::{Batch, Line};
use crate::files::FileStamp;
use crate::files::Module;
use crate::files::Search;
use crate::files::open::{open_regular, read_at};
use crate::util::text::{file_name, path_text};
use crate::{Error, Result};
use map::Map;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// A long-lived V8 writes some gigabytes, nearly all of it for addresses that it has used before.
const MAX_FILE_BYTES: u64 = 16 << 30;
/// A name has the types of its arguments, or a regular expression, in it. The rest of a longer line is dropped.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// About ten million live functions.
const MAX_MEMORY: usize = 2 << 30;
/// This much at each end of what was read tells a file that has grown from one that was written anew.
const SAMPLE_BYTES: u64 = 4096;

/// Claims anonymous code of a known process, and a mapping that is named for its map, as perf names them.
pub(super) fn choose(search: &mut Search<'_>) -> Option<ListingChoice> {
    let places = places(search)?;
    let found = places.iter().find(|place| match std::fs::metadata(&place.path) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            search.note(format!("{}: {error}", place.path.display()));
            false
        }
        Ok(file) if place.live && process::started_after(search.module, &file) == Some(true) => {
            let advice = "to use it anyway, add its folder as a debug dir";
            search.note(format!("{}: left by an earlier process with this pid; {advice}", place.path.display()));
            false
        }
        outcome => outcome.is_ok(),
    });
    let Some(place) = found.cloned() else {
        let paths: Vec<_> = places.iter().map(|place| place.path.display().to_string()).collect();
        search.note(format!("found no perf map; looked for {}", paths.join(", ")));
        return None;
    };
    let key = format!("jit {}", path_text(&place.path));
    Some(ListingChoice::new(key, move || Jit { place: place.clone(), read: Progress::default() }))
}

#[derive(Clone)]
struct Place {
    path: PathBuf,
    /// Whether a runtime may be writing to it, so that a last line with no end is only a part of one.
    live: bool,
}

fn is_anonymous(module: &Module) -> bool {
    let path = path_text(&module.path);
    // .NET maps its code from a memfd, or before that from shared memory, so as to have a writable view elsewhere.
    let prefixes = [
        "//anon",
        "[anon",
        "[heap]",
        "[stack",
        "/memfd:",
        "/dev/zero",
        "/anon_hugepage",
        "/SYSV",
        "/dev/shm/shm-dotnet",
    ];
    // A memfd with a build id is a library that was loaded from memory.
    module.build_id().is_none() && (path.is_empty() || prefixes.iter().any(|prefix| path.starts_with(prefix)))
}

/// Where the module's map may be, best first. `None` if it is not JIT code.
fn places(search: &Search<'_>) -> Option<Vec<Place>> {
    let module = search.module;
    let path = path_text(&module.path);
    let in_name = file_name(&path).strip_prefix("perf-").and_then(|rest| rest.strip_suffix(".map")?.parse().ok());
    let pid: u32 = in_name.or_else(|| module.pid.filter(|_| is_anonymous(module)))?;
    let name = format!("perf-{pid}.map");
    let usual = if in_name.is_some() { module.path.to_owned() } else { Path::new("/tmp").join(&name) };

    let saved = search.debug_dirs().iter().map(|folder| folder.join(&name));
    let mut places: Vec<_> = saved.map(|path| Place { path, live: false }).collect();
    match search.sysroot() {
        // Nothing could show that this host's map for that pid is of another process.
        Some(root) => places.push(Place { path: crate::files::paths::under(root, &usual), live: false }),
        None => {
            let paths = process::map_in_own_root(module).into_iter().chain(crate::files::windows_path::local(&usual));
            places.extend(paths.map(|path| Place { path, live: true }));
        }
    }
    Some(places)
}

struct Jit {
    place: Place,
    read: Progress,
}

/// What has been taken from the file so far.
#[derive(Default)]
struct Progress {
    map: Map,
    file: Option<FileStamp>,
    /// Up to the end of the last whole line.
    bytes: u64,
    lines: u64,
    samples: Option<Vec<u8>>,
    first_bad_line: Option<u64>,
}

impl Listing for Jit {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let path = self.place.path.display();
        // A later line could have replaced any entry, so a map that was read in part names nothing.
        self.read.catch_up(&self.place).inspect_err(|_| self.read = Progress::default()).map_err(|e| e.at(&path))?;
        search.note(format!("perf map {path}"));
        if let Some(line) = self.read.first_bad_line {
            search.note(format!("{path}:{line}: not \"START SIZE NAME\" with numbers in hex; such lines are skipped"));
        }
        let mut last = None;
        for point in batch.points(Some) {
            let Some(code) = self.read.map.find(point.address) else { continue };
            let known = last.filter(|&(name, _)| std::ptr::eq(name, &*code.name));
            let function = known.map_or_else(|| batch.function(&code.name), |(_, function)| function);
            last = Some((&*code.name, function));
            batch.answer(point, [Line { function, ..Line::default() }], Some(code.entry));
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.read.map.memory() + self.read.samples.as_ref().map_or(0, Vec::capacity)
    }
}

impl Progress {
    /// Reads what has been added since the last call.
    fn catch_up(&mut self, place: &Place) -> Result<()> {
        let mut file = open_regular(&place.path)?;
        let metadata = file.metadata()?;
        let id = FileStamp::new(&metadata, &place.path);
        if self.file.as_ref() == Some(&id) {
            return Ok(());
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(Error::limit(format!("it is larger than {} GiB", MAX_FILE_BYTES >> 30)));
        }
        let grown = self.file.as_ref().is_some_and(|old| old.inode == id.inode) && metadata.len() > self.bytes;
        if !(grown && place.live && self.samples.is_some() && self.samples == samples(&file, self.bytes)) {
            *self = Self::default();
        }
        file.seek(SeekFrom::Start(self.bytes))?;
        self.read_lines(BufReader::with_capacity(1 << 16, (&file).take(metadata.len() - self.bytes)), place.live)?;
        (self.samples, self.file) = (samples(&file, self.bytes), Some(id));
        Ok(())
    }

    fn read_lines(&mut self, mut reader: BufReader<std::io::Take<&File>>, live: bool) -> Result<()> {
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut len = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            let mut whole = line.ends_with(b"\n");
            if !whole {
                len += reader.skip_until(b'\n')?;
                whole = !reader.fill_buf()?.is_empty();
            }
            if len == 0 || live && !whole {
                return Ok(());
            }
            (self.bytes, self.lines) = (self.bytes + len as u64, self.lines + 1);
            if self.map.add_line(&line).is_none() {
                self.first_bad_line.get_or_insert(self.lines);
            }
            if self.map.memory() > MAX_MEMORY {
                return Err(Error::limit(format!("its functions take more than {} GiB", MAX_MEMORY >> 30)));
            }
        }
    }
}

/// The first and the last of the file's first `len` bytes.
fn samples(file: &File, len: u64) -> Option<Vec<u8>> {
    let each = len.min(SAMPLE_BYTES);
    let mut bytes = vec![0; 2 * each as usize];
    let (head, tail) = bytes.split_at_mut(each as usize);
    read_at(file, head, 0).and(read_at(file, tail, len - each)).map(|()| bytes)
}
