//! Where the files of a Windows system are on this host.

use super::paths::{entries, under};
use crate::util::text::{file_name, path_from_text, path_text};
use std::path::{Path, PathBuf};

/// A Windows path, taken apart on any host.
pub(super) struct WindowsPath<'a> {
    root: Root<'a>,
    /// Without `.` and `..`.
    parts: Vec<&'a str>,
}

#[derive(PartialEq)]
enum Root<'a> {
    Drive(&'a str),
    /// `\Device\HarddiskVolume2`, as the kernel and ETW have it.
    Volume(&'a str),
    /// `\SystemRoot`, which is the `Windows` folder.
    System,
    /// The current drive.
    Unnamed,
    /// Another machine, or a device that is no disk.
    Remote,
}

impl<'a> WindowsPath<'a> {
    /// `None` unless it is an absolute Windows path.
    pub fn parse(path: &'a str) -> Option<Self> {
        let is = |part: &str, word: &str| part.eq_ignore_ascii_case(word);
        let is_drive = |part: &str| matches!(part.as_bytes(), [letter, b':'] if letter.is_ascii_alphabetic());
        let is_volume = |part: &str| part.get(..14).is_some_and(|start| is(start, "HarddiskVolume"));
        let all: Vec<_> = path.split(['\\', '/']).collect();
        let (root, rest) = match all[..] {
            [drive, ref rest @ ..] if is_drive(drive) => (Root::Drive(&drive[..1]), rest),
            _ if !path.starts_with('\\') => return None,
            ["", "", "?" | ".", drive, ref rest @ ..] | ["", "??", drive, ref rest @ ..] if is_drive(drive) => {
                (Root::Drive(&drive[..1]), rest)
            }
            ["", "", "?" | ".", _, ref rest @ ..] | ["", "??", _, ref rest @ ..] | ["", "", ref rest @ ..] => {
                (Root::Remote, rest)
            }
            ["", device, name, ref rest @ ..] if is(device, "Device") => {
                (if is_volume(name) { Root::Volume(name) } else { Root::Remote }, rest)
            }
            ["", system, ref rest @ ..] if is(system, "SystemRoot") => (Root::System, rest),
            _ => (Root::Unnamed, &all[1..]),
        };
        let mut parts = Vec::new();
        for &part in rest {
            match part {
                "" | "." => {}
                ".." => _ = parts.pop(),
                _ => parts.push(part),
            }
        }
        Some(Self { root, parts })
    }

    /// A sysroot is either the drive itself, or has a folder for each: `c` as in WSL, or `c:` as in wine.
    pub fn in_sysroot(&self, sysroot: &Path) -> Vec<PathBuf> {
        let letter = if let Root::Drive(letter) = self.root { letter } else { "c" };
        let drives = [letter.to_owned(), format!("{letter}:")].map(|drive| descend(sysroot, [&*drive]));
        let roots = drives.into_iter().filter(|drive| drive.is_dir()).chain([sysroot.to_owned()]);
        let windows = (self.root == Root::System).then_some("Windows");
        roots.map(|root| descend(&root, windows.into_iter().chain(self.parts.iter().copied()))).collect()
    }

    pub fn on_this_host(&self) -> Option<PathBuf> {
        self.on_windows().filter(|_| cfg!(windows))
    }

    /// Never a remote path: opening one would contact a machine that the input chose.
    fn on_windows(&self) -> Option<PathBuf> {
        let root = match self.root {
            Root::Drive(letter) => format!("{letter}:"),
            Root::Volume(name) => format!(r"\\?\GLOBALROOT\Device\{name}"),
            Root::System => std::env::var("SystemRoot").ok()?,
            Root::Unnamed => std::env::var("SystemDrive").ok()?,
            Root::Remote => return None,
        };
        Some(format!("{root}\\{}", self.parts.join("\\")).into())
    }
}

/// A path from a profile or a binary, as this host may open it. `None` if Windows would ask another machine for it.
pub(crate) fn local(path: &Path) -> Option<PathBuf> {
    if cfg!(windows) { local_on_windows(path, std::env::current_exe().ok().as_deref()) } else { Some(path.to_owned()) }
}

/// The folder of the running `program` is allowed even on a share, since the input did not choose it.
fn local_on_windows(path: &Path, program: Option<&Path>) -> Option<PathBuf> {
    let text = path_text(path).replace('/', "\\");
    let folder = |text: &str| text.rsplit_once('\\').map(|(folder, _)| folder.to_owned());
    // Only these starts lead out of the drives.
    let on_a_drive = !text.starts_with(r"\\") && !text.starts_with(r"\??\");
    if on_a_drive || program.is_some_and(|program| folder(&path_text(program)) == folder(&text)) {
        return Some(path.to_owned());
    }
    // Put together anew, since Windows takes `\\.\C:\..\UNC\server` to that server.
    WindowsPath::parse(&text)?.on_windows()
}

/// `root` joined with `parts`, each spelled as the entry that is there, in whatever case.
pub(super) fn descend<'a>(root: &Path, parts: impl IntoIterator<Item = &'a str>) -> PathBuf {
    let (mut path, mut exists) = (root.to_owned(), true);
    for part in parts {
        // On Windows, joining `c:` would start a new path.
        let exact = under(&path, &path_from_text(part));
        if exists && !exact.exists() {
            let lower = part.to_lowercase();
            let same = |entry: &PathBuf| file_name(&path_text(entry)).to_lowercase() == lower;
            let other = entries(&path).into_iter().find(same);
            exists = other.is_some();
            path = other.unwrap_or(exact);
        } else {
            path = exact;
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_to_a_share_but_the_programs_own() {
        for (path, expected) in [
            (r"C:\app\a.dll", Some(r"C:\app\a.dll")),
            ("/usr/lib/a.so", Some("/usr/lib/a.so")),
            ("a.dll", Some("a.dll")),
            (r"\\?\C:\app\a.dll", Some(r"C:\app\a.dll")),
            (r"\\.\C:\..\UNC\server\share\a.dll", Some(r"C:\UNC\server\share\a.dll")),
            (r"\\home\app\a.dll", Some(r"\\home\app\a.dll")),
            (r"\\home\other\a.dll", None),
            (r"\\server\share\a.dll", None),
            ("//server/share/a.so", None),
            (r"/\server\share\perf-1.map", None),
            (r"\\?\UNC\server\share\a.dll", None),
            ("//./UNC/server/share/a.dll", None),
            (r"\??\UNC\server\share\a.dll", None),
            (r"\\?\GLOBALROOT\Device\Mup\server\share\a.dll", None),
            (r"\\.\pipe\a", None),
        ] {
            let local = local_on_windows(path.as_ref(), Some(r"\\home\app\profiler.exe".as_ref()));
            assert_eq!(local.as_deref().and_then(Path::to_str), expected, "{path}");
        }
    }
}
