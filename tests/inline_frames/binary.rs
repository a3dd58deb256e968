//! A file on disk, with the truth about its instructions.

use pprof_deck::Mapping;
use std::ops::Range;
use std::path::PathBuf;

pub struct Binary {
    pub path: PathBuf,
    /// "" if it has none.
    pub build_id: String,
    pub text: TextSection,
    pub instructions: Vec<Instruction>,
    pub has_dwarf: bool,
    /// Whether we know the columns and start lines. A real compiler chooses them itself.
    pub knows_columns: bool,
}

/// Where the code is.
pub struct TextSection {
    /// The link-time address of offset 0.
    pub address: u64,
    /// The link-time addresses that the loader maps along with it, and the file offset of the first.
    pub mapped: Range<u64>,
    pub file_offset: u64,
}

#[derive(Default)]
pub struct Instruction {
    /// From the start of the code.
    pub offsets: Range<u64>,
    /// The number of its machine function.
    pub function: usize,
    /// The offset at which that function starts, if we know it.
    pub entry: Option<u64>,
    /// Innermost first. Padding has none.
    pub frames: Vec<SourceFrame>,
    /// What a logical stack has after this instruction: the offset of each marker, and the first of `frames` that the
    /// marker has too.
    pub markers: Vec<(u64, usize)>,
}

#[derive(Clone, Default)]
pub struct SourceFrame {
    pub name: String,
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub start_line: u32,
    pub is_wrapper: bool,
}

impl Binary {
    /// The file loaded at `start`.
    pub fn mapping(&self, start: u64) -> Mapping {
        let TextSection { mapped, file_offset, .. } = &self.text;
        Mapping::new(start..start + (mapped.end - mapped.start), *file_offset, &self.path).with_build_id(&self.build_id)
    }

    /// The run-time address of an offset in the code, if the file is loaded at `start`.
    pub fn address(&self, start: u64, offset: u64) -> u64 {
        start + (self.text.address - self.text.mapped.start) + offset
    }

    pub fn text_of(&self, frame: &SourceFrame) -> String {
        let SourceFrame { name, file, line, column, start_line, .. } = frame;
        match self.knows_columns {
            true => format!("{name} (from line {start_line}) {file}:{line}:{column}"),
            false => format!("{name} {file}:{line}"),
        }
    }
}
