//! Decides whether a file is the one that a module without a build id was loaded from.

use super::bytes::OpenFile;
use super::id::file::image_key;
use super::module::Module;
use super::stamp::FileStamp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Same,
    /// There is no evidence either way. The file is used, with a warning.
    Unknown,
    /// With the evidence, for a note.
    Other(&'static str),
}

const REPLACED: Verdict =
    Verdict::Other("not the file that the process has mapped; it was replaced, or is in another namespace");
const WRITTEN: Verdict = Verdict::Other(
    "it was written after it was profiled; add a debug dir that has a copy of the profiled build, or name the file with --binary",
);

/// Where a candidate came from.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// [`Module::file`].
    Held,
    /// A path, or the host's locator.
    Found,
}

/// What a file's stamp shows. This opens nothing.
pub(super) fn judge_stamp(module: &Module, stamp: &FileStamp, origin: Origin) -> Verdict {
    let evidence = module.evidence();
    match (&evidence.stamp, origin) {
        (_, Origin::Held) if evidence.named_by_user => return Verdict::Unknown,
        (Some(then), _) if then.has_same_bytes(stamp, &module.path) => return Verdict::Same,
        (Some(then), _) => return if then.is_same_file(stamp) { WRITTEN } else { REPLACED },
        (None, Origin::Held) => return Verdict::Same,
        (None, Origin::Found) => {}
    }
    // On overlayfs and btrfs, the kernel reports another device for a mapping than `stat` does for its file.
    let same_inode = evidence.inode.map(|inode| inode.number == stamp.inode.1);
    // A copy that the user put into a sysroot or a debug dir has an inode and times of its own, which show nothing.
    let is_original = module.is_live()
        || evidence.inode.is_some_and(|inode| (inode.device, inode.number) == stamp.inode)
        || FileStamp::at(&module.path).is_some_and(|there| there.is_same_file(stamp));
    let is_later = |time| evidence.mapped_by.zip(time).map(|(mapped, time)| time > mapped);
    match (same_inode, is_later(stamp.modified), is_later(stamp.last_change())) {
        _ if !is_original => Verdict::Unknown,
        (Some(false), ..) => REPLACED,
        (_, Some(true), Some(true)) => WRITTEN,
        (Some(true), _, Some(false)) => Verdict::Same,
        _ => Verdict::Unknown,
    }
}

/// What only the open file shows: a PE image's time stamp and size, or that an inode's number was used again.
pub(super) fn judge_content(module: &Module, file: &OpenFile) -> Verdict {
    let evidence = module.evidence();
    if let Some((wanted, own)) = evidence.image_key.and_then(|wanted| Some((wanted, image_key(file)?))) {
        return if wanted == own {
            Verdict::Same
        } else {
            Verdict::Other("its time stamp and size are not the profile's")
        };
    }
    let inode =
        evidence.inode.filter(|inode| file.stamp().is_some_and(|stamp| stamp.inode == (inode.device, inode.number)));
    match inode.filter(|inode| inode.generation != 0).and_then(|inode| Some((inode.generation, generation(file)?))) {
        Some((then, now)) if then as u32 != now => REPLACED,
        _ => Verdict::Unknown,
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn generation(file: &OpenFile) -> Option<u32> {
    // The request is declared with a `long`, but file systems write an `int`.
    let mut number = [0u32; 2];
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(file.file()?);
    // SAFETY: The descriptor is open, and the call writes at most a `long`.
    let status = unsafe { libc::ioctl(descriptor, libc::FS_IOC_GETVERSION, number.as_mut_ptr()) };
    Some(number[0]).filter(|&number| status == 0 && number != 0)
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn generation(file: &OpenFile) -> Option<u32> {
    file.file().and(None)
}
