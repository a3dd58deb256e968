//! Writes a profile to a file, a buffer or a callback.

use crate::input::{Growable, known_flags, pprof_deck_str, read_options};
use crate::otlp;
use crate::profile::pprof_deck_profile;
use crate::status::{PPROF_DECK_OK, create, free, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::{OutputFile, Result, WriteOptions};
use std::ffi::c_void;
use std::io::{self, Write};

/// Bytes that the library made. They never change, so any threads may read them at once.
#[derive(Debug)]
pub struct pprof_deck_buffer(Vec<u8>);

impl From<Vec<u8>> for pprof_deck_buffer {
    fn from(mut bytes: Vec<u8>) -> Self {
        bytes.push(0);
        Self(bytes)
    }
}

/// The bytes, which live as long as the buffer. A NUL follows them, so text can be printed as it is. Empty for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_buffer_bytes(buffer: Option<&pprof_deck_buffer>) -> pprof_deck_str {
    let bytes = buffer.map_or(&b"\0"[..], |buffer| &buffer.0);
    pprof_deck_str { len: bytes.len() - 1, ..pprof_deck_str::of(bytes) }
}

/// Frees a buffer.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_buffer_free(buffer: Option<Box<pprof_deck_buffer>>) {
    free(buffer);
}

/// In `pprof_deck_write_options.flags`: plain protobuf, without gzip.
pub const PPROF_DECK_WRITE_PLAIN: u32 = 1;
/// In `pprof_deck_write_options.flags`: OTLP, in the schema of opentelemetry-proto 1.10 and 1.11, in place of
/// profile.proto. The bytes are the body of an export request.
pub const PPROF_DECK_WRITE_OTLP_1_10: u32 = 2;

/// How a profile is written. The default is gzipped profile.proto, which is what pprof and its backends expect.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_write_options {
    /// The sizeof this struct.
    pub size: usize,
    /// How many threads the write may use, the caller's included. The default is 1.
    pub threads: usize,
    /// From 1 (fastest) to 9 (smallest).
    pub gzip_level: u32,
    /// `PPROF_DECK_WRITE_*`.
    pub flags: u32,
}

// SAFETY: it starts with its size, and holds only numbers.
unsafe impl Growable for pprof_deck_write_options {}

/// The format and the compression that a `pprof_deck_write_options` asks for.
struct ProfileWriter {
    options: WriteOptions,
    is_otlp: bool,
}

impl ProfileWriter {
    unsafe fn new(options: *const pprof_deck_write_options) -> Result<Self> {
        // SAFETY: the caller's contract.
        let given = unsafe { read_options(options) }?;
        let flags = known_flags(given.flags, PPROF_DECK_WRITE_PLAIN | PPROF_DECK_WRITE_OTLP_1_10, "options.flags")?;
        let options = WriteOptions::new().with_threads(given.threads);
        let options = match (flags & PPROF_DECK_WRITE_PLAIN, given.gzip_level) {
            (PPROF_DECK_WRITE_PLAIN, _) => options.with_gzip_level(None),
            (_, 0) => options,
            (_, level @ 1..=9) => options.with_gzip_level(Some(level)),
            (_, level) => return Err(invalid(format!("`options.gzip_level` is {level}, but the most is 9"))),
        };
        Ok(Self { options, is_otlp: flags & PPROF_DECK_WRITE_OTLP_1_10 != 0 })
    }

    fn write(&self, profile: &pprof_deck_profile, out: impl Write) -> Result<()> {
        if self.is_otlp {
            otlp::write_1_10(&profile.0, out, &self.options)
        } else {
            profile.0.write_with(out, &self.options)
        }
    }
}

/// Takes the next bytes of a profile, all of them, on the thread that asked for the write. Anything but
/// `PPROF_DECK_OK` ends the write with `PPROF_DECK_IO`.
pub type pprof_deck_write_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, bytes_len: usize) -> pprof_deck_status>;

/// Turns a `pprof_deck_write_fn` into a writer.
pub(crate) struct Callback<F>(pub(crate) F);

impl<F: FnMut(&[u8]) -> pprof_deck_status> Write for Callback<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0(bytes) {
            PPROF_DECK_OK => Ok(bytes.len()),
            status => Err(io::Error::other(format!("the write callback returned {status}"))),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a profile through a callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_write(
    profile: Option<&pprof_deck_profile>,
    options: *const pprof_deck_write_options,
    write: pprof_deck_write_fn,
    context: *mut c_void,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    guard(error, || unsafe {
        let write = required(write, "write")?;
        let out = Callback(|bytes: &[u8]| write(context, bytes.as_ptr(), bytes.len()));
        ProfileWriter::new(options)?.write(required(profile, "profile")?, out)
    })
}

/// Writes a profile into a new buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_write_buffer(
    profile: Option<&pprof_deck_profile>,
    options: *const pprof_deck_write_options,
    out: Option<&mut *mut pprof_deck_buffer>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || {
        let mut bytes = Vec::new();
        // SAFETY: the caller's contract.
        unsafe { ProfileWriter::new(options) }?.write(required(profile, "profile")?, &mut bytes)?;
        Ok(bytes.into())
    })
}

/// Writes a profile to a file, which is replaced only by a complete one. A pipe, a device or a descriptor such as
/// `/dev/stdout` is added to; flush your own stream on it first. On Windows, `path` is UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_profile_write_file(
    profile: Option<&pprof_deck_profile>,
    options: *const pprof_deck_write_options,
    path: pprof_deck_str,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        let profile = required(profile, "profile")?;
        // SAFETY: the caller's contract.
        unsafe {
            let writer = ProfileWriter::new(options)?;
            write_file(path, |file| writer.write(profile, file))
        }
    })
}

/// Implements every call that writes to its argument `path`.
pub(crate) unsafe fn write_file(path: pprof_deck_str, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // SAFETY: the caller's contract.
    OutputFile::new(unsafe { path.path("path") }?)?.write(write)
}
