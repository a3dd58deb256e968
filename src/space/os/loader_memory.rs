//! Reads a dynamic loader's state out of a process's memory, as a debugger does. It takes no lock, so it also serves
//! the child of a `fork`, which may have inherited the loader's lock held.
//!
//! The list of objects is public: `DT_DEBUG` leads to `r_debug`, and that to the `link_map`s. The count of loads is in
//! glibc's private `_rtld_global`, whose offsets change with each version, but whose order does not:
//!
//! ```text
//! _dl_ns[0]._ns_loaded      the first link_map
//! _dl_ns[0]._ns_nloaded     the number of objects
//! ...
//! _dl_load_lock             two or three recursive mutexes in a row
//! _dl_load_adds             the number of loads
//! ```
//!
//! Where that pattern is not found, or the process's memory may not be read, the loader's state is unknown.

use crate::files::process;
use crate::space::loader::{LoadCounts, LoadedObject, LoadedObjects, Loader};
use crate::util::lock;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

/// Only processes with our own word size and byte order are read. Others fail the checks.
const WORD: usize = size_of::<usize>();
const DT_DEBUG: usize = 21;
/// Of a dynamic section, and of the loader's data.
const MAX_READ: usize = 64 << 10;
const MAX_OBJECTS: usize = 64 << 10;
const MUTEX_WORDS: usize = size_of::<libc::pthread_mutex_t>() / WORD;
/// The offset of `__kind` in glibc's mutex.
const MUTEX_KIND: usize = if WORD == 8 { 16 } else { 12 };

#[cfg(target_pointer_width = "32")]
use libc::{Elf32_Ehdr as FileHeader, Elf32_Phdr as ProgramHeader};
#[cfg(target_pointer_width = "64")]
use libc::{Elf64_Ehdr as FileHeader, Elf64_Phdr as ProgramHeader};

pub(super) struct LoaderMemory {
    /// `None` for the calling process, whatever its pid is by now.
    pid: Option<u32>,
    found: Mutex<Option<LoaderAddresses>>,
}

#[derive(Clone, Copy)]
struct LoaderAddresses {
    /// Of the loader's image.
    base: usize,
    first_object: usize,
    /// Of `_ns_loaded` and `_dl_load_adds`. `None` for musl, which never unloads.
    counts: Option<(usize, usize)>,
}

impl LoaderMemory {
    pub fn new(pid: Option<u32>) -> Self {
        Self { pid, found: Mutex::new(None) }
    }

    fn read(&self) -> Option<(ProcessMemory, LoaderAddresses, LoadCounts)> {
        let folder = process::folder(self.pid.unwrap_or_else(std::process::id));
        let memory = ProcessMemory(File::open(folder.join("mem")).ok()?);
        let known = *lock(&self.found);
        // After an `exec`, the addresses are others.
        let (addresses, counts) = known.and_then(|known| Some((known, memory.counts(known)?))).or_else(|| {
            let found = memory.find_loader(&std::fs::read(folder.join("auxv")).ok()?)?;
            *lock(&self.found) = Some(found);
            Some((found, memory.counts(found)?))
        })?;
        Some((memory, addresses, counts))
    }
}

impl Loader for LoaderMemory {
    fn counts(&self) -> Option<LoadCounts> {
        self.read().map(|(_, _, counts)| counts)
    }

    fn objects(&self) -> Option<LoadedObjects> {
        let (memory, addresses, counts) = self.read()?;
        let mut list = LoadedObjects { counts, ..LoadedObjects::default() };
        for LinkMap { base, name, dynamic } in memory.link_maps(addresses.first_object)? {
            // Linkers put the dynamic section after the code.
            list.objects.push(LoadedObject::new(base as u64..dynamic as u64, dynamic as u64, &memory.text(name)));
            // The loader comes with the program, and so do all objects before it.
            if base == addresses.base || addresses.counts.is_none() {
                list.permanent = list.objects.len();
            }
        }
        let is_whole = addresses.counts.is_none() || counts.loads - counts.unloads == list.objects.len() as u64;
        (is_whole && memory.counts(addresses) == Some(counts)).then_some(list)
    }
}

/// The value of a key in the bytes of `/proc/PID/auxv`.
pub(super) fn auxiliary_value(auxv: &[u8], key: libc::c_ulong) -> Option<usize> {
    words(auxv).chunks_exact(2).find(|pair| pair[0] == key as usize).map(|pair| pair[1]).filter(|&value| value != 0)
}

fn words(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect()
}

struct LinkMap {
    base: usize,
    name: usize,
    dynamic: usize,
}

struct ProcessMemory(File);

impl ProcessMemory {
    fn bytes(&self, range: Range<usize>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; range.len().min(MAX_READ)];
        self.0.read_exact_at(&mut bytes, range.start as u64).ok().map(|()| bytes)
    }

    /// `T` must be made of integers only.
    fn get<T: Copy>(&self, address: usize) -> Option<T> {
        let bytes = self.bytes(address..address.checked_add(size_of::<T>())?)?;
        // SAFETY: there are as many bytes as a `T` has, and any bytes are valid integers.
        Some(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    fn text(&self, address: usize) -> Vec<u8> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        _ = self.0.read_at(&mut bytes, address as u64);
        bytes.into_iter().take_while(|&byte| byte != 0).collect()
    }

    fn link_maps(&self, mut next: usize) -> Option<Vec<LinkMap>> {
        let mut list = Vec::new();
        while next != 0 && list.len() < MAX_OBJECTS {
            let [base, name, dynamic, following] = self.get(next)?;
            list.push(LinkMap { base, name, dynamic });
            next = following;
        }
        Some(list)
    }

    fn counts(&self, addresses: LoaderAddresses) -> Option<LoadCounts> {
        let Some((namespace, loads)) = addresses.counts else {
            return self.get::<usize>(addresses.first_object).map(|_| LoadCounts::default());
        };
        let (first, loaded) = (self.get::<usize>(namespace)?, self.get::<u32>(namespace + WORD)?);
        let loads: u64 = self.get(loads).filter(|_| first == addresses.first_object)?;
        Some(LoadCounts { loads, unloads: loads.checked_sub(loaded.into())? })
    }

    fn program_headers(&self, address: usize, count: usize) -> Option<Vec<ProgramHeader>> {
        (0..count.min(256)).map(|index| self.get(address.wrapping_add(index * size_of::<ProgramHeader>()))).collect()
    }

    fn find_loader(&self, auxv: &[u8]) -> Option<LoaderAddresses> {
        let (base, table) = (auxiliary_value(auxv, libc::AT_BASE)?, auxiliary_value(auxv, libc::AT_PHDR)?);
        let place = |header: &ProgramHeader, bias: usize| {
            let start = bias.wrapping_add(header.p_vaddr as usize);
            start..start.saturating_add(header.p_memsz as usize)
        };
        let program = self.program_headers(table, auxiliary_value(auxv, libc::AT_PHNUM)?)?;
        let segment = |kind| program.iter().find(|header| header.p_type == kind);
        let bias = table.wrapping_sub(segment(libc::PT_PHDR)?.p_vaddr as usize);
        let dynamic = words(&self.bytes(place(segment(libc::PT_DYNAMIC)?, bias))?);
        let r_debug = dynamic.chunks_exact(2).find(|entry| entry[0] == DT_DEBUG)?[1];
        let [_version, first_object]: [usize; 2] = self.get(r_debug)?;
        let interpreter = self.text(place(segment(libc::PT_INTERP)?, bias).start);
        if interpreter.windows(8).any(|part| part == b"ld-musl-") {
            return Some(LoaderAddresses { base, first_object, counts: None });
        }

        let header: FileHeader = self.get(base)?;
        let loader = self.program_headers(base.wrapping_add(header.e_phoff as usize), header.e_phnum.into())?;
        let data = place(loader.iter().rfind(|header| header.p_type == libc::PT_LOAD)?, base);
        let start = data.start - data.start % WORD;
        let (namespace, loads) = find_counts(&self.bytes(start..data.end)?, first_object)?;
        Some(LoaderAddresses { base, first_object, counts: Some((start + namespace * WORD, start + loads * WORD)) })
    }
}

/// The indexes of the words `_ns_loaded` and `_dl_load_adds` in the loader's data.
fn find_counts(data: &[u8], first_object: usize) -> Option<(usize, usize)> {
    let is_mutex = |index: usize| {
        let kind = data.get(index * WORD + MUTEX_KIND..).and_then(<[u8]>::first_chunk).copied().map(i32::from_ne_bytes);
        // The list links at its end are null, since it is not a robust mutex.
        let end = data.get((index + MUTEX_WORDS - 1) * WORD..(index + MUTEX_WORDS) * WORD);
        kind == Some(libc::PTHREAD_MUTEX_RECURSIVE) && end == Some(&[0; WORD])
    };
    let words = words(data);
    // `_dl_nns`, the number of namespaces in use, comes just before the mutexes.
    let is_start =
        |&index: &usize| (1..=16).contains(&words[index - 1]) && is_mutex(index) && is_mutex(index + MUTEX_WORDS);
    let mutexes = (1..words.len()).find(is_start)?;
    let loads = mutexes + MUTEX_WORDS * if is_mutex(mutexes + 2 * MUTEX_WORDS) { 3 } else { 2 };
    Some((words[..mutexes].iter().rposition(|&word| word == first_object && word != 0)?, loads))
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use super::*;
    use crate::space::os::elf_loader;

    #[test]
    fn memory_shows_what_the_loader_says() {
        let (read, asked) = (LoaderMemory::new(None).objects().unwrap(), elf_loader::loaded_objects(0));
        assert!(read.counts == asked.counts && read.counts.loads > 2);
        assert_eq!(read.objects.len(), asked.objects.len());
        assert_eq!(LoadedObjects { permanent: 0, ..read }.stayed_since(&asked).len(), asked.objects.len());
    }
}
