//! Notes, in the handler, which libraries a cut stack runs through. They may be gone before the collector looks.

use crate::linux::stack_reader::read_by_kernel;
use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment};
use pprof_deck::Mapping;
use std::ffi::{OsStr, c_int, c_void};
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

/// Of one cut stack. The handler cannot allocate, so the list has a fixed size.
const MAX_LIBRARIES: usize = 8;
const MAX_PATH_BYTES: usize = 1024;

/// glibc's `struct dl_find_object`.
#[repr(C)]
#[derive(Default)]
struct FoundObject {
    _flags: u64,
    start: u64,
    end: u64,
    link_map: u64,
    _rest: [u64; 12],
}

/// `_dl_find_object`, which glibc has since 2.35. It takes no lock, and is safe in a signal handler.
#[derive(Clone, Copy)]
pub(super) struct LibraryFinder(unsafe extern "C" fn(u64, &mut FoundObject) -> c_int);

impl LibraryFinder {
    pub fn new() -> Option<Self> {
        // SAFETY: that is the function's type.
        unsafe {
            let function = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
            (!function.is_null()).then(|| std::mem::transmute::<*mut c_void, Self>(function))
        }
    }

    /// Adds the library that holds `address`, if there is one.
    pub fn note(self, address: u64, libraries: &mut Libraries) {
        let mut found = FoundObject::default();
        let is_known = libraries.list().iter().any(|known| (known.start..known.end).contains(&address));
        // SAFETY: it writes only `found`.
        if is_known || libraries.len >= MAX_LIBRARIES || unsafe { self.0(address, &mut found) } != 0 {
            return;
        }
        // Another thread may be unloading it, so the kernel reads. A `link_map` starts with the bias and the path.
        let (library, mut fields) = (&mut libraries.slots[libraries.len], [[0; 8]; 2]);
        read_by_kernel(found.link_map, fields.as_flattened_mut());
        let [bias, path] = fields.map(u64::from_ne_bytes);
        (library.start, library.end, library.bias) = (found.start, found.end, bias);
        library.path.fill(0);
        read_by_kernel(path, &mut library.path);
        libraries.len += 1;
    }
}

/// Any bytes are a valid value, so it can live in a slot that was never written.
#[repr(C)]
pub(super) struct Libraries {
    pub len: usize,
    slots: [Library; MAX_LIBRARIES],
}

impl Libraries {
    pub fn list(&self) -> &[Library] {
        &self.slots[..self.len.min(MAX_LIBRARIES)]
    }
}

#[repr(C)]
pub(super) struct Library {
    start: u64,
    end: u64,
    /// From link-time to run-time addresses.
    pub bias: u64,
    path: [u8; MAX_PATH_BYTES],
}

impl Library {
    /// It is empty for the program itself.
    pub fn path(&self) -> &OsStr {
        OsStr::from_bytes(self.path.split(|&byte| byte == 0).next().unwrap_or_default())
    }

    /// Its executable segments, by the headers of the file that is at its path now.
    pub fn mappings(&self) -> Option<Vec<Mapping>> {
        let path = std::fs::canonicalize(self.path()).ok().filter(|path| path.is_file())?;
        let file = File::open(&path).ok()?;
        let number = |at: u64, len: usize| {
            let mut bytes = [0; 8];
            file.read_exact_at(&mut bytes[..len], at).ok().map(|()| u64::from_le_bytes(bytes))
        };
        let (table, count) =
            (number(offset_of!(Header, e_phoff) as u64, 8)?, number(offset_of!(Header, e_phnum) as u64, 2)?);
        let mut mappings = Vec::new();
        for index in 0..count {
            let field =
                |offset, len| number(table.checked_add(index * size_of::<Segment>() as u64 + offset as u64)?, len);
            let (kind, flags) = (field(offset_of!(Segment, p_type), 4)?, field(offset_of!(Segment, p_flags), 4)?);
            if kind == u64::from(libc::PT_LOAD) && flags & u64::from(libc::PF_X) != 0 {
                let start = self.bias.wrapping_add(field(offset_of!(Segment, p_vaddr), 8)?);
                let end = start.checked_add(field(offset_of!(Segment, p_memsz), 8)?)?;
                mappings.push(Mapping::new(start..end, field(offset_of!(Segment, p_offset), 8)?, &path));
            }
        }
        Some(mappings)
    }
}
