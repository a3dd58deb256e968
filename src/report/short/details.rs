//! Finds the details of a function's name: the parts that a short name leaves out.
//!
//! ```text
//! void std::vector<int>::_M_realloc_insert<int const&>(int*, int const&) const
//! ^^^^^           ^^^^^                   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
//! <alloc::vec::Vec<T> as core::ops::drop::Drop>::drop
//!                 ^^^    ^^^^^^^^^^^^^^^^^
//! ```
//!
//! The name is read as text, since a profile need not have its mangled form or say its language. Brackets are details
//! only where they follow a word, so Go's `main.(*T).f`, Java's `T.<init>` and Python's `f (a.py:3)` stay whole.

use std::ops::Range;

/// What may follow a parameter list.
const QUALIFIERS: [&str; 5] = [" const", " volatile", " &&", " &", " noexcept"];
/// The operators with a bracket in them. Where one is the start of another, the longer is first.
const OPERATORS: [&str; 13] = ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];

#[derive(Clone, Copy, PartialEq)]
pub enum DetailKind {
    ReturnType,
    /// Template arguments or parameters, with their brackets.
    List,
    /// The module path of a Rust trait, an ABI tag, or a compiler's mark on its copy of a function.
    Other,
}

pub struct Detail {
    pub kind: DetailKind,
    pub range: Range<usize>,
}

/// A function's name without its return type, template arguments and parameters. Different names may get the same one;
/// [`ShortNames`](super::ShortNames) keeps them apart.
///
/// ```
/// assert_eq!(pprof_deck::report::short_name("void ns::Set<int>::add(int) const"), "ns::Set::add");
/// ```
pub fn short_name(name: &str) -> String {
    replace_details(name, &details(name), |_| String::new())
}

/// The name with what `with` returns in the place of each detail.
pub fn replace_details(name: &str, details: &[Detail], mut with: impl FnMut(&Detail) -> String) -> String {
    let (mut short, mut done) = (String::new(), 0);
    for detail in details {
        short += &name[done..detail.range.start];
        short += &with(detail);
        done = detail.range.end;
    }
    short + &name[done..]
}

/// The details of a name, from left to right. They do not overlap. A name whose brackets do not match has none.
pub fn details(name: &str) -> Vec<Detail> {
    let mut scan = NameScan { name, details: Vec::new(), open: 0, word_start: 0, has_parameters: false };
    let (mut at, mut after_word) = (0, false);
    while at < name.len() {
        let Some(next) = scan.step(at, after_word) else { return Vec::new() };
        (at, after_word) = next;
    }
    scan.details
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$') || !byte.is_ascii()
}

struct NameScan<'a> {
    name: &'a str,
    details: Vec<Detail>,
    /// How many brackets are open, not counting those of details, which are skipped whole.
    open: usize,
    /// Where the text after the last space outside all brackets starts.
    word_start: usize,
    has_parameters: bool,
}

impl NameScan<'_> {
    /// Reads one token. Returns where the next starts, and its `after_word`: whether a bracket there would open this
    /// token's template arguments or parameters.
    fn step(&mut self, at: usize, after_word: bool) -> Option<(usize, bool)> {
        let (before, rest) = self.name.split_at(at);
        Some(match rest.as_bytes()[0] {
            byte if is_word_byte(byte) => (self.word(at), true),
            b'<' if after_word => match bracket_length(rest)? {
                length if starts_generated_name(&rest[length..]) => (at + length, true),
                length => self.leave_out(DetailKind::List, at..at + length),
            },
            // A space keeps `operator<` apart from its template arguments.
            b' ' if after_word && before.ends_with('<') && rest.starts_with(" <") => {
                self.leave_out(DetailKind::List, at..at + 1 + bracket_length(&rest[1..])?)
            }
            b' ' if after_word && rest.starts_with(" [clone ") => {
                self.leave_out(DetailKind::Other, at..at + 1 + bracket_length(&rest[1..])?)
            }
            b':' if after_word && rest.starts_with("::<") && !is_named_in_brackets(&rest[2..]) => {
                let length = "::".len() + bracket_length(&rest[2..])?;
                match is_turbofish_end(&rest[length..]) {
                    true => self.leave_out(DetailKind::List, at..at + length),
                    false => (at + length, true),
                }
            }
            b'[' if after_word && rest.starts_with("[abi:") => {
                self.leave_out(DetailKind::Other, at..at + bracket_length(rest)?)
            }
            b'[' if after_word && rest.starts_with("[go.shape") => {
                self.leave_out(DetailKind::List, at..at + bracket_length(rest)?)
            }
            b'(' if after_word && (self.open == 0 || before.ends_with("lambda")) && !before.ends_with("decltype") => {
                self.parameters(at..at + bracket_length(rest)?)
            }
            b'(' | b'[' | b'{' | b'<' | b'`' if !after_word || !rest.starts_with('`') => {
                self.open += 1;
                (at + 1, false)
            }
            b'-' if rest.starts_with("->") => (at + 2, false),
            b')' | b']' | b'}' | b'>' | b'\'' => {
                self.open = self.open.saturating_sub(1);
                (at + 1, rest.starts_with(['}', '>']))
            }
            b' ' if self.open > 0 && rest.starts_with(" as ") => self.trait_path(at + " as ".len()),
            b' ' if self.open == 0 => {
                self.word_start = self.name.len() - rest.trim_start_matches([' ', '*', '&']).len();
                (self.word_start, false)
            }
            _ => (at + 1, false),
        })
    }

    fn leave_out(&mut self, kind: DetailKind, range: Range<usize>) -> (usize, bool) {
        let end = range.end;
        self.details.push(Detail { kind, range });
        (end, true)
    }

    /// Returns the end of a word, which for `operator` is the end of the operator's name.
    fn word(&self, at: usize) -> usize {
        let end = at + self.name[at..].bytes().take_while(|&byte| is_word_byte(byte)).count();
        let rest = &self.name[end..];
        if &self.name[at..end] != "operator" || rest.starts_with("::") {
            return end;
        }
        match OPERATORS.iter().find(|symbol| rest.starts_with(*symbol)) {
            Some(symbol) => end + symbol.len(),
            // `operator+=`, `operator new[]` or `operator unsigned long`
            None => end + rest.find(['(', '<']).unwrap_or(rest.len()),
        }
    }

    /// Leaves out a parameter list with its qualifiers. The first one shows that the words before the name are a type.
    fn parameters(&mut self, mut list: Range<usize>) -> (usize, bool) {
        let qualifier = |rest: &str| {
            let ends =
                |word: &&str| rest.strip_prefix(*word).is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
            QUALIFIERS.into_iter().find(ends)
        };
        while let Some(word) = qualifier(&self.name[list.end..]) {
            list.end += word.len();
        }
        // Brackets in the middle of a word are part of a path, as in `main /opt/app(1)/a.js`.
        if self.name[list.end..].starts_with(|next| !" :[#>}'@".contains(next)) {
            return (list.end, false);
        }
        if self.open == 0 && !std::mem::replace(&mut self.has_parameters, true) {
            let return_type = &self.name[..self.word_start];
            let is_phrase = return_type.ends_with(" to ") || return_type.ends_with(" for ");
            if !return_type.is_empty() && !is_phrase {
                self.details.retain(|detail| detail.range.start >= self.word_start);
                self.details.insert(0, Detail { kind: DetailKind::ReturnType, range: 0..self.word_start });
            }
        }
        self.leave_out(DetailKind::List, list)
    }

    /// Leaves out the path of a trait. The type in `<Type as path::Trait>` already says which crate the code is from.
    fn trait_path(&mut self, at: usize) -> (usize, bool) {
        let length = self.name[at..].bytes().take_while(|&byte| is_word_byte(byte) || byte == b':').count();
        match self.name[at..at + length].trim_end_matches(':').rfind("::") {
            Some(last) => self.leave_out(DetailKind::Other, at..at + last + "::".len()),
            None => (at, false),
        }
    }
}

/// Whether the `<…>` that follows a `::` is the name of a scope or function, and not Rust's generic arguments.
fn is_named_in_brackets(text: &str) -> bool {
    // Rust's `<impl Trait for T>`, the lambdas of GCC and MSVC, and Ruby's `<class:Cart>`.
    let starts = ["<impl ", "<lambda", "<unnamed", "<anonymous", "<closure"];
    let is_ruby =
        ["<class:", "<module:"].iter().any(|start| text.strip_prefix(start).is_some_and(|rest| !rest.starts_with(':')));
    // Java's constructors, and Python's code outside functions.
    let names = ["<init>", "<clinit>", "<module>", "<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"];
    is_ruby || starts.iter().chain(&names).any(|start| text.starts_with(start))
}

/// .NET names what it generates after the method that it is for: `<Checkout>d__3`, `<Main>$`. Template arguments are
/// never followed by a letter.
fn starts_generated_name(after_bracket: &str) -> bool {
    after_bracket.bytes().next().is_some_and(is_word_byte)
}

/// Whether this can follow Rust's `::<u8>`. Java's `::<init>(int)` and Python's `::<genexpr>:/a.py` go on otherwise.
fn is_turbofish_end(after_bracket: &str) -> bool {
    let goes_on = after_bracket.starts_with(['(', ':']) && !after_bracket.starts_with("::");
    !goes_on && !starts_generated_name(after_bracket)
}

/// The length of the bracket that `text` starts with, up to and with its closing one.
fn bracket_length(text: &str) -> Option<usize> {
    let (bytes, mut round, mut angle) = (text.as_bytes(), 0usize, 0usize);
    let by_angles = bytes[0] == b'<';
    for (at, byte) in bytes.iter().enumerate() {
        // Within other brackets, `<` and `>` may be comparisons.
        let is_bracket = || by_angles && round == 0 && !bytes[..at].ends_with(b"operator");
        match byte {
            b'(' | b'[' | b'{' => round += 1,
            b')' | b']' | b'}' => round = round.checked_sub(1)?,
            b'<' if is_bracket() && !bytes[..at].ends_with(b"operator<") => angle += 1,
            b'>' if is_bracket() && !bytes[..at].ends_with(b"-") => angle = angle.checked_sub(1)?,
            _ => continue,
        }
        if round == 0 && angle == 0 {
            return Some(at + 1);
        }
    }
    None
}
