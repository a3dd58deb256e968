//! From offsets in a binary to link-time addresses.

use crate::Mapping;
use crate::space::FileOffset;
use object::{Object, ObjectSegment};

const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

/// A `PT_LOAD`.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub offset: u64,
    pub address: u64,
    pub size: u64,
    pub executable: bool,
}

pub(super) struct Segments {
    pub list: Vec<Segment>,
    /// The headers are a debug file's, so the offsets are worked out, not known.
    detached: bool,
    /// Loaded at its link-time addresses.
    fixed: bool,
}

impl Segments {
    pub fn new(object: &object::File<'_>, detached: bool) -> Self {
        let mut end = 0u64;
        let list = object.segments().map(|segment| {
            let ((mut offset, mut size), address) = (segment.file_range(), segment.address());
            if detached {
                // objcopy rewrites the offsets. A linker puts each segment at the first free offset that is congruent
                // to its address.
                size = segment.size();
                offset = end.wrapping_add(address.wrapping_sub(end) % segment.align().max(1));
                end = offset.wrapping_add(size);
            }
            Segment { offset, address, size, executable: segment.permissions().executable() }
        });
        Self { list: list.collect(), detached, fixed: object.kind() == object::ObjectKind::Executable }
    }

    pub fn translator(&self, module: &Mapping) -> impl Fn(FileOffset) -> Option<u64> {
        let shift = self.detached.then(|| self.start_of(module)).flatten();
        let shift = shift.map(|start| start.wrapping_sub(module.file_offset()));
        move |FileOffset(offset)| match shift {
            Some(shift) => Some(offset.wrapping_add(shift)),
            None => {
                let holders = self.list.iter().filter(|segment| offset.wrapping_sub(segment.offset) < segment.size);
                let segment = holders.min_by_key(|segment| !segment.executable)?;
                Some(segment.address.wrapping_add(offset.wrapping_sub(segment.offset)))
            }
        }
    }

    /// The link-time address of a mapping's first byte, where that follows without any offset: the mapping is at a
    /// fixed address, or exactly as long as one executable segment.
    fn start_of(&self, module: &Mapping) -> Option<u64> {
        let (range, code) = (module.range(), || self.list.iter().filter(|segment| segment.executable));
        if self.fixed && code().any(|s| s.address < range.end && range.start < s.address.saturating_add(s.size)) {
            return Some(range.start);
        }
        let mut starts = code().flat_map(|segment| {
            PAGE_SIZES.into_iter().filter_map(|page| {
                let start = segment.address - segment.address % page;
                let end = segment.address.checked_add(segment.size)?.checked_next_multiple_of(page)?;
                let aligned = (range.start | module.file_offset()).is_multiple_of(page);
                (aligned && end - start == range.end - range.start).then_some(start)
            })
        });
        let first = starts.next()?;
        starts.all(|start| start == first).then_some(first)
    }
}
