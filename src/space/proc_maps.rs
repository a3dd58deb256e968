//! The text of `/proc/PID/maps`.

use super::mapping::Mapping;
use crate::files::ModuleKind;
use crate::util::text::{escape_bytes, path_from_bytes};
use crate::{Error, Result};
use std::ops::Range;

/// `start-end perms offset major:minor inode path`
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProcMapsLine<'a> {
    pub range: Range<u64>,
    pub executable: bool,
    pub file_offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    /// Without ` (deleted)`.
    pub path: &'a [u8],
    pub deleted: bool,
}

impl<'a> ProcMapsLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut rest = line.trim_ascii();
        let mut field = || {
            let (field, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len()));
            rest = after.trim_ascii_start();
            std::str::from_utf8(field).ok()
        };
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let (start, end) = field()?.split_once('-')?;
        let range = Some(hex(start)?..hex(end)?).filter(|range| range.start <= range.end)?;
        let permissions = field().filter(|field| field.bytes().all(|flag| b"rwxps-".contains(&flag)))?;
        let file_offset = hex(field()?)?;
        let (major, minor) = field()?.split_once(':')?;
        let device = (hex(major)?.try_into().ok()?, hex(minor)?.try_into().ok()?);
        let inode = field()?.parse().ok()?;
        let alive = rest.strip_suffix(b" (deleted)");
        let (path, deleted) = (alive.unwrap_or(rest), alive.is_some());
        Some(Self { range, executable: permissions.contains('x'), file_offset, device, inode, path, deleted })
    }

    pub fn mapping(&self) -> Mapping {
        Mapping::new(self.range.clone(), self.file_offset, path_from_bytes(self.path))
    }
}

/// Gives the code that a program has moved to anonymous huge pages its file back.
pub(super) fn restore_moved_code(lines: &mut [ProcMapsLine<'_>]) {
    for at in 0..lines.len() {
        let line = &lines[at];
        if !line.executable || line.inode != 0 && ModuleKind::of_bytes(line.path) != ModuleKind::HugePages {
            continue;
        }
        let neighbours = [at.checked_sub(1), Some(at + 1)].map(|at| lines.get(at?));
        let [before, after] = neighbours.map(|line| line.map(ProcMapsLine::mapping));
        let (own, before, after) = (line.mapping(), before.as_ref(), after.as_ref());
        let moved = own.module().moved_from(before.map(Mapping::module), after.map(Mapping::module));
        let restored = moved.and_then(|(part, file_offset)| {
            let file = neighbours.into_iter().flatten().find(|line| line.range == part.range)?;
            Some(ProcMapsLine { range: line.range.clone(), executable: true, file_offset, ..*file })
        });
        if let Some(restored) = restored {
            lines[at] = restored;
        }
    }
}

/// Every line that is not blank.
pub(crate) fn parse(text: &[u8]) -> Result<Vec<ProcMapsLine<'_>>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = text.split(|&byte| byte == b'\n').zip(1u64..).filter(|(line, _)| !line.trim_ascii().is_empty());
    lines
        .map(|(line, number)| {
            ProcMapsLine::parse(line).ok_or_else(|| {
                let quoted = escape_bytes(&line[..line.len().min(120)]);
                Error::malformed(format!("\"{quoted}\" is not \"START-END PERMS OFFSET DEVICE INODE PATH\""))
                    .at(format_args!("line {number} of the map"))
            })
        })
        .collect()
}
