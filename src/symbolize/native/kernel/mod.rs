//! The Linux kernel, its modules and its BPF programs, from a kallsyms file.
//!
//! The kernel moves as a whole from boot to boot, so any list of the same build serves, shifted by the base symbol.
//! Modules and BPF programs are placed one by one, so only a list of the same boot serves them.

mod choose;
mod list;
#[cfg(test)]
mod tests;

use super::backend::{Backend, Key, Source};
use super::search::Search;
use super::table::{Batch, Line};
use crate::space::kallsyms;
use crate::util::text::{file_name, path_text};
use crate::{Error, ErrorKind, Mapping, Result};
use choose::Origin;
use foldhash::HashMap;
use list::{KERNEL, List, PAGE};
use std::path::Path;
use std::time::{Duration, Instant};

/// BPF programs come and go with no sign but the list itself, which is slow to read.
const BPF_LIST_AGE: Duration = Duration::from_secs(1);

/// What a mapping is, by its path.
enum Part {
    /// With the name of its base symbol, which may be empty.
    Image(String),
    /// As kallsyms names it in brackets.
    Module(String),
}

impl Part {
    fn of(module: &Mapping) -> Option<Self> {
        const OF_PROCESSES: &[&str] =
            &["vdso", "vdso32", "vdsox32", "vsyscall", "vvar", "vectors", "sigpage", "uprobes", "heap", "stack"];
        const OF_NOBODY: &[&str] = &["anon", "anonymous", "unknown", "JIT"];
        let path = path_text(module.path());
        if let Some(base) = path.strip_prefix("[kernel.kallsyms]") {
            return Some(Self::Image(base.to_owned()));
        }
        let name = match path.strip_prefix('[') {
            Some(rest) => {
                rest.strip_suffix(']').filter(|name| !OF_PROCESSES.contains(name) && !OF_NOBODY.contains(name))
            }
            None => [".ko", ".ko.gz", ".ko.xz", ".ko.zst"].iter().find_map(|end| file_name(&path).strip_suffix(end)),
        };
        let name = name?.replace('-', "_");
        let plain = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        plain.then_some(Self::Module(name))
    }
}

/// Whether kallsyms has this word in brackets for code that the kernel generates, and not for a module.
fn is_pool(name: &str) -> bool {
    name == "bpf" || name.starts_with("__builtin__")
}

pub(super) fn source(search: &mut Search<'_>) -> Option<Source> {
    source_under(cfg!(any(target_os = "linux", target_os = "android")).then_some(Path::new("/")), search)
}

/// `running` is the root of the running kernel's `/proc` and `/sys`.
fn source_under(running: Option<&Path>, search: &mut Search<'_>) -> Option<Source> {
    if kallsyms::is_generated(&path_text(search.module.path())) {
        return Some(Source { key: Key::Named("kernel symbol".into()), open: Box::new(|_| Ok(Box::new(NamedByPath))) });
    }
    Some(match choose::origin(&Part::of(search.module)?, running, search) {
        Ok(origin) => {
            Source { key: Key::Named(origin.key()), open: Box::new(|_| Ok(Box::new(Kernel { origin, loaded: None }))) }
        }
        Err(error) => Source { key: Key::Named("no kallsyms".into()), open: Box::new(|_| Err(error)) },
    })
}

/// A mapping of one generated function, whose path is its name.
struct NamedByPath;

impl Backend for NamedByPath {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let module = search.module;
        let function = batch.function(module.path().as_os_str().as_encoded_bytes());
        for point in batch.points(|offset| Some(module.address_of(offset))) {
            batch.answer(point, [Line { function, ..Line::default() }], Some(module.range().start));
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        0
    }

    fn keeps_answers(&self) -> bool {
        false
    }
}

/// One list, which all the kernel's mappings share.
struct Kernel {
    origin: Origin,
    loaded: Option<Loaded>,
}

struct Loaded {
    list: List,
    at: Instant,
    /// The address and build id that each module of the running kernel had just before the list was read.
    modules: HashMap<String, (u64, Option<String>)>,
}

impl Loaded {
    fn read(origin: &Origin) -> Result<Self> {
        let modules = origin.running().into_iter().flat_map(|root| {
            let modules = kallsyms::modules(root).into_iter();
            modules.map(|(name, range)| (name.clone(), (range.start, kallsyms::build_id(root, &name))))
        });
        let (modules, path) = (modules.collect(), origin.path());
        let list = List::parse(&kallsyms::read(&path)?).map_err(|error| error.at(path.display()))?;
        Ok(Self { list, at: Instant::now(), modules })
    }

    fn is_current(&self, part: &Part, origin: &Origin, module: &Mapping) -> bool {
        let (Part::Module(name), Some(root)) = (part, origin.running()) else { return true };
        if is_pool(name) {
            return self.at.elapsed() < BPF_LIST_AGE;
        }
        let same = |(start, id): &(u64, _)| {
            start / PAGE == module.range().start / PAGE && *id == kallsyms::build_id(root, name)
        };
        self.modules.get(name).is_some_and(same)
    }
}

impl Backend for Kernel {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let (module, path) = (search.module, self.origin.path());
        let Some(part) = Part::of(module) else { return Ok(()) };
        let current = self.loaded.take().filter(|loaded| loaded.is_current(&part, &self.origin, module));
        let list = &self.loaded.insert(current.map_or_else(|| Loaded::read(&self.origin), Ok)?).list;
        let running = self.origin.running().is_some();
        let (shift, owner) = place(list, &part, module, running)
            .map_err(|why| Error::new(ErrorKind::Mismatch, why).at(path.display()))?;
        search.note(format!("symbols from {}", path.display()));
        if list.bad_lines > 0 {
            let count = list.bad_lines;
            search.note(format!("{}: lines that are not \"ADDRESS TYPE NAME\": {count}", path.display()));
        }

        // Old versions of perf have one mapping for the kernel and all that lies above it.
        let names_all = owner == KERNEL && shift == 0 && !running;
        let end = matches!(&part, Part::Module(name) if !is_pool(name)).then(|| module.range().end);
        let mut last = None;
        for point in batch.points(|offset| Some(module.address_of(offset).wrapping_add(shift))) {
            let found = list.find(point.address, end).filter(|found| found.2 == owner || names_all);
            let Some((entry, name, _)) = found else { continue };
            let known = last.filter(|&(known, _)| known == entry);
            let function = known.map_or_else(|| batch.function(name), |(_, function)| function);
            last = Some((entry, function));
            batch.answer(point, [Line { function, ..Line::default() }], Some(entry));
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        self.loaded.as_ref().map_or(0, |loaded| loaded.list.memory() + loaded.modules.len() * 128)
    }

    fn keeps_answers(&self) -> bool {
        false
    }
}

/// What to add to the mapping's addresses to get the list's, and whose symbols name them; or why the list cannot.
fn place(list: &List, part: &Part, module: &Mapping, running: bool) -> Result<(u64, u32), String> {
    let start = module.range().start;
    match part {
        Part::Image(base) if base.is_empty() => {
            let same_boot = ["_text", "_stext"].iter().any(|base| list.base(base) == Some(start));
            same_boot.then_some((0, KERNEL)).ok_or_else(|| {
                format!("the kernel is not at {start:#x}; name the symbol there in the path: [kernel.kallsyms]_text")
            })
        }
        Part::Image(base) => {
            let listed = list.base(base).ok_or_else(|| format!("it has no base symbol {base}"))?;
            // perf puts the symbol's address where the offset would be.
            let mapped = if module.file_offset() == 0 { start } else { module.file_offset() };
            if running && module.build_id().is_none() && listed != mapped {
                return Err(format!("{base} is not at {mapped:#x}, and no build id shows that it is the same kernel"));
            }
            Ok((listed.wrapping_sub(mapped), KERNEL))
        }
        Part::Module(name) => {
            let (owner, first) = list.module(name).ok_or_else(|| format!("it has no symbols of [{name}]"))?;
            let same_boot = match is_pool(name) {
                true => !running || list.find(start, None).is_some_and(|found| (found.0, found.2) == (start, owner)),
                // The running kernel has told where the module is.
                false => running || first / PAGE == start / PAGE,
            };
            same_boot
                .then_some((0, owner))
                .ok_or_else(|| format!("[{name}] is not at {start:#x}; is it of another boot?"))
        }
    }
}
