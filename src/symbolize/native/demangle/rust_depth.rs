//! Walks a name in Rust's v0 mangling without recursion, to learn whether it is shallow enough for rustc-demangle,
//! which recurses.
//!
//! The same walk can collect the *bare path*, which is shown for a name that is too deep: `a::f` for `a::f::<T>`.
//!
//! The grammar is in the rustc book, under "v0 Symbol Format".

/// Back references can make a walk exponential. The longest real names take some ten thousand steps.
const MAX_STEPS: u32 = 1 << 18;

/// A rule of the grammar.
#[derive(Clone, Copy, PartialEq)]
enum Production {
    Path,
    Type,
    Argument,
    Const,
    /// The fields of a struct or a variant in a constant.
    Fields,
    NamedField,
    Pattern,
    Trait,
    /// A trait's associated types.
    Bindings,
    Lifetime,
    Identifier,
}

#[derive(Clone, Copy)]
enum WalkStep {
    /// Reads one production. The flag says whether its identifiers belong to the bare path.
    One(Production, bool),
    /// Reads any number of them, and the `E` after them.
    UntilEnd(Production),
    /// Goes on after a back reference.
    ReturnTo(usize),
}

struct DepthWalk<'a> {
    text: &'a str,
    at: usize,
    /// What is left to read, last first, each with its depth.
    steps: Vec<(WalkStep, u32)>,
    depth: u32,
    /// The parts of the bare path, if that is what the walk is for.
    bare_path: Option<Vec<&'a str>>,
}

/// Whether `mangled`, which is a symbol after its `_R`, is valid and nests no deeper than `max_depth`.
pub(super) fn is_within(mangled: &str, max_depth: u32) -> bool {
    let mut walk = DepthWalk::new(mangled, None);
    // The crate that instantiated it may follow.
    walk.run(max_depth).is_some() && (!walk.peek().is_ascii_uppercase() || walk.run(max_depth).is_some())
}

/// The parts of the function's path, without generic arguments. A method gets that of its type, and no trait.
pub(super) fn bare_path(mangled: &str) -> Option<Vec<&str>> {
    let mut walk = DepthWalk::new(mangled, Some(Vec::new()));
    walk.run(u32::MAX).and(walk.bare_path)
}

impl<'a> DepthWalk<'a> {
    fn new(text: &'a str, bare_path: Option<Vec<&'a str>>) -> Self {
        Self { text, at: 0, steps: Vec::with_capacity(32), depth: 0, bare_path }
    }

    fn run(&mut self, max_depth: u32) -> Option<()> {
        self.steps.push((WalkStep::One(Production::Path, true), 0));
        for _ in 0..MAX_STEPS {
            let Some((step, depth)) = self.steps.pop() else { return Some(()) };
            self.depth = Some(depth).filter(|&depth| depth <= max_depth)?;
            match step {
                WalkStep::One(part, bare) => self.read(part, bare)?,
                WalkStep::UntilEnd(_) if self.eat(b'E') => {}
                WalkStep::UntilEnd(part) => self.steps.extend([(step, depth), (WalkStep::One(part, false), depth)]),
                WalkStep::ReturnTo(at) => self.at = at,
            }
        }
        None
    }

    /// Reads the start of a part, and leaves steps for what is inside it.
    fn read(&mut self, part: Production, bare: bool) -> Option<()> {
        use Production::*;
        use WalkStep::{One, UntilEnd};
        let other = |part| One(part, false);
        match part {
            Identifier => return self.identifier(bare),
            NamedField => return self.then(&[other(Identifier), other(Const)]),
            Trait => return self.then(&[other(Path), other(Bindings)]),
            Bindings if self.eat(b'p') => return self.then(&[other(Identifier), other(Argument), other(Bindings)]),
            Bindings => return Some(()),
            Argument if self.eat(b'K') => return self.read(Const, false),
            Argument if self.peek() == b'L' => return self.read(Lifetime, false),
            Argument => return self.read(Type, false),
            _ => self.at += 1,
        }
        match (part, *self.text.as_bytes().get(self.at - 1)?) {
            (Path | Type | Const, b'B') => self.back_reference(part, bare),
            (Lifetime, b'L') => self.number().map(drop),
            (Path | Type, b'C') => self.identifier(bare),
            (Path | Type, b'N') => {
                self.at += 1;
                self.inside(part, &[One(Path, bare), One(Identifier, bare)])
            }
            (Path | Type, b'M') => self.skip_number(b's').and(self.inside(part, &[other(Path), One(Type, bare)])),
            (Path | Type, b'X') => {
                self.skip_number(b's').and(self.inside(part, &[other(Path), One(Type, bare), other(Path)]))
            }
            (Path | Type, b'Y') => self.inside(part, &[One(Type, bare), other(Path)]),
            (Path | Type, b'I') => self.inside(part, &[One(Path, bare), UntilEnd(Argument)]),
            (Type, b'R' | b'Q') => self.skip_number(b'L').and(self.then(&[One(Type, bare)])),
            (Type, b'P' | b'O' | b'S' | b'w') => self.then(&[One(Type, bare)]),
            (Type, b'A') => self.then(&[One(Type, bare), other(Const)]),
            (Type, b'T') => self.then(&[UntilEnd(Type)]),
            (Type, b'W') => self.then(&[One(Type, bare), other(Pattern)]),
            (Type, b'D') => self.skip_number(b'G').and(self.then(&[UntilEnd(Trait), other(Lifetime)])),
            (Type, b'F') => {
                self.skip_number(b'G')?;
                self.eat(b'U');
                if self.eat(b'K') && !self.eat(b'C') {
                    self.identifier(false)?;
                }
                // It takes rustc-demangle twice the stack of other types.
                self.depth += 1;
                self.then(&[UntilEnd(Type), other(Type)])
            }
            (Type, b'a'..=b'z') | (Const, b'p') | (Fields, b'U') | (Pattern, b'N') => Some(()),
            (Const, b'R' | b'Q') => self.then(&[other(Const)]),
            (Const, b'A' | b'T') | (Fields, b'T') => self.then(&[UntilEnd(Const)]),
            (Const, b'V') => self.then(&[other(Path), other(Fields)]),
            (Const, b'a'..=b'z') => self.text.get(self.at..)?.find('_').map(|digits| self.at += digits + 1),
            (Fields, b'S') => self.then(&[UntilEnd(NamedField)]),
            (Pattern, b'R') => self.then(&[other(Const), other(Const)]),
            (Pattern, b'O') => self.then(&[UntilEnd(Pattern)]),
            _ => None,
        }
    }

    fn then(&mut self, steps: &[WalkStep]) -> Option<()> {
        self.steps.extend(steps.iter().rev().map(|&step| (step, self.depth + 1)));
        Some(())
    }

    /// A path that stands for a type is two levels to rustc-demangle.
    fn inside(&mut self, part: Production, steps: &[WalkStep]) -> Option<()> {
        self.depth += u32::from(part == Production::Type);
        self.then(steps)
    }

    fn back_reference(&mut self, part: Production, bare: bool) -> Option<()> {
        let own_place = self.at - 1;
        let target = self.number().filter(|&target| target < own_place)?;
        if bare || self.bare_path.is_none() {
            let after = std::mem::replace(&mut self.at, target);
            self.then(&[WalkStep::One(part, bare), WalkStep::ReturnTo(after)])?;
        }
        Some(())
    }

    fn identifier(&mut self, bare: bool) -> Option<()> {
        self.skip_number(b's')?;
        self.eat(b'u');
        let rest = self.text.get(self.at..)?;
        let digits = if rest.starts_with('0') { 1 } else { rest.bytes().take_while(u8::is_ascii_digit).count() };
        self.at += digits;
        self.eat(b'_');
        let name = self.text.get(self.at..)?.get(..rest[..digits].parse().ok()?)?;
        self.at += name.len();
        if let Some(path) = self.bare_path.as_mut().filter(|_| bare) {
            path.push(if name.is_empty() { "{closure}" } else { name });
        }
        Some(())
    }

    /// A number in base 62 that ends with `_`. A lone `_` is 0, so digits stand for their value plus 1: `0_` is 1. A
    /// number that is too large saturates.
    fn number(&mut self) -> Option<usize> {
        let (digits, _) = self.text.get(self.at..)?.split_once('_')?;
        self.at += digits.len() + 1;
        let value = digits.bytes().try_fold(0_usize, |value, digit| {
            let digit = char::from(digit).to_digit(36)? + if digit.is_ascii_uppercase() { 26 } else { 0 };
            Some(value.saturating_mul(62).saturating_add(digit as usize))
        })?;
        Some(value.saturating_add(usize::from(!digits.is_empty())))
    }

    /// Skips `tag` and its number, if they are there.
    fn skip_number(&mut self, tag: u8) -> Option<()> {
        if self.eat(tag) { self.number().map(drop) } else { Some(()) }
    }

    fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }
}
