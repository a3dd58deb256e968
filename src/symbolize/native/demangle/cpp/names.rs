//! The rules for functions and names.

use super::operators;
use super::parser::Goal::{self, Expect, ListUntil, Read, Remember};
use super::parser::{Parser, Syntax};
use super::tree::{Kind, NodeId};

/// What the compiler makes for a type, a variable or a function.
const SPECIAL_NAMES: [(&str, &str, Syntax); 11] = [
    ("TV", "vtable for %0", Syntax::Type),
    ("TT", "VTT for %0", Syntax::Type),
    ("TI", "typeinfo for %0", Syntax::Type),
    ("TS", "typeinfo name for %0", Syntax::Type),
    ("TH", "TLS init function for %0", Syntax::Name),
    ("TW", "TLS wrapper function for %0", Syntax::Name),
    ("TA", "template parameter object for %0", Syntax::TemplateArgument),
    ("GV", "guard variable for %0", Syntax::Name),
    ("GA", "hidden alias for %0", Syntax::Encoding),
    ("GTt", "transaction clone for %0", Syntax::Encoding),
    ("GTn", "non-transaction clone for %0", Syntax::Encoding),
];

/// The code after `S`, the name, and the name of its constructors.
const ABBREVIATIONS: [(u8, &str, &str); 6] = [
    (b'a', "std::allocator", "allocator"),
    (b'b', "std::basic_string", "basic_string"),
    (b's', "std::string", "basic_string"),
    (b'i', "std::istream", "basic_istream"),
    (b'o', "std::ostream", "basic_ostream"),
    (b'd', "std::iostream", "basic_iostream"),
];

/// Before a constructor or a destructor, an alias is spelled out.
fn spelled_out(code: u8) -> Option<&'static str> {
    Some(match code {
        b's' => "std::basic_string<char, std::char_traits<char>, std::allocator<char> >",
        b'i' => "std::basic_istream<char, std::char_traits<char> >",
        b'o' => "std::basic_ostream<char, std::char_traits<char> >",
        b'd' => "std::basic_iostream<char, std::char_traits<char> >",
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn encoding(&mut self) -> Option<()> {
        if !matches!(self.peek(), [b'T' | b'G', _]) {
            self.then(&[Read(Syntax::Name), Goal::Signature]);
        } else if let Some(&(_, pattern, rule)) = SPECIAL_NAMES.iter().find(|special| self.eat(special.0)) {
            self.form(pattern, &[Read(rule)]);
        } else if self.eat("GI") {
            self.form("initializer for module %0", &[]);
            let module = self.module_name()??;
            self.values.push(module);
        } else {
            self.thunk()?;
        }
        Some(())
    }

    fn thunk(&mut self) -> Option<()> {
        self.eat("T").then_some(())?;
        let (pattern, adjustments) = match self.peek()[0] {
            b'h' => ("non-virtual thunk to %0", 1),
            b'v' => ("virtual thunk to %0", 1),
            _ => self.eat("c").then_some(("covariant return thunk to %0", 2))?,
        };
        for _ in 0..adjustments {
            let offsets = if self.eat("v") { 2 } else { self.eat("h").then_some(1)? };
            for _ in 0..offsets {
                self.eat("n");
                self.digits();
                self.eat("_").then_some(())?;
            }
        }
        self.form(pattern, &[Read(Syntax::Encoding)]);
        Some(())
    }

    pub(super) fn signature(&mut self) -> Option<()> {
        let name = self.last()?;
        if self.goals.is_empty() {
            self.name = Some(name);
        }
        if self.parameters_end() {
            return Some(());
        }
        // Only a template has its result in its name.
        let has_result = self.tree.node(self.tree.innermost(name)).kind == Kind::Template
            && !matches!(self.tree.node(self.tree.last_part(name)).kind, Kind::Structor | Kind::Conversion);
        let parts = [Read(Syntax::Type), Read(Syntax::Parameters)];
        self.build(Kind::Function, self.method_qualifiers, 1, &parts[usize::from(!has_result)..]);
        if self.eat("Ua9enable_ifI") {
            self.skip(&[Goal::Until(b'E', Syntax::TemplateArgument)]);
        }
        Some(())
    }

    pub(super) fn name(&mut self) -> Option<()> {
        if self.eat("Z") {
            self.build(Kind::Local, "", 0, &[Read(Syntax::Encoding), Expect(b'E'), Goal::LocalEntity]);
        } else if self.eat("N") {
            // A method with an explicit object parameter.
            self.eat("H");
            let qualifiers = self.take_while(|byte| b"rVKRO".contains(byte));
            self.then(&[Goal::MoreScopes { remember: true }, Goal::EndName { qualifiers }]);
            self.first_scope()?;
        } else {
            let is_substitution = matches!(self.peek(), [b'S', second] if second != b't') && !self.at_module();
            self.then(&[Goal::MaybeArguments { remember: !is_substitution }, Goal::EndName { qualifiers: "" }]);
            if is_substitution {
                self.substitution()?;
            } else if self.eat("St") {
                self.word("std");
                self.build(Kind::Nested, "", 1, &[Read(Syntax::UnqualifiedName)]);
            } else {
                self.unqualified_name(None)?;
            }
        }
        Some(())
    }

    fn first_scope(&mut self) -> Option<()> {
        match self.peek() {
            [b'S', _] if !self.at_module() => return self.substitution(),
            [b'T', _] => {
                self.goals.push(Remember);
                return self.template_parameter();
            }
            [b'D', b't' | b'T'] => self.goals.push(Read(Syntax::Type)),
            _ => self.then(&[Read(Syntax::UnqualifiedName), Goal::RememberPrefix]),
        }
        Some(())
    }

    pub(super) fn more_scopes(&mut self, remember: bool) -> Option<()> {
        // After a variable, in whose initializer a lambda is.
        self.eat("M");
        if self.eat("E") {
            return Some(());
        }
        self.goals.push(Goal::MoreScopes { remember });
        self.goals.extend(remember.then_some(Goal::RememberPrefix));
        if self.rest.starts_with('I') {
            return self.maybe_arguments(false);
        }
        self.build(Kind::Nested, "", 1, &[]);
        self.unqualified_name(self.last())
    }

    pub(super) fn maybe_arguments(&mut self, remember: bool) -> Option<()> {
        if self.eat("I") {
            self.in_conversion = false;
            self.substitutions.extend(self.last().filter(|_| remember));
            self.build(Kind::Template, "", 1, &[ListUntil(b'E', Syntax::TemplateArgument)]);
        }
        Some(())
    }

    pub(super) fn unqualified_name(&mut self, scope: Option<NodeId>) -> Option<()> {
        self.goals.push(Goal::MaybeAbiTags);
        if let Some(module) = self.module_name()? {
            self.values.push(module);
            self.build(Kind::Attached, "", 1, &[]);
        }
        // A friend that is declared in its class; a name with internal linkage.
        self.take_while(|byte| b"FL".contains(byte));
        match self.peek() {
            [b'0'..=b'9', _] => self.source_name()?,
            [b'D', b'C'] => self.take(2).map(|_| self.form("[%0]", &[ListUntil(b'E', Syntax::SourceName)]))?,
            [b'C', b'I'] => {
                self.take(3)?;
                self.values.push(scope?);
                // It is inherited from this class.
                self.build(Kind::Structor, "", 1, &[Read(Syntax::Type)]);
            }
            [kind @ (b'C' | b'D'), b'0'..=b'5'] => {
                self.take(2)?;
                self.values.push(self.tree.add(Kind::Structor, if kind == b'D' { "~" } else { "" }, &[scope?]));
            }
            _ if self.eat("Ut") => self.form("{unnamed type#%0}", &[Read(Syntax::Ordinal)]),
            _ if self.eat("Ub") => self.form("{block#%0}", &[Read(Syntax::Ordinal)]),
            _ if self.eat("Ul") => {
                let parts = [Goal::LambdaHead, Read(Syntax::Parameters), Expect(b'E'), Read(Syntax::Ordinal)];
                self.build(Kind::Closure, "", 0, &parts);
            }
            _ => self.operator_name()?,
        }
        Some(())
    }

    /// Whether a substitution for a module comes next. That is no type or scope, but the start of a name.
    pub(super) fn at_module(&mut self) -> bool {
        let before = self.rest;
        let node = self
            .eat("S")
            .then(|| self.index(36))
            .flatten()
            .and_then(|index| self.substitutions.get(index as usize).copied());
        self.rest = before;
        node.is_some_and(|node| self.tree.node(node).kind == Kind::Module)
    }

    /// The C++20 module that the next name is attached to, if any. Each of its parts is a candidate for substitutions.
    fn module_name(&mut self) -> Option<Option<NodeId>> {
        let mut module = if self.at_module() { self.substitution().and_then(|()| self.values.pop()) } else { None };
        while self.eat("W") {
            let is_partition = self.eat("P");
            self.source_name()?;
            let part = self.values.pop()?;
            module = Some(match module {
                Some(outer) => {
                    self.tree.add(Kind::Module, if is_partition { "%0:%1" } else { "%0.%1" }, &[outer, part])
                }
                None => self.tree.add(Kind::Module, "%0", &[part]),
            });
            self.substitutions.extend(module);
        }
        Some(module)
    }

    fn operator_name(&mut self) -> Option<()> {
        match self.take(2)? {
            "cv" => {
                self.in_conversion = true;
                self.build(Kind::Conversion, "", 0, &[Read(Syntax::Type), Goal::EndConversion]);
            }
            "li" => self.form("operator\"\" %0", &[Read(Syntax::SourceName)]),
            vendor if vendor.starts_with('v') => self.form("operator %0", &[Read(Syntax::SourceName)]),
            code => {
                let (symbol, _) = operators::find(code)?;
                self.form(if symbol.starts_with(char::is_alphabetic) { "operator %0" } else { "operator%0" }, &[]);
                self.word(symbol);
            }
        }
        Some(())
    }

    pub(super) fn source_name(&mut self) -> Option<()> {
        let name = self.identifier()?;
        let is_anonymous = name.starts_with("_GLOBAL_") && name.as_bytes().get(9) == Some(&b'N');
        self.word(if is_anonymous { "(anonymous namespace)" } else { name });
        Some(())
    }

    pub(super) fn maybe_abi_tags(&mut self) -> Option<()> {
        while self.eat("B") {
            let (tag, name) = (self.identifier()?, self.values.pop()?);
            self.values.push(self.tree.add(Kind::AbiTag, tag, &[name]));
        }
        Some(())
    }

    pub(super) fn substitution(&mut self) -> Option<()> {
        self.eat("S").then_some(())?;
        if self.eat("t") {
            self.word("std");
        } else if let Some(&(code, name, constructor)) = ABBREVIATIONS.iter().find(|known| self.eat_byte(known.0)) {
            let name = spelled_out(code).filter(|_| self.rest.starts_with(['C', 'D'])).unwrap_or(name);
            let constructor = self.tree.add(Kind::Word, constructor, &[]);
            self.values.push(self.tree.add(Kind::Abbreviation, name, &[constructor]));
        } else {
            let index = self.index(36)?;
            self.values.push(*self.substitutions.get(index as usize)?);
        }
        Some(())
    }

    pub(super) fn lambda_head(&mut self) {
        if self.at_parameter_declaration() {
            self.then(&[Goal::Skip(Syntax::ParameterDeclaration), Goal::LambdaHead]);
        } else if self.eat("Q") {
            self.goals.push(Goal::Skip(Syntax::Expression));
        }
    }

    pub(super) fn local_entity(&mut self) {
        self.goals.push(Goal::Discriminator);
        if self.eat("s") {
            self.word("string literal");
        } else if matches!(self.peek(), [b'd', b'_' | b'0'..=b'9']) && self.eat("d") {
            self.build(Kind::Local, "", 0, &[Read(Syntax::Name)]);
            self.form("{default arg#%0}", &[Read(Syntax::Ordinal)]);
        } else {
            self.goals.push(Read(Syntax::Name));
        }
    }

    /// Tells apart equal names in one function: `_1` or `__12_`.
    pub(super) fn discriminator(&mut self) {
        if matches!(self.peek(), [b'_', b'0'..=b'9']) {
            self.take(2);
        } else if self.eat("__") {
            self.digits();
            self.eat("_");
        }
    }
}
