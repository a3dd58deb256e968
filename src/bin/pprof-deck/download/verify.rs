//! Decides whether what a server has sent may be kept. A wrong file in a cache would stay there.

use super::fault::FetchFault;
use super::transfer::too_large;
use object::{Object, ObjectSection};
use pprof_deck::{FileKind, WantedFile};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::panic::AssertUnwindSafe;

const CABINET: &[u8] = b"MSCF";
/// Where a cabinet's header has the offset of its first file entry.
const FILE_ENTRIES_OFFSET: u64 = 16;
/// The first bytes of ELF, PE, PDB, a cabinet, and Mach-O of 32 and 64 bits.
const STARTS: [&[u8]; 6] = [b"\x7fELF", b"MZ", b"Micr", CABINET, b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe"];

/// Looks at the first four bytes, so that a login page or an endless stream is not downloaded.
pub fn check_start(start: &[u8]) -> Result<(), FetchFault> {
    match start {
        _ if STARTS.iter().any(|known| start.starts_with(known)) => Ok(()),
        b"BSJB" => Err(FetchFault::Other("it sent a portable PDB, which has no names for machine code".into())),
        _ => Err(FetchFault::Other(format!("it sent no binary or debug file, but \"{}…\"", start.escape_ascii()))),
    }
}

pub fn is_cabinet(mut file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(CABINET.len() as u64).read_to_end(&mut start)?;
    Ok(start == CABINET)
}

/// Writes the first file of a cabinet to `out`. A symbol store has such a cabinet as `NAME.pd_`.
pub fn expand(mut cabinet: File, out: &mut File, max_bytes: u64) -> Result<(), FetchFault> {
    let mut unpack = || {
        // The cab crate panics on a file that starts beyond its folder's end. The first one starts at 0.
        let entries = word_at(&mut cabinet, FILE_ENTRIES_OFFSET)?;
        if word_at(&mut cabinet, u64::from(entries) + 4)? != 0 {
            return Err(io::Error::other("its first file is not at its start"));
        }
        cabinet.rewind()?;
        let mut cabinet = cab::Cabinet::new(io::BufReader::new(&cabinet))?;
        let first = cabinet.folder_entries().flat_map(|folder| folder.file_entries()).next();
        let (name, len) = first.map(|file| (file.name().to_owned(), file.uncompressed_size())).unwrap_or_default();
        if u64::from(len) > max_bytes {
            return Ok(false);
        }
        let copied = io::copy(&mut cabinet.read_file(&name)?, out)?;
        if copied == u64::from(len) { Ok(true) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    };
    match std::panic::catch_unwind(AssertUnwindSafe(&mut unpack)) {
        Ok(Ok(true)) => Ok(()),
        Ok(Ok(false)) => Err(too_large(max_bytes)),
        Ok(Err(error)) => Err(FetchFault::Other(format!("its compressed file cannot be expanded: {error}"))),
        Err(_) => Err(FetchFault::Other("its compressed file is damaged".into())),
    }
}

fn word_at(file: &mut File, at: u64) -> io::Result<u32> {
    let mut word = [0; 4];
    file.seek(SeekFrom::Start(at))?;
    file.read_exact(&mut word).map(|()| u32::from_le_bytes(word))
}

/// Checks the id, and what an id cannot show: a file has its id near its start, and a stripped binary has the same one
/// as its debug file.
pub fn check(file: &File, wanted: &WantedFile) -> Result<(), FetchFault> {
    let refuse = |why: &str| Err(FetchFault::Other(why.to_owned()));
    if wanted.check(file).is_err() {
        return refuse("it sent a file that does not have the wanted id");
    }
    let (len, reader) = (file.metadata()?.len(), object::ReadCache::new(file));
    let image = match (object::File::parse(&reader), wanted.kind()) {
        // Reading a PDB's id has checked that all its blocks are there.
        (Err(_), FileKind::Pdb) => return Ok(()),
        (Ok(_), FileKind::Pdb) => return refuse("it sent a binary in the place of its PDB"),
        (Err(error), _) => return refuse(&format!("it sent a file that is cut short or damaged: {error}")),
        (Ok(image), _) => image,
    };
    if image.sections().filter_map(|section| section.file_range()).any(|(at, size)| at.saturating_add(size) > len) {
        return refuse("it sent a file that is cut short");
    }
    let has_names = |name: &str| name.contains("debug_") || name == ".symtab";
    if wanted.kind() == FileKind::Dwarf && !image.sections().any(|section| section.name().is_ok_and(has_names)) {
        return refuse("it sent a file that has no debug info");
    }
    Ok(())
}
