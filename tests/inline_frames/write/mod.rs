//! Writes a program as a real file, in any of the ways that a format allows.

mod codeview;
mod dwarf;
mod elf;
#[path = "../../symbols/pe/msf.rs"]
#[allow(dead_code, reason = "only its writing half is needed here")]
mod msf;
mod pdb;
mod pe;

use crate::binary::Binary;
use crate::code::Code;
use crate::program::Program;
use proptest::prelude::*;
use std::io::Write;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Elf,
    BigEndianElf,
    /// With DWARF, as MinGW and Go write it.
    Pe,
    PeWithPdb,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    None,
    /// In sections named `.zdebug_*`. It is the only kind in PE.
    GnuZlib,
    Zlib,
    Zstd,
}

#[derive(Clone, Debug)]
pub struct Format {
    pub container: Container,
    pub is_32_bit: bool,
    /// The units take these DWARF versions in turn.
    pub versions: &'static [u16],
    pub compression: Compression,
    /// Bytes of other entries before each function, which spread the file out.
    pub filler: usize,
    /// The seed of [`Choices`].
    pub style: u64,
}

pub fn formats(containers: &'static [Container]) -> impl Strategy<Value = Format> {
    use prop::sample::select;
    let versions = select(vec![&[4u16][..], &[5], &[5, 4]]);
    let compression = select(&[Compression::None, Compression::Zlib, Compression::Zstd, Compression::GnuZlib][..]);
    let style = prop_oneof![1 => Just(0), 15 => any::<u64>().no_shrink()];
    (select(containers), prop::bool::weighted(0.25), versions, compression, 0..40usize, style).prop_map(
        |(container, is_32_bit, versions, compression, filler, style)| Format {
            container,
            is_32_bit,
            versions,
            compression,
            filler,
            style,
        },
    )
}

/// Picks among the ways to say one thing. With the seed 0, it always takes the first and plainest.
pub struct Choices(u64);

impl Choices {
    /// A step of xorshift, which never leaves 0.
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 24) as usize % limit
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    /// Text that compresses to about half.
    fn letters(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| b'a' + self.below(16) as u8).collect()
    }
}

/// `number` tells the files of one folder apart. They all have the same link-time addresses.
pub fn write(program: &Program, format: &Format, folder: &Path, number: u8) -> Binary {
    let (path, id) = (folder.join(format!("app{number}")), [0xa0 + number; 16]);
    let (has_dwarf, choices) = (format.container != Container::PeWithPdb, &mut Choices(format.style));
    // LLVM splits no function in a PDB, and we read no inline sites in the cold parts that MSVC can make.
    let code = if has_dwarf { Code::new(program) } else { Code::new(&program.without_cold_inlined_code()) };
    let (bytes, text, build_id) = match format.container {
        Container::Elf | Container::BigEndianElf => {
            let sections = dwarf::sections(&code, elf::TEXT_ADDRESS, format, choices);
            elf::file(code.len, sections, id, format, choices)
        }
        Container::Pe => {
            let sections = dwarf::sections(&code, pe::text_address(format), format, choices).into_iter();
            let is_plain = format.compression == Compression::None;
            let sections = sections.map(|section| if is_plain { section } else { section.with_gnu_zlib() });
            pe::file(code.len, sections.collect(), (id, ""), format)
        }
        Container::PeWithPdb => {
            let image = pe::file(code.len, Vec::new(), (id, &format!(r"C:\build\app{number}.pdb")), format);
            let pdb = pdb::file(&code, (id, pe::AGE as usize), pe::section_headers(&image.0), format.filler, choices);
            std::fs::write(path.with_extension("pdb"), pdb).unwrap();
            image
        }
    };
    // The build id is enough to find a PDB.
    if has_dwarf || !choices.one_in(4) {
        std::fs::write(&path, bytes).unwrap();
    }
    Binary { path, build_id, text, instructions: code.instructions(has_dwarf), has_dwarf, knows_columns: true }
}

struct Section {
    name: String,
    bytes: Vec<u8>,
}

impl Section {
    fn with_gnu_zlib(self) -> Self {
        let bytes = [b"ZLIB", &(self.bytes.len() as u64).to_be_bytes()[..], &zlib(&self.bytes)].concat();
        Self { name: self.name.replace(".debug_", ".zdebug_"), bytes }
    }
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(2));
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
