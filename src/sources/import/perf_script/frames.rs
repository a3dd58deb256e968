//! The distinct frames of a text, and a cache of the lines that gave them.
//!
//! Nearly all lines of a text repeat an earlier one. Such a line costs one hash and one comparison.

use super::line::{FrameLine, SrcLine};
use crate::util::intern::{Interner, Strings};
use foldhash::HashMap;

/// Past this, the cache starts afresh. It is some hundred thousand lines.
const MAX_CACHE_BYTES: usize = 64 << 20;
/// What a line costs in the cache beside its text, in a table that may be half empty.
const ENTRY_BYTES: usize = 2 * size_of::<(Box<[u8]>, ChainLine)>() + 16;

/// Its texts are numbers in [`ScriptFrames::strings`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ScriptFrame {
    pub name: u32,
    pub module: u32,
    pub source: FrameSource,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct FrameSource {
    pub file: u32,
    pub line: i64,
    pub inlined: bool,
}

/// A line under a sample's.
#[derive(Clone, Copy)]
pub(super) enum ChainLine {
    Frame {
        frame: u32,
        address: u64,
        is_unmapped: bool,
    },
    /// It adds to the frame above it.
    Source(FrameSource),
}

#[derive(Default)]
pub(super) struct ScriptFrames {
    pub strings: Strings,
    pub frames: Interner<ScriptFrame>,
    cache: HashMap<Box<[u8]>, ChainLine>,
    cache_bytes: usize,
}

impl ScriptFrames {
    #[inline]
    pub fn cached(&self, line: &[u8]) -> Option<ChainLine> {
        self.cache.get(line).copied()
    }

    /// `text` is `line` as UTF-8. `None` if it is neither a frame nor a source line.
    pub fn parse(&mut self, line: &[u8], text: &str) -> Option<ChainLine> {
        let parsed = match FrameLine::parse(text) {
            Some(line) => {
                ChainLine::Frame { frame: self.add(&line), address: line.address, is_unmapped: line.is_unmapped }
            }
            None => {
                let SrcLine { file, line, inlined } = SrcLine::parse(text)?;
                ChainLine::Source(FrameSource { file: self.strings.intern(file), line, inlined })
            }
        };
        if self.cache_bytes > MAX_CACHE_BYTES {
            self.drop_cache();
        }
        self.cache_bytes += ENTRY_BYTES + line.len();
        self.cache.insert(line.into(), parsed);
        Some(parsed)
    }

    pub fn drop_cache(&mut self) {
        (self.cache, self.cache_bytes) = (HashMap::default(), 0);
    }

    /// Adds the frames of another table, and returns the number that each has here.
    pub fn add_all(&mut self, other: &Self) -> Vec<u32> {
        let added = other.frames.iter().map(|frame| {
            let [name, module, file] =
                [frame.name, frame.module, frame.source.file].map(|text| self.strings.intern(&other.strings[text]));
            self.frames.intern(ScriptFrame { name, module, source: FrameSource { file, ..frame.source } })
        });
        added.collect()
    }

    pub fn add(&mut self, line: &FrameLine<'_>) -> u32 {
        let (name, module) = (self.strings.intern(&line.name), self.strings.intern(line.module));
        let source = FrameSource { inlined: line.inlined, ..FrameSource::default() };
        self.frames.intern(ScriptFrame { name, module, source })
    }

    /// The number of a frame that is like `frame`, but not inlined.
    #[inline]
    pub fn not_inlined(&mut self, frame: u32) -> u32 {
        match self.frames[frame as usize] {
            old if old.source.inlined => {
                self.frames.intern(ScriptFrame { source: FrameSource { inlined: false, ..old.source }, ..old })
            }
            _ => frame,
        }
    }

    /// The number of a frame that is like `frame`, but at this source line.
    pub fn with_source(&mut self, frame: u32, source: FrameSource) -> u32 {
        let frame = self.frames[frame as usize];
        let source = FrameSource { inlined: source.inlined || frame.source.inlined, ..source };
        self.frames.intern(ScriptFrame { source, ..frame })
    }
}
