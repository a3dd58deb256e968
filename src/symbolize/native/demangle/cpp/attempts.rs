//! Drives the parser, and falls back on less and less of a name until something can be printed.

use super::parser::{Dialect, Goal, Parser, Syntax};
use super::printer::{self, NameDetail};
use super::tree::{Kind, NodeId};

/// No rule takes nearly as many goals for one byte of a symbol.
const MAX_GOALS_PER_BYTE: usize = 16;

/// Appends the name of `mangled`, which is a symbol after its `_Z`. If it cannot have its signature, it goes without,
/// and then without its template arguments too.
pub(crate) fn demangle(mangled: &str, out: &mut String, max_bytes: usize) -> Option<()> {
    let mut named = None;
    for dialect in [Dialect::Gcc, Dialect::Clang, Dialect::OldGcc] {
        let mut parser = Parser::new(mangled, dialect);
        let whole = parser.run().and_then(|root| parser.add_suffixes(root));
        if whole.and_then(|root| printer::print(&parser.tree, root, NameDetail::Whole, out, max_bytes)).is_some() {
            return Some(());
        }
        let try_another = parser.dialect_mattered;
        named = named.or(parser.name.map(|name| (parser.tree, name)));
        if !try_another {
            break;
        }
    }
    let (tree, name) = named?;
    [NameDetail::Whole, NameDetail::Bare]
        .into_iter()
        .find_map(|detail| printer::print(&tree, name, detail, out, max_bytes))
}

impl<'a> Parser<'a> {
    fn run(&mut self) -> Option<NodeId> {
        self.goals.push(Goal::Read(Syntax::Encoding));
        for _ in 0..(self.rest.len() + 1) * MAX_GOALS_PER_BYTE {
            let Some(goal) = self.goals.pop() else { return self.last() };
            self.meet(goal)?;
        }
        None
    }

    fn meet(&mut self, goal: Goal<'a>) -> Option<()> {
        match goal {
            Goal::Read(rule) => self.read(rule)?,
            Goal::Until(end, _) if self.eat_byte(end) => {}
            Goal::Until(_, rule) => {
                self.goals.push(goal);
                self.read(rule)?;
            }
            Goal::ListUntil(end, rule) => self.build(Kind::List, "", 0, &[Goal::Until(end, rule)]),
            Goal::Expect(byte) => self.eat_byte(byte).then_some(())?,
            Goal::Build(kind, text, start) => {
                let node = self.tree.add(kind, text, self.values.get(start..)?);
                self.values.truncate(start);
                self.values.push(node);
            }
            Goal::Skip(rule) => self.skip(&[Goal::Read(rule)]),
            Goal::Discard(start) => self.values.truncate(start),
            Goal::RememberPrefix if self.rest.starts_with('E') => {}
            Goal::Remember | Goal::RememberPrefix => self.substitutions.push(self.last()?),
            Goal::Signature => self.signature()?,
            Goal::MoreParameters if self.parameters_end() => {}
            Goal::MoreParameters => self.then(&[Goal::Read(Syntax::Type), goal]),
            Goal::MoreScopes { remember } => self.more_scopes(remember)?,
            Goal::MaybeArguments { remember } => self.maybe_arguments(remember)?,
            Goal::MaybeAbiTags => self.maybe_abi_tags()?,
            Goal::LambdaHead => self.lambda_head(),
            Goal::LocalEntity => self.local_entity(),
            Goal::Discriminator => self.discriminator(),
            Goal::Initializer => self.initializer(),
            Goal::CastOperand => self.cast_operand(),
            Goal::RequirementEnd => self.requirement_end(),
            Goal::EndName { qualifiers } => self.method_qualifiers = qualifiers,
            Goal::EndConversion => self.in_conversion = false,
        }
        Some(())
    }

    fn read(&mut self, rule: Syntax) -> Option<()> {
        match rule {
            Syntax::Encoding => self.encoding(),
            Syntax::Name => self.name(),
            Syntax::UnqualifiedName => self.unqualified_name(None),
            Syntax::SourceName => self.source_name(),
            Syntax::Ordinal => self.index(10)?.checked_add(1).map(|number| self.leaf(Kind::Number(number), "")),
            Syntax::Type => self.data_type(),
            Syntax::Parameters => self.parameters(),
            Syntax::ReferenceQualifier => self.reference_qualifier(),
            Syntax::TemplateArgument => self.template_argument(),
            Syntax::ParameterDeclaration => self.parameter_declaration(),
            Syntax::Expression => self.expression(),
            Syntax::BracedExpression => self.braced_expression(),
            Syntax::UnresolvedName => self.unresolved_name(),
            Syntax::UnresolvedBase => self.unresolved_base(),
            Syntax::Value => self.value(),
            Syntax::Requirement => self.requirement(),
        }
    }

    /// Compilers name a function's clones and parts `.isra.0` or `.cold`, and clang its blocks `_block_invoke_2`.
    fn add_suffixes(&mut self, mut root: NodeId) -> Option<NodeId> {
        if self.eat("_block_invoke") {
            self.take_while(|&byte| byte == b'_' || byte.is_ascii_digit());
            root = self.tree.add(Kind::Form, "invocation function for block in %0", &[root]);
        }
        while !self.rest.is_empty() {
            let bytes = self.rest.strip_prefix('.')?.as_bytes();
            let next = (1..bytes.len()).find(|&at| bytes[at - 1] == b'.' && !bytes[at].is_ascii_digit());
            let suffix = self.take(next.unwrap_or(self.rest.len()))?;
            let suffix = self.tree.add(Kind::Word, suffix, &[]);
            root = self.tree.add(Kind::Form, "%0 [clone %1]", &[root, suffix]);
        }
        Some(root)
    }
}
