//! Address spaces, their mappings and their epochs.

use crate::input::{Growable, known_flags, pprof_deck_str, read_struct};
use crate::status::{create, free, guard, invalid, pprof_deck_error, pprof_deck_status, required};
use pprof_deck::{AddressSpace, Epoch, Mapping, Result};
use std::fs::File;
use std::sync::Arc;

/// The executable mappings of one process, or of the kernel, over time. Any threads may use it at once.
#[derive(Debug)]
pub struct pprof_deck_space(pub(crate) AddressSpace);

/// A moment in the life of an address space, for a sample that is added later than it was taken. 0 means "now".
pub type pprof_deck_epoch = u64;

/// In `pprof_deck_mapping.flags`: this is the program itself, which a profile lists first.
pub const PPROF_DECK_MAPPING_MAIN: u32 = 1;
/// In `pprof_deck_mapping.flags`: `file` is set.
pub const PPROF_DECK_MAPPING_HAS_FILE: u32 = 2;

/// A file, or anonymous code, at a range of run-time addresses.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_mapping {
    /// The sizeof this struct.
    pub size: usize,
    /// The file; empty for a JIT's code.
    pub path: pprof_deck_str,
    /// The build id in hex, or empty. A file with another id is never used for names.
    pub build_id: pprof_deck_str,
    /// The open file: a descriptor, or on Windows a HANDLE. It is duplicated, and read only by position.
    pub file: isize,
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// The offset in the file of `start`; 0 for PE and Mach-O.
    pub file_offset: u64,
    /// The process, for symbolizers that find a JIT's map by it; or 0.
    pub pid: u32,
    /// `PPROF_DECK_MAPPING_*`.
    pub flags: u32,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_mapping {}

impl pprof_deck_mapping {
    pub(crate) unsafe fn to_mapping(self) -> Result<Mapping> {
        let flags = known_flags(self.flags, PPROF_DECK_MAPPING_MAIN | PPROF_DECK_MAPPING_HAS_FILE, "mapping.flags")?;
        // SAFETY: the caller's contract.
        let (path, build_id) = unsafe { (self.path.path("mapping.path")?, self.build_id.text("mapping.build_id")?) };
        let mut mapping = Mapping::new(self.start..self.end, self.file_offset, path).with_build_id(build_id);
        if self.pid != 0 {
            mapping = mapping.with_pid(self.pid);
        }
        if flags & PPROF_DECK_MAPPING_HAS_FILE != 0 {
            let file = duplicate(self.file).map_err(|error| invalid(format!("`mapping.file`: {error}")))?;
            mapping = mapping.with_file(Arc::new(file));
        }
        Ok(mapping.with_main(flags & PPROF_DECK_MAPPING_MAIN != 0))
    }

    /// Runs `body` with a view of `module` whose strings are followed by a NUL.
    pub(crate) fn lend<R>(module: &Mapping, body: impl FnOnce(&Self) -> R) -> R {
        let texts = [module.path().as_os_str().as_encoded_bytes(), module.build_id().unwrap_or_default().as_bytes()];
        let texts = texts.map(|text| [text, b"\0"].concat());
        let [path, build_id] =
            texts.each_ref().map(|text| pprof_deck_str { len: text.len() - 1, ..pprof_deck_str::of(text) });
        body(&Self {
            size: size_of::<Self>(),
            path,
            build_id,
            file: module.file().map_or(-1, number_of),
            start: module.range().start,
            end: module.range().end,
            file_offset: module.file_offset(),
            pid: module.pid().unwrap_or(0),
            flags: module.file().map_or(0, |_| PPROF_DECK_MAPPING_HAS_FILE),
        })
    }
}

fn duplicate(file: isize) -> std::io::Result<File> {
    let file = i32::try_from(file).ok().filter(|&file| file >= 0).ok_or(std::io::ErrorKind::InvalidInput)?;
    #[cfg(unix)]
    // SAFETY: the caller lends it for the call, and the OS refuses a number that is not open.
    let borrowed = unsafe { std::os::fd::BorrowedFd::borrow_raw(file) };
    #[cfg(windows)]
    // SAFETY: as above. Only the low 32 bits of a handle count.
    let borrowed = unsafe { std::os::windows::io::BorrowedHandle::borrow_raw(file as isize as _) };
    borrowed.try_clone_to_owned().map(File::from)
}

fn number_of(file: &File) -> isize {
    #[cfg(unix)]
    return std::os::fd::AsRawFd::as_raw_fd(file) as isize;
    #[cfg(windows)]
    return std::os::windows::io::AsRawHandle::as_raw_handle(file) as isize;
}

/// `None` for "now".
#[inline]
pub(crate) fn epoch_of(epoch: pprof_deck_epoch) -> Option<Epoch> {
    (epoch != 0).then_some(Epoch::from_bits(epoch))
}

/// Makes an address space with nothing mapped.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_space_new(
    out: Option<&mut *mut pprof_deck_space>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || Ok(pprof_deck_space(AddressSpace::new())))
}

/// Makes the address space of the calling process, with build ids.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_space_new_current_process(
    out: Option<&mut *mut pprof_deck_space>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || AddressSpace::current_process().map(pprof_deck_space))
}

/// Makes the address space of another live process, on Linux. It holds up to `max_open_files` of the mapped files
/// open, so that they can be read when the process is gone.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_space_new_for_process(
    pid: u32,
    max_open_files: usize,
    out: Option<&mut *mut pprof_deck_space>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || AddressSpace::for_process(pid, max_open_files).map(pprof_deck_space))
}

/// Makes the address space of the running Linux kernel and its modules, for the kernel's segment of a stack. It fails
/// if the kernel hides its addresses from us.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_space_new_kernel(
    out: Option<&mut *mut pprof_deck_space>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    create(out, error, || AddressSpace::kernel().map(pprof_deck_space))
}

/// Makes an address space from the text of a stored `/proc/PID/maps`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_space_new_from_proc_maps(
    text: pprof_deck_str,
    out: Option<&mut *mut pprof_deck_space>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    create(out, error, || AddressSpace::from_proc_maps(unsafe { text.bytes("text") }?).map(pprof_deck_space))
}

/// Frees the handle. The mappings go when the last sample that needs them has gone.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_space_free(space: Option<Box<pprof_deck_space>>) {
    free(space);
}

/// Adds a mapping. It replaces what it covers, which starts a new epoch; the rest of an older mapping stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pprof_deck_space_map(
    space: Option<&pprof_deck_space>,
    mapping: *const pprof_deck_mapping,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    // SAFETY: the caller's contract.
    guard(error, || required(space, "space")?.0.map(unsafe { read_struct(mapping, "mapping")?.to_mapping() }?))
}

/// Removes whatever is mapped from `start` up to `end`.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_space_unmap(
    space: Option<&pprof_deck_space>,
    start: u64,
    end: u64,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || {
        if end < start {
            return Err(invalid(format!("the range {start:#x}-{end:#x} ends before it starts")));
        }
        required(space, "space").map(|space| space.0.unmap(start..end))
    })
}

/// Asks the OS what a live process has loaded and unloaded. Call it after `dlclose`; resolving finds new libraries by
/// itself. It fails if the process is gone, and the mappings then stay as they were.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_space_refresh(
    space: Option<&pprof_deck_space>,
    error: Option<&mut *mut pprof_deck_error>,
) -> pprof_deck_status {
    guard(error, || required(space, "space")?.0.refresh())
}

/// The token for now; 0 for NULL. Safe in a signal handler.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_space_epoch(space: Option<&pprof_deck_space>) -> pprof_deck_epoch {
    space.map_or(0, |space| space.0.epoch().to_bits())
}
