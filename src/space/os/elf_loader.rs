//! What this process's dynamic loader says that it has loaded, through `dl_iterate_phdr`.
//!
//! The loader holds a lock during the walk, which an allocator hook's unwinder may need, so nothing is allocated then.

use crate::space::loader::{LoadCounts, LoadedObject, LoadedObjects};
use foldhash::fast::FixedState;
use libc::dl_phdr_info;
use std::ffi::{CStr, c_int, c_void};
use std::hash::BuildHasher;
use std::ops::{ControlFlow, Range};

const DT_NULL: usize = 0;
const DT_NEEDED: usize = 1;
const DT_STRTAB: usize = 5;
/// The dependencies of the libraries that a program starts with, repeats included. Any more count as unloadable.
const MAX_DEPENDENCIES: usize = 16 << 10;

pub(super) fn load_counts() -> LoadCounts {
    let mut counts = LoadCounts::default();
    walk(|object| {
        counts = counts_in(object);
        ControlFlow::Break(())
    });
    counts
}

fn counts_in(object: &dl_phdr_info) -> LoadCounts {
    LoadCounts { loads: object.dlpi_adds, unloads: object.dlpi_subs }
}

/// The first `permanent` of them cannot be unloaded.
pub(super) fn loaded_objects(permanent: usize) -> LoadedObjects {
    let mut room = 64;
    loop {
        let mut list = LoadedObjects { counts: LoadCounts::default(), objects: Vec::with_capacity(room), permanent };
        let mut seen = 0;
        walk(|object| {
            seen += 1;
            if seen <= room {
                let dynamic = segments(object, libc::PT_DYNAMIC).next().map_or(0, |section| section.start);
                list.counts = counts_in(object);
                list.objects.push(LoadedObject::new(span(object), dynamic, path(object)));
            }
            ControlFlow::Continue(())
        });
        if seen <= room {
            return list;
        }
        room = 2 * seen;
    }
}

/// How many objects the program started with. They are first in the list, and are never unloaded.
///
/// The loader itself is one of them, so all before it are too. Each one after it is needed by an earlier one.
pub(super) fn permanent_objects() -> usize {
    // SAFETY: it has no preconditions.
    let [loader, vdso] = [libc::AT_BASE, libc::AT_SYSINFO_EHDR].map(|key| unsafe { libc::getauxval(key) } as u64);
    let mut needed = Vec::with_capacity(MAX_DEPENDENCIES);
    let (mut count, mut is_past_loader) = (0, loader == 0);
    walk(|object| {
        let is_known = count == 0 || span(object).contains(&vdso) || needed.contains(&name_hash(path(object)));
        if is_past_loader && !is_known {
            return ControlFlow::Break(());
        }
        is_past_loader |= span(object).contains(&loader);
        count += 1;
        for_each_dependency(object, |name| needed.extend((needed.len() < MAX_DEPENDENCIES).then(|| name_hash(name))));
        ControlFlow::Continue(())
    });
    count
}

fn name_hash(path: &[u8]) -> u64 {
    FixedState::default().hash_one(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default())
}

fn path(object: &dl_phdr_info) -> &[u8] {
    // SAFETY: the loader's string stays for as long as the walk holds its lock.
    if object.dlpi_name.is_null() { b"" } else { unsafe { CStr::from_ptr(object.dlpi_name) }.to_bytes() }
}

/// The run-time addresses of the segments of one kind.
#[allow(clippy::unnecessary_cast, reason = "the fields are narrower on 32-bit targets")]
fn segments(object: &dl_phdr_info, kind: u32) -> impl Iterator<Item = Range<u64>> {
    // SAFETY: the loader gives that many headers, which stay for as long as the walk holds its lock.
    let headers = (0..object.dlpi_phnum).map(|at| unsafe { &*object.dlpi_phdr.add(at.into()) });
    headers.filter(move |header| header.p_type == kind).map(|header| {
        let start = object.dlpi_addr.wrapping_add(header.p_vaddr) as u64;
        start..start.saturating_add(header.p_memsz as u64)
    })
}

/// From the first segment to the last.
fn span(object: &dl_phdr_info) -> Range<u64> {
    segments(object, libc::PT_LOAD).reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or(0..0)
}

fn for_each_dependency(object: &dl_phdr_info, mut visit: impl FnMut(&[u8])) -> Option<()> {
    let dynamic = segments(object, libc::PT_DYNAMIC).next()?;
    let len = (dynamic.end - dynamic.start) as usize / size_of::<[usize; 2]>();
    // SAFETY: the segment is mapped, and is an array of tags and values, which the loader has read the same way.
    let entries = unsafe { std::slice::from_raw_parts(dynamic.start as usize as *const [usize; 2], len) };
    let tagged = |tag| entries.iter().take_while(|entry| entry[0] != DT_NULL).filter(move |entry| entry[0] == tag);
    // glibc relocates this entry on most processors, and other loaders do not.
    let is_mapped = |&address: &usize| segments(object, libc::PT_LOAD).any(|range| range.contains(&(address as u64)));
    let strings = tagged(DT_STRTAB).next()?[1];
    let strings = [strings, strings.wrapping_add(object.dlpi_addr as usize)].into_iter().find(is_mapped)?;
    for name in tagged(DT_NEEDED).map(|entry| strings.wrapping_add(entry[1])).filter(is_mapped) {
        // SAFETY: it is in the object's string table, where the loader has read it too.
        visit(unsafe { CStr::from_ptr(name as *const _) }.to_bytes());
    }
    Some(())
}

/// Visits nothing with a loader so old that it has no counts.
fn walk<F: FnMut(&dl_phdr_info) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&dl_phdr_info) -> ControlFlow<()>>(
        object: *mut dl_phdr_info,
        size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: `visit` is the closure below, and `object` has `size` bytes.
        (size < size_of::<dl_phdr_info>() || unsafe { (*visit.cast::<F>())(&*object) }.is_break()).into()
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}
