//! Reads a file a page at a time, for tables that are searched in place: of a large one, a lookup touches little.

use crate::files::OpenFile;
use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::sync::Arc;

const PAGE_BYTES: u64 = 16 << 10;
/// A page also has this much of the next one, so that a short record is always in one piece.
pub(super) const OVERLAP: usize = 512;
/// Pages are listed in groups, so that the list of a file of gigabytes stays small.
const GROUP_LEN: usize = 256;
/// [`PagedFile::trim`] keeps up to this much.
const KEPT_BYTES: usize = 4 << 20;

/// Empty if it could not be read. The file remembers that, and the call's answers are then thrown away.
type Page = OnceCell<Box<[u8]>>;
type PageGroup = OnceCell<Box<[Page]>>;

pub(super) struct PagedFile {
    file: Arc<OpenFile>,
    groups: OnceCell<Box<[PageGroup]>>,
    memory: Cell<usize>,
}

impl PagedFile {
    pub fn new(file: Arc<OpenFile>) -> Self {
        Self { file, groups: OnceCell::new(), memory: Cell::new(0) }
    }

    pub fn file(&self) -> &OpenFile {
        &self.file
    }

    /// Some bytes from `at` on: at least [`OVERLAP`], or all up to the file's end.
    #[inline]
    pub fn from(&self, at: u64) -> &[u8] {
        if at >= self.file.len() {
            return &[];
        }
        let (number, group_bytes) = ((at / PAGE_BYTES) as usize, PAGE_BYTES * GROUP_LEN as u64);
        let groups = self.groups.get_or_init(|| self.empty_cells(self.file.len().div_ceil(group_bytes) as usize));
        let group = groups[number / GROUP_LEN].get_or_init(|| self.empty_cells(GROUP_LEN));
        let page = group[number % GROUP_LEN].get_or_init(|| self.read_page(at - at % PAGE_BYTES));
        page.get((at % PAGE_BYTES) as usize..).unwrap_or_default()
    }

    /// Like [`from`](Self::from), `offset` bytes into `table`, and not past its end.
    #[inline]
    pub fn within(&self, table: &Range<u64>, offset: u64) -> &[u8] {
        let at = table.start.saturating_add(offset);
        let bytes = if at < table.end { self.from(at) } else { &[] };
        &bytes[..(bytes.len() as u64).min(table.end.saturating_sub(at)) as usize]
    }

    /// Copies only if the bytes are not in one page.
    #[inline]
    pub fn bytes(&self, at: u64, len: usize) -> Option<Cow<'_, [u8]>> {
        match self.from(at).get(..len) {
            Some(bytes) => Some(Cow::Borrowed(bytes)),
            None => self.file.read(at..at.checked_add(len as u64)?).ok().map(Cow::Owned),
        }
    }

    /// The bytes from the start of `range` up to a NUL, or to its end.
    #[inline]
    pub fn text(&self, range: Range<u64>) -> Cow<'_, [u8]> {
        let mut text = Vec::new();
        loop {
            let part = self.within(&range, text.len() as u64);
            match memchr::memchr(0, part) {
                Some(end) if text.is_empty() => return Cow::Borrowed(&part[..end]),
                None if !part.is_empty() => text.extend_from_slice(part),
                end => {
                    text.extend_from_slice(&part[..end.unwrap_or(0)]);
                    return Cow::Owned(text);
                }
            }
        }
    }

    /// Like [`text`](Self::text), but it keeps no page. That suits a large table of which few strings are wanted.
    pub fn read_text(&self, range: Range<u64>) -> Vec<u8> {
        let (mut text, end) = (Vec::new(), range.end.min(self.file.len()));
        loop {
            let (searched, at) = (text.len(), range.start.saturating_add(text.len() as u64));
            if at >= end || self.file.append(at..end.min(at + (OVERLAP + searched) as u64), &mut text).is_err() {
                return text;
            }
            if let Some(len) = memchr::memchr(0, &text[searched..]) {
                text.truncate(searched + len);
                return text;
            }
        }
    }

    /// Whether [`trim`](Self::trim) would drop its pages.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.memory.get() > KEPT_BYTES
    }

    /// Call it between lookups. A few pages stay for the next one; many would push other modules out of the cache.
    pub fn trim(&mut self) {
        if self.is_full() {
            *self = Self::new(self.file.clone());
        }
    }

    /// With the file's own, which is all of it if it is in no file on disk.
    pub fn memory(&self) -> usize {
        self.memory.get() + self.file.memory()
    }

    #[cold]
    fn empty_cells<T>(&self, len: usize) -> Box<[OnceCell<T>]> {
        self.memory.set(self.memory.get() + len * size_of::<OnceCell<T>>());
        std::iter::repeat_with(OnceCell::new).take(len).collect()
    }

    #[cold]
    fn read_page(&self, start: u64) -> Box<[u8]> {
        let page = self.file.read(start..self.file.len().min(start + PAGE_BYTES + OVERLAP as u64)).unwrap_or_default();
        self.memory.set(self.memory.get() + page.len());
        page.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_crosses_pages_reads_as_it_is_in_the_file() {
        let mut bytes: Vec<u8> = (0..3 * PAGE_BYTES).map(|at| (at % 251) as u8 + 1).collect();
        bytes[40_000] = 0;
        let pages = PagedFile::new(OpenFile::from_bytes(bytes.clone(), "test"));
        for at in [0, PAGE_BYTES - 1, PAGE_BYTES, 39_999] {
            assert_eq!(*pages.text(at..u64::MAX), bytes[at as usize..40_000]);
            assert_eq!(pages.read_text(at..u64::MAX), bytes[at as usize..40_000]);
            assert_eq!(*pages.text(at..at + 1), bytes[at as usize..][..1]);
            assert_eq!(pages.bytes(at, 2000).as_deref(), Some(&bytes[at as usize..][..2000]));
        }
        assert_eq!(*pages.text(40_001..u64::MAX), bytes[40_001..]);
        assert_eq!((pages.bytes(3 * PAGE_BYTES - 1, 2), pages.from(u64::MAX)), (None, &[][..]));
    }
}
