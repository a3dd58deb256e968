//! Finds the debug info that was stripped from a binary.

use super::by_id::{self, SYSTEM_DIR};
use crate::Result;
use crate::files::bytes::OpenFile;
use crate::files::id::file::{BinaryFormat, build_ids, canonical, check_build_id};
use crate::files::locator::FileKind;
use crate::files::outline::Outline;
use crate::files::paths::{distinct, under};
use crate::files::search::{Refusal, Search};
use crate::files::section;
use crate::util::fields::Fields;
use crate::util::text::{file_name, path_from_bytes, path_from_text, path_text};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most that MiniDebugInfo may grow to. It is only a symbol table.
const MAX_MINI_DEBUG_INFO: usize = 256 << 20;
/// A link is a path and an id.
pub(super) const MAX_LINK_BYTES: u64 = 8192;
const CRC_STEP: u64 = 256 << 10;

/// Takes the first candidate with DWARF, and meanwhile keeps the first with a symbol table. The latter is often just a
/// copy of the binary, which must not hide its debug file.
#[derive(Default)]
struct DebugFileChoice {
    symbols_only: Option<Arc<OpenFile>>,
    /// The binary itself, which is no candidate.
    binary: Option<PathBuf>,
}

impl DebugFileChoice {
    fn check(&mut self, file: Arc<OpenFile>, matches: Result<(), Refusal>) -> Result<Arc<OpenFile>, Refusal> {
        matches?;
        let outline = file.outline().map_err(|_| "damaged or cut short")?;
        if outline.has_dwarf() {
            return Ok(file);
        }
        if !outline.has_symtab() {
            return Err("it is stripped too".into());
        }
        self.symbols_only.get_or_insert(file);
        Err("it has symbols, but no DWARF".into())
    }

    fn check_id(&mut self, file: Arc<OpenFile>, id: &str) -> Result<Arc<OpenFile>, Refusal> {
        let ids = if BinaryFormat::of(&file) == Some(BinaryFormat::Elf) { build_ids(&file) } else { Vec::new() };
        let matches = check_build_id(&ids, id);
        self.check(file, matches)
    }

    /// Looks in the places that are named for the build id, and then at `named`.
    fn under_id_or_at(&mut self, id: &str, named: Vec<PathBuf>, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
        let paths = Some(by_id::paths(id, FileKind::Dwarf, search)).filter(|paths| !paths.is_empty())?;
        search.find(distinct([paths, named].concat()), |file| self.check_id(file, id))
    }

    /// Looks at renamed copies, and asks the host.
    fn elsewhere(&mut self, id: &str, name: &str, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
        let mut copies = search.renamed_copies(id);
        copies.retain(|path| Some(path) != self.binary.as_ref());
        let found = search.find(copies, |file| self.check_id(file, id));
        found.or_else(|| {
            search.ask_locator((FileKind::Dwarf, Some(&canonical(id)), name), |file| self.check_id(file, id))
        })
    }

    /// The file that `.gnu_debuglink` names. It must have the binary's build id, or else the link's CRC.
    fn by_debuglink(
        &mut self,
        image: &Arc<OpenFile>,
        outline: &Outline,
        search: &mut Search<'_>,
    ) -> Option<Arc<OpenFile>> {
        let link = section::read(image, outline, ".gnu_debuglink", MAX_LINK_BYTES).ok()??;
        let name = link.text_at(0)?;
        let crc = link.u32_at((name.len() + 1).next_multiple_of(4))?;
        let crc = if outline.big_endian { crc.swap_bytes() } else { crc };
        let name = PathBuf::from(path_from_bytes(name).file_name()?);
        let folder = |path: &Path| path.parent().map(Path::to_owned);
        let recorded = folder(search.module.file_path()).unwrap_or_default();
        let real = image.path().canonicalize().ok();

        let mut beside: Vec<_> =
            [folder(image.path()), real.as_deref().and_then(folder)].into_iter().flatten().collect();
        beside.extend(search.rooted(&recorded));
        let mut paths: Vec<_> = beside.iter().flat_map(|at| [at.join(&name), at.join(".debug").join(&name)]).collect();
        paths.extend(search.debug_dirs().iter().flat_map(|at| [under(at, &recorded).join(&name), at.join(&name)]));
        paths.extend(search.rooted(&under(SYSTEM_DIR, &recorded).join(&name)));
        paths.retain(|path| path != image.path());

        let id = build_ids(image);
        let mut check = |file: Arc<OpenFile>| {
            // Equal ids spare us reading the whole file, and survive tools that rewrite it, such as dwz.
            let matches = if !id.is_empty() && build_ids(&file) == id { Ok(()) } else { check_crc(&file, crc) };
            self.check(file, matches)
        };
        let found = search.find(distinct(paths), &mut check);
        // Where there is a build id, `elsewhere` asks the locator by that.
        found
            .or_else(|| id.is_empty().then(|| search.ask_locator((FileKind::Dwarf, None, &path_text(&name)), check))?)
    }

    /// The file with only a symbol table, when none has DWARF.
    fn fall_back(self, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
        let file = self.symbols_only?;
        search.offer(Ok(file), &"", Ok)
    }
}

fn check_crc(file: &OpenFile, wanted: u32) -> Result<(), Refusal> {
    let (mut crc, mut buffer) = (flate2::Crc::new(), Vec::new());
    for at in (0..file.len()).step_by(CRC_STEP as usize) {
        buffer.clear();
        file.append(at..file.len().min(at + CRC_STEP), &mut buffer).map_err(|error| error.to_string())?;
        crc.update(&buffer);
    }
    if crc.sum() == wanted { Ok(()) } else { Err(format!("CRC {:08x} is not the debuglink's {wanted:08x}", crc.sum())) }
}

/// `NAME.debug` and `NAME` in the debug dirs.
fn named_after_module(search: &Search<'_>) -> Vec<PathBuf> {
    let name = file_name(&path_text(search.module.file_path())).to_owned();
    let names = [format!("{name}.debug"), name].map(|name| path_from_text(&name));
    let paths = search.debug_dirs().iter().flat_map(|folder| names.iter().map(move |name| under(folder, name)));
    paths.filter(|path| !path.is_dir()).collect()
}

/// The ELF debug file with this build id, for a module whose binary was not found.
pub(crate) fn by_id(id: &str, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
    by_id_or_at(id, named_after_module(search), &path_text(search.module.file_path()), search)
}

/// The kernel's image with this build id. If `id` is empty, only the file that the user has named, on trust.
pub(crate) fn vmlinux(id: &str, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
    if let Some(named) = &search.module.file {
        let (mut best, name) = (DebugFileChoice::default(), "the vmlinux that was named");
        let file = OpenFile::held(named.clone(), name.as_ref());
        let check = |file| if id.is_empty() { best.check(file, Ok(())) } else { best.check_id(file, id) };
        let found = search.offer(file, &name, check).or_else(|| best.fall_back(search));
        if id.is_empty() {
            search.set_unverified();
        }
        if found.is_some() || id.is_empty() {
            return found;
        }
    }
    let mut paths: Vec<_> = search.debug_dirs().iter().map(|folder| folder.join("vmlinux")).collect();
    let running = || Some(std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim_end().to_owned());
    let release = search.module.evidence().kernel_release.as_deref().map(str::to_owned).or_else(running);
    if let Some(release) = release.filter(|release| !release.contains(['/', '\\'])) {
        for path in [
            format!("{SYSTEM_DIR}/boot/vmlinux-{release}"),
            format!("{SYSTEM_DIR}/lib/modules/{release}/vmlinux"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/boot/vmlinux-{release}"),
        ] {
            paths.extend(search.rooted(path.as_ref()));
        }
    }
    by_id_or_at(id, paths, "vmlinux", search)
}

fn by_id_or_at(id: &str, paths: Vec<PathBuf>, name: &str, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
    let mut best = DebugFileChoice::default();
    let found = best.under_id_or_at(id, paths, search).or_else(|| best.elsewhere(id, name, search));
    found.or_else(|| best.fall_back(search))
}

/// The debug file of an ELF binary without DWARF. If there is none with DWARF, that is noted.
pub(crate) fn of_elf(image: &Arc<OpenFile>, outline: &Outline, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
    let (mut best, id) =
        (DebugFileChoice { binary: Some(image.path().into()), symbols_only: None }, build_ids(image).pop());
    let named = named_after_module(search).into_iter().filter(|path| path != image.path()).collect();
    let found = id.as_ref().and_then(|id| best.under_id_or_at(id, named, search));
    let found = found.or_else(|| best.by_debuglink(image, outline, search));
    found.or_else(|| best.elsewhere(id.as_ref()?, &path_text(search.module.file_path()), search)).or_else(|| {
        search.miss("debug info");
        best.fall_back(search)
    })
}

/// The debug file of a PE image from MinGW.
pub(crate) fn of_pe(image: &Arc<OpenFile>, outline: &Outline, search: &mut Search<'_>) -> Option<Arc<OpenFile>> {
    DebugFileChoice::default().by_debuglink(image, outline, search)
}

/// The small ELF file of symbols that Fedora and Android keep in `.gnu_debugdata`, compressed with xz.
pub(crate) fn mini_debug_info(image: &OpenFile, outline: &Outline) -> Result<Option<Arc<OpenFile>>> {
    let Some(stored) = section::read(image, outline, ".gnu_debugdata", MAX_MINI_DEBUG_INFO as u64)? else {
        return Ok(None);
    };
    let damaged = |why: &dyn std::fmt::Display| image.damaged(format_args!(".gnu_debugdata: {why}"));
    let mut decoder = xz4rust::XzDecoder::in_heap_with_alloc_dict_size(xz4rust::DICT_SIZE_MIN, 64 << 20);
    let (mut input, mut bytes, mut buffer) = (&stored[..], Vec::new(), vec![0; 1 << 16]);
    while bytes.len() <= MAX_MINI_DEBUG_INFO {
        let step = decoder.decode(input, &mut buffer).map_err(|error| damaged(&error))?;
        input = &input[step.input_consumed()..];
        bytes.extend_from_slice(&buffer[..step.output_produced()]);
        if step.is_end_of_stream() {
            return Ok(Some(OpenFile::from_bytes(bytes, format!("{} (MiniDebugInfo)", image.path().display()))));
        }
        if !step.made_progress() {
            return Err(damaged(&"the stream ends early"));
        }
    }
    Err(damaged(&"larger than 256 MiB"))
}
