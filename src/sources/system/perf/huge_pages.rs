//! Code that a program has copied to anonymous huge pages, at the addresses that it had before.
//!
//! The kernel reports such pages as anonymous code. So does it a JIT's code, which may lie where a library was
//! unloaded, and no record tells of an unload. The copy is therefore recognized only where it cannot be that.

use crate::Mapping;
use crate::space::Tree;
use std::ops::Range;
use std::sync::Arc;

/// The smallest huge page of x86-64 and AArch64.
const HUGE_PAGE: u64 = 2 << 20;

/// If `new` shows that anonymous code is a part of a file, the mapping of that file which also covers that code.
pub(super) fn restored(tree: &Tree, new: &Mapping) -> Option<Mapping> {
    let range = new.range();
    let file_at = |address: Option<u64>| Some(tree.find(address?)?.0).filter(|mapping| !is_anonymous(mapping));
    let program = tree.main().filter(|main| !is_anonymous(main));
    let is_program = |file: &Mapping| program.map_or(file.main_rank() > 0, |main| main.path() == file.path());

    if is_anonymous(new) {
        // The file was mapped whole, and the copy replaces a part of it. With `perf record -d`, the copy was writable
        // first, which has left a hole.
        let (before, after) = (file_at(range.start.checked_sub(1)), file_at(Some(range.end)));
        let covers = |file: &&Arc<Mapping>| file.range().start <= range.start && range.end <= file.range().end;
        if let Some(file) = [file_at(Some(range.start)), before, after].into_iter().flatten().find(covers) {
            return (is_huge(&range) || is_program(file) && range != file.range()).then(|| Mapping::clone(file));
        }
        // perf lists a running process by address. The copy may be the end of the program's code.
        return stretched(before.filter(|file| is_program(file) && is_huge(&range))?, range);
    }
    // Or it lies between two parts of a file, or is the start of the program's code.
    let (_, copy) = tree.find(range.start.checked_sub(1)?).filter(|(mapping, _)| is_anonymous(mapping))?;
    let is_same = |file: &Arc<Mapping>| file.path() == new.path() && file.offset_of(0) == new.offset_of(0);
    let belongs = file_at(copy.start.checked_sub(1)).is_some_and(is_same) || is_program(new) && is_huge(&copy);
    stretched(new, copy.start..range.end).filter(|_| belongs)
}

/// The perf.data reader gives a pid only to code that has no file.
fn is_anonymous(mapping: &Mapping) -> bool {
    mapping.pid().is_some()
}

fn is_huge(range: &Range<u64>) -> bool {
    (range.start | range.end).is_multiple_of(HUGE_PAGE)
}

/// The same file at the same addresses, as far as `range` reaches. `None` if that is before the file's start.
fn stretched(file: &Mapping, range: Range<u64>) -> Option<Mapping> {
    let module = file.module();
    let offset =
        u64::try_from(i128::from(module.file_offset) + i128::from(range.start) - i128::from(module.range.start));
    let mut mapping = Mapping::new(range, offset.ok()?, &module.path).with_build_id(&module.build_id);
    if let Some(evidence) = &module.evidence {
        mapping = mapping.with_evidence(evidence.clone());
    }
    Some(module.file.iter().cloned().fold(mapping, Mapping::with_held_file))
}
