//! ELF: a runtime's own tables, then DWARF, then symbol tables.

mod plt;

use super::backend::Backend;
use super::dwarf::Dwarf;
use super::go::Go;
use super::symbols::SymbolTable;
use crate::files::find::debug_file;
use crate::files::{ImageKind, Layout, Module, ModuleKind, OpenFile, Search};
use crate::files::{Outline, section};
use crate::{Error, ErrorKind, Result};
use plt::{Stubs, SymbolsAndStubs};
use std::sync::Arc;

/// The symbols that a kernel's mapping may be named after.
const KERNEL_BASES: [&str; 2] = ["_text", "_stext"];

/// `image` may itself be a debug file.
pub(super) fn open(image: &Arc<OpenFile>, search: &mut Search<'_>) -> Result<Backend> {
    let (mut backend, symbols) = open_layers(image, search)?;
    backend.add(Some(symbols));
    Ok(backend)
}

pub(super) fn open_by_id(id: &str, search: &mut Search<'_>) -> Option<Result<Backend>> {
    debug_file::by_id(id, search).map(|file| open(&file, search))
}

/// Only a build id, or the user's word, can show that a vmlinux is the kernel that ran.
pub(super) fn may_have_vmlinux(module: &Module) -> bool {
    let is_named = module.evidence().named_by_user && module.file.is_some();
    (module.build_id().is_some() || is_named)
        && KERNEL_BASES.iter().any(|base| module.kind() == ModuleKind::Kernel { base })
}

pub(super) fn open_vmlinux(search: &mut Search<'_>) -> Result<Backend> {
    let image = debug_file::vmlinux(&search.module.build_id, search).ok_or_else(|| search.failure("vmlinux"))?;
    let (mut backend, mut symbols) = open_layers(&image, search)?;
    let bases = KERNEL_BASES.into_iter().filter_map(|name| Some((name, symbols.symbols.address_of(name.as_bytes())?)));
    backend.layout = Layout::Kernel(bases.collect());
    backend.add(Some(symbols));
    Ok(backend)
}

/// The symbols are not a layer yet.
fn open_layers(image: &Arc<OpenFile>, search: &mut Search<'_>) -> Result<(Backend, SymbolsAndStubs)> {
    let outline = image.outline()?;
    if outline.kind == ImageKind::Unlinked {
        let error = Error::new(ErrorKind::Unsupported, "an object file or kernel module, which has no load addresses");
        return Err(error.at(image.path().display()));
    }
    let (mut backend, mut symbols) = (Backend::new(Layout::of_elf(image, &outline), 0), SymbolTable::default());
    if !outline.is_detached() {
        backend.add_debug_info(Go::new(image, &outline, search));
    }
    let mut add_symbols = |file: &Arc<OpenFile>, search: &mut Search<'_>| -> Result<()> {
        let outline = file.outline()?;
        if symbols.add(file, &outline)? > 0 {
            let which = if outline.has_symtab() { "symbols" } else { "exported symbols only" };
            search.note(format!("{which} from {}", file.path().display()));
        }
        Ok(())
    };

    let (mut dwarf, mut has_symtab) = (Dwarf::new(image, &outline, search), outline.has_symtab());
    if dwarf.is_none()
        && (search.options().reads_dwarf || !has_symtab)
        && let Some(file) = debug_file::of_elf(image, &outline, search)
    {
        let outline = file.outline()?;
        dwarf = Dwarf::new(&file, &outline, search);
        if !has_symtab && outline.has_symtab() {
            has_symtab = add_symbols(&file, search).map_err(|error| search.lack(error)).is_ok();
        }
    }
    if search.has_opened_copy && dwarf.is_none() && !backend.has_debug_info {
        return Err(search.failure("debug info"));
    }
    if !has_symtab && let Some(mini) = debug_file::mini_debug_info(image, &outline).transpose() {
        mini.and_then(|file| add_symbols(&file, search)).unwrap_or_else(|error| search.lack(error));
    }
    if !has_symtab || outline.has_symtab() {
        add_symbols(image, search).unwrap_or_else(|error| search.lack(error));
    }
    if !has_symtab && symbols.lacks_sizes() {
        symbols.end_at(&function_starts(image, &outline).unwrap_or_default());
    }
    backend.add_debug_info(dwarf);
    Ok((backend, SymbolsAndStubs { symbols, stubs: Stubs::new(image, &outline) }))
}

/// `strip` keeps the unwinder's index, so it shows where a function without a symbol starts.
fn function_starts(image: &OpenFile, outline: &Outline) -> Option<Vec<u64>> {
    let (address, bytes) =
        (outline.section(".eh_frame_hdr")?.address, section::read(image, outline, ".eh_frame_hdr", image.len()).ok()??);
    let endian = if outline.big_endian { gimli::RunTimeEndian::Big } else { gimli::RunTimeEndian::Little };
    let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(address);
    let index = gimli::EhFrameHdr::new(&bytes, endian).parse(&bases, if outline.wide { 8 } else { 4 }).ok()?;
    let table = index.table()?;
    let mut rows = table.iter(&bases);
    Some(std::iter::from_fn(|| rows.next().ok()??.0.direct().ok()).collect())
}
