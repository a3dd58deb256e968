//! The modules that Windows has loaded into this process.

use crate::files::id::pe::Headers;
use crate::{Error, Mapping, Result};
use std::ffi::{OsString, c_void};
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::ptr::null_mut;

/// A module's handle is its load address.
type Handle = *mut c_void;

#[repr(C)]
struct ModuleInfo {
    base: *mut c_void,
    size: u32,
    entry_point: *mut c_void,
}

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetCurrentProcess() -> Handle;
    fn GetModuleHandleW(name: *const u16) -> Handle;
    fn GetModuleFileNameW(module: Handle, path: *mut u16, capacity: u32) -> u32;
    fn K32EnumProcessModules(process: Handle, modules: *mut Handle, bytes: u32, bytes_needed: *mut u32) -> i32;
    fn K32GetModuleInformation(process: Handle, module: Handle, info: *mut ModuleInfo, bytes: u32) -> i32;
    fn ReadProcessMemory(process: Handle, from: *const c_void, to: *mut u8, len: usize, done: *mut usize) -> i32;
}

/// The first page of an image holds its headers.
const HEADERS_LEN: usize = 4096;
/// The longest path and its NUL, in UTF-16 units.
const MAX_PATH_LEN: usize = 32_768;
/// Listing fails if another thread changes the loader's list meanwhile.
const ATTEMPTS: usize = 16;

pub(super) fn images() -> Result<Vec<Mapping>> {
    // SAFETY: a null name asks for the program itself.
    let program = unsafe { GetModuleHandleW(std::ptr::null()) };
    let mut path = vec![0; MAX_PATH_LEN];
    let modules = modules().map_err(|error| Error::from(error).at("cannot list this process's modules"))?;
    Ok(modules
        .into_iter()
        .filter_map(|module| Some(describe(module, &mut path)?.with_main(module == program)))
        .collect())
}

fn modules() -> io::Result<Vec<Handle>> {
    let (mut modules, mut error) = (vec![null_mut(); 256], io::Error::other("the list keeps growing"));
    for _ in 0..ATTEMPTS {
        let (bytes, mut needed) = (size_of_val(&modules[..]) as u32, 0);
        // SAFETY: `modules` has room for `bytes` bytes.
        if unsafe { K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), bytes, &mut needed) } == 0 {
            error = io::Error::last_os_error();
            continue;
        }
        let count = needed as usize / size_of::<Handle>();
        if needed <= bytes {
            modules.truncate(count);
            return Ok(modules);
        }
        modules.resize(count * 2, null_mut());
    }
    Err(error)
}

/// `None` if the module has been unloaded since it was listed.
fn describe(module: Handle, path: &mut [u16]) -> Option<Mapping> {
    let mut info = ModuleInfo { base: null_mut(), size: 0, entry_point: null_mut() };
    // SAFETY: each buffer has the stated size, and both calls fail for a handle that is no longer a module's.
    let (found, path_len) = unsafe {
        (
            K32GetModuleInformation(GetCurrentProcess(), module, &mut info, size_of::<ModuleInfo>() as u32),
            GetModuleFileNameW(module, path.as_mut_ptr(), path.len() as u32),
        )
    };
    if found == 0 || path_len == 0 {
        return None;
    }
    let read = |rva: u32, len| read_memory(module.wrapping_byte_add(rva as usize), len);
    let code_view = read(0, HEADERS_LEN).and_then(|start| Headers::parse(&start)?.code_view(read));
    let (start, path) = (module as u64, OsString::from_wide(path.get(..path_len as usize)?));
    let mapping = Mapping::new(start..start + u64::from(info.size), 0, path);
    Some(mapping.with_build_id(code_view.map(|record| record.build_id).unwrap_or_default()))
}

/// The kernel makes the copy, so a module that another thread unloads meanwhile gives `None`, not a crash.
fn read_memory(from: *const c_void, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    // SAFETY: `bytes` has room for `len` bytes, and the kernel checks `from`.
    let copied = unsafe { ReadProcessMemory(GetCurrentProcess(), from, bytes.as_mut_ptr(), len, null_mut()) };
    (copied != 0).then_some(bytes)
}
