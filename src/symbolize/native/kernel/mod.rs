//! The Linux kernel, its modules and its BPF programs, from a kallsyms file.
//!
//! The kernel moves as a whole from boot to boot, so any list of the same build serves, shifted by the base symbol.
//! Modules and BPF programs are placed one by one, so only a list of the same boot serves them.

mod choose;
mod list;
mod part;
#[cfg(test)]
mod tests;

use super::listing::{Listing, ListingChoice};
use super::table::{Batch, Line};
use crate::files::{Module, ModuleKind, Search};
use crate::space::kallsyms;
use crate::{Error, ErrorKind, Result};
use choose::KallsymsFile;
use foldhash::HashMap;
use list::{KERNEL, KernelFunction, KernelSymbols, PAGE};
use part::{KernelPart, is_generated_code};
use std::time::{Duration, Instant};

/// BPF programs come and go with no sign but the list itself, which is slow to read.
const BPF_LIST_AGE: Duration = Duration::from_secs(1);

pub(super) fn choose(search: &mut Search<'_>) -> Option<Result<ListingChoice>> {
    if search.module.kind() == ModuleKind::KernelGenerated {
        return Some(Ok(ListingChoice::new("kernel symbol", || NamedByPath)));
    }
    let running = search.options().running_kernel.as_deref();
    let source = choose::kallsyms_file(&KernelPart::of(search.module)?, running, search);
    Some(source.map(|source| ListingChoice::new(source.key(), move || Kernel { source: source.clone(), loaded: None })))
}

/// A mapping of one generated function, whose path is its name.
struct NamedByPath;

impl Listing for NamedByPath {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let module = search.module;
        let function = batch.function(module.path.as_os_str().as_encoded_bytes());
        for point in batch.points(Some) {
            batch.answer(point, [Line { function, ..Line::default() }], Some(module.range.start));
        }
        Ok(())
    }

    fn memory(&self) -> usize {
        0
    }
}

/// One list, which all the kernel's mappings share.
struct Kernel {
    source: KallsymsFile,
    loaded: Option<LoadedList>,
}

struct LoadedList {
    list: KernelSymbols,
    at: Instant,
    /// The address and build id that each module of the running kernel had just before the list was read.
    modules: HashMap<String, (u64, Option<String>)>,
}

impl LoadedList {
    fn read(source: &KallsymsFile) -> Result<Self> {
        let modules = source.running().into_iter().flat_map(|root| {
            let modules = kallsyms::modules(root).into_iter();
            modules.map(|(name, range)| (name.clone(), (range.start, kallsyms::build_id(root, &name))))
        });
        let (modules, path) = (modules.collect(), source.path());
        let list = KernelSymbols::parse(&kallsyms::read(&path)?).map_err(|error| error.at(path.display()))?;
        Ok(Self { list, at: Instant::now(), modules })
    }

    fn is_current(&self, part: &KernelPart, source: &KallsymsFile, module: &Module) -> bool {
        let (KernelPart::Module(name), Some(root)) = (part, source.running()) else { return true };
        if is_generated_code(name) {
            return self.at.elapsed() < BPF_LIST_AGE;
        }
        let same =
            |(start, id): &(u64, _)| start / PAGE == module.range.start / PAGE && *id == kallsyms::build_id(root, name);
        self.modules.get(name).is_some_and(same)
    }
}

impl Listing for Kernel {
    fn lookup(&mut self, batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let (module, path) = (search.module, self.source.path());
        let Some(part) = KernelPart::of(module) else { return Ok(()) };
        let current = self.loaded.take().filter(|loaded| loaded.is_current(&part, &self.source, module));
        let list = &self.loaded.insert(current.map_or_else(|| LoadedList::read(&self.source), Ok)?).list;
        let running = self.source.running().is_some();
        let (shift, owner) = place(list, &part, module, running)
            .map_err(|why| Error::new(ErrorKind::Mismatch, why).at(path.display()))?;
        search.note(format!("symbols from {}", path.display()));
        if list.bad_lines > 0 {
            let count = list.bad_lines;
            search.note(format!("{}: lines that are not \"ADDRESS TYPE NAME\": {count}", path.display()));
        }

        // Old versions of perf have one mapping for the kernel and all that lies above it.
        let names_all = owner == KERNEL && shift == 0 && !running;
        let end = matches!(&part, KernelPart::Module(name) if !is_generated_code(name)).then(|| module.range.end);
        let mut last = None;
        for point in batch.points(|address| Some(address.wrapping_add(shift))) {
            let found = list.find(point.address, end).filter(|found| found.owner == owner || names_all);
            let Some(KernelFunction { entry, name, .. }) = found else { continue };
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
}

/// What to add to the mapping's addresses to get the list's, and whose symbols name them; or why the list cannot.
fn place(list: &KernelSymbols, part: &KernelPart, module: &Module, running: bool) -> Result<(u64, u32), String> {
    let start = module.range.start;
    match part {
        KernelPart::Image(base) if base.is_empty() => {
            let same_boot = ["_text", "_stext"].iter().any(|base| list.base(base) == Some(start));
            same_boot.then_some((0, KERNEL)).ok_or_else(|| {
                format!("the kernel is not at {start:#x}; name the symbol there in the path: [kernel.kallsyms]_text")
            })
        }
        KernelPart::Image(base) => {
            let listed = list.base(base).ok_or_else(|| format!("it has no base symbol {base}"))?;
            let mapped = module.kernel_base();
            if running && module.build_id().is_none() && listed != mapped {
                return Err(format!("{base} is not at {mapped:#x}, and no build id shows that it is the same kernel"));
            }
            Ok((listed.wrapping_sub(mapped), KERNEL))
        }
        KernelPart::Module(name) => {
            let (owner, first) = list.module(name).ok_or_else(|| format!("it has no symbols of [{name}]"))?;
            let same_boot = match is_generated_code(name) {
                true => {
                    !running || list.find(start, None).is_some_and(|found| (found.entry, found.owner) == (start, owner))
                }
                // The running kernel has told where the module is.
                false => running || first / PAGE == start / PAGE,
            };
            same_boot
                .then_some((0, owner))
                .ok_or_else(|| format!("[{name}] is not at {start:#x}; is it of another boot?"))
        }
    }
}
