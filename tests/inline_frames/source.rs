//! Writes a program as C or Rust, for a real compiler.
//!
//! Each instruction is a *mark*: 8 bytes of inline assembly with a number of their own, which can be found in the
//! binary without any debug info. Its frames follow from the lines that it and the calls around it were written on.
//!
//! A source function has a `switch` over its call sites, which the compiler folds once it has inlined the function. So
//! one function is inlined at several sites, with other marks at each. Each depth has a copy of its own, since
//! compilers refuse to force a function into itself.

use crate::binary::SourceFrame;
use crate::program::{Body, FILES, FUNCTIONS, Placement, Program};
use std::collections::BTreeMap;
use std::path::Path;

/// The first 4 bytes of each mark. Its number follows.
pub const MARK_PREFIX: u32 = 0x1bad_c0de;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    C,
    Rust,
}

const C_PRELUDE: &str = r#"extern volatile int rare;
__attribute__((cold)) void cold(void);
#define InOrder(n) __asm__ volatile(".long 0x1badc0de, " #n)
#define Late(n) if (__builtin_expect(rare, 0)) InOrder(n)
#define Cold(n) if (rare) { cold(); InOrder(n); }
#define INLINE static inline __attribute__((always_inline))
"#;

/// One macro makes a marker and its call, so that they have the same column too.
const RUST_PRELUDE: &str = r#"#![no_std]
#![allow(unused)]
#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
static mut RARE: bool = false;
#[cold] #[inline(never)] fn cold() { unsafe { (&raw mut RARE).write_volatile(false) } }
#[inline(never)] fn rare() -> bool { unsafe { (&raw const RARE).read_volatile() } }
#[collapse_debuginfo(yes)] macro_rules! run {
    (InOrder $n:literal) => { unsafe { core::arch::asm!(concat!(".long 0x1badc0de, ", $n)) } };
    (Late $n:literal) => { if rare() { run!(InOrder $n) } };
    (Cold $n:literal) => { if rare() { cold(); run!(InOrder $n) } };
    ($($how:ident $n:literal)?; $($callee:ident $site:literal)?) => { $(run!($how $n);)? $($callee($site);)? };
}
"#;

/// The truth about one mark, whose number is its index.
pub struct Mark {
    pub function: usize,
    /// Innermost first, each with the mark of its call, if that has one.
    pub frames: Vec<(SourceFrame, Option<usize>)>,
}

/// The file and the name of a function of the source.
type FunctionKey = (String, String);

/// A line of a definition, before the files are put together.
#[derive(Clone)]
struct CallSite {
    definition: FunctionKey,
    line: usize,
    mark: Option<usize>,
}

struct SourceWriter {
    language: Language,
    /// The lines of each function, without its first and last.
    definitions: BTreeMap<FunctionKey, Vec<String>>,
    /// Each mark's machine function and sites, outermost first.
    marks: Vec<(usize, Vec<CallSite>)>,
    sites: usize,
}

/// Writes `unit0.c` and so on, or `app.rs`, and what they include. Returns the marks.
pub fn write(program: &Program, language: Language, folder: &Path) -> Vec<Mark> {
    let mut writer = SourceWriter { language, definitions: BTreeMap::new(), marks: Vec::new(), sites: 0 };
    for (number, function) in program.0.iter().enumerate() {
        // In C, the units have static functions of the same names.
        let in_unit = program.0[..number].iter().filter(|other| other.unit == function.unit).count();
        let key = match language {
            Language::C => (format!("unit{}.c", function.unit), format!("machine{in_unit}")),
            Language::Rust => ("app.rs".into(), format!("machine{number}")),
        };
        writer.add_body(&key, &function.body, number, &[]);
        writer.add_line(&key, Some(Placement::InOrder), None, number, &[]);
    }
    let (files, first_lines) = writer.files();
    files.iter().for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
    let frame = |CallSite { definition, line, mark }: &CallSite| {
        let (file, name) = (folder.join(&definition.0).display().to_string(), &definition.1);
        let name = if language == Language::Rust { format!("app::{name}") } else { name.clone() };
        (SourceFrame { name, file, line: (first_lines[definition] + line) as u32, ..SourceFrame::default() }, *mark)
    };
    let marks = writer.marks.iter();
    marks
        .map(|(function, sites)| Mark { function: *function, frames: sites.iter().rev().map(frame).collect() })
        .collect()
}

impl SourceWriter {
    fn header(&self, file: usize) -> String {
        format!("part{file}.{}", if self.language == Language::C { "h" } else { "rs" })
    }

    fn lines(&mut self, key: &FunctionKey) -> &mut Vec<String> {
        self.definitions.entry(key.clone()).or_default()
    }

    fn add_body(&mut self, key: &FunctionKey, body: &Body, function: usize, callers: &[CallSite]) {
        for statement in &body.statements {
            let placement = (statement.len > 0).then_some(statement.placement);
            let Some(callee) = &statement.inlined else {
                self.add_line(key, placement, None, function, callers);
                continue;
            };
            self.sites += 1;
            let (source, site) = (&FUNCTIONS[callee.function], self.sites);
            let callee_key =
                (self.header(source.file), format!("{}{}_{}", source.name, callee.function, callers.len()));
            let callers = self.add_line(key, placement, Some((&callee_key.1, site)), function, callers);
            let is_c = self.language == Language::C;
            self.lines(&callee_key).push(if is_c { format!("case {site}:") } else { format!("{site} => {{") });
            self.add_body(&callee_key, callee, function, &callers);
            self.lines(&callee_key).push(if is_c { "break;" } else { "}" }.into());
        }
    }

    /// Adds a line with a mark, a call, or both. Returns `callers` with that line added.
    fn add_line(
        &mut self,
        key: &FunctionKey,
        placement: Option<Placement>,
        call: Option<(&str, usize)>,
        function: usize,
        callers: &[CallSite],
    ) -> Vec<CallSite> {
        let (number, line) = (self.marks.len(), self.lines(key).len());
        let sites = [callers, &[CallSite { definition: key.clone(), line, mark: placement.map(|_| number) }]].concat();
        self.marks.extend(placement.map(|_| (function, sites.clone())));
        let parts = [placement.map(|how| (format!("{how:?}"), number)), call.map(|(name, site)| (name.into(), site))];
        let text = match self.language {
            Language::C => parts.iter().flatten().map(|(name, argument)| format!("{name}({argument}); ")).collect(),
            Language::Rust => {
                let parts = parts.map(|part| part.map(|(name, argument)| format!("{name} {argument}")));
                format!("run!({});", parts.map(Option::unwrap_or_default).join("; "))
            }
        };
        self.lines(key).push(format!("    {text}"));
        sites
    }

    /// The text of each file, and the number of the first line of each definition.
    fn files(&self) -> (BTreeMap<String, String>, BTreeMap<&FunctionKey, usize>) {
        let headers = (0..FILES.len()).map(|file| self.header(file));
        let mut files: BTreeMap<_, _> = headers.clone().map(|name| (name, String::new())).collect();
        let inlined = self.definitions.keys().filter(|(file, _)| files.contains_key(file));
        let prelude: String = match self.language {
            Language::C => {
                let prototypes = inlined.map(|(_, name)| format!("INLINE void {name}(int site);\n"));
                [C_PRELUDE.into()]
                    .into_iter()
                    .chain(prototypes)
                    .chain(headers.map(|name| format!("#include \"{name}\"\n")))
                    .collect()
            }
            Language::Rust => [RUST_PRELUDE.into()]
                .into_iter()
                .chain(headers.map(|name| format!("include!(\"{name}\");\n")))
                .collect(),
        };
        let mut first_lines = BTreeMap::new();
        for (key @ (file, name), lines) in &self.definitions {
            let (start, end) = match (self.language, name.starts_with("machine")) {
                (Language::C, true) => (format!("static __attribute__((used)) void {name}(void) {{"), "}"),
                (Language::C, false) => (format!("INLINE void {name}(int site) {{ switch (site) {{"), "}}"),
                (Language::Rust, true) => {
                    (format!("#[used] static {}: fn() = {name}; fn {name}() {{", name.to_uppercase()), "}")
                }
                (Language::Rust, false) => {
                    (format!("#[inline(always)] fn {name}(site: u32) {{ match site {{"), "_ => {} }}")
                }
            };
            let text = files.entry(file.clone()).or_insert_with(|| prelude.clone());
            first_lines.insert(key, text.lines().count() + 2);
            *text += &format!("{start}\n{}\n{end}\n", lines.join("\n"));
        }
        if self.language == Language::C {
            files.insert("rare.c".into(), "volatile int rare;\nvoid cold(void) { rare = 0; }\n".into());
        }
        (files, first_lines)
    }
}
