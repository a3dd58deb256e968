//! Turns MSVC's decorated names, which is how publics and exports are spelled, into those that procedures have.
//!
//! The result is the qualified name with its template arguments, and without the signature. A name with a rare
//! construct, or past a limit, stays as it is.

use crate::symbolize::native::table::{Batch, Name};

const MAX_DEPTH: usize = 48;
/// Back references can multiply, so the text that they copy is limited too.
const MAX_COPIED: usize = 1 << 16;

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
    ("_Q", "char8_t"),
    ("_S", "char16_t"),
    ("_U", "char32_t"),
    ("_W", "wchar_t"),
    ("$$T", "std::nullptr_t"),
];

/// For the codes `2` to `Z`. `B` is a conversion, whose type is in the signature.
const OPERATORS: &str =
    " new; delete;=;>>;<<;!;==;!=;[]; cast;->;*;++;--;-;+;&;->*;/;%;<;<=;>;>=;,;();~;^;|;&&;||;*=;+=;-=";
const SPECIAL_NAMES: &[(&str, &str)] = &[
    ("_0", "operator/="),
    ("_1", "operator%="),
    ("_2", "operator>>="),
    ("_3", "operator<<="),
    ("_4", "operator&="),
    ("_5", "operator|="),
    ("_6", "operator^="),
    ("_D", "`vbase destructor'"),
    ("_E", "`vector deleting destructor'"),
    ("_F", "`default constructor closure'"),
    ("_G", "`scalar deleting destructor'"),
    ("_H", "`vector constructor iterator'"),
    ("_I", "`vector destructor iterator'"),
    ("_L", "`eh vector constructor iterator'"),
    ("_M", "`eh vector destructor iterator'"),
    ("_U", "operator new[]"),
    ("_V", "operator delete[]"),
    ("__L", "operator co_await"),
    ("__M", "operator<=>"),
];

/// The names of any linker symbol. With `underscore`, C names have one in front.
pub(super) fn name(batch: &mut Batch<'_>, symbol: &[u8], underscore: bool) -> Name {
    let text = crate::escape_bytes(symbol);
    match undecorate(&text) {
        Some(readable) => batch.demangled(&readable, &text),
        None => match plain_c_name(&text, underscore) {
            plain if plain.len() == text.len() => batch.name(symbol),
            plain => Name { system: batch.string(&text), ..batch.name(plain.as_bytes()) },
        },
    }
}

/// The readable form of a C++ name that starts with `?`.
fn undecorate(symbol: &str) -> Option<String> {
    let mut parser = Parser { rest: symbol.strip_prefix('?')?, seen: Seen::default(), depth: 0, copied: 0 };
    parser.function_name()
}

/// Removes the marks of the C calling conventions: `f@@8`, and on 32-bit x86 `_f`, `_f@8` and `@f@8`.
/// Exports do not have the plain underscore, so there it is part of the name.
fn plain_c_name(symbol: &str, underscore: bool) -> &str {
    let is_size = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match symbol.rsplit_once('@').filter(|(name, size)| name.len() > 1 && is_size(size) && !name.starts_with('?')) {
        Some((name, _)) => name.strip_suffix('@').or(name.strip_prefix(['_', '@'])).unwrap_or(name),
        None => symbol.strip_prefix('_').filter(|name| underscore && !name.is_empty()).unwrap_or(symbol),
    }
}

/// What the digits 0 to 9 refer back to. Each template has its own.
#[derive(Default)]
struct Seen {
    names: Vec<String>,
    parameters: Vec<String>,
}

struct Parser<'a> {
    rest: &'a str,
    seen: Seen,
    depth: usize,
    copied: usize,
}

impl Parser<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn eat_one_of(&mut self, codes: &str) -> Option<usize> {
        let index = codes.find(self.rest.chars().next()?)?;
        self.rest = &self.rest[1..];
        Some(index)
    }

    fn eat_from(&mut self, table: &[(&str, &str)]) -> Option<String> {
        table.iter().find(|(code, _)| self.eat(code)).map(|(_, text)| (*text).to_owned())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn copy(&mut self, text: Option<String>) -> Option<String> {
        self.copied += text.as_ref()?.len();
        text.filter(|_| self.copied <= MAX_COPIED)
    }

    fn remember(&mut self, name: String) -> String {
        if self.seen.names.len() < 10 && !self.seen.names.contains(&name) {
            self.seen.names.push(name.clone());
        }
        name
    }

    fn function_name(&mut self) -> Option<String> {
        // Constructors and destructors are called after their class, which comes later.
        let structor = ["?0", "?1", "?$?0", "?$?1"].iter().position(|code| self.rest.starts_with(code));
        let mut own = if self.eat("?$") { self.template()? } else { self.own_name()? };
        let mut parts = self.scopes()?;
        if let Some(kind) = structor {
            own = format!("{}{}{own}", ["", "~"][kind % 2], self.copy(parts.last().cloned())?);
        }
        parts.push(own);
        Some(parts.join("::"))
    }

    /// An identifier or an operator.
    fn own_name(&mut self) -> Option<String> {
        if !self.eat("?") {
            return self.identifier();
        }
        match self.eat_one_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") {
            Some(0 | 1) => Some(String::new()),
            Some(code) => Some(format!("operator{}", OPERATORS.split(';').nth(code - 2)?)),
            None => self.eat_from(SPECIAL_NAMES),
        }
    }

    fn identifier(&mut self) -> Option<String> {
        if let Some(index) = self.eat_one_of("0123456789") {
            return self.copy(self.seen.names.get(index).cloned());
        }
        let name;
        (name, self.rest) = self.rest.split_once('@').filter(|(name, _)| !name.is_empty() && !name.starts_with('?'))?;
        Some(self.remember(name.to_owned()))
    }

    /// Outermost first; they are written innermost first.
    fn scopes(&mut self) -> Option<Vec<String>> {
        let mut scopes = Vec::new();
        while !self.eat("@") {
            scopes.push(if self.eat("?$") {
                let name = self.template()?;
                self.remember(name)
            } else if self.eat("?A0x") {
                (_, self.rest) = self.rest.split_once('@')?;
                self.remember("`anonymous namespace'".to_owned())
            } else if self.eat("?") {
                let block = self.number()?;
                self.eat("??").then_some(())?;
                format!("`{}'::`{block}'", self.nested(Self::enclosing_function)?)
            } else {
                self.identifier()?
            });
        }
        scopes.reverse();
        Some(scopes)
    }

    /// The function around a lambda or a local class. Its signature is read only to get past it.
    fn enclosing_function(&mut self) -> Option<String> {
        let name = self.function_name()?;
        // A C function has no signature.
        if !self.eat("9") {
            if self.eat_one_of("CDKLSTYZ").is_none() {
                self.eat_one_of("ABEFIJMNQRUV")?;
                self.qualifiers()?;
            }
            self.signature("")?;
        }
        Some(name)
    }

    fn template(&mut self) -> Option<String> {
        let outer = std::mem::take(&mut self.seen);
        let (name, mut arguments) = (self.own_name()?, Vec::new());
        while !self.eat("@") {
            if self.eat("$0") {
                arguments.push(self.number()?.to_string());
            } else if !["$$V", "$$$V", "$$Z", "$S"].iter().any(|empty_pack| self.eat(empty_pack)) {
                arguments.push(self.nested(Self::data_type)?);
            }
        }
        self.seen = outer;
        let arguments = arguments.join(",");
        Some(format!("{name}<{arguments}{}>", if arguments.ends_with('>') { " " } else { "" }))
    }

    fn number(&mut self) -> Option<i128> {
        let sign = if self.eat("?") { -1 } else { 1 };
        if let Some(digit) = self.eat_one_of("0123456789") {
            return Some(sign * (digit as i128 + 1));
        }
        let mut value = 0_u64;
        while !self.eat("@") {
            value = value.checked_mul(16)? + self.eat_one_of("ABCDEFGHIJKLMNOP")? as u64;
        }
        Some(sign * i128::from(value))
    }

    fn qualifiers(&mut self) -> Option<&'static str> {
        // Pointer size, `__restrict`, `__unaligned` and reference qualifiers.
        while self.eat_one_of("EFGHI").is_some() {}
        Some(["", " const ", " volatile ", " const volatile "][self.eat_one_of("ABCD")?])
    }

    fn data_type(&mut self) -> Option<String> {
        // clang writes a deduced result as a class called `<auto>`.
        if self.eat_one_of("TUV").is_some() || self.eat("W4") || self.rest.starts_with("?<") && self.eat("?") {
            return self.scopes().map(|parts| parts.join("::"));
        }
        if self.eat("$$A6") {
            return self.signature("");
        }
        if self.eat("$$C") || self.eat("?") {
            let qualifiers = self.qualifiers()?;
            return Some(self.nested(Self::data_type)? + qualifiers);
        }
        let Some(mark) = self.eat_from(&[("P", "*"), ("Q", "* const"), ("A", "&"), ("$$Q", "&&")]) else {
            return self.eat_from(PRIMITIVES);
        };
        if self.eat("6") {
            return self.signature(&mark);
        }
        let qualifiers = self.qualifiers()?;
        let target = self.nested(Self::data_type)? + qualifiers;
        Some(format!("{} {mark}", target.trim_end()))
    }

    /// A function type, or with `mark` a pointer to one.
    fn signature(&mut self, mark: &str) -> Option<String> {
        let convention =
            ["__cdecl", "__thiscall", "__stdcall", "__fastcall", "__vectorcall"][self.eat_one_of("AEGIQ")?];
        let result = if self.eat("@") { String::new() } else { self.nested(Self::data_type)? };
        let parameters = if self.eat("X") { "void".into() } else { self.parameters()? };
        (self.eat("Z") || self.eat("_E")).then_some(())?;
        Some(match mark {
            "" => format!("{result} {convention}({parameters})"),
            _ => format!("{result} ({convention}{mark})({parameters})"),
        })
    }

    fn parameters(&mut self) -> Option<String> {
        let mut parameters = Vec::new();
        while !self.eat("@") {
            if self.eat("Z") {
                parameters.push("...".to_owned());
                break;
            }
            if let Some(index) = self.eat_one_of("0123456789") {
                parameters.push(self.copy(self.seen.parameters.get(index).cloned())?);
                continue;
            }
            let (before, parameter) = (self.rest.len(), self.nested(Self::data_type)?);
            // A reference to a one-letter type would save nothing.
            if before - self.rest.len() > 1 && self.seen.parameters.len() < 10 {
                self.seen.parameters.push(parameter.clone());
            }
            parameters.push(parameter);
        }
        Some(parameters.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_from_clang_become_qualified_names() {
        for (symbol, name) in [
            ("??2@YAPEAX_K@Z", "operator new"),
            ("?anon@?A0x6F05DDB8@@YAHH@Z", "`anonymous namespace'::anon"),
            ("??R<lambda_0>@?0??use@@YAHPEAUS@a@@0@Z@QEBA?A?<auto>@@XZ", "`use'::`1'::<lambda_0>::operator()"),
            ("??0?$B@U?$B@H$02@a@@$0?BE@@a@@QEAA@XZ", "a::B<a::B<int,3>,-20>::B<a::B<int,3>,-20>"),
            ("??W?$B@U?$B@H$02@a@@$0?BE@@a@@QEAA_NH@Z", "a::B<a::B<int,3>,-20>::operator||"),
            ("??Z?$B@U?$B@H$02@a@@$0?BE@@a@@QEAAXH@Z", "a::B<a::B<int,3>,-20>::operator-="),
            ("??1?$B@PEBUS@a@@$02@a@@QEAA@XZ", "a::B<a::S const *,3>::~B<a::S const *,3>"),
            ("??$?0N@?$B@PEBUS@a@@$02@a@@QEAA@N@Z", "a::B<a::S const *,3>::B<a::S const *,3><double>"),
            ("??$pack@$$V@a@@YAXXZ", "a::pack<>"),
            ("??$pack@W4E@a@@_K_N@a@@YAXW4E@0@_K_N@Z", "a::pack<a::E,unsigned __int64,bool>"),
            ("??$t@P6AXAEAUS@a@@0ZZ@@YAXXZ", "t<void (__cdecl*)(a::S &,a::S &,...)>"),
            ("??$t@$$A6AHD@Z@@YAXXZ", "t<int __cdecl(char)>"),
            ("??$t@$$QEAUS@a@@@@YAXXZ", "t<a::S &&>"),
        ] {
            assert_eq!(undecorate(symbol).as_deref(), Some(name));
        }
    }

    #[test]
    fn deep_multiplying_cut_or_rare_symbols_stay_as_they_are() {
        let deep = format!("?f@{}{}@YAXXZ", "?$a@V".repeat(20_000), "@@".repeat(20_000));
        let multiplying = format!("?f@{}H{}@@YAXXZ", "?$a@V".repeat(40) + "?$a@", "@@V1@V1@".repeat(40));
        for symbol in [&deep, &multiplying, "?", "?f@", "?f@7@@", "??0@@", "??\u{e9}", "??$t@$$BY02H@@YAXXZ"] {
            assert_eq!(undecorate(symbol), None);
        }
    }

    #[test]
    fn calling_conventions_leave_c_names() {
        let names = ["_f", "_f@8", "@f@8", "f@@16", "f", "_", "f@x"].map(|symbol| plain_c_name(symbol, true));
        assert_eq!((names, plain_c_name("_f", false)), (["f", "f", "f", "f", "f", "_", "f@x"], "_f"));
    }
}
