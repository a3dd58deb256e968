//! Random programs: machine functions, each a tree of inlined calls. A failure prints the smallest one as a listing.

use proptest::prelude::*;
use std::fmt;

pub const FILES: [&str; 4] = ["/src/a.c", "/src/b.c", "/src/lib/util.h", "/usr/include/sys.h"];

/// A function of the source. Each copy of it has a [`Body`] of its own, as after optimization.
pub struct SourceFunction {
    /// Its namespace or class, or "".
    pub scope: &'static str,
    pub name: &'static str,
    /// An index into [`FILES`].
    pub file: usize,
    pub line: u32,
    /// Whether the compiler made it up. A logical stack leaves such callers out.
    pub is_wrapper: bool,
}

/// Few, so that one is often inlined in itself and at several sites. Three share a name.
pub const FUNCTIONS: [SourceFunction; 7] = [
    SourceFunction { scope: "", name: "f", file: 0, line: 10, is_wrapper: false },
    SourceFunction { scope: "", name: "g", file: 0, line: 30, is_wrapper: false },
    SourceFunction { scope: "", name: "f", file: 1, line: 10, is_wrapper: false },
    SourceFunction { scope: "util", name: "f", file: 2, line: 300, is_wrapper: false },
    SourceFunction { scope: "Vec", name: "len", file: 2, line: 12, is_wrapper: false },
    SourceFunction { scope: "", name: "far", file: 3, line: 70_000, is_wrapper: false },
    SourceFunction { scope: "", name: "wrap", file: 1, line: 50, is_wrapper: true },
];

impl SourceFunction {
    /// Whether its scope is a class.
    pub fn is_method(&self) -> bool {
        self.scope.starts_with(char::is_uppercase)
    }

    pub fn qualified_name(&self) -> String {
        if self.scope.is_empty() { self.name.into() } else { format!("{}::{}", self.scope, self.name) }
    }
}

#[derive(Clone)]
pub struct Program(pub Vec<MachineFunction>);

#[derive(Clone, Debug)]
pub struct MachineFunction {
    pub unit: usize,
    /// Bytes after it that belong to no function.
    pub padding: u64,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub struct Body {
    /// An index into [`FUNCTIONS`].
    pub function: usize,
    pub statements: Vec<Statement>,
}

/// One instruction, an inlined call, or both. With both, the instruction is the call's marker.
#[derive(Clone, Debug)]
pub struct Statement {
    /// Not the function's own file, as with `#include` inside a body.
    pub other_file: Option<usize>,
    /// From the function's first line.
    pub lines_down: u32,
    pub column: u32,
    /// The instruction's bytes; 0 if there is none.
    pub len: u64,
    pub placement: Placement,
    pub inlined: Option<Body>,
}

/// Where the compiler puts an instruction. Anything but `InOrder` splits the ranges of the calls around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    InOrder,
    /// After the function's other hot code.
    Late,
    /// In the function's cold part, away from the rest.
    Cold,
}

impl Program {
    /// With the cold instructions of inlined calls moved to the end of the hot part.
    pub fn without_cold_inlined_code(&self) -> Self {
        fn warm(body: &mut Body) {
            for callee in body.statements.iter_mut().filter_map(|statement| statement.inlined.as_mut()) {
                callee.statements.iter_mut().for_each(|inner| inner.placement = inner.placement.min(Placement::Late));
                warm(callee);
            }
        }
        let mut program = self.clone();
        program.0.iter_mut().for_each(|function| warm(&mut function.body));
        program
    }

    /// `count` copies, each in units of its own.
    pub fn repeated(&self, count: usize) -> Self {
        let copy = |number| self.0.iter().map(move |f| MachineFunction { unit: f.unit + number * UNITS, ..f.clone() });
        Self((0..count).flat_map(copy).collect())
    }
}

const UNITS: usize = 3;

pub fn programs() -> impl Strategy<Value = Program> {
    let function = (0..UNITS, prop_oneof![Just(0), 0..20u64], bodies());
    let function = function.prop_map(|(unit, padding, body)| MachineFunction { unit, padding, body });
    prop::collection::vec(function, 1..6).prop_map(Program)
}

fn bodies() -> impl Strategy<Value = Body> {
    let flat = || body(statements(Just(None)), 0..3);
    let bushy = flat().prop_recursive(6, 40, 3, |inner| body(statements(prop::option::weighted(0.6, inner)), 1..5));
    let wide = body(statements(flat().prop_map(Some)), 0..100);
    let deep = (flat(), prop::collection::vec((0..FUNCTIONS.len(), statements(Just(None))), 0..100));
    let deep = deep.prop_map(|(innermost, callers)| {
        callers.into_iter().fold(innermost, |callee, (function, call)| Body {
            function,
            statements: vec![Statement { inlined: Some(callee), ..call }],
        })
    });
    prop_oneof![30 => bushy, 1 => wide, 1 => deep]
}

fn body(statement: impl Strategy<Value = Statement>, count: std::ops::Range<usize>) -> impl Strategy<Value = Body> {
    let parts = (0..FUNCTIONS.len(), prop::collection::vec(statement, count));
    parts.prop_map(|(function, statements)| Body { function, statements })
}

fn statements(inlined: impl Strategy<Value = Option<Body>>) -> impl Strategy<Value = Statement> {
    // Mostly small, so that lines repeat. The large ones need the long forms of both formats.
    let (lines_down, len) = (prop_oneof![9 => 0..4u32, 1 => 0..20_000u32], prop_oneof![19 => 0..5u64, 1 => 0..300u64]);
    let placement = prop_oneof![4 => Just(Placement::InOrder), 1 => Just(Placement::Late), 1 => Just(Placement::Cold)];
    (prop::option::weighted(0.1, 0..FILES.len()), lines_down, 0..3u32, len, placement, inlined).prop_map(
        |(other_file, lines_down, column, len, placement, inlined)| Statement {
            other_file,
            lines_down,
            column,
            len,
            placement,
            inlined,
        },
    )
}

/// ```text
/// unit 0, then 4 bytes of padding: f {
///     /src/a.c:11:0  2 bytes InOrder, inlines g {
///         /src/a.c:30:1  1 bytes Cold
///     }
/// }
/// ```
impl fmt::Debug for Program {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|MachineFunction { unit, padding, body }| {
            write!(out, "\nunit {unit}, then {padding} bytes of padding: ")?;
            list(body, 0, out)
        })
    }
}

fn list(body: &Body, indent: usize, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let function = &FUNCTIONS[body.function];
    write!(out, "{} {{", function.qualified_name())?;
    for Statement { other_file, lines_down, column, len, placement, inlined } in &body.statements {
        let (file, line) = (FILES[other_file.unwrap_or(function.file)], function.line + lines_down);
        write!(out, "\n{:indent$}    {file}:{line}:{column}  {len} bytes {placement:?}", "")?;
        if let Some(callee) = inlined {
            write!(out, ", inlines ")?;
            list(callee, indent + 4, out)?;
        }
    }
    write!(out, "\n{:indent$}}}", "")
}
