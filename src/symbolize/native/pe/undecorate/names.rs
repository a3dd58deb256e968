//! The rules for names and symbols.

use super::parser::Undecorator;
use super::types::TypeText;

/// For the codes `2` to `Z`. `B` is a conversion, whose type comes from the signature.
const OPERATORS: &str = " new; delete;=;>>;<<;!;==;!=;[];;->;*;++;--;-;+;&;->*;/;%;<;<=;>;>=;,;();~;^;|;&&;||;*=;+=;-=";
const SPECIAL_NAMES: &[(&str, &str)] = &[
    ("_0", "operator/="),
    ("_1", "operator%="),
    ("_2", "operator>>="),
    ("_3", "operator<<="),
    ("_4", "operator&="),
    ("_5", "operator|="),
    ("_6", "operator^="),
    ("_9", "`vcall'"),
    ("_D", "`vbase destructor'"),
    ("_E", "`vector deleting destructor'"),
    ("_F", "`default constructor closure'"),
    ("_G", "`scalar deleting destructor'"),
    ("_H", "`vector constructor iterator'"),
    ("_I", "`vector destructor iterator'"),
    ("_J", "`vector vbase constructor iterator'"),
    ("_L", "`eh vector constructor iterator'"),
    ("_M", "`eh vector destructor iterator'"),
    ("_N", "`eh vector vbase constructor iterator'"),
    ("_O", "`copy constructor closure'"),
    ("_U", "operator new[]"),
    ("_V", "operator delete[]"),
    ("__C", "`eh vector copy constructor iterator'"),
    ("__G", "`vector copy constructor iterator'"),
    ("__L", "operator co_await"),
    ("__M", "operator<=>"),
];

impl Undecorator<'_> {
    pub fn qualified_name(&mut self) -> Option<String> {
        if let Some(purpose) = self.eat_from(&[("?__E", "initializer"), ("?__F", "atexit destructor")]) {
            // A class's static member is named by its whole symbol.
            let variable =
                self.nested(if self.rest.starts_with('?') { Self::inner_symbol } else { Self::qualified_name })?;
            self.eat("@@");
            return Some(format!("`dynamic {purpose} for '{variable}''"));
        }
        // Constructors and destructors are called after their class, which comes later.
        let is_next = |codes: [&str; 2]| codes.iter().any(|code| self.rest.starts_with(code));
        let (is_constructor, is_destructor) = (is_next(["?0", "?$?0"]), is_next(["?1", "?$?1"]));
        let mut own = if self.eat("?$") { self.template()? } else { self.own_name()? };
        let mut parts = self.scopes()?;
        if is_constructor || is_destructor {
            own = format!("{}{}{own}", if is_destructor { "~" } else { "" }, self.count_copy(parts.last().cloned())?);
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
            None if self.eat("__K") => Some(format!("operator \"\"{}", self.identifier()?)),
            None => self.eat_from(SPECIAL_NAMES),
        }
    }

    fn identifier(&mut self) -> Option<String> {
        if let Some(index) = self.eat_one_of("0123456789") {
            return self.count_copy(self.seen.names.get(index).cloned());
        }
        let name;
        (name, self.rest) = self.rest.split_once('@').filter(|(name, _)| !name.is_empty() && !name.starts_with('?'))?;
        Some(self.remember(name.to_owned()))
    }

    /// Outermost first; they are written innermost first.
    pub fn scopes(&mut self) -> Option<Vec<String>> {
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
                self.eat("?").then_some(())?;
                format!("`{}'::`{block}'", self.nested(Self::enclosing_function)?)
            } else {
                self.identifier()?
            });
        }
        scopes.reverse();
        Some(scopes)
    }

    /// The function around a lambda, a local class or a cleanup block. That of a block in `main` is a bare name.
    fn enclosing_function(&mut self) -> Option<String> {
        if self.rest.starts_with('?') {
            return self.inner_symbol();
        }
        let name;
        (name, self.rest) = self.rest.split_at(self.rest.find('@')?);
        Some(name.to_owned())
    }

    /// A symbol within a symbol.
    fn inner_symbol(&mut self) -> Option<String> {
        self.eat("?").then(|| self.whole_symbol())?
    }

    /// The type after the name is read only to get past it, and for a conversion's result.
    pub fn whole_symbol(&mut self) -> Option<String> {
        let is_conversion = self.rest.starts_with("?B") || self.rest.starts_with("?$?B");
        let name = self.qualified_name()?;
        if self.eat_one_of("01234").is_some() {
            // A variable.
            self.nested(Self::data_type)?;
            self.qualifiers()?;
        } else if self.eat("$B") {
            // A thunk for a virtual call: an offset in the table, and a calling convention.
            self.number().and(self.eat("A").then_some(())).and(self.eat_one_of("AE"))?;
        } else if !self.eat("9") {
            // `9` marks a C function, which has no signature. The first codes are for functions without a `this`.
            if self.eat_one_of("CDKLSTYZ").is_none() {
                self.eat_one_of("ABEFIJMNQRUV")?;
                self.qualifiers()?;
            }
            let result = self.signature()?.result.whole();
            return Some(if is_conversion { format!("{name} {result}") } else { name });
        }
        Some(name)
    }

    fn template(&mut self) -> Option<String> {
        let outer = std::mem::take(&mut self.seen);
        let (name, mut arguments) = (self.own_name()?, Vec::new());
        while !self.eat("@") {
            if !["$$V", "$$$V", "$$Z", "$S"].iter().any(|empty_pack| self.eat(empty_pack)) {
                arguments.push(self.nested(Self::template_argument)?);
            }
        }
        self.seen = outer;
        let arguments = arguments.join(",");
        Some(format!("{name}<{arguments}{}>", if arguments.ends_with('>') { " " } else { "" }))
    }

    fn template_argument(&mut self) -> Option<String> {
        if self.eat("$M") {
            // A parameter that is declared `auto` has its type before its value.
            self.nested(Self::data_type)?;
        } else if self.eat("$$Y") {
            return self.scopes().map(|alias| alias.join("::"));
        } else if self.rest.starts_with("$$") || !self.eat("$") {
            return self.data_type().map(TypeText::whole);
        }
        self.value()
    }

    /// A template argument that is no type: a number, an address, or a pointer to a member.
    #[inline(never)]
    fn value(&mut self) -> Option<String> {
        let code = self.rest.chars().next()?;
        self.eat_one_of("01EFGHIJ")?;
        // A pointer to a member may have a function, and has offsets.
        let (has_symbol, offsets) = match code {
            '0' => return self.number().map(|number| number.to_string()),
            '1' => return Some(format!("&{}", self.nested(Self::inner_symbol)?)),
            'E' => return self.nested(Self::inner_symbol),
            'H' => (true, 1),
            'F' | 'I' => (code == 'I', 2),
            _ => (code == 'J', 3),
        };
        let mut parts = Vec::new();
        if has_symbol && self.rest.starts_with('?') {
            parts.push(self.nested(Self::inner_symbol)?);
        }
        for _ in 0..offsets {
            parts.push(self.number()?.to_string());
        }
        Some(format!("{{{}}}", parts.join(",")))
    }
}
