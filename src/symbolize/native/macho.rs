//! Mach-O: a runtime's own tables, then the DWARF in the dSYM, then symbol tables.

use super::backend::Backend;
use super::dwarf::Dwarf;
use super::go::Go;
use super::symbols::SymbolTable;
use crate::Result;
use crate::files::find::dsym;
use crate::files::id::file::macho_headers;
use crate::files::id::macho::MachHeaders;
use crate::files::{Layout, OpenFile, Outline, Search};
use crate::util::fields::Fields;
use std::sync::Arc;

const LC_FUNCTION_STARTS: u32 = 0x26;

/// `image` is one architecture, and may itself be the file in a dSYM.
pub(super) fn open(image: &Arc<OpenFile>, search: &mut Search<'_>) -> Result<Backend> {
    let bytes = macho_headers(image).unwrap_or_default();
    let headers = MachHeaders::parse(&bytes).ok_or_else(|| image.damaged("the load commands"))?;
    let (text, outline) = (headers.text().ok_or_else(|| image.damaged("no __TEXT segment"))?.start, image.outline()?);

    let (mut backend, mut symbols) = (Backend::new(Layout::Image, text), SymbolTable::default());
    backend.add_debug_info(Go::new(image, &outline, search));
    let mut add_symbols = |file: &Arc<OpenFile>, outline: &Outline, search: &mut Search<'_>| {
        let added = symbols.add(file, outline).map_err(|error| search.lack(error)).is_ok_and(|count| count > 0);
        if added {
            search.note(format!("symbols from {}", file.path().display()));
        }
        added
    };
    let (mut dwarf, mut has_symbols) = (Dwarf::new(image, &outline, search), false);
    if dwarf.is_none() {
        let found = headers.build_id().and_then(|id| dsym::find(&id, Some(image.path()), search));
        match found.map(|file| file.outline().map(|outline| (file, outline))) {
            Some(Ok((file, outline))) => {
                dwarf = Dwarf::new(&file, &outline, search);
                has_symbols = add_symbols(&file, &outline, search);
            }
            Some(Err(error)) => search.lack(error),
            None => search.miss("dSYM"),
        }
    }
    if !has_symbols {
        add_symbols(image, &outline, search);
    }
    symbols.end_at(&function_starts(image, &headers, text).unwrap_or_default());
    backend.add_debug_info(dwarf);
    backend.add(Some(symbols));
    Ok(backend)
}

pub(super) fn is_uuid(id: &str) -> bool {
    id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit())
}

pub(super) fn open_by_id(id: &str, search: &mut Search<'_>) -> Option<Result<Backend>> {
    Some(open(&dsym::find(id, None, search)?, search))
}

/// `strip` keeps this list, so it shows where a function without a symbol starts.
fn function_starts(image: &OpenFile, headers: &MachHeaders<'_>, text: u64) -> Option<Vec<u64>> {
    let command = headers.commands(LC_FUNCTION_STARTS).next()?;
    let (start, len) = (u64::from(command.u32_at(8)?), u64::from(command.u32_at(12)?));
    let list = image.read(start..start + len).ok()?;
    let mut steps = object::Bytes(&list);
    let next = |at: &u64| at.checked_add(steps.read_uleb128().ok().filter(|&step| step != 0)?);
    Some(std::iter::successors(Some(text), next).collect())
}
