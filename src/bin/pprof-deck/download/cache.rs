//! Files in a cache that other programs read and write too. One appears there whole, or not at all.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// For how long a server's "not found" holds. It is the debuginfod client's default.
pub const DEFAULT_MISS_TIME: Duration = Duration::from_secs(600);

/// The path in an environment variable, if that is set.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The folder for this user's caches.
pub fn user_caches() -> Option<PathBuf> {
    let windows = || path_in("LOCALAPPDATA").filter(|_| cfg!(windows));
    path_in("XDG_CACHE_HOME").or_else(windows).or_else(|| Some(path_in("HOME")?.join(".cache")))
}

/// A file without a name, which goes with the process however that ends. It is on the cache's disk if it can be, since
/// the temporary folder is often in memory.
pub fn scratch(root: &Path) -> io::Result<File> {
    fs::create_dir_all(root).and_then(|()| tempfile::tempfile_in(root)).or_else(|_| tempfile::tempfile())
}

/// Puts a copy of `file` at `path`, in the place of whatever is there.
pub fn keep(mut file: &File, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    // A store may be a team's, so the umask decides who reads it.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut copy = builder.tempfile_in(folder)?;
    file.rewind()?;
    io::copy(&mut file, copy.as_file_mut())?;
    copy.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Whether a server's "not found" is on record at `path`, as an empty file. One that is older than `time` is removed.
pub fn is_fresh_miss(path: &Path, time: Duration) -> bool {
    let Some(miss) = fs::metadata(path).ok().filter(|file| file.is_file() && file.len() == 0) else { return false };
    // A time in the future is another machine's clock, or this one's before it was set.
    let age = miss.modified().ok().map(|written| written.elapsed().unwrap_or_else(|ahead| ahead.duration()));
    let is_fresh = age.is_some_and(|age| age < time);
    if !is_fresh {
        _ = fs::remove_file(path);
    }
    is_fresh
}

/// Records a "not found" at `path`. If that fails, the server is only asked again.
pub fn remember_miss(path: &Path) {
    _ = fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| File::create_new(path));
}
