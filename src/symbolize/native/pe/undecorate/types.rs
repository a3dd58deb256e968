//! The rules for types.

use super::parser::Undecorator;

const PRIMITIVES: &[(&str, &str)] = &[
    ("C", "signed char"),
    ("D", "char"),
    ("E", "unsigned char"),
    ("F", "short"),
    ("G", "unsigned short"),
    ("H", "int"),
    ("I", "unsigned int"),
    ("J", "long"),
    ("K", "unsigned long"),
    ("M", "float"),
    ("N", "double"),
    ("O", "long double"),
    ("X", "void"),
    ("_J", "__int64"),
    ("_K", "unsigned __int64"),
    ("_N", "bool"),
    ("_P", "auto"),
    ("_L", "__int128"),
    ("_M", "unsigned __int128"),
    ("_T", "decltype(auto)"),
    ("_Q", "char8_t"),
    ("_S", "char16_t"),
    ("_U", "char32_t"),
    ("_W", "wchar_t"),
    ("$$T", "std::nullptr_t"),
];

const POINTERS: &[(&str, &str)] =
    &[("P", "*"), ("Q", "* const"), ("R", "* volatile"), ("S", "* const volatile"), ("A", "&"), ("$$Q", "&&")];
const QUALIFIERS: [&str; 4] = ["", " const ", " volatile ", " const volatile "];

/// C++ writes a type around what is declared: `void (*`, a name, `)(int)`.
#[derive(Default)]
pub(super) struct TypeText {
    left: String,
    right: String,
    /// Whether a pointer to it needs brackets.
    is_array: bool,
}

impl TypeText {
    fn plain(left: String) -> Self {
        Self { left, ..Self::default() }
    }

    pub fn whole(self) -> String {
        self.left + &self.right
    }
}

pub(super) struct Signature {
    convention: &'static str,
    pub result: TypeText,
    /// In their brackets.
    parameters: String,
}

impl Undecorator<'_> {
    pub fn qualifiers(&mut self) -> Option<&'static str> {
        self.skip_pointer_flags();
        Some(QUALIFIERS[self.eat_one_of("ABCD")?])
    }

    /// Pointer size, `__restrict`, `__unaligned` and reference qualifiers.
    fn skip_pointer_flags(&mut self) {
        while self.eat_one_of("EFGHI").is_some() {}
    }

    pub fn data_type(&mut self) -> Option<TypeText> {
        // clang writes a deduced result as a class called `<auto>`, or as a reference back to that name.
        let is_deduced = matches!(self.rest.as_bytes(), [b'?', b'<' | b'0'..=b'9', ..]);
        if self.eat_one_of("TUV").is_some() || self.eat("W4") || is_deduced && self.eat("?") {
            return self.scopes().map(|parts| TypeText::plain(parts.join("::")));
        }
        self.derived_type()
    }

    /// Any type but a class. Classes nest deepest, so this is a function of its own to keep their stack frames small.
    #[inline(never)]
    fn derived_type(&mut self) -> Option<TypeText> {
        if self.eat("$$C") || self.eat("?") {
            let (qualifiers, inner) = (self.qualifiers()?, self.nested(Self::data_type)?);
            Some(TypeText { left: inner.left + qualifiers, ..inner })
        } else if self.eat("$$BY") || self.eat("Y") {
            self.nested(Self::array)
        } else if self.eat("$$A6") {
            self.nested(|parser| parser.function(None, ""))
        } else if self.eat("$$A8@@") {
            let qualifiers = self.qualifiers()?;
            self.nested(|parser| parser.function(None, qualifiers))
        } else if let Some(sign) = self.eat_from(POINTERS) {
            self.nested(|parser| parser.pointer(sign))
        } else {
            self.eat_from(PRIMITIVES).map(TypeText::plain)
        }
    }

    #[inline(never)]
    fn array(&mut self) -> Option<TypeText> {
        let mut bounds = String::new();
        for _ in 0..self.number()? {
            bounds += &Some(self.number()?).filter(|&len| len > 0).map_or("[]".into(), |len| format!("[{len}]"));
        }
        let TypeText { mut left, right, .. } = self.data_type()?;
        left.extend((right.is_empty() && !left.ends_with(' ')).then_some(' '));
        Some(TypeText { left, right: bounds + &right, is_array: true })
    }

    #[inline(never)]
    fn pointer(&mut self, mut sign: String) -> Option<TypeText> {
        if self.eat("6") {
            return self.function(Some(&sign), "");
        }
        if self.eat("8") {
            let (sign, qualifiers) = (format!(" {}::{sign}", self.scopes()?.join("::")), self.qualifiers()?);
            return self.function(Some(&sign), qualifiers);
        }
        self.skip_pointer_flags();
        // The codes `Q` to `T` are for a pointer to a member.
        let code = self.eat_one_of("ABCDQRST")?;
        if code >= QUALIFIERS.len() {
            sign = format!("{}::{sign}", self.scopes()?.join("::"));
        }
        let TypeText { left, right, is_array } = self.data_type()?;
        let left = format!("{}{}", left.trim_end(), QUALIFIERS[code % QUALIFIERS.len()].trim_end());
        let (open, close) = if is_array { ("(", ")") } else { ("", "") };
        Some(TypeText { left: format!("{left} {open}{sign}"), right: format!("{close}{right}"), is_array: false })
    }

    /// A function's type, or a pointer to one if `sign` has its `*`.
    #[inline(never)]
    fn function(&mut self, sign: Option<&str>, qualifiers: &str) -> Option<TypeText> {
        let Signature { convention, result, parameters } = self.signature()?;
        let (open, sign, close) = sign.map_or(("", "", ""), |sign| ("(", sign, ")"));
        Some(TypeText {
            left: format!("{} {open}{convention}{sign}", result.left),
            right: format!("{close}{parameters}{}{}", qualifiers.trim_start(), result.right),
            is_array: false,
        })
    }

    pub fn signature(&mut self) -> Option<Signature> {
        let convention =
            ["__cdecl", "__thiscall", "__stdcall", "__fastcall", "__vectorcall"][self.eat_one_of("AEGIQ")?];
        // Constructors and destructors have no result.
        let result = if self.eat("@") { TypeText::default() } else { self.nested(Self::data_type)? };
        let parameters = if self.eat("X") { "void".into() } else { self.nested(Self::parameters)? };
        let noexcept = if self.eat("_E") { " noexcept" } else { self.eat("Z").then_some("")? };
        Some(Signature { convention, result, parameters: format!("({parameters}){noexcept}") })
    }

    #[inline(never)]
    fn parameters(&mut self) -> Option<String> {
        let mut parameters = Vec::new();
        while !self.eat("@") {
            if self.eat("Z") {
                parameters.push("...".to_owned());
                break;
            }
            if let Some(index) = self.eat_one_of("0123456789") {
                parameters.push(self.count_copy(self.seen.parameters.get(index).cloned())?);
                continue;
            }
            let (before, parameter) = (self.rest.len(), self.data_type()?.whole());
            // A reference to a one-letter type would save nothing.
            if before - self.rest.len() > 1 && self.seen.parameters.len() < 10 {
                self.seen.parameters.push(parameter.clone());
            }
            parameters.push(parameter);
        }
        Some(parameters.join(","))
    }
}
