//! What Linux tells of its own code: `/proc/kallsyms`, `/proc/modules`, and the build ids under `/sys`.

use crate::files::open::open_regular;
use crate::util::text::hex;
use crate::{Error, ErrorKind, Result};
use std::io::Read;
use std::ops::Range;
use std::path::Path;

/// A distribution's kernel with all its modules lists about 20 MiB.
const MAX_BYTES: u64 = 256 << 20;

/// `address type name [module]`
pub(crate) struct Symbol<'a> {
    pub address: u64,
    /// As `nm` prints it.
    pub kind: u8,
    pub name: &'a [u8],
    /// Empty for the kernel itself.
    pub module: &'a [u8],
}

impl<'a> Symbol<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        let (address, &[kind], name) = (parse_hex(fields.next()?)?, fields.next()?, fields.next()?) else {
            return None;
        };
        let module = match fields.next() {
            Some(field) => field.strip_prefix(b"[")?.strip_suffix(b"]")?,
            None => &[],
        };
        Some(Self { address, kind, name, module })
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, b't' | b'T' | b'w' | b'W')
    }
}

/// A number in hex, with or without `0x`.
pub(crate) fn parse_hex(field: &[u8]) -> Option<u64> {
    let digits = field.strip_prefix(b"0x").or_else(|| field.strip_prefix(b"0X")).unwrap_or(field);
    let shift_in = |sum: u64, &digit: &u8| Some(sum.checked_mul(16)? | u64::from(char::from(digit).to_digit(16)?));
    digits.iter().try_fold(0, shift_in).filter(|_| !digits.is_empty())
}

/// The lines that are not blank.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    text.split(|&byte| byte == b'\n' || byte == b'\r').filter(|line| !line.trim_ascii().is_empty())
}

/// A whole file, whose size `/proc` does not tell.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let outcome = open_regular(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text));
    match outcome.map_err(|error| Error::from(error).at(path.display()))? as u64 {
        ..=MAX_BYTES => Ok(text),
        _ => Err(Error::limit(format!("it is larger than {} MiB", MAX_BYTES >> 20)).at(path.display())),
    }
}

/// The error for a list whose addresses the kernel has replaced with 0.
pub(crate) fn hidden_addresses() -> Error {
    let advice = "read it as root or with CAP_SYSLOG, and with kernel.kptr_restrict below 2";
    Error::new(ErrorKind::Unsupported, format!("all its addresses are 0; {advice}"))
}

/// The name and addresses of each loaded module. A kernel built without modules has no list.
pub(crate) fn modules(root: &Path) -> Vec<(String, Range<u64>)> {
    let text = read(&root.join("proc/modules")).unwrap_or_default();
    let modules = lines(&text).filter_map(|line| {
        // name size users dependents state address
        let mut fields = std::str::from_utf8(line).ok()?.split_ascii_whitespace();
        let (name, size) = (fields.next()?, fields.next()?.parse().ok()?);
        let start = parse_hex(fields.nth(3)?.as_bytes()).filter(|&start| start != 0)?;
        Some((name.to_owned(), start..start.checked_add(size)?))
    });
    modules.collect()
}

/// The build id of a module, or of the kernel if `module` is empty.
pub(crate) fn build_id(root: &Path, module: &str) -> Option<String> {
    let path = match module {
        "" => root.join("sys/kernel/notes"),
        _ => root.join("sys/module").join(module).join("notes/.note.gnu.build-id"),
    };
    let notes = read(&path).ok()?;
    // A saved copy may be from a machine of the other byte order.
    [u32::from_le_bytes, u32::from_be_bytes].into_iter().find_map(|number| {
        let mut rest = &notes[..];
        loop {
            let field = |at: usize| Some(usize::from(u16::try_from(number(*rest.get(at..)?.first_chunk()?)).ok()?));
            let (id_start, id_len) = (12 + field(0)?.next_multiple_of(4), field(4)?);
            if field(8) == Some(3) && rest.get(12..id_start)? == b"GNU\0" {
                return rest.get(id_start..id_start + id_len).map(hex);
            }
            rest = rest.get(id_start + id_len.next_multiple_of(4)..)?;
        }
    })
}
