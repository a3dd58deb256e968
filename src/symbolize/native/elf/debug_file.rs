//! Finds the debug info that was stripped from a binary.

use super::super::locate::check_build_id;
use super::super::mapped::MappedFile;
use super::super::search::{Search, under};
use super::build_ids;
use crate::util::text::{file_name, path_from_bytes, path_from_text, path_text};
use object::{Object, ObjectSection};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(in super::super) const SYSTEM_DIR: &str = "/usr/lib/debug";
/// The most that MiniDebugInfo may grow to. It is only a symbol table.
const MAX_MINI_DEBUG_INFO: usize = 256 << 20;

#[derive(Clone, Copy)]
pub(in super::super) enum Kind {
    Binary,
    Debug,
}

/// Where GDB's and debuginfod's layouts have the file with this build id. None if it is not one in hex.
pub(in super::super) fn paths_by_id(id: &str, kind: Kind, search: &Search<'_>) -> Vec<PathBuf> {
    if id.len() < 4 || !id.len().is_multiple_of(2) || !id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Vec::new();
    }
    let id = id.to_ascii_lowercase();
    let (suffix, leaf) = match kind {
        Kind::Binary => ("", "executable"),
        Kind::Debug => (".debug", "debuginfo"),
    };
    // perf pads an id of 8 or 16 bytes with zeros.
    let short = [16, 32].into_iter().find(|&len| id.len() == 40 && id[len..].bytes().all(|digit| digit == b'0'));
    let mut paths = Vec::new();
    for id in short.map(|len| &id[..len]).into_iter().chain([&*id]) {
        let gdb = |folder: &Path| folder.join(".build-id").join(&id[..2]).join(format!("{}{suffix}", &id[2..]));
        let debuginfod = |folder: &Path| folder.join(id).join(leaf);
        paths.extend(search.debug_dirs().iter().flat_map(|folder| [gdb(folder), debuginfod(folder)]));
        paths.extend(search.rooted(&gdb(Path::new(SYSTEM_DIR))));
        paths.extend(search.debuginfod_cache().map(debuginfod));
    }
    paths
}

/// The debug file with this build id, filed under the id or the module's name.
pub(in super::super) fn by_id(id: &str, search: &mut Search<'_>) -> Option<Arc<MappedFile>> {
    let mut paths = paths_by_id(id, Kind::Debug, search);
    if !paths.is_empty() {
        let name = file_name(&path_text(search.module.path())).to_owned();
        let names = [format!("{name}.debug"), name].map(|name| path_from_text(&name));
        let named = search.debug_dirs().iter().flat_map(|folder| names.iter().map(move |name| under(folder, name)));
        paths.extend(named.filter(|path| !path.is_dir()));
    }
    best(paths, search, |file| check_build_id(&build_ids(file), id))
}

/// The debug file of a binary without DWARF. If there is none with DWARF, that is noted.
pub(super) fn find(image: &MappedFile, object: &object::File<'_>, search: &mut Search<'_>) -> Option<Arc<MappedFile>> {
    let is_full = |file: &Arc<MappedFile>| file.object().is_ok_and(|object| has_dwarf(&object));
    let filed = build_ids(image).first().and_then(|id| by_id(id, search));
    if filed.as_ref().is_some_and(is_full) {
        return filed;
    }
    let linked = by_link(image, object, search);
    if linked.as_ref().is_some_and(is_full) {
        return linked;
    }
    let failure = search.failure("debug info");
    search.note(failure.to_string());
    filed.or(linked)
}

fn has_dwarf(object: &object::File<'_>) -> bool {
    object.has_debug_symbols() || object.section_by_name(".zdebug_info").is_some()
}

/// Of the files that `matches` accepts, the first with DWARF, or else the first with a symbol table. The latter is
/// often just a copy of the binary, which must not hide its debug file.
fn best(
    paths: Vec<PathBuf>,
    search: &mut Search<'_>,
    matches: impl Fn(&MappedFile) -> Result<(), String>,
) -> Option<Arc<MappedFile>> {
    let mut symbols_only = None;
    let full = search.find(paths, |file| {
        matches(&file)?;
        let object = object::File::parse(&**file).map_err(|error| format!("damaged or cut short: {error}"))?;
        if has_dwarf(&object) {
            return Ok(file);
        }
        object.symbol_table().ok_or("it is stripped too")?;
        symbols_only.get_or_insert(file);
        Err("it has symbols, but no DWARF".into())
    });
    full.or(symbols_only)
}

/// The file that `.gnu_debuglink` names. It must have the binary's build id, or else the link's CRC.
pub(in super::super) fn by_link(
    image: &MappedFile,
    object: &object::File<'_>,
    search: &mut Search<'_>,
) -> Option<Arc<MappedFile>> {
    let (name, crc) = object.gnu_debuglink().ok()??;
    let name = PathBuf::from(path_from_bytes(name).file_name()?);
    let folder = |path: &Path| path.parent().map(Path::to_owned);
    let recorded = folder(search.module.path()).unwrap_or_default();
    let real = image.path().canonicalize().ok();

    let mut beside: Vec<_> = [folder(image.path()), real.as_deref().and_then(folder)].into_iter().flatten().collect();
    beside.extend(search.rooted(&recorded));
    let mut paths: Vec<_> = beside.iter().flat_map(|at| [at.join(&name), at.join(".debug").join(&name)]).collect();
    paths.extend(search.debug_dirs().iter().flat_map(|at| [under(at, &recorded).join(&name), at.join(&name)]));
    paths.extend(search.rooted(&under(SYSTEM_DIR, &recorded).join(&name)));
    let mut seen = foldhash::HashSet::default();
    paths.retain(|path| path != image.path() && seen.insert(path.clone()));

    let id = build_ids(image);
    best(paths, search, |file| {
        // Equal ids spare us reading the whole file, and survive tools that rewrite it, such as dwz.
        if id.is_empty() || build_ids(file) != id {
            let mut sum = flate2::Crc::new();
            for part in file.chunks(4 << 20) {
                sum.update(part);
                file.release(part);
            }
            if sum.sum() != crc {
                return Err(format!("CRC {:08x} is not the debuglink's {crc:08x}", sum.sum()));
            }
        }
        Ok(())
    })
}

/// The small ELF file of symbols that Fedora and Android keep in `.gnu_debugdata`, compressed with xz.
pub(super) fn mini_debug_info(image: &MappedFile, object: &object::File<'_>) -> Option<crate::Result<MappedFile>> {
    let mut input = object.section_by_name(".gnu_debugdata")?.data().ok()?;
    let damaged = |why: &dyn std::fmt::Display| Some(Err(image.damaged(format_args!(".gnu_debugdata: {why}"))));
    let mut decoder = xz4rust::XzDecoder::in_heap_with_alloc_dict_size(xz4rust::DICT_SIZE_MIN, 64 << 20);
    let (mut bytes, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
    while bytes.len() <= MAX_MINI_DEBUG_INFO {
        let step = match decoder.decode(input, &mut buffer) {
            Ok(step) => step,
            Err(error) => return damaged(&error),
        };
        input = &input[step.input_consumed()..];
        bytes.extend_from_slice(&buffer[..step.output_produced()]);
        if step.is_end_of_stream() {
            return Some(Ok(MappedFile::from_bytes(bytes, format!("{} (MiniDebugInfo)", image.path().display()))));
        }
        if !step.made_progress() {
            return damaged(&"the stream ends early");
        }
    }
    damaged(&"larger than 256 MiB")
}
