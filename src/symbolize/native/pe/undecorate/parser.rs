//! The state of a parse, and its limits.

/// In a release build, each level takes up to 850 bytes of stack.
const MAX_DEPTH: usize = 32;
/// Back references can multiply, so the text that they copy is limited too.
const MAX_COPIED: usize = 1 << 16;

/// What the digits 0 to 9 refer back to. Each template has its own.
#[derive(Default)]
pub(super) struct BackReferences {
    pub names: Vec<String>,
    pub parameters: Vec<String>,
}

pub(super) struct Undecorator<'a> {
    /// What is left of the symbol.
    pub rest: &'a str,
    pub seen: BackReferences,
    depth: usize,
    copied: usize,
}

impl<'a> Undecorator<'a> {
    pub fn new(rest: &'a str) -> Self {
        Self { rest, seen: BackReferences::default(), depth: 0, copied: 0 }
    }

    /// Takes `prefix` off, if the symbol goes on with it.
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Takes the next character off if it is one of `codes`, and returns its position there.
    pub fn eat_one_of(&mut self, codes: &str) -> Option<usize> {
        let index = codes.find(self.rest.chars().next()?)?;
        self.rest = &self.rest[1..];
        Some(index)
    }

    /// Takes one of the codes in `table` off, and returns its text.
    pub fn eat_from(&mut self, table: &[(&str, &str)]) -> Option<String> {
        table.iter().find(|(code, _)| self.eat(code)).map(|(_, text)| (*text).to_owned())
    }

    /// Runs a rule one level deeper, within the limit.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Passes on the text of a back reference, within the limit.
    pub fn count_copy(&mut self, text: Option<String>) -> Option<String> {
        self.copied += text.as_ref()?.len();
        text.filter(|_| self.copied <= MAX_COPIED)
    }

    /// Makes `name` the target of the next free digit.
    pub fn remember(&mut self, name: String) -> String {
        if self.seen.names.len() < 10 && !self.seen.names.contains(&name) {
            self.seen.names.push(name.clone());
        }
        name
    }

    /// `0` to `9` are 1 to 10. Any other number is in hex, with the digits `A` to `P`, and ends with `@`.
    pub fn number(&mut self) -> Option<i128> {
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
}
