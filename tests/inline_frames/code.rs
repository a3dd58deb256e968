//! Lays a program out as machine code. The writers describe this layout, and the right frames follow from it alone.

use crate::binary::{Instruction, SourceFrame};
use crate::program::{Body, FILES, FUNCTIONS, Placement, Program};
use std::ops::Range;

/// Offsets count from the start of the code. All cold parts come first, as GCC's do.
pub struct Code {
    pub functions: Vec<FunctionCode>,
    pub len: u64,
}

pub struct FunctionCode {
    pub unit: usize,
    /// The function itself, then its inlined calls, each before those inside it.
    pub scopes: Vec<Scope>,
    /// The hot ones in the order of their offsets, then the cold ones.
    pub rows: Vec<Row>,
    pub hot: Range<u64>,
    /// It may be empty.
    pub cold: Range<u64>,
    padding: Range<u64>,
}

pub struct Scope {
    pub function: usize,
    /// The scope that calls it, and where.
    pub caller: Option<(usize, Position)>,
    /// The scopes inside it are those up to here.
    end: usize,
}

/// One instruction.
pub struct Row {
    pub offsets: Range<u64>,
    pub scope: usize,
    pub position: Position,
    placement: Placement,
    /// The inlined call that it is the marker of.
    marks: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Position {
    pub file: usize,
    pub line: u32,
    pub column: u32,
}

impl Code {
    pub fn new(program: &Program) -> Self {
        let mut functions: Vec<_> = program.0.iter().map(|f| FunctionCode::new(f.unit, &f.body)).collect();
        let mut len = 0;
        for function in &mut functions {
            function.cold = function.place(&mut len, |placement| placement == Placement::Cold);
        }
        for (function, source) in functions.iter_mut().zip(&program.0) {
            function.hot = function.place(&mut len, |placement| placement != Placement::Cold);
            function.padding = len..len + source.padding;
            len += source.padding;
        }
        Self { functions, len }
    }

    /// What each byte really is. `has_wrappers` is whether the format can say that a function is one.
    pub fn instructions(&self, has_wrappers: bool) -> Vec<Instruction> {
        let mut all = Vec::new();
        for (number, function) in self.functions.iter().enumerate() {
            for row in &function.rows {
                let (mut frames, mut markers) = (Vec::new(), Vec::new());
                let mut callee = None;
                for (scope, Position { file, line, column }) in function.chain(row) {
                    let source = &FUNCTIONS[function.scopes[scope].function];
                    let is_wrapper = has_wrappers && source.is_wrapper;
                    let (name, file) = (source.qualified_name(), FILES[file].into());
                    frames.push(SourceFrame { name, file, line, column, start_line: source.line, is_wrapper });
                    let marker = function.rows.iter().find(|row| callee.is_some() && row.marks == callee);
                    markers.extend(marker.filter(|_| !is_wrapper).map(|row| (row.offsets.start, frames.len() - 1)));
                    callee = Some(scope);
                }
                let (offsets, entry) = (row.offsets.clone(), Some(function.hot.start));
                all.push(Instruction { offsets, function: number, entry, frames, markers });
            }
            let padding = Instruction { offsets: function.padding.clone(), function: number, ..Instruction::default() };
            all.extend((!padding.offsets.is_empty()).then_some(padding));
        }
        all
    }
}

impl FunctionCode {
    fn new(unit: usize, body: &Body) -> Self {
        let mut code = Self { unit, scopes: Vec::new(), rows: Vec::new(), hot: 0..0, cold: 0..0, padding: 0..0 };
        code.add(body, None);
        // Whatever else it has, a function returns.
        let source = &FUNCTIONS[body.function];
        let position = Position { file: source.file, line: source.line + 9, column: 0 };
        code.rows.push(Row { offsets: 0..1, scope: 0, position, placement: Placement::Late, marks: None });
        code.rows.sort_by_key(|row| row.placement);
        code
    }

    fn add(&mut self, body: &Body, caller: Option<(usize, Position)>) {
        let (scope, source) = (self.scopes.len(), &FUNCTIONS[body.function]);
        self.scopes.push(Scope { function: body.function, caller, end: 0 });
        for statement in &body.statements {
            let file = statement.other_file.unwrap_or(source.file);
            let position = Position { file, line: source.line + statement.lines_down, column: statement.column };
            if statement.len > 0 {
                let (placement, marks) = (statement.placement, statement.inlined.as_ref().map(|_| self.scopes.len()));
                self.rows.push(Row { offsets: 0..statement.len, scope, position, placement, marks });
            }
            if let Some(callee) = &statement.inlined {
                self.add(callee, Some((scope, position)));
            }
        }
        self.scopes[scope].end = self.scopes.len();
    }

    /// Puts the chosen instructions at `end`, and moves that on.
    fn place(&mut self, end: &mut u64, is_chosen: impl Fn(Placement) -> bool) -> Range<u64> {
        let start = *end;
        for row in self.rows.iter_mut().filter(|row| is_chosen(row.placement)) {
            row.offsets = *end..*end + row.offsets.end;
            *end = row.offsets.end;
        }
        start..*end
    }

    /// The hot part, and the cold one if there is any.
    pub fn parts(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        [self.hot.clone(), self.cold.clone()].into_iter().filter(|part| !part.is_empty())
    }

    /// The scopes of an instruction, innermost first, each with the position that is current in it.
    pub fn chain(&self, row: &Row) -> impl Iterator<Item = (usize, Position)> {
        std::iter::successors(Some((row.scope, row.position)), |&(scope, _)| self.scopes[scope].caller)
    }

    /// The instructions of a scope and of all that is inlined in it.
    pub fn rows_in(&self, scope: usize) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| (scope..self.scopes[scope].end).contains(&row.scope))
    }

    pub fn callees(&self, scope: usize) -> impl Iterator<Item = usize> {
        (scope..self.scopes[scope].end).filter(move |&inner| self.scopes[inner].caller.is_some_and(|at| at.0 == scope))
    }
}
