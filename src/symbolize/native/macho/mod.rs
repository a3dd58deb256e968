//! Mach-O: a runtime's own tables, then the DWARF in the dSYM, then symbol tables.

mod dsym;

use super::backend::{Backend, Key, Layers};
use super::dwarf::Dwarf;
use super::formats::{Format, Opened, add_runtime_tables};
use super::locate::check_build_id;
use super::mapped::MappedFile;
use super::search::Search;
use super::symbols::SymbolTable;
use super::table::Batch;
use crate::files::id::macho::Headers;
use crate::util::fields::Fields;
use crate::{Error, ErrorKind, Mapping, Result};
use object::read::macho::{FatArch, MachOFatFile};
use std::ops::Range;
use std::sync::Arc;

pub(super) const FORMAT: Format = Format { recognizes, build_ids, open, open_by_id };

const LC_FUNCTION_STARTS: u32 = 0x26;
/// Java's class files have the same magic number, and then a version of 45 or more where this count is.
const MAX_SLICES: usize = 32;

fn recognizes(bytes: &[u8]) -> bool {
    Headers::len(bytes).is_some() || is_fat(bytes)
}

fn is_fat(bytes: &[u8]) -> bool {
    matches!(*bytes, [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, count, ..] if usize::from(count) <= MAX_SLICES)
}

/// Where the images are: one in a thin file, and one for each architecture in a fat one.
fn slices(bytes: &[u8]) -> Vec<Range<usize>> {
    fn fat<Arch: FatArch>(bytes: &[u8]) -> Option<Vec<Range<usize>>> {
        let ranges = MachOFatFile::<Arch>::parse(bytes).ok()?.arches().iter().filter_map(|arch| {
            let (start, len) = (arch.file_range().0.try_into().ok()?, arch.file_range().1.try_into().ok()?);
            bytes.bytes_at(start, len).map(|_| start..start + len)
        });
        Some(ranges.collect())
    }
    match is_fat(bytes) {
        true => fat::<object::macho::FatArch32>(bytes)
            .or_else(|| fat::<object::macho::FatArch64>(bytes))
            .unwrap_or_default(),
        false => std::iter::once(0..bytes.len()).collect(),
    }
}

fn build_ids(bytes: &[u8]) -> Vec<String> {
    slices(bytes).into_iter().filter_map(|slice| Headers::parse(&bytes[slice])?.build_id()).collect()
}

/// The images of a fat file have other code at the same offsets, so they must not share their answers.
pub(super) fn key_of_slice(file: &MappedFile, module: &Mapping) -> Option<Key> {
    is_fat(file).then(|| Key::Named(format!("slice {:?} {:?}", file.id(), module.build_id())))
}

/// One image of a file.
struct Slice {
    file: Arc<MappedFile>,
    range: Range<usize>,
}

impl Slice {
    /// The error is for [`Search::find`].
    fn with_id(file: Arc<MappedFile>, id: &str) -> Result<Self, String> {
        check_build_id(&build_ids(&file), id)?;
        let matches = |slice: &Range<usize>| check_build_id(&build_ids(&file[slice.clone()]), id).is_ok();
        let range = slices(&file).into_iter().find(matches).unwrap_or_default();
        Ok(Self { file, range })
    }

    fn only(file: Arc<MappedFile>) -> Result<Self, String> {
        match &slices(&file)[..] {
            [range] => Ok(Self { range: range.clone(), file }),
            [] => Err("a fat file that is damaged or cut short".into()),
            _ => Err("a fat file, and the mapping has no UUID to say which architecture was loaded".into()),
        }
    }

    fn bytes(&self) -> &[u8] {
        &self.file[self.range.clone()]
    }

    fn object(&self) -> Result<object::File<'_>> {
        object::File::parse(self.bytes()).map_err(|error| self.file.damaged(error))
    }

    /// `strip` keeps this list, so it shows where a function without a symbol starts.
    fn function_starts(&self, headers: &Headers<'_>, text: u64) -> Option<Vec<u64>> {
        let command = headers.commands(LC_FUNCTION_STARTS).next()?;
        let mut steps =
            object::Bytes(self.bytes().bytes_at(command.u32_at(8)? as usize, command.u32_at(12)? as usize)?);
        let next = |at: &u64| at.checked_add(steps.read_uleb128().ok().filter(|&step| step != 0)?);
        Some(std::iter::successors(Some(text), next).collect())
    }
}

/// Its points are link-time addresses.
struct MachO {
    text: u64,
    layers: Layers,
}

fn open(file: Arc<MappedFile>, search: &mut Search<'_>) -> Opened {
    let image = match search.module.build_id() {
        Some(id) => Slice::with_id(file.clone(), id),
        None => Slice::only(file.clone()),
    };
    let image = image.map_err(|why| Error::new(ErrorKind::Unsupported, why).at(file.path().display()))?;
    let headers = Headers::parse(image.bytes()).ok_or_else(|| file.damaged("the load commands"))?;
    let (text, object) = (headers.text().ok_or_else(|| file.damaged("no __TEXT segment"))?.start, image.object()?);

    let (mut layers, mut symbols) = (Layers::default(), SymbolTable::default());
    add_runtime_tables(&mut layers, &file, &object, search);
    let mut dwarf = Dwarf::new(&file, image.range.start, &object, search);
    let mut add_symbols = |slice: &Slice, object: &object::File<'_>, search: &mut Search<'_>| {
        let added = symbols.add(&slice.file, object) > 0;
        if added {
            search.note(format!("symbols from {}", slice.file.path().display()));
        }
        added
    };
    let mut has_symbols = false;
    if dwarf.is_none() {
        match headers.build_id().and_then(|id| dsym::find(&id, Some(file.path()), search)) {
            Some(dsym) => match dsym.object() {
                Ok(object) => {
                    dwarf = Dwarf::new(&dsym.file, dsym.range.start, &object, search);
                    has_symbols = add_symbols(&dsym, &object, search);
                }
                Err(error) => search.note(error.to_string()),
            },
            None => {
                let failure = search.failure("dSYM");
                search.note(failure.to_string());
            }
        }
    }
    if !has_symbols {
        add_symbols(&image, &object, search);
    }
    symbols.end_at(&image.function_starts(&headers, text).unwrap_or_default());
    layers.add(dwarf);
    layers.add(Some(symbols));
    Ok(Box::new(MachO { text, layers }))
}

fn open_by_id(id: &str, search: &mut Search<'_>) -> Option<Opened> {
    let is_uuid = id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    Some(open(is_uuid.then(|| dsym::find(id, None, search))??.file, search))
}

impl Backend for MachO {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let points = batch.points(|offset| self.text.checked_add(offset.0));
        self.layers.resolve(&points, batch, search);
        Ok(())
    }

    fn memory(&self) -> usize {
        self.layers.memory()
    }
}
