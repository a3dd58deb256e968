//! Turns a tree into text.
//!
//! C++ writes a type around what is declared: `void (*name)(int)`. So each type has a left part and a right part, and
//! only functions and arrays, and pointers to them, have anything on the right.

use super::scopes::{Context, Placed, Scopes};
use super::tree::{Kind, NameTree, NodeId};
use std::fmt::Write;

/// Substitutions can make a tree exponential, even one that prints nothing. This is enough for the longest text.
const MAX_STEPS: u32 = 1 << 19;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameDetail {
    Whole,
    /// With `...` for each list of arguments or parameters.
    Bare,
}

#[derive(Clone, Copy)]
enum Task<'a> {
    Whole(Placed),
    Left(Placed),
    Right(Placed),
    /// In brackets, unless it is simple.
    Operand(Placed),
    Text(&'a str),
    /// A text, after a space if the last character is one of these.
    Spaced(&'static [u8], &'a str),
    /// The rest of a form's pattern.
    Pattern(&'a str, Placed),
    /// `const` and the like, as they are mangled.
    Qualifiers(&'a str),
    /// The items from `next` to `end` of a list or an expansion, whose text starts at `start`.
    Items {
        of: Placed,
        next: u32,
        end: u32,
        start: usize,
    },
    /// Takes a comma back, if the text still ends here: the item was an empty pack.
    DropComma(usize),
}

struct Printer<'a, 'b> {
    tree: &'a NameTree<'a>,
    scopes: Scopes<'a>,
    detail: NameDetail,
    /// A stack: the next task is last.
    tasks: Vec<Task<'a>>,
    out: &'b mut String,
}

/// Appends the text of `root` to `out`, or nothing.
pub(super) fn print(
    tree: &NameTree<'_>,
    root: NodeId,
    detail: NameDetail,
    out: &mut String,
    max_bytes: usize,
) -> Option<()> {
    let (start, scopes, tasks) = (out.len(), Scopes::new(tree, MAX_STEPS), Vec::with_capacity(32));
    let mut printer = Printer { tree, scopes, detail, tasks, out };
    let done = printer.run(Placed { id: root, context: Context::default() }, start + max_bytes);
    if done.is_none() {
        out.truncate(start);
    }
    done
}

impl<'a> Printer<'a, '_> {
    fn run(&mut self, root: Placed, max_len: usize) -> Option<()> {
        self.tasks.push(Task::Whole(root));
        while let Some(task) = self.tasks.pop() {
            self.perform(task).filter(|()| self.out.len() <= max_len)?;
        }
        Some(())
    }

    fn then(&mut self, tasks: &[Task<'a>]) {
        self.tasks.extend(tasks.iter().rev());
    }

    fn perform(&mut self, task: Task<'a>) -> Option<()> {
        match task {
            Task::Whole(node) => self.scopes.resolve(node).and_then(|node| self.left(node, true))?,
            Task::Left(node) => self.scopes.resolve(node).and_then(|node| self.left(node, false))?,
            Task::Right(node) => self.scopes.resolve(node).and_then(|node| self.right(node))?,
            Task::Operand(node) => self.operand(node),
            Task::Text(text) => self.out.push_str(text),
            Task::Spaced(after, text) => {
                if self.out.as_bytes().last().is_some_and(|last| after.contains(last)) {
                    self.out.push(' ');
                }
                self.out.push_str(text);
            }
            Task::Pattern(pattern, node) => self.pattern(pattern, node)?,
            Task::Qualifiers(codes) => self.qualifiers(codes),
            Task::Items { of, next, end, start } if next < end => {
                self.tasks.push(Task::Items { of, next: next + 1, end, start });
                if self.out.len() > start {
                    self.out.push_str(", ");
                    self.tasks.push(Task::DropComma(self.out.len()));
                }
                let item = match self.tree.node(of.id).kind {
                    Kind::Expansion => Placed {
                        id: self.tree.child(of.id, 0)?,
                        context: Context { pack_index: Some(next), ..of.context },
                    },
                    _ => of.with(self.tree.child(of.id, next as usize)?),
                };
                self.tasks.push(Task::Whole(item));
            }
            Task::DropComma(len) if self.out.len() == len => self.out.truncate(len - ", ".len()),
            Task::Items { .. } | Task::DropComma(_) => {}
        }
        Some(())
    }

    fn operand(&mut self, at: Placed) {
        let node = self.tree.node(at.id);
        match (node.kind, self.tree.children(at.id)) {
            (Kind::Word | Kind::Nested | Kind::SimpleForm, _) => self.tasks.push(Task::Whole(at)),
            // `&Class::method`
            (Kind::Function, &[name, ..]) if node.text.is_empty() && self.tree.node(name).kind == Kind::Nested => {
                self.tasks.push(Task::Whole(at.with(name)));
            }
            _ => self.then(&[Task::Text("("), Task::Whole(at), Task::Text(")")]),
        }
    }

    fn pattern(&mut self, pattern: &'a str, node: Placed) -> Option<()> {
        let (text, rest) = pattern.split_at(pattern.find(['%', '@']).unwrap_or(pattern.len()));
        self.out.push_str(text);
        if let [mark, digit, ..] = *rest.as_bytes() {
            let child = node.with(self.tree.child(node.id, usize::from(digit - b'0'))?);
            let task = if mark == b'@' { Task::Operand(child) } else { Task::Whole(child) };
            self.then(&[task, Task::Pattern(&rest[2..], node)]);
        }
        Some(())
    }

    fn qualifiers(&mut self, codes: &str) {
        let words = [('K', " const"), ('V', " volatile"), ('r', " restrict"), ('R', " &"), ('O', " &&")];
        for (code, word) in words {
            // A template argument may have it already.
            if codes.contains(code) && !self.out.ends_with(word) {
                self.out.push_str(word);
            }
        }
    }

    /// Prints the left part of a type that has two, and all of any other node.
    fn left(&mut self, at: Placed, with_right: bool) -> Option<()> {
        use Task::{Left, Pattern, Spaced, Text, Whole};
        let (tree, node) = (self.tree, self.tree.node(at.id));
        let child = |index| Some(at.with(tree.child(at.id, index)?));
        let has_two_parts = matches!(
            node.kind,
            Kind::Pointer
                | Kind::Reference
                | Kind::RvalueReference
                | Kind::MemberPointer
                | Kind::Qualified
                | Kind::Array
                | Kind::FunctionType
        );
        self.tasks.extend((with_right && has_two_parts).then_some(Task::Right(at)));
        match node.kind {
            Kind::Word | Kind::Builtin | Kind::Abbreviation => self.out.push_str(node.text),
            Kind::Number(number) => write!(self.out, "{number}").ok()?,
            Kind::Parameter(index) => write!(self.out, "auto:{}", u64::from(index) + 1).ok()?,
            Kind::Form | Kind::SimpleForm | Kind::Module => self.pattern(node.text, at)?,
            Kind::Attached => self.then(&[Whole(child(1)?), Text("@"), Whole(child(0)?)]),
            Kind::List if self.detail == NameDetail::Bare && !tree.children(at.id).is_empty() => {
                self.out.push_str("...")
            }
            Kind::List | Kind::Pack => self.items(at, tree.children(at.id).len() as u32),
            Kind::Nested => self.then(&[Whole(child(0)?), Text("::"), Whole(child(1)?)]),
            Kind::Local => {
                self.then(&[Text("::"), Whole(child(1)?)]);
                self.function(child(0)?, false)?;
            }
            Kind::Template => {
                let mut name = child(0)?;
                if tree.node(tree.last_part(name.id)).kind == Kind::Conversion {
                    name.context = self.scopes.enter(at)?;
                }
                self.then(&[Whole(name), Spaced(b"<", "<"), Whole(child(1)?), Spaced(b">", ">")]);
            }
            Kind::AbiTag => self.then(&[Whole(child(0)?), Text("[abi:"), Text(node.text), Text("]")]),
            Kind::Structor => {
                let class = tree.last_part(*tree.children(at.id).last()?);
                self.then(&[Text(node.text), Whole(at.with(class))]);
            }
            Kind::Conversion => self.pattern("operator %0", at)?,
            Kind::Closure => {
                let context = Context { in_lambda: true, ..at.context };
                self.tasks.push(Pattern("{lambda(%0)#%1}", Placed { context, ..at }));
            }
            Kind::Expansion | Kind::PackSize => match (node.kind, self.scopes.pack_len(child(0)?)?) {
                (Kind::Expansion, Some(len)) => self.items(at, len),
                (Kind::Expansion, None) => self.pattern("@0...", at)?,
                (_, Some(len)) => write!(self.out, "{len}").ok()?,
                (_, None) => self.pattern("sizeof...(%0)", at)?,
            },
            Kind::Pointer | Kind::Reference | Kind::RvalueReference | Kind::MemberPointer => self.pointer(at)?,
            Kind::Qualified => self.then(&[Left(child(0)?), Task::Qualifiers(node.text)]),
            Kind::Array => self.tasks.push(Left(child(1)?)),
            Kind::FunctionType => self.result(child(1)?)?,
            Kind::Function => self.function(at, true)?,
            Kind::Literal => self.literal(child(0)?, tree.node(child(1)?.id).text),
        }
        Some(())
    }

    fn right(&mut self, at: Placed) -> Option<()> {
        use Task::{Pattern, Qualifiers, Right, Text};
        let (tree, node) = (self.tree, self.tree.node(at.id));
        let child = |index| Some(at.with(tree.child(at.id, index)?));
        match node.kind {
            Kind::Pointer | Kind::Reference | Kind::RvalueReference | Kind::MemberPointer => {
                let (target, _) = self.scopes.target(at)?;
                let in_brackets = matches!(self.scopes.core_kind(target, false)?, Kind::Array | Kind::FunctionType);
                self.then(&[Text(if in_brackets { ")" } else { "" }), Right(target)]);
            }
            Kind::Qualified => self.tasks.push(Right(child(0)?)),
            Kind::Array => {
                let pattern = if self.out.ends_with(']') { "[%0]" } else { " [%0]" };
                self.then(&[Pattern(pattern, at), Right(child(1)?)]);
            }
            Kind::FunctionType => {
                let reference = Qualifiers(tree.node(child(3)?.id).text);
                self.then(&[
                    Pattern("(%2)", at),
                    Qualifiers(node.text),
                    reference,
                    Pattern("%0", at),
                    Right(child(1)?),
                ]);
            }
            _ => {}
        }
        Some(())
    }

    fn items(&mut self, of: Placed, end: u32) {
        self.tasks.push(Task::Items { of, next: 0, end, start: self.out.len() });
    }

    fn pointer(&mut self, at: Placed) -> Option<()> {
        let ((target, sign), is_member) = (self.scopes.target(at)?, self.tree.node(at.id).kind == Kind::MemberPointer);
        let opening = match self.scopes.core_kind(target, false)? {
            Kind::Array => " (",
            Kind::FunctionType => "(",
            _ if is_member => " ",
            _ => "",
        };
        self.tasks.push(Task::Text(sign));
        self.tasks.extend(is_member.then_some(Task::Pattern("%0", at)));
        self.then(&[Task::Left(target), Task::Text(opening)]);
        Some(())
    }

    /// The left part of a function's result.
    fn result(&mut self, result: Placed) -> Option<()> {
        let surrounds = matches!(self.scopes.core_kind(result, true)?, Kind::Array | Kind::FunctionType);
        self.then(&[Task::Left(result), Task::Text(if surrounds { "" } else { " " })]);
        Some(())
    }

    /// `at` may also be a bare name.
    fn function(&mut self, at: Placed, with_result: bool) -> Option<()> {
        let node = self.tree.node(at.id);
        let (Kind::Function, [name, result @ .., parameters]) = (node.kind, self.tree.children(at.id)) else {
            self.tasks.push(Task::Whole(at));
            return Some(());
        };
        let context = self.scopes.enter(at.with(*name))?;
        let result = result.first().filter(|_| with_result).map(|&id| Placed { id, context });
        self.tasks.extend(result.map(Task::Right));
        let (name, parameters) = (Task::Whole(at.with(*name)), Task::Whole(Placed { id: *parameters, context }));
        self.then(&[name, Task::Text("("), parameters, Task::Text(")"), Task::Qualifiers(node.text)]);
        result.map_or(Some(()), |result| self.result(result))
    }

    fn literal(&mut self, data_type: Placed, value: &'a str) {
        use Task::{Text, Whole};
        let (sign, digits) = value.strip_prefix('n').map_or(("", value), |digits| ("-", digits));
        let node = self.tree.node(data_type.id);
        let suffix = match (if node.kind == Kind::Builtin { node.text } else { "" }, value) {
            (_, "") => return self.tasks.push(Whole(data_type)),
            ("bool", "0") => return self.out.push_str("false"),
            ("bool", "1") => return self.out.push_str("true"),
            ("int", _) => "",
            ("unsigned int", _) => "u",
            ("long", _) => "l",
            ("unsigned long", _) => "ul",
            ("long long", _) => "ll",
            ("unsigned long long", _) => "ull",
            // The value is its bytes, in hex.
            ("float" | "double" | "long double" | "__float128" | "half", _) => {
                return self.then(&[Text("("), Whole(data_type), Text(")["), Text(value), Text("]")]);
            }
            _ => return self.then(&[Text("("), Whole(data_type), Text(")"), Text(sign), Text(digits)]),
        };
        self.out.extend([sign, digits, suffix]);
    }
}
