//! Opens and reads files whose paths come from a profile, and so may name anything.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

/// Opens a regular file. A FIFO would block, and opening a device can have effects, so both are refused.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let regular = |metadata: std::fs::Metadata| {
        if metadata.is_file() { Ok(()) } else { Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")) }
    };
    regular(std::fs::metadata(path)?)?;
    let mut options = OpenOptions::new();
    // The path may become a FIFO after the check above.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK | libc::O_NOCTTY);
    let file = options.read(true).open(path)?;
    regular(file.metadata()?)?;
    Ok(file)
}

/// Fills `buffer` from a position in the file, whatever other threads read meanwhile.
pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], at: u64) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_exact_at(file, buffer, at);
    #[cfg(windows)]
    return match std::os::windows::fs::FileExt::seek_read(file, buffer, at)? {
        0 if !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
        len if len < buffer.len() => read_exact_at(file, &mut buffer[len..], at + len as u64),
        _ => Ok(()),
    };
    #[cfg(not(any(unix, windows)))]
    return Err(io::ErrorKind::Unsupported.into());
}

/// [`read_exact_at`], where the cause of a failure does not matter.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], at: u64) -> Option<()> {
    read_exact_at(file, buffer, at).ok()
}
