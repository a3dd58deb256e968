//! The state of a parse. A rule reads the start of a construct, and leaves goals for its parts. Each goal that is met
//! leaves one node on the stack of values, and [`Goal::Build`] gathers them into their parent.

use super::tree::{Kind, NameTree, NodeId};

/// A rule of the grammar.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    /// A whole function or variable.
    Encoding,
    Name,
    UnqualifiedName,
    SourceName,
    /// `_` for 1, `0_` for 2, and so on.
    Ordinal,
    Type,
    Parameters,
    /// The `R` or `O` at the end of a function type, if there is one.
    ReferenceQualifier,
    TemplateArgument,
    ParameterDeclaration,
    Expression,
    BracedExpression,
    UnresolvedName,
    /// The same, without template arguments.
    UnresolvedBase,
    /// The rest of a literal, up to its `E`.
    Value,
    Requirement,
}

/// What the parser has yet to do. A goal that extends a node, such as [`Goal::MaybeArguments`], takes the last value.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    Read(Syntax),
    /// Reads any number of them, and then this byte.
    Until(u8, Syntax),
    /// Like `Until`, but leaves one list node.
    ListUntil(u8, Syntax),
    Expect(u8),
    /// Makes a node of the values from this index on.
    Build(Kind, &'a str, usize),
    /// Reads what is not printed.
    Skip(Syntax),
    /// Drops the values from this index on.
    Discard(usize),
    /// Makes the last value a candidate for substitutions.
    Remember,
    /// The same, unless a nested name ends here.
    RememberPrefix,
    /// The rest of a function, if there is any after its name.
    Signature,
    MoreParameters,
    /// The further parts of a nested name. Those of some unresolved names are not remembered.
    MoreScopes {
        remember: bool,
    },
    /// Template arguments, if there are any. `remember` is about the name before them.
    MaybeArguments {
        remember: bool,
    },
    MaybeAbiTags,
    /// What a lambda has before its parameters.
    LambdaHead,
    /// What a local name has after its function.
    LocalEntity,
    Discriminator,
    /// What `new` has after its type.
    Initializer,
    /// What a conversion has after its type.
    CastOperand,
    RequirementEnd,
    EndName {
        qualifiers: &'a str,
    },
    EndConversion,
}

/// GCC and clang write a qualified name in an expression in ways that only a failed parse tells apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// The scope is a type, unless it starts with an identifier.
    Gcc,
    /// The scope is always a type.
    OldGcc,
    /// Only the first part of the scope may be a type.
    Clang,
}

pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub dialect: Dialect,
    /// Whether another dialect would have read it in another way.
    pub dialect_mattered: bool,
    pub tree: NameTree<'a>,
    /// A stack: the next goal is last.
    pub goals: Vec<Goal<'a>>,
    pub values: Vec<NodeId>,
    pub substitutions: Vec<NodeId>,
    /// The `const`, `&` and so on of the name that ended last, as they are mangled.
    pub method_qualifiers: &'a str,
    /// In `operator T<int>`, the arguments are the operator's.
    pub in_conversion: bool,
    /// The symbol's own name, once it has been read.
    pub name: Option<NodeId>,
}

impl<'a> Parser<'a> {
    pub fn new(symbol: &'a str, dialect: Dialect) -> Self {
        Self {
            rest: symbol,
            dialect,
            dialect_mattered: false,
            tree: NameTree::with_capacity(symbol.len() / 2),
            goals: Vec::with_capacity(32),
            values: Vec::with_capacity(16),
            substitutions: Vec::with_capacity(32),
            method_qualifiers: "",
            in_conversion: false,
            name: None,
        }
    }

    /// The next two bytes, with zeros past the end.
    pub fn peek(&self) -> [u8; 2] {
        [0, 1].map(|at| self.rest.as_bytes().get(at).copied().unwrap_or(0))
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn eat_byte(&mut self, byte: u8) -> bool {
        self.peek()[0] == byte && self.take(1).is_some()
    }

    pub fn take(&mut self, len: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(len)?;
        Some(taken)
    }

    pub fn take_while(&mut self, test: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(test).count()).unwrap_or_default()
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn index(&mut self, radix: u32) -> Option<u32> {
        let digits = self.take_while(|&byte| char::from(byte).is_digit(radix) && !byte.is_ascii_lowercase());
        self.eat("_").then_some(())?;
        if digits.is_empty() { Some(0) } else { u32::from_str_radix(digits, radix).ok()?.checked_add(1) }
    }

    /// A length, and that many bytes.
    pub fn identifier(&mut self) -> Option<&'a str> {
        let len = self.digits().parse().ok().filter(|&len| len > 0)?;
        self.take(len)
    }

    /// Makes these the next goals, in this order.
    pub fn then(&mut self, goals: &[Goal<'a>]) {
        self.goals.extend(goals.iter().rev());
    }

    /// Makes a node of the last `ready` values, and of those that `parts` will leave.
    pub fn build(&mut self, kind: Kind, text: &'a str, ready: usize, parts: &[Goal<'a>]) {
        self.goals.push(Goal::Build(kind, text, self.values.len().saturating_sub(ready)));
        self.then(parts);
    }

    /// Makes a [`Kind::Form`] of the values that `parts` will leave.
    pub fn form(&mut self, pattern: &'a str, parts: &[Goal<'a>]) {
        self.build(Kind::Form, pattern, 0, parts);
    }

    /// Reads `parts`, and drops their values.
    pub fn skip(&mut self, parts: &[Goal<'a>]) {
        self.goals.push(Goal::Discard(self.values.len()));
        self.then(parts);
    }

    pub fn leaf(&mut self, kind: Kind, text: &'a str) {
        self.values.push(self.tree.add(kind, text, &[]));
    }

    pub fn word(&mut self, text: &'a str) {
        self.leaf(Kind::Word, text);
    }

    pub fn last(&self) -> Option<NodeId> {
        self.values.last().copied()
    }
}
