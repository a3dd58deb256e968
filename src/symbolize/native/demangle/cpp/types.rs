//! The rules for types and template arguments.

use super::parser::Goal::{self, Expect, ListUntil, Read, Remember, Skip, Until};
use super::parser::{Parser, Syntax};
use super::tree::Kind;

fn builtin(code: [u8; 2]) -> Option<&'static str> {
    Some(match code {
        [b'v', _] => "void",
        [b'w', _] => "wchar_t",
        [b'b', _] => "bool",
        [b'c', _] => "char",
        [b'a', _] => "signed char",
        [b'h', _] => "unsigned char",
        [b's', _] => "short",
        [b't', _] => "unsigned short",
        [b'i', _] => "int",
        [b'j', _] => "unsigned int",
        [b'l', _] => "long",
        [b'm', _] => "unsigned long",
        [b'x', _] => "long long",
        [b'y', _] => "unsigned long long",
        [b'n', _] => "__int128",
        [b'o', _] => "unsigned __int128",
        [b'f', _] => "float",
        [b'd', _] => "double",
        [b'e', _] => "long double",
        [b'g', _] => "__float128",
        [b'z', _] => "...",
        [b'D', b'a'] => "auto",
        [b'D', b'c'] => "decltype(auto)",
        [b'D', b'n'] => "decltype(nullptr)",
        [b'D', b'u'] => "char8_t",
        [b'D', b's'] => "char16_t",
        [b'D', b'i'] => "char32_t",
        [b'D', b'h'] => "half",
        [b'D', b'f'] => "decimal32",
        [b'D', b'd'] => "decimal64",
        [b'D', b'e'] => "decimal128",
        _ => return None,
    })
}

/// The types that are a code and one other type.
const WRAPPERS: [(&str, Kind, &str); 6] = [
    ("P", Kind::Pointer, ""),
    ("R", Kind::Reference, ""),
    ("O", Kind::RvalueReference, ""),
    ("Dp", Kind::Expansion, ""),
    ("C", Kind::Form, "%0 _Complex"),
    ("G", Kind::Form, "%0 _Imaginary"),
];

impl<'a> Parser<'a> {
    pub(super) fn data_type(&mut self) -> Option<()> {
        let code = self.peek();
        if let Some(name) = builtin(code) {
            self.take(1 + usize::from(code[0] == b'D'))?;
            self.leaf(Kind::Builtin, name);
            return Some(());
        }
        match code {
            [b'S', second] if second != b't' && !self.at_module() => {
                self.substitution()?;
                if self.rest.starts_with('I') {
                    self.then(&[Goal::MaybeArguments { remember: false }, Remember]);
                }
                Some(())
            }
            [b'D', b'F' | b'B' | b'U'] => self.sized_number(),
            _ => {
                self.goals.push(Remember);
                self.compound_type(code)
            }
        }
    }

    /// A type that later parts of the symbol can refer back to.
    fn compound_type(&mut self, code: [u8; 2]) -> Option<()> {
        match code {
            [b'N' | b'Z' | b'S' | b'L' | b'W' | b'0'..=b'9', _] | [b'U', b't' | b'l'] => self.name()?,
            // `struct`, `union` or `enum`, and a name.
            [b'T', b's' | b'u' | b'e'] => self.take(2).and_then(|_| self.name())?,
            [b'T', _] => {
                self.template_parameter()?;
                if !self.in_conversion {
                    self.maybe_arguments(true)?;
                }
            }
            [b'r' | b'V' | b'K' | b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x'] => {
                let qualifiers = self.take_while(|byte| b"rVK".contains(byte));
                match self.peek() {
                    [b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x'] => self.function_type(qualifiers),
                    _ => self.build(Kind::Qualified, qualifiers, 0, &[Read(Syntax::Type)]),
                }
            }
            _ => match WRAPPERS.iter().find(|wrapper| self.eat(wrapper.0)) {
                Some(&(_, kind, pattern)) => self.build(kind, pattern, 0, &[Read(Syntax::Type)]),
                None => self.rare_type()?,
            },
        }
        Some(())
    }

    fn rare_type(&mut self) -> Option<()> {
        let vendor_name = [Read(Syntax::SourceName), Goal::MaybeArguments { remember: false }];
        if self.eat("A") {
            self.build(Kind::Array, "", 0, &[Expect(b'_'), Read(Syntax::Type)]);
            self.dimension();
        } else if self.eat("M") {
            self.build(Kind::MemberPointer, "", 0, &[Read(Syntax::Type), Read(Syntax::Type)]);
        } else if self.eat("Dt") || self.eat("DT") {
            self.form("decltype (%0)", &[Read(Syntax::Expression), Expect(b'E')]);
        } else if self.eat("Dv") {
            self.form("%1 __vector(%0)", &[Expect(b'_'), Read(Syntax::Type)]);
            self.eat("_");
            self.dimension();
        } else if self.eat("Dk") {
            self.form("%0 auto", &[Read(Syntax::Name)]);
        } else if self.eat("DK") {
            self.form("%0 decltype(auto)", &[Read(Syntax::Name)]);
        } else if self.eat("U") {
            self.form("%1 %0", &[vendor_name[0], vendor_name[1], Read(Syntax::Type)]);
        } else {
            self.eat("u").then(|| self.then(&vendor_name))?;
        }
        Some(())
    }

    /// A number, an expression, or nothing.
    fn dimension(&mut self) {
        match self.digits() {
            "" if !self.rest.starts_with('_') => self.goals.push(Read(Syntax::Expression)),
            digits => self.word(digits),
        }
    }

    fn sized_number(&mut self) -> Option<()> {
        let (code, bits) = (self.take(2)?, self.digits());
        let pattern = match (code, self.take(1)?) {
            ("DF", "_") => "_Float%0",
            ("DF", "x") => "_Float%0x",
            ("DF", "b") => "std::bfloat%0_t",
            ("DB", "_") => "_BitInt(%0)",
            ("DU", "_") => "unsigned _BitInt(%0)",
            _ => return None,
        };
        self.form(pattern, &[]);
        self.word(bits);
        Some(())
    }

    fn function_type(&mut self, qualifiers: &'a str) {
        let parts = [Read(Syntax::Type), Read(Syntax::Parameters), Read(Syntax::ReferenceQualifier), Expect(b'E')];
        self.build(Kind::FunctionType, qualifiers, 0, &parts);
        if self.eat("FY") {
            // It is `extern "C"`, which is not printed.
            return self.word("");
        }
        self.goals.push(Expect(b'F'));
        if self.eat("DO") {
            self.form(" noexcept(%0)", &[Read(Syntax::Expression), Expect(b'E')]);
        } else if self.eat("Dw") {
            self.form(" throw(%0)", &[ListUntil(b'E', Syntax::Type)]);
        } else {
            let known = [("Do", " noexcept"), ("Dx", " transaction_safe")].into_iter().find(|known| self.eat(known.0));
            self.word(known.map_or("", |known| known.1));
        }
    }

    pub(super) fn reference_qualifier(&mut self) -> Option<()> {
        let qualifier = self.take_while(|byte| b"RO".contains(byte));
        self.word(qualifier);
        Some(())
    }

    /// A list of types, and any `requires` clause after it.
    pub(super) fn parameters(&mut self) -> Option<()> {
        self.build(Kind::List, "", 0, &[Goal::MoreParameters]);
        // An empty list is written as `void`.
        self.eat("v");
        Some(())
    }

    pub(super) fn parameters_end(&mut self) -> bool {
        if self.eat("Q") {
            self.goals.push(Skip(Syntax::Expression));
            return true;
        }
        matches!(self.peek(), [0 | b'E' | b'.' | b'_', _] | [b'R' | b'O', b'E'])
    }

    pub(super) fn template_parameter(&mut self) -> Option<()> {
        if self.eat("TL") {
            // Of an inner template, which only constraints and lambdas refer to.
            self.index(10).and(self.index(10))?;
            self.word("auto");
        } else {
            let index = self.eat("T").then(|| self.index(10))??;
            self.leaf(Kind::Parameter(index), "");
        }
        Some(())
    }

    pub(super) fn template_argument(&mut self) -> Option<()> {
        match self.peek() {
            [b'L', _] => self.expression()?,
            [b'X', _] => self.take(1).map(|_| self.then(&[Read(Syntax::Expression), Expect(b'E')]))?,
            // GCC wrote `I` before version 4.7.
            [b'J' | b'I', _] => {
                self.take(1).map(|_| self.build(Kind::Pack, "", 0, &[Until(b'E', Syntax::TemplateArgument)]))?
            }
            // A `requires` clause comes after the last argument, and leaves no value.
            [b'Q', _] => self.take(1).map(|_| self.goals.push(Skip(Syntax::Expression)))?,
            _ if self.at_parameter_declaration() => {
                self.then(&[Skip(Syntax::ParameterDeclaration), Read(Syntax::TemplateArgument)]);
            }
            _ => self.data_type()?,
        }
        Some(())
    }

    pub(super) fn at_parameter_declaration(&self) -> bool {
        matches!(self.peek(), [b'T', b'y' | b'k' | b'n' | b't' | b'p'])
    }

    /// `typename`, a concept, the type of a value, a template, or a pack of one of those.
    pub(super) fn parameter_declaration(&mut self) -> Option<()> {
        if self.eat("Q") {
            return self.expression();
        }
        match self.take(2)? {
            "Ty" => {}
            "Tk" => self.goals.push(Read(Syntax::Name)),
            "Tn" => self.goals.push(Read(Syntax::Type)),
            "Tt" => self.goals.push(Until(b'E', Syntax::ParameterDeclaration)),
            "Tp" => self.goals.push(Read(Syntax::ParameterDeclaration)),
            _ => return None,
        }
        Some(())
    }
}
