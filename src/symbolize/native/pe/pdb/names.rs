//! The names of source files and inlined functions. Each is read once for a batch of addresses.

use super::file::Pdb;
use super::inline::InlinedCall;
use super::module::PdbModule;
use crate::escape_bytes;
use crate::symbolize::native::table::{Batch, Function, Name};
use foldhash::HashMap;
use std::borrow::Cow;

/// The strings of the `/names` stream come after this header.
const NAMES_HEADER_LEN: usize = 12;
const MAX_PATH_LEN: usize = 1 << 15;
/// Many short records can share one long scope or path, so one batch's names may be only this many times the file.
const MAX_TEXT_GROWTH: usize = 8;
/// Marks a function id that is not in the id stream, but stands for one of the module's imports.
const IMPORTED: u32 = 1 << 31;

/// Its values are the batch's numbers for strings and functions.
#[derive(Default)]
pub(super) struct BatchNames {
    /// By module and file.
    files: HashMap<(usize, u32), u32>,
    /// By function id.
    names: HashMap<u32, Name>,
    /// By module, function id and file.
    inlinees: HashMap<(usize, u32, u32), u32>,
    /// The number of each module by its name in lower case, once an import has needed one.
    modules: Option<HashMap<Vec<u8>, usize>>,
    buffer: Vec<u8>,
    /// How many more bytes of names this batch may read.
    text_left: usize,
}

impl BatchNames {
    pub fn new(pdb: &Pdb) -> Self {
        let file_len = usize::try_from(pdb.pages.file().len()).unwrap_or(usize::MAX);
        Self { text_left: file_len.saturating_mul(MAX_TEXT_GROWTH), ..Self::default() }
    }

    /// The path of `file`, which is an offset in the module's list of files.
    pub fn path(&mut self, pdb: &Pdb, module: PdbModule<'_>, file: u32, batch: &mut Batch<'_>) -> u32 {
        *self.files.entry((module.number, file)).or_insert_with(|| {
            let path = module.index.file_name(module.stream, file).filter(|_| self.text_left > 0);
            let path = path.and_then(|at| shared_string(pdb, at)).unwrap_or_default();
            self.text_left = self.text_left.saturating_sub(path.len());
            batch.string(&escape_bytes(&path))
        })
    }

    /// The function of an inlined call. If its name cannot be read, the error is that function without a name.
    #[inline]
    pub fn inlinee(
        &mut self,
        pdb: &Pdb,
        module: PdbModule<'_>,
        call: &InlinedCall,
        batch: &mut Batch<'_>,
    ) -> Result<u32, u32> {
        let key = (module.number, call.function, call.source.file);
        if let Some(&function) = self.inlinees.get(&key) {
            return Ok(function);
        }
        let name = self.inlinee_name(pdb, module, call.function, batch);
        let (file, start_line) = (self.path(pdb, module, call.source.file, batch), call.start_line);
        let function = batch.intern(Function { name: name.unwrap_or_default(), file, start_line, wrapper: false });
        self.inlinees.insert(key, function);
        if name.is_some() { Ok(function) } else { Err(function) }
    }

    fn inlinee_name(&mut self, pdb: &Pdb, module: PdbModule<'_>, id: u32, batch: &mut Batch<'_>) -> Option<Name> {
        let id = if id & IMPORTED == 0 { id } else { self.imported_id(pdb, module, id)? };
        if let Some(&name) = self.names.get(&id) {
            return Some(name);
        }
        if self.text_left == 0 {
            return None;
        }
        pdb.ids.function_name(pdb.msf(), id, &mut self.buffer)?;
        self.text_left = self.text_left.saturating_sub(self.buffer.len());
        let name = batch.demangled("", &escape_bytes(&self.buffer));
        self.names.insert(id, name);
        Some(name)
    }

    /// Follows an import to the module that exports the function, which knows its number in the id stream.
    fn imported_id(&mut self, pdb: &Pdb, module: PdbModule<'_>, id: u32) -> Option<u32> {
        // 11 bits choose the list of one exporter, and 20 the position in it.
        let (exporter_name, private_ids) = module.index.imports.get((id >> 20 & 0x7ff) as usize)?;
        let private_id = private_ids.get(id as usize & 0xf_ffff)?;
        let by_name = || pdb.dbi.modules.iter().map(|module| module.name.to_ascii_lowercase()).zip(0..).collect();
        let exporter_name = shared_string(pdb, *exporter_name)?.to_ascii_lowercase();
        let exporter = *self.modules.get_or_insert_with(by_name).get(&exporter_name)?;
        pdb.module(exporter)?.index.exports.get(private_id).copied()
    }
}

/// A string of the `/names` stream, which all modules share.
fn shared_string(pdb: &Pdb, at: u32) -> Option<Cow<'_, [u8]>> {
    pdb.msf().stream(pdb.names_stream).text_at(NAMES_HEADER_LEN.checked_add(at as usize)?, MAX_PATH_LEN)
}
