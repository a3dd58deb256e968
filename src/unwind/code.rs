//! What a walk can learn about an address.

use super::registers::Cpu;
use super::rules::{FrameRule, RuleSet};
use std::ops::Range;
use std::sync::Arc;

/// What is known of the frame pointer in code that has no rule.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum FramePointers {
    #[default]
    Unknown,
    /// Each function with a frame keeps one, and their chain ends with 0.
    Go,
    /// As `Go`, and the code that has no frame has rules.
    GoWithRules,
}

/// All the rules of one file, by link-time address.
pub(super) struct FileRules {
    pub cpu: Cpu,
    /// Best first.
    pub sets: Vec<RuleSet>,
    /// The addresses of the Go code, and what is known of the frame pointer there. Elsewhere nothing is.
    pub go_code: Range<u64>,
    pub frame_pointers: FramePointers,
}

impl FileRules {
    pub fn new(cpu: Cpu, sets: Vec<RuleSet>) -> Self {
        Self { cpu, sets, go_code: 0..0, frame_pointers: FramePointers::Go }
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.sets.iter().map(RuleSet::memory).sum::<usize>()
    }
}

/// A file's rules as one mapping sees them.
#[derive(Clone, Default)]
pub(super) struct MappedRules {
    pub file: Option<Arc<FileRules>>,
    /// Added to a run-time address, it gives the link-time address.
    pub shift: u64,
}

impl MappedRules {
    #[inline(always)]
    pub fn code_at(&self, cpu: Cpu, address: u64) -> Code<'_> {
        let Some(file) = self.file.as_deref().filter(|file| file.cpu == cpu) else { return Code::default() };
        let linked = address.wrapping_add(self.shift);
        Code {
            rule: file.sets.iter().find_map(|set| Some((set.find(linked)?, set))),
            frame_pointers: if file.go_code.contains(&linked) { file.frame_pointers } else { FramePointers::Unknown },
        }
    }
}

/// An address in an executable mapping.
#[derive(Clone, Copy, Default)]
pub(super) struct Code<'a> {
    /// With the set that has its expressions.
    pub rule: Option<(&'a FrameRule, &'a RuleSet)>,
    pub frame_pointers: FramePointers,
}

/// The code of one process.
pub(super) trait CodeMap {
    /// `None` if nothing is mapped there.
    fn code_at(&mut self, cpu: Cpu, address: u64) -> Option<Code<'_>>;
}
