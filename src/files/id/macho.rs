//! A Mach-O image's header and load commands. Only little-endian images are read: Apple has made no others since 2006.

use crate::util::fields::Fields;
use crate::util::text::hex;
use std::ops::Range;

const MH_EXECUTE: u32 = 2;
const LC_SEGMENT: u32 = 0x1;
const LC_SEGMENT_64: u32 = 0x19;
const LC_UUID: u32 = 0x1b;
/// The length of a 64-bit header, which is the longer one.
pub(crate) const HEADER_LEN: usize = 32;

pub(crate) struct MachHeaders<'a> {
    /// Whether addresses have 64 bits.
    wide: bool,
    file_type: u32,
    commands: &'a [u8],
}

impl<'a> MachHeaders<'a> {
    /// The length of the header and the commands together, from the header alone.
    pub fn len(header: &[u8]) -> Option<usize> {
        let header_len = if is_wide(header)? { HEADER_LEN } else { HEADER_LEN - 4 };
        header_len.checked_add(header.u32_at(20)? as usize)
    }

    /// `start` is the start of the image.
    pub fn parse(start: &'a [u8]) -> Option<Self> {
        let end = Self::len(start)?;
        let commands = start.get(end - start.u32_at(20)? as usize..end)?;
        Some(Self { wide: is_wide(start)?, file_type: start.u32_at(12)?, commands })
    }

    #[cfg_attr(not(target_os = "macos"), allow(dead_code, reason = "only a live process has a main module to find"))]
    pub fn is_program(&self) -> bool {
        self.file_type == MH_EXECUTE
    }

    /// The commands of one kind, each with its kind and length in front.
    pub fn commands(&self, kind: u32) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut rest = self.commands;
        let all = std::iter::from_fn(move || {
            let command;
            (command, rest) = rest.split_at_checked(rest.u32_at(4).filter(|&len| len >= 8)? as usize)?;
            Some(command)
        });
        all.filter(move |command| command.u32_at(0) == Some(kind))
    }

    /// The UUID, in hex.
    pub fn build_id(&self) -> Option<String> {
        self.commands(LC_UUID).next()?.bytes_at(8, 16).map(hex)
    }

    /// The link-time addresses of the `__TEXT` segment, which starts with the header.
    pub fn text(&self) -> Option<Range<u64>> {
        let mut segments = self.commands(if self.wide { LC_SEGMENT_64 } else { LC_SEGMENT });
        let text = segments.find(|segment| segment.bytes_at(8, 7) == Some(b"__TEXT\0"))?;
        let (start, len) = match self.wide {
            true => (text.u64_at(24)?, text.u64_at(32)?),
            false => (text.u32_at(24)?.into(), text.u32_at(28)?.into()),
        };
        Some(start..start.checked_add(len)?)
    }
}

fn is_wide(header: &[u8]) -> Option<bool> {
    match header.u32_at(0)? {
        0xfeed_face => Some(false),
        0xfeed_facf => Some(true),
        _ => None,
    }
}
