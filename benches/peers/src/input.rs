//! Reads the count format as `workloads/record.py` writes it, and nothing else, as fast as is easy.

use anyhow::{Context, Result};
use pprof_deck::{AddressSpace, Mapping};
use std::io::Read;
use std::path::Path;

pub struct Map {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub path: String,
    pub build_id: String,
}

pub fn map_of(maps: &[Map], pc: u64) -> Option<usize> {
    maps.iter().position(|m| (m.start..m.end).contains(&pc))
}

pub fn space_of(maps: &[Map]) -> Result<AddressSpace> {
    let space = AddressSpace::new();
    for map in maps {
        space.map(Mapping::new(map.start..map.end, map.offset, &map.path).with_build_id(&map.build_id))?;
    }
    Ok(space)
}

const HEX: [u8; 256] = {
    let (mut table, mut i) = ([255; 256], 0);
    while i < 16 {
        table[b"0123456789abcdef"[i] as usize] = i as u8;
        i += 1;
    }
    table
};

/// A line of `/proc/PID/maps`.
pub fn parse_map(line: &str) -> Option<Map> {
    let f: Vec<_> = line.split_whitespace().collect();
    let hex = |s| u64::from_str_radix(s, 16).ok();
    let (start, end) = f.first()?.split_once('-')?;
    let path = f.get(5)?.to_string();
    let id = blazesym::helper::read_elf_build_id(&path).ok().flatten();
    let build_id = id.iter().flat_map(|id| id.iter()).map(|b| format!("{b:02x}")).collect();
    Some(Map { start: hex(start)?, end: hex(end)?, offset: hex(f[2])?, path, build_id })
}

/// Streams the samples (return addresses less one, leaf first) and returns the mappings.
pub fn read(path: &Path, mut sample: impl FnMut(&[u64], i64)) -> Result<Vec<Map>> {
    let mut file = std::fs::File::open(path).with_context(|| path.display().to_string())?;
    let (mut buf, mut stack, mut maps, mut in_maps) = (Vec::new(), Vec::new(), Vec::new(), false);
    loop {
        let eof = (&mut file).take(1 << 17).read_to_end(&mut buf)? == 0;
        if eof {
            buf.push(b'\n');
        }
        let mut from = 0;
        for to in memchr::memchr_iter(b'\n', &buf) {
            let line = &buf[from..to];
            from = to + 1;
            if in_maps {
                maps.extend(parse_map(std::str::from_utf8(line)?));
            } else if line.starts_with(b"---") {
                in_maps = true;
            } else if let Some(at) = line.iter().position(|&b| b == b'@') {
                stack.clear();
                let mut i = at + 4;
                while i < line.len() {
                    let mut pc = 0u64;
                    while let Some(d @ 0..16) = line.get(i).map(|&b| HEX[b as usize]) {
                        pc = pc << 4 | d as u64;
                        i += 1;
                    }
                    stack.push(pc.wrapping_sub(1));
                    i += 3;
                }
                sample(&stack, std::str::from_utf8(&line[..at])?.trim().parse()?);
            }
        }
        buf.drain(..from);
        if eof {
            return Ok(maps);
        }
    }
}

/// Samples held back to back in memory.
#[derive(Default)]
pub struct Samples<T> {
    pub frames: Vec<T>,
    pub rows: Vec<(u32, i64)>,
}

impl<T> Samples<T> {
    pub fn push(&mut self, stack: impl ExactSizeIterator<Item = T>, count: i64) {
        self.rows.push((stack.len() as u32, count));
        self.frames.extend(stack);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[T], i64)> {
        let mut rest = &self.frames[..];
        self.rows.iter().map(move |&(len, count)| (rest.split_off(..len as usize).unwrap(), count))
    }
}

impl Samples<u64> {
    /// Sorted.
    pub fn distinct_addresses(&self) -> Vec<u64> {
        let mut addresses = Vec::from_iter(foldhash::HashSet::from_iter(self.frames.iter().copied()));
        addresses.sort_unstable();
        addresses
    }
}

/// A whole file in memory, in the order of sampling.
pub struct Recording {
    pub maps: Vec<Map>,
    pub samples: Samples<u64>,
}

impl Recording {
    pub fn read(path: &Path) -> Result<Self> {
        let mut samples = Samples::default();
        let maps = read(path, |stack, count| samples.push(stack.iter().copied(), count))?;
        Ok(Self { maps, samples })
    }
}
