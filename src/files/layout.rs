//! From a mapping's run-time addresses to its file's link-time addresses.

use super::bytes::OpenFile;
use super::module::Module;
use super::module_kind::ModuleKind;
use super::outline::{ImageKind, LoadSegment, Outline};

const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

/// Where a file's code lies. It is small, and outlives the file.
#[derive(Clone)]
pub(crate) enum Layout {
    /// ELF, whose segments are mapped one by one.
    Segments {
        list: Vec<LoadSegment>,
        /// The headers are a debug file's, so the offsets are worked out, not known.
        detached: bool,
        /// Loaded at its link-time addresses.
        fixed: bool,
    },
    /// PE and Mach-O, which are mapped whole. Their link-time addresses count from the image's start.
    Image,
    /// vmlinux, with the address of each symbol that a kernel's mapping can be named after.
    Kernel(Vec<(&'static str, u64)>),
}

impl Layout {
    /// `outline` is that of `file`.
    pub fn of_elf(file: &OpenFile, outline: &Outline) -> Self {
        let (mut list, detached, mut end) = (outline.segments.clone(), outline.is_detached(), 0u64);
        for segment in &mut list {
            if detached {
                // objcopy rewrites the offsets. A linker puts each segment at the first free offset that is congruent
                // to its address.
                segment.file_size = segment.memory_size;
                segment.offset = end.wrapping_add(segment.address.wrapping_sub(end) % segment.align.max(1));
                end = segment.offset.wrapping_add(segment.file_size);
            }
            // A library in an APK is mapped by its offsets in the APK.
            segment.offset = segment.offset.wrapping_add(file.start());
        }
        // What older versions of `perf inject --jit` write has sections, and is mapped by their offsets.
        if list.is_empty() {
            let code = outline.sections.iter().filter(|section| section.is_code);
            list.extend(code.filter_map(|section| {
                let (offset, address, size) = (section.stored.as_ref()?.start, section.address, section.size);
                Some(LoadSegment { offset, address, file_size: size, memory_size: size, align: 1, executable: true })
            }));
        }
        Self::Segments { list, detached, fixed: outline.kind == ImageKind::Fixed }
    }

    /// Whether the offsets were worked out from a debug file, so that the binary's own headers would serve better.
    pub fn is_guessed(&self) -> bool {
        matches!(self, Self::Segments { detached: true, .. })
    }

    pub fn memory(&self) -> usize {
        if let Self::Segments { list, .. } = self { size_of_val(&list[..]) } else { 0 }
    }

    /// Gives the link-time address of each of the module's run-time addresses that has one.
    pub fn translator<'a>(&'a self, module: &'a Module) -> impl Fn(u64) -> Option<u64> + 'a {
        let (segments, shift): (&[LoadSegment], _) = match self {
            Self::Image => (&[], Some(module.file_offset.wrapping_sub(module.range.start))),
            Self::Kernel(bases) => (&[], kernel_shift(bases, module)),
            Self::Segments { .. } if module.has_link_time_addresses() => (&[], Some(0)),
            Self::Segments { list, detached, fixed } => {
                let start = detached.then(|| start_of(module, list, *fixed)).flatten();
                (list, start.map(|start| start.wrapping_sub(module.range.start)))
            }
        };
        move |address| match shift {
            Some(shift) => Some(address.wrapping_add(shift)),
            None => {
                let offset = address.wrapping_sub(module.range.start).wrapping_add(module.file_offset);
                let holders = segments.iter().filter(|segment| offset.wrapping_sub(segment.offset) < segment.file_size);
                let segment = holders.min_by_key(|segment| !segment.executable)?;
                Some(segment.address.wrapping_add(offset.wrapping_sub(segment.offset)))
            }
        }
    }
}

fn kernel_shift(bases: &[(&str, u64)], module: &Module) -> Option<u64> {
    let &(_, linked) = bases.iter().find(|(base, _)| module.kind() == ModuleKind::Kernel { base })?;
    Some(linked.wrapping_sub(module.kernel_base()))
}

/// The link-time address of a mapping's first byte, where that follows without any offset: the mapping is at a fixed
/// address, or exactly as long as one executable segment.
fn start_of(module: &Module, segments: &[LoadSegment], fixed: bool) -> Option<u64> {
    let (range, code) = (&module.range, || segments.iter().filter(|segment| segment.executable));
    if fixed && code().any(|s| s.address < range.end && range.start < s.address.saturating_add(s.file_size)) {
        return Some(range.start);
    }
    let mut starts = code().flat_map(|segment| {
        PAGE_SIZES.into_iter().filter_map(|page| {
            let start = segment.address - segment.address % page;
            let end = segment.address.checked_add(segment.file_size)?.checked_next_multiple_of(page)?;
            let aligned = (range.start | module.file_offset).is_multiple_of(page);
            (aligned && end - start == range.end.wrapping_sub(range.start)).then_some(start)
        })
    });
    let first = starts.next()?;
    starts.all(|start| start == first).then_some(first)
}
