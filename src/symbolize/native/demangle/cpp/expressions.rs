//! The rules for expressions, which are in template arguments, `decltype` and constraints.

use super::operators::{self, Arity};
use super::parser::Goal::{self, Expect, ListUntil, Read, Skip, Until};
use super::parser::{Dialect, Parser, Syntax};
use super::tree::Kind;

const EXPRESSION: Goal<'_> = Read(Syntax::Expression);
const TYPE: Goal<'_> = Read(Syntax::Type);
const MEMBER: Goal<'_> = Read(Syntax::UnresolvedName);
const EXPRESSIONS: Goal<'_> = ListUntil(b'E', Syntax::Expression);
const BRACED: Goal<'_> = ListUntil(b'E', Syntax::BracedExpression);

/// A code, how it is printed, and the parts that follow it.
const FORMS: &[(&str, &str, &[Goal<'_>])] = &[
    ("cl", "@0(%1)", &[EXPRESSION, EXPRESSIONS]),
    ("cp", "(%0)(%1)", &[MEMBER, EXPRESSIONS]),
    ("dt", "@0.@1", &[EXPRESSION, EXPRESSION]),
    ("pt", "@0->@1", &[EXPRESSION, EXPRESSION]),
    ("ix", "@0[%1]", &[EXPRESSION, EXPRESSION]),
    // In brackets, so that it does not end a list of template arguments.
    ("gt", "(@0>@1)", &[EXPRESSION, EXPRESSION]),
    ("qu", "@0?@1 : @2", &[EXPRESSION, EXPRESSION, EXPRESSION]),
    ("pp_", "++@0", &[EXPRESSION]),
    ("mm_", "--@0", &[EXPRESSION]),
    ("pp", "@0++", &[EXPRESSION]),
    ("mm", "@0--", &[EXPRESSION]),
    ("gs", "::%0", &[EXPRESSION]),
    ("cv", "(%0)@1", &[TYPE, Goal::CastOperand]),
    ("sc", "static_cast<%0>(%1)", &[TYPE, EXPRESSION]),
    ("dc", "dynamic_cast<%0>(%1)", &[TYPE, EXPRESSION]),
    ("cc", "const_cast<%0>(%1)", &[TYPE, EXPRESSION]),
    ("rc", "reinterpret_cast<%0>(%1)", &[TYPE, EXPRESSION]),
    ("st", "sizeof (%0)", &[TYPE]),
    ("sz", "sizeof @0", &[EXPRESSION]),
    ("at", "alignof (%0)", &[TYPE]),
    ("az", "alignof @0", &[EXPRESSION]),
    ("ti", "typeid (%0)", &[TYPE]),
    ("te", "typeid (%0)", &[EXPRESSION]),
    ("nx", "noexcept (%0)", &[EXPRESSION]),
    ("sP", "sizeof...(%0)", &[ListUntil(b'E', Syntax::TemplateArgument)]),
    ("tw", "throw @0", &[EXPRESSION]),
    ("tr", "throw", &[]),
    ("aw", "co_await @0", &[EXPRESSION]),
    ("dl", "delete @0", &[EXPRESSION]),
    ("da", "delete[] @0", &[EXPRESSION]),
    ("nw_", "new %0%1", &[TYPE, Goal::Initializer]),
    ("na_", "new[] %0%1", &[TYPE, Goal::Initializer]),
    ("nw", "new (%0) %1%2", &[ListUntil(b'_', Syntax::Expression), TYPE, Goal::Initializer]),
    ("na", "new[] (%0) %1%2", &[ListUntil(b'_', Syntax::Expression), TYPE, Goal::Initializer]),
    // A part of an object, and a converted pointer to a member, each with its offset.
    ("so", "%1", &[TYPE, EXPRESSION, Read(Syntax::Value)]),
    ("mc", "(%0)@1", &[TYPE, EXPRESSION, Read(Syntax::Value)]),
    ("rq", "requires {...}", &[Until(b'E', Syntax::Requirement)]),
    ("rQ", "requires {...}", &[Until(b'_', Syntax::Type), Until(b'E', Syntax::Requirement)]),
    ("u", "%0(%1)", &[Read(Syntax::SourceName), ListUntil(b'E', Syntax::TemplateArgument)]),
];

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Option<()> {
        let third = self.rest.as_bytes().get(2).copied().unwrap_or(0);
        match self.peek() {
            [b'L', _] => self.literal(),
            [b'T', _] => self.template_parameter()?,
            [b'0'..=b'9', _] | [b'o' | b'd', b'n'] => self.unresolved_name()?,
            [b'f', b'p'] | [b'f', b'L'] if !third.is_ascii_lowercase() || third == b'r' => self.function_parameter()?,
            [b'f', _] => self.fold()?,
            _ if self.eat("sr") => self.scoped_name(),
            _ if self.eat("sp") => self.build(Kind::Expansion, "", 0, &[EXPRESSION]),
            _ if self.eat("sZ") => self.build(Kind::PackSize, "", 0, &[EXPRESSION]),
            _ if self.eat("il") => self.build(Kind::SimpleForm, "{%0}", 0, &[BRACED]),
            _ if self.eat("tl") => self.build(Kind::SimpleForm, "%0{%1}", 0, &[TYPE, BRACED]),
            _ => match FORMS.iter().find(|form| self.eat(form.0)) {
                Some(&(_, pattern, parts)) => self.form(pattern, parts),
                None => self.operation()?,
            },
        }
        Some(())
    }

    fn operation(&mut self) -> Option<()> {
        let (symbol, operands) = operators::find(self.take(2)?)?;
        match operands {
            Arity::One => self.form("%0@1", &[EXPRESSION]),
            Arity::Two => self.form("@1%0@2", &[EXPRESSION, EXPRESSION]),
            Arity::Special => return None,
        }
        self.word(symbol);
        Some(())
    }

    fn fold(&mut self) -> Option<()> {
        let (code, (symbol, _)) = (self.take(2)?, operators::find(self.take(2)?)?);
        match code {
            "fl" => self.form("(...%0@1)", &[EXPRESSION]),
            "fr" => self.form("(@1%0...)", &[EXPRESSION]),
            "fL" | "fR" => self.form("(@1%0...%0@2)", &[EXPRESSION, EXPRESSION]),
            _ => return None,
        }
        self.word(symbol);
        Some(())
    }

    fn function_parameter(&mut self) -> Option<()> {
        if self.eat("fpT") {
            self.word("this");
            return Some(());
        }
        // How many functions further out it is declared, and its qualifiers, are not printed.
        self.take(1)?;
        self.take_while(|byte| *byte == b'L' || byte.is_ascii_digit());
        self.take_while(|byte| b"prVK".contains(byte));
        self.build(Kind::SimpleForm, "{parm#%0}", 0, &[Read(Syntax::Ordinal)]);
        Some(())
    }

    fn literal(&mut self) {
        if self.eat("L_Z") || self.eat("LZ") {
            self.then(&[Read(Syntax::Encoding), Expect(b'E')]);
        } else if self.eat("L") {
            self.build(Kind::Literal, "", 0, &[TYPE, Read(Syntax::Value)]);
        }
    }

    pub(super) fn value(&mut self) -> Option<()> {
        let value = self.take_while(|&byte| byte != b'E');
        self.eat("E").then(|| self.word(value))
    }

    /// What follows `sr`.
    fn scoped_name(&mut self) {
        const ARGUMENTS: Goal<'_> = Goal::MaybeArguments { remember: false };
        const SCOPES: Goal<'_> = Goal::MoreScopes { remember: false };
        let first = self.peek()[0];
        self.dialect_mattered |= first == b'N' || first.is_ascii_digit();
        self.goals.push(ARGUMENTS);
        self.build(Kind::Nested, "", 0, &[Read(Syntax::UnresolvedBase)]);
        match (first, self.dialect) {
            (b'0'..=b'9', Dialect::Gcc | Dialect::Clang) => self.then(&[Read(Syntax::SourceName), SCOPES]),
            (b'N', Dialect::Clang) if self.eat("N") => self.then(&[TYPE, SCOPES]),
            _ => self.goals.push(TYPE),
        }
    }

    pub(super) fn unresolved_name(&mut self) -> Option<()> {
        self.goals.push(Goal::MaybeArguments { remember: false });
        self.unresolved_base()
    }

    /// An identifier, an operator or a destructor.
    pub(super) fn unresolved_base(&mut self) -> Option<()> {
        if self.eat("dn") {
            self.form("~%0", &[if self.peek()[0].is_ascii_digit() { MEMBER } else { TYPE }]);
            return Some(());
        }
        self.eat("on");
        self.unqualified_name(None)
    }

    pub(super) fn braced_expression(&mut self) -> Option<()> {
        const VALUE: Goal<'_> = Read(Syntax::BracedExpression);
        if self.eat("di") {
            self.form(".%0=@1", &[Read(Syntax::SourceName), VALUE]);
        } else if self.eat("dx") {
            self.form("[%0]=@1", &[EXPRESSION, VALUE]);
        } else if self.eat("dX") {
            self.form("[%0 ... %1]=@2", &[EXPRESSION, EXPRESSION, VALUE]);
        } else {
            self.expression()?;
        }
        Some(())
    }

    pub(super) fn initializer(&mut self) {
        if self.eat("E") {
            self.word("");
        } else if self.eat("pi") {
            self.form("(%0)", &[EXPRESSIONS]);
        } else {
            self.goals.push(EXPRESSION);
        }
    }

    pub(super) fn cast_operand(&mut self) {
        let operand = if self.eat("_") { EXPRESSIONS } else { EXPRESSION };
        self.goals.push(operand);
    }

    pub(super) fn requirement(&mut self) -> Option<()> {
        match self.take(1)? {
            "X" => self.then(&[EXPRESSION, Goal::RequirementEnd]),
            "T" => self.goals.push(TYPE),
            "Q" => self.goals.push(EXPRESSION),
            _ => return None,
        }
        Some(())
    }

    /// `noexcept`, and the concept that the result must meet.
    pub(super) fn requirement_end(&mut self) {
        self.eat("N");
        if self.eat("R") {
            self.goals.push(Skip(Syntax::Name));
        }
    }
}
