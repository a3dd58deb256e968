//! Decides by its content whether a file is the one that a module without a build id was loaded from.

use super::bytes::OpenFile;
use super::id::file::image_key;
use super::module::Module;
use super::verdict::{REPLACED, Verdict};

/// What only the open file shows: a PE image's time stamp and size, or that an inode's number was used again.
pub(super) fn judge_content(module: &Module, file: &OpenFile) -> Verdict {
    let evidence = module.evidence();
    if let Some((wanted, own)) = evidence.image_key.and_then(|wanted| Some((wanted, image_key(file)?))) {
        return if is_same_image(wanted, own) {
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

/// Compares a trace's time stamp and size of a PE image with a file's. A trace has the size that was mapped, which
/// since Windows 11 24H2 can be some pages more than the file states.
pub(super) fn is_same_image((traced_stamp, mapped): (u32, u32), (stamp, size): (u32, u32)) -> bool {
    const MAX_EXTRA_BYTES: u32 = 64 << 10;
    let allowed = if stamp == 0 { 0 } else { MAX_EXTRA_BYTES };
    traced_stamp == stamp && mapped.checked_sub(size).is_some_and(|extra| extra <= allowed)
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
