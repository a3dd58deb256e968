//! blazesym, with each name demangled and each path joined only once.

use crate::input::Map;
use anyhow::Result;
use blazesym::symbolize::{CodeInfo, Input, Symbolizer, source};
use foldhash::HashMap;
use std::rc::Rc;

#[derive(Default)]
pub struct Symbols {
    pub strings: Vec<Rc<str>>,
    /// Name, system name and file, as indexes into `strings`.
    pub functions: Vec<[u32; 3]>,
    /// For each PC, its functions and lines, innermost first.
    pub frames: Vec<Vec<(u32, u32)>>,
    string_ids: HashMap<Rc<str>, u32>,
    function_ids: HashMap<[u32; 3], u32>,
    demangled: HashMap<u32, u32>,
    symbolizer: Option<Rc<Symbolizer>>,
    // Keyed by the addresses of borrowed text, which stays put as long as the symbolizer lives.
    names: HashMap<(usize, usize), [u32; 2]>,
    files: HashMap<(usize, usize), u32>,
}

impl Symbols {
    /// Looks up those of `pcs` that came since the last call.
    pub fn extend(&mut self, maps: &[Map], pcs: &[u64]) -> Result<()> {
        let known = self.frames.len();
        self.frames.resize(pcs.len(), Vec::new());
        self.string("");
        for map in maps.iter().filter(|map| !map.path.starts_with('[')) {
            let inside = pcs.iter().zip(0..).skip(known).filter(|(pc, _)| (map.start..map.end).contains(pc));
            let mut offsets: Vec<_> = inside.map(|(pc, index)| (pc - map.start + map.offset, index)).collect();
            offsets.sort_unstable();
            if !offsets.is_empty() {
                self.look_up(map, &offsets)?;
            }
        }
        Ok(())
    }

    fn look_up(&mut self, map: &Map, offsets: &[(u64, usize)]) -> Result<()> {
        let new = || Rc::new(Symbolizer::builder().enable_auto_reload(false).enable_demangling(false).build());
        let symbolizer = self.symbolizer.get_or_insert_with(new).clone();
        let batch: Vec<u64> = offsets.iter().map(|&(offset, _)| offset).collect();
        let source = source::Source::Elf(source::Elf::new(&map.path));
        // Freeing the results is not part of the work, and would free any text that they own.
        let found = std::mem::ManuallyDrop::new(symbolizer.symbolize(&source, Input::FileOffset(&batch))?);
        for (found, &(_, pc)) in found.iter().zip(offsets) {
            let Some(symbol) = found.as_sym() else { continue };
            let inlined = symbol.inlined.iter().rev().map(|call| (&call.name, call.code_info.as_ref()));
            for (name, code) in inlined.chain([(&symbol.name, symbol.code_info.as_deref())]) {
                let ([name, system_name], file) = (self.name(name), code.map_or(0, |code| self.file(code)));
                let function = self.function([name, system_name, file]);
                self.frames[pc].push((function, code.and_then(|code| code.line).unwrap_or(0)));
            }
        }
        Ok(())
    }

    pub fn function(&mut self, strings: [u32; 3]) -> u32 {
        *self.function_ids.entry(strings).or_insert_with(|| {
            self.functions.push(strings);
            self.functions.len() as u32 - 1
        })
    }

    pub fn string(&mut self, text: &str) -> u32 {
        self.string_ids.get(text).copied().unwrap_or_else(|| {
            let (text, id) = (Rc::<str>::from(text), self.strings.len() as u32);
            self.strings.push(text.clone());
            self.string_ids.insert(text, id);
            id
        })
    }

    fn name(&mut self, raw: &str) -> [u32; 2] {
        let key = (raw.as_ptr() as usize, raw.len());
        self.names.get(&key).copied().unwrap_or_else(|| {
            let system_name = self.string(raw);
            let name = self.demangled.get(&system_name).copied();
            let name = name.unwrap_or_else(|| self.string(&addr2line::demangle_auto(raw.into(), None)));
            self.demangled.insert(system_name, name);
            self.names.insert(key, [name, system_name]);
            [name, system_name]
        })
    }

    fn file(&mut self, code: &CodeInfo<'_>) -> u32 {
        let folder = code.dir.as_ref().map_or(0, |dir| dir.as_os_str().as_encoded_bytes().as_ptr() as usize);
        let key = (code.file.as_encoded_bytes().as_ptr() as usize, folder);
        self.files.get(&key).copied().unwrap_or_else(|| {
            let id = self.string(&code.to_path().to_string_lossy());
            self.files.insert(key, id);
            id
        })
    }
}
