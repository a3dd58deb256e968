//! Totals by function.

use super::{Report, saturate};
use std::cmp::Reverse;

/// What one function of a [`Report`] adds up to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionTotal<'a> {
    name: &'a str,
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
struct Sums {
    flat: i128,
    cumulative: i128,
    /// Whether it has been seen called, and inlined.
    seen: [bool; 2],
    last_path: Option<u32>,
}

impl Report {
    /// Every function, by the size of its flat sum, whatever the sign; then by that of its cumulative sum.
    pub fn functions(&self) -> Vec<FunctionTotal<'_>> {
        let mut sums = vec![Sums::default(); self.names.len()];
        for &(path, value) in &self.rows {
            for (height, &entry) in self.paths[path].iter().rev().enumerate() {
                let function = &mut sums[entry as usize / 2];
                function.seen[entry as usize % 2] = true;
                if height == 0 {
                    function.flat += i128::from(value);
                }
                if function.last_path.replace(path) != Some(path) {
                    function.cumulative += i128::from(value);
                }
            }
        }
        let totals = self.names.iter().zip(sums).filter(|(_, sums)| sums.last_path.is_some()).map(|(name, sums)| {
            let [called, inlined] = sums.seen;
            FunctionTotal { name, flat: saturate(sums.flat), cumulative: saturate(sums.cumulative), inlined, called }
        });
        let mut totals: Vec<_> = totals.collect();
        totals.sort_unstable_by_key(|f| (Reverse((f.flat.unsigned_abs(), f.cumulative.unsigned_abs())), f.name));
        totals
    }
}
