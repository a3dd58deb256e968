//! Totals by function.

use super::code::CodeKind;
use super::stacks::{Report, saturate};
use std::cmp::Reverse;

/// What one function of a [`Report`] adds up to; or one line, module or label, by its [`Grouping`](super::Grouping).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionTotal<'a> {
    name: &'a str,
    file: &'a str,
    line: i64,
    kind: CodeKind,
    flat: i64,
    cumulative: i64,
    inlined: bool,
    called: bool,
}

impl<'a> FunctionTotal<'a> {
    /// The function's name.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The file that the [`Grouping`](super::Grouping) gives it, or else empty.
    pub fn file(&self) -> &'a str {
        self.file
    }

    /// The line that the [`Grouping`](super::Grouping) gives it, or else 0.
    pub fn line(&self) -> i64 {
        self.line
    }

    /// Whether its code is the kernel's or a driver's.
    pub fn is_kernel(&self) -> bool {
        self.kind == CodeKind::Kernel
    }

    /// Whether its code was generated at run time.
    pub fn is_jit(&self) -> bool {
        self.kind == CodeKind::Jit
    }

    /// The sum of the stacks whose leaf it is.
    pub fn flat(&self) -> i64 {
        self.flat
    }

    /// The sum of the stacks that it is in. A recursive one counts once.
    pub fn cumulative(&self) -> i64 {
        self.cumulative
    }

    /// Whether any of its calls is [marked](super::ReportOptions::with_inline_marks) as inlined.
    pub fn has_inlined_calls(&self) -> bool {
        self.inlined
    }

    /// Whether any of its calls is not.
    pub fn has_real_calls(&self) -> bool {
        self.called
    }
}

#[derive(Clone, Copy, Default)]
struct RunningTotal {
    flat: i128,
    cumulative: i128,
    inlined: bool,
    called: bool,
    /// The last stack that counted towards `cumulative`, so that a recursive function counts once in it.
    last_path: Option<u32>,
}

impl Report {
    /// Every function, by the size of its flat sum, whatever the sign; then by that of its cumulative sum.
    pub fn functions(&self) -> Vec<FunctionTotal<'_>> {
        let mut sums = vec![RunningTotal::default(); self.entries.list.len()];
        for &(path, value) in &self.rows {
            for (height, &call) in self.paths[path].iter().rev().enumerate() {
                let function = &mut sums[call.entry()];
                function.inlined |= call.is_inlined();
                function.called |= !call.is_inlined();
                if height == 0 {
                    function.flat += i128::from(value);
                }
                if function.last_path.replace(path) != Some(path) {
                    function.cumulative += i128::from(value);
                }
            }
        }
        let seen = self.entries.list.iter().zip(sums).filter(|(_, sums)| sums.last_path.is_some());
        let totals = seen.map(|(entry, sums)| FunctionTotal {
            name: &self.entries.texts[entry.name],
            file: &self.entries.texts[entry.file],
            line: entry.line,
            kind: entry.kind,
            flat: saturate(sums.flat),
            cumulative: saturate(sums.cumulative),
            inlined: sums.inlined,
            called: sums.called,
        });
        let mut totals: Vec<_> = totals.collect();
        totals.sort_unstable_by_key(|total| {
            (Reverse((total.flat.unsigned_abs(), total.cumulative.unsigned_abs())), total.name, total.file, total.line)
        });
        totals
    }
}
