//! Where output goes. A file is replaced only once its successor is complete.

use crate::interrupt::remove_on_interrupt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub enum Destination {
    Stdout,
    /// A device, a pipe or an inherited descriptor, which must not be replaced.
    Stream(File),
    /// A regular file, or none yet. If the path given was a link, this is where it leads.
    File(PathBuf),
}

impl Destination {
    /// Finds what faults it can before the long work starts, and changes nothing.
    pub fn new(path: &Path) -> io::Result<Self> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            if path == Path::new("-") || path == Path::new("/dev/stdout") {
                return Ok(Self::Stdout);
            }
            let inherited = path.starts_with("/dev/fd") || path.starts_with("/proc");
            let device = cfg!(windows) && path.as_os_str().eq_ignore_ascii_case("nul");
            if inherited || device || fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file()) {
                return File::options().append(true).open(path).map(Self::Stream);
            }
            match fs::read_link(&path) {
                Ok(target) => path = folder(&path).join(target),
                Err(_) => return check_replaceable(&path).map(|()| Self::File(path)),
            }
        }
        Err(io::Error::other("too many levels of symbolic links"))
    }

    /// Whether writing would take the place of the file at `other`.
    pub fn replaces(&self, other: &Path) -> bool {
        let Self::File(path) = self else { return false };
        fs::canonicalize(path).is_ok_and(|path| fs::canonicalize(other).is_ok_and(|other| path == other))
    }

    pub fn is_terminal(&self) -> bool {
        match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::Stream(file) => file.is_terminal(),
            Self::File(_) => false,
        }
    }

    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> pprof_deck::Result<()>) -> pprof_deck::Result<()> {
        let path = match self {
            Self::Stdout => return write(&mut io::stdout().lock()),
            Self::Stream(file) => return write(&mut &*file),
            Self::File(path) => path,
        };
        // Dropping it removes the file.
        let temporary =
            tempfile::Builder::new().prefix(".pprof-deck-").suffix(".tmp").make_in(folder(path), |path| {
                remove_on_interrupt(path);
                File::create_new(path)
            })?;
        let (mut file, temporary) = temporary.into_parts();
        if let Ok(old) = fs::metadata(path) {
            // Some file systems have no permissions to keep.
            _ = file.set_permissions(old.permissions());
        }
        write(&mut file)?;
        sync(file)?;
        Ok(temporary.persist(path).map_err(|failed| failed.error)?)
    }
}

/// Without this, a crash soon after the rename could leave neither the old content nor the new.
fn sync(file: File) -> io::Result<()> {
    match file.sync_all() {
        // Some file systems cannot sync.
        Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput) => Ok(()),
        result => result,
    }
}

fn check_replaceable(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        // A rename would not ask.
        Ok(old) if old.permissions().readonly() => {
            Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"))
        }
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => fs::metadata(folder(path)).map(drop),
        Err(error) => Err(error),
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
