//! The images that dyld has loaded into this process.

use crate::files::id::macho::{HEADER_LEN, MachHeaders};
use crate::util::fields::Fields;
use crate::util::text::path_from_bytes;
use crate::{Error, ErrorKind, Mapping, Result};
use std::ffi::{c_char, c_void};

unsafe extern "C" {
    /// Set once, before any code of ours runs.
    safe static mach_task_self_: u32;
    safe fn _dyld_image_count() -> u32;
    /// This and the next give null for an index past the end.
    safe fn _dyld_get_image_header(index: u32) -> *const c_void;
    safe fn _dyld_get_image_name(index: u32) -> *const c_char;
    fn mach_vm_read_overwrite(task: u32, from: u64, len: u64, to: u64, done: *mut u64) -> i32;
}

/// The smallest page size.
const PAGE: u64 = 4096;
/// Load commands take a few KiB.
const MAX_HEADERS_LEN: usize = 1 << 20;
/// The indices shift if another thread unloads an image meanwhile.
const ATTEMPTS: usize = 16;

pub(super) fn images() -> Result<Vec<Mapping>> {
    let addresses = || (0.._dyld_image_count()).map(|index| _dyld_get_image_header(index) as u64).collect::<Vec<_>>();
    for _ in 0..ATTEMPTS {
        let before = addresses();
        let images = before.iter().zip(0..).filter_map(|(&start, index)| describe(start, index)).collect();
        if addresses().starts_with(&before) {
            return Ok(images);
        }
    }
    Err(Error::new(ErrorKind::Io, "cannot list this process's images: the list keeps changing"))
}

fn describe(start: u64, index: u32) -> Option<Mapping> {
    let len = MachHeaders::len(&read_memory(start, HEADER_LEN)?)?;
    let bytes = read_memory(start, len.min(MAX_HEADERS_LEN))?;
    let headers = MachHeaders::parse(&bytes)?;
    let path = path_from_bytes(&read_path(_dyld_get_image_name(index) as u64)?);
    let text = headers.text()?;
    let mapping = Mapping::new(start..start.checked_add(text.end - text.start)?, 0, path);
    Some(mapping.with_build_id(headers.build_id().unwrap_or_default()).with_main(headers.is_program()))
}

/// A path is shorter than a page, but the page after its end may not be mapped.
fn read_path(at: u64) -> Option<Vec<u8>> {
    let mut bytes = read_memory(at, (PAGE - at % PAGE) as usize)?;
    if !bytes.contains(&0) {
        bytes.extend(read_memory(at + bytes.len() as u64, PAGE as usize)?);
    }
    bytes.text_at(0).map(<[u8]>::to_vec)
}

/// The kernel makes the copy, so an image that another thread unloads meanwhile gives `None`, not a crash.
fn read_memory(from: u64, len: usize) -> Option<Vec<u8>> {
    let (mut bytes, mut done) = (vec![0_u8; len], 0);
    // SAFETY: `bytes` has room for `len` bytes, and the kernel checks `from`.
    let status =
        unsafe { mach_vm_read_overwrite(mach_task_self_, from, len as u64, bytes.as_mut_ptr() as u64, &mut done) };
    (status == 0 && done == len as u64).then_some(bytes)
}
