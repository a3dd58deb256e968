//! Writes a file so that a failure, or a crash, leaves its old content.

use crate::{Error, Result};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// A file that is replaced only by a complete new one.
///
/// | The path leads to | [`write`](Self::write) |
/// |---|---|
/// | A regular file, or nothing | Writes a temporary file beside it, and renames that. Symbolic links and permissions stay |
/// | A file that no rename can replace, such as one that is mounted into a container | Overwrites it, once the new content is complete |
/// | A pipe, a device, or a descriptor such as `/dev/stdout` | Adds to what was written there before |
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("cpu.pb.gz");
/// # let profile = pprof_deck::ProfileBuilder::new([("samples", "count")])?.take().resolve(&());
/// pprof_deck::OutputFile::new(&path)?.write(|out| profile.write_gzip(out))?;
/// # Ok::<(), pprof_deck::Error>(())
/// ```
#[derive(Debug)]
pub struct OutputFile {
    /// As the caller gave it, for errors.
    path: PathBuf,
    target: OutputTarget,
    before_temporary: fn(&Path),
}

#[derive(Debug)]
enum OutputTarget {
    /// A pipe, a device or an open descriptor.
    Stream(File),
    /// Where the symbolic links end: a regular file, or nothing yet.
    File(PathBuf),
}

impl OutputFile {
    /// Finds what faults it can, and changes nothing. Call it before long work.
    ///
    /// # Errors
    ///
    /// If the file is read-only or a folder, or its folder does not exist. Errors start with the path.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        if path.as_os_str().is_empty() {
            return Err(Error::invalid("the output's path is empty"));
        }
        let target = find_target(path.clone()).map_err(|error| Error::from(error).at(path.display()))?;
        Ok(Self { path, target, before_temporary: |_| {} })
    }

    /// Has `hook` called with a temporary file's path just before that is made. A failed write removes the file by
    /// itself; this is for a program that also wants to remove it when a signal ends the process.
    #[must_use]
    pub fn with_temporary_hook(self, hook: fn(&Path)) -> Self {
        Self { before_temporary: hook, ..self }
    }

    /// Whether the path leads to a terminal, as `/dev/stdout` may.
    pub fn is_terminal(&self) -> bool {
        matches!(&self.target, OutputTarget::Stream(stream) if stream.is_terminal())
    }

    /// Makes what `write` writes the file's content. Its argument is buffered.
    ///
    /// # Errors
    ///
    /// If `write` or the file system fails. A regular file is then unchanged.
    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let written = match &self.target {
            OutputTarget::Stream(stream) => write_buffered(stream, write),
            OutputTarget::File(path) => self.replace(path, write),
        };
        written.map_err(|error| error.at(self.path.display()))
    }

    fn replace(&self, path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let old = fs::metadata(path).ok();
        let needs_overwrite = |error: &io::Error| {
            use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
            old.is_some() && matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
        };
        // tempfile's own files are for their owner alone, and this one is to have the mode of any new file.
        let made = tempfile::Builder::new().prefix(".pprof-deck-").suffix(".tmp").make_in(folder(path), |temporary| {
            (self.before_temporary)(temporary);
            File::create_new(temporary)
        });
        // Dropping `temporary` removes the file.
        let (file, temporary) = match made {
            Err(error) if needs_overwrite(&error) => {
                let mut content = Vec::new();
                write(&mut content)?;
                return Ok(overwrite(path, &content)?);
            }
            made => made?.into_parts(),
        };
        if let Some(old) = &old {
            // Some file systems have no permissions to keep.
            _ = file.set_permissions(old.permissions());
        }
        write_buffered(&file, write)?;
        sync(file)?;
        match temporary.persist(path) {
            Err(failed) if needs_overwrite(&failed.error) => Ok(overwrite(path, &fs::read(&failed.path)?)?),
            renamed => Ok(renamed.map_err(|failed| failed.error)?),
        }
    }
}

fn find_target(mut path: PathBuf) -> io::Result<OutputTarget> {
    for _ in 0..=MAX_LINKS {
        #[cfg(unix)]
        if let Some(stream) = open_descriptor(&path) {
            return stream.map(OutputTarget::Stream);
        }
        let is_null_device = cfg!(windows) && path.as_os_str().eq_ignore_ascii_case("nul");
        match (fs::read_link(&path), fs::metadata(&path)) {
            (Ok(target), _) => path = folder(&path).join(target),
            (_, found) if is_null_device || found.as_ref().is_ok_and(|found| !found.is_file()) => {
                return File::options().append(true).open(path).map(OutputTarget::Stream);
            }
            // A rename would replace it all the same.
            (_, Ok(found)) if found.permissions().readonly() => {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
            }
            (_, Err(error)) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => return fs::metadata(folder(&path)).map(|_| OutputTarget::File(path)),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Opens a path that stands for a descriptor, such as `/dev/fd/1`. The file behind it may be the host's log.
#[cfg(unix)]
fn open_descriptor(path: &Path) -> Option<io::Result<File>> {
    use std::os::fd::FromRawFd;

    let number: libc::c_int = path.file_name()?.to_str()?.parse().ok()?;
    let folder = fs::canonicalize(folder(path)).ok()?;
    if !["/dev/fd", "/proc/self/fd"].iter().any(|own| fs::canonicalize(own).is_ok_and(|own| own == folder)) {
        // Another process's descriptor can only be opened again.
        return folder.starts_with("/proc").then(|| File::options().append(true).open(path));
    }
    // A duplicate shares the descriptor's position, so what the host writes later follows our bytes.
    // SAFETY: `fcntl` takes any number, and nothing else owns the descriptor that it returns.
    Some(unsafe {
        match libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0) {
            -1 => Err(io::Error::last_os_error()),
            duplicate => Ok(File::from_raw_fd(duplicate)),
        }
    })
}

fn write_buffered(file: &File, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(file);
    write(&mut out)?;
    Ok(out.flush()?)
}

/// Replaces a file's content in place. The part past its old end goes first, so a full disk leaves the old content.
fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    let old_len = file.seek(SeekFrom::End(0))?;
    let (start, growth) = content.split_at(old_len.min(content.len() as u64) as usize);
    file.write_all(growth).inspect_err(|_| _ = file.set_len(old_len))?;
    file.rewind()?;
    file.write_all(start)?;
    file.set_len(content.len() as u64)?;
    sync(file)
}

/// Without this, a crash soon after the rename could leave neither the old content nor the new.
fn sync(file: File) -> io::Result<()> {
    match file.sync_all() {
        // Some file systems cannot sync.
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput) => Ok(()),
        result => result,
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
