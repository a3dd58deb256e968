//! Answers all the addresses of one unit at once. Units are independent, so threads can share the work.

use super::super::table::{Batch, Function, Line, Name, Point};
use super::cursor::{Fault, Parsed};
use super::lines::LineTable;
use super::origin::{Callee, File, Units};
use super::outline::{Outline, Parts, Visited};
use super::scopes::{self, NONE, Position, Scopes};
use super::split::{Missing, SplitFiles};
use super::unit::{Reference, Unit};
use foldhash::HashMap;

/// What a unit says about its addresses.
pub(super) struct Findings<'a> {
    scopes: Scopes,
    /// For each scope, its place in `callees`.
    callee_of: Vec<u32>,
    pub callees: Vec<Callee<'a>>,
    /// For each address.
    positions: Vec<Position>,
    /// The paths of the files in use. Every position's `file` has been turned into a place in here.
    paths: Vec<Vec<u8>>,
    /// The unit is split, and its other half was not found.
    pub missing: Option<Missing>,
    /// Made on the second visit.
    pub outline: Option<Outline>,
}

/// The part of a unit's findings that comes from its entries.
type Entries<'a> = (Scopes, Vec<u32>, Vec<Callee<'a>>, Option<Parts>);

/// `addresses` are sorted.
pub(super) fn sweep<'a>(
    units: &mut Units<'_, 'a>,
    unit: &Unit<'a>,
    split_files: &SplitFiles<'_>,
    visited: Option<&Visited>,
    addresses: &[u64],
    code_start: u64,
) -> Parsed<Findings<'a>> {
    let split = unit.dwo_id.map(|id| {
        split_files.with_unit(unit, id, |split| {
            let files = [File::new(split.data), File::new(Default::default())];
            let found = entries(&mut Units::new(&files), split, visited, addresses, code_start)?;
            // The file closes after this.
            let own = |callee: Callee<'_>| Callee { symbol: callee.symbol.into_owned().into(), ..callee };
            Ok((found.0, found.1, found.2.into_iter().map(own).collect(), found.3))
        })
    });
    let ((mut scopes, callee_of, callees, functions), missing): (Entries<'a>, _) = match split.transpose()? {
        None => (entries(units, unit, visited, addresses, code_start)?, None),
        Some(Ok(found)) => (found, None),
        // A skeleton still has the lines, and may have inlined calls of its own.
        Some(Err(missing)) => (entries(units, unit, None, addresses, code_start)?, Some(missing)),
    };

    let (table, mut outline) =
        (LineTable::new(unit)?, functions.map(|functions| Outline { functions, sequences: Parts::default() }));
    let mut positions = match (&table, visited) {
        (None, _) => vec![Position::UNKNOWN; addresses.len()],
        (Some(table), Some(Visited::Often(known))) => table.positions_in(&known.sequences, addresses, code_start)?,
        (Some(table), _) => table.positions(outline.as_mut().map(|new| &mut new.sequences), addresses, code_start)?,
    };
    let (mut paths, mut numbers) = (Vec::new(), HashMap::default());
    for position in positions.iter_mut().chain(scopes.list.iter_mut().map(|scope| &mut scope.call)) {
        let Some(table) = table.as_ref().filter(|_| position.file != NONE) else {
            position.file = NONE;
            continue;
        };
        let number = *numbers.entry(position.file).or_insert(paths.len() as u32);
        if number as usize == paths.len() {
            paths.push(table.path(position.file)?);
        }
        position.file = number;
    }
    Ok(Findings { scopes, callee_of, callees, positions, paths, missing, outline })
}

fn entries<'a>(
    units: &mut Units<'_, 'a>,
    unit: &Unit<'a>,
    visited: Option<&Visited>,
    addresses: &[u64],
    code_start: u64,
) -> Parsed<Entries<'a>> {
    let made = matches!(visited, Some(Visited::Once)).then(|| scopes::functions(unit, code_start)).transpose()?;
    let functions = if let Some(Visited::Often(known)) = visited { Some(&known.functions) } else { made.as_ref() };
    let scopes = scopes::find(unit, functions, addresses, code_start)?;
    let (mut callees, mut numbers) = (Vec::new(), HashMap::<Reference, u32>::default());
    let callee_of = scopes.list.iter().map(|scope| {
        let number = *numbers.entry(scope.origin).or_insert(callees.len() as u32);
        if number as usize == callees.len() {
            callees.push(units.callee(unit, scope.origin)?);
        }
        Ok(number)
    });
    let callee_of = callee_of.collect::<Result<_, Fault>>()?;
    Ok((scopes, callee_of, callees, made))
}

impl Findings<'_> {
    /// `points` are the unit's addresses, and `names` those of its `callees`.
    pub fn answer(&self, points: &[Point], names: &[Name], batch: &mut Batch<'_>) {
        let files: Vec<u32> = self.paths.iter().map(|path| batch.string(&crate::escape_bytes(path))).collect();
        // Nearly all of a function's lines are in one file, so remember each callee's last function.
        let mut last = vec![None; self.callees.len()];
        let mut line = |scope: u32, at: Position, batch: &mut Batch<'_>| {
            let file = files.get(at.file as usize).copied().unwrap_or(0);
            let function = match self.callee_of.get(scope as usize).map(|&callee| callee as usize) {
                None => batch.intern(Function { file, ..Function::default() }),
                Some(callee) => match last[callee] {
                    Some((same, function)) if same == file => function,
                    _ => {
                        let Callee { start_line, wrapper, .. } = self.callees[callee];
                        let function = batch.intern(Function { name: names[callee], file, start_line, wrapper });
                        last[callee].insert((file, function)).1
                    }
                },
            };
            Line { function, line: at.line, column: at.column }
        };

        let scopes = &self.scopes.list;
        let calls: Vec<Option<Line>> =
            scopes.iter().map(|scope| (scope.parent != NONE).then(|| line(scope.parent, scope.call, batch))).collect();
        for ((&point, &innermost), &position) in points.iter().zip(&self.scopes.innermost).zip(&self.positions) {
            if innermost == NONE && position.file == NONE {
                continue;
            }
            let mut scope = innermost as usize;
            let callers = std::iter::from_fn(|| {
                let call = (*calls.get(scope)?)?;
                scope = scopes[scope].parent as usize;
                Some(call)
            });
            let leaf = line(innermost, position, batch);
            batch.answer(
                point,
                std::iter::once(leaf).chain(callers),
                scopes.get(innermost as usize).map(|scope| scope.entry),
            );
        }
    }
}
