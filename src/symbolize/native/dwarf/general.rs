//! Lookups through addr2line, one address at a time, for the units that the sweep does not cover: those for VLIW
//! processors, and those with sparse abbreviation codes. It gives no start lines or entry addresses.

use super::super::table::{Batch, Function, Line, Name, Point};
use super::sections::Reader;
use foldhash::HashMap;

/// A damaged unit costs its own addresses. The first error is returned at the end.
pub(super) fn resolve(dwarf: gimli::Dwarf<Reader<'_>>, points: &[Point], batch: &mut Batch<'_>) -> gimli::Result<()> {
    let context = addr2line::Context::from_dwarf(dwarf)?;
    let (mut names, mut lines, mut result) = (HashMap::<&[u8], Name>::default(), Vec::new(), Ok(()));
    for &point in points {
        lines.clear();
        let found = context.find_frames(point.address).skip_all_loads().and_then(|mut frames| {
            while let Some(frame) = frames.next()? {
                let symbol = frame.function.map_or(&[][..], |function| function.name.slice());
                let name = *names.entry(symbol).or_insert_with(|| batch.name(symbol));
                let (file, line, column) = frame.location.map(|at| (at.file, at.line, at.column)).unwrap_or_default();
                let file = batch.string(file.unwrap_or_default());
                let function = batch.intern(Function { name, file, ..Function::default() });
                lines.push(Line { function, line: line.unwrap_or(0), column: column.unwrap_or(0) });
            }
            batch.answer(point, lines.iter().copied(), None);
            Ok(())
        });
        result = result.and(found);
    }
    result
}
