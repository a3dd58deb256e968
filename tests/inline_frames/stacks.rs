//! Random stacks of some binaries, and the frames that a profile must show for them.

use crate::binary::{Binary, Instruction, SourceFrame};
use crate::runner::Verdict;
use pprof_deck::{
    AddressSpace, Frame, LocationView, Profile, ProfileBuilder, RawProfile, Sample, StackKind, Symbolizer,
};
use proptest::prelude::*;
use std::collections::BTreeMap;

/// A stack, for any binaries: each number is taken modulo the count of what it chooses from.
#[derive(Clone, Debug)]
pub struct StackPlan {
    kind: StackKind,
    /// Leaf first.
    frames: Vec<FramePlan>,
    value: i64,
}

/// One machine frame.
#[derive(Clone, Debug)]
struct FramePlan {
    module: usize,
    instruction: usize,
    byte: u64,
    /// A logical stack lacks this many of the outermost markers.
    lost_markers: usize,
}

pub fn plans() -> impl Strategy<Value = Vec<StackPlan>> {
    use StackKind::{Adjusted, ExactLeaf, Logical, ReturnAddresses};
    let frame = (0..4usize, 0..10_000usize, 0..4u64, prop_oneof![3 => Just(0), 1 => 0..4usize]);
    let frame = frame.prop_map(|(module, instruction, byte, lost_markers)| FramePlan {
        module,
        instruction,
        byte,
        lost_markers,
    });
    let kind = prop::sample::select(&[Adjusted, ExactLeaf, ReturnAddresses, Logical, Logical, Logical][..]);
    let stack = (kind, prop::collection::vec(frame, 1..5), 1..100i64);
    prop::collection::vec(stack.prop_map(|(kind, frames, value)| StackPlan { kind, frames, value }), 0..20)
}

/// Locations, leaf first. Each is its frames, innermost first.
type Frames = Vec<Vec<String>>;

#[derive(Clone)]
pub struct Stack {
    kind: StackKind,
    pcs: Vec<u64>,
    value: i64,
    expected: Frames,
}

/// A process that has each binary loaded twice.
pub struct Process<'a> {
    space: AddressSpace,
    /// Each with the start of its mapping.
    modules: Vec<(&'a Binary, u64)>,
}

impl<'a> Process<'a> {
    pub fn new(binaries: &'a [Binary]) -> Self {
        let starts = (0..).map(|number| 0x7a12_3400_0000 + number * 0x1001_0000);
        let (space, modules) = (AddressSpace::new(), binaries.iter().chain(binaries).zip(starts).collect::<Vec<_>>());
        modules.iter().for_each(|(binary, start)| space.map(binary.mapping(*start)).unwrap());
        Self { space, modules }
    }

    /// The planned stacks. Before a logical one, the first marker of its leaf is itself a leaf.
    pub fn stacks(&self, plans: &[StackPlan]) -> Vec<Stack> {
        let mut stacks = Vec::new();
        for plan in plans {
            let (leaf, binary) = (&plan.frames[0], self.module(&plan.frames[0]).0);
            let marker = binary.instructions[leaf.instruction % binary.instructions.len()].markers.first();
            if let Some(&(offset, _)) = marker.filter(|_| plan.kind == StackKind::Logical) {
                let mut on_marker = plan.clone();
                on_marker.frames[0].instruction =
                    binary.instructions.iter().position(|other| other.offsets.start == offset).unwrap();
                stacks.push(self.stack(&on_marker));
            }
            stacks.push(self.stack(plan));
        }
        stacks
    }

    /// A physical stack for the first and last byte of every `step`th instruction, and a logical one for the first.
    pub fn sweep(&self, step: usize) -> Vec<Stack> {
        let mut stacks = Vec::new();
        for (module, (binary, _)) in self.modules[..self.modules.len() / 2].iter().enumerate() {
            for (instruction, Instruction { offsets, .. }) in binary.instructions.iter().enumerate().step_by(step) {
                let last = offsets.end - offsets.start - 1;
                for (kind, byte) in [(StackKind::Adjusted, 0), (StackKind::Adjusted, last), (StackKind::Logical, 0)] {
                    let frames = vec![FramePlan { module, instruction, byte, lost_markers: 0 }];
                    stacks.push(self.stack(&StackPlan { kind, frames, value: 1 }));
                }
            }
        }
        stacks
    }

    fn module(&self, frame: &FramePlan) -> (&'a Binary, u64) {
        self.modules[frame.module % self.modules.len()]
    }

    fn stack(&self, plan: &StackPlan) -> Stack {
        let mut stack = Stack { kind: plan.kind, pcs: Vec::new(), value: plan.value, expected: Vec::new() };
        // The module, the machine function and the frames of the last PC.
        let mut last: Option<(u64, usize, &[SourceFrame])> = None;
        for frame in &plan.frames {
            let ((binary, start), is_logical) = (self.module(frame), plan.kind == StackKind::Logical);
            let at = &binary.instructions[frame.instruction % binary.instructions.len()];
            // No reader could tell this caller from the marker that is missing in its place.
            let in_same_function = last.filter(|&(module, function, _)| (module, function) == (start, at.function));
            if is_logical && in_same_function.is_some_and(|(.., frames)| ends_with_lines(frames, &at.frames)) {
                continue;
            }
            let markers =
                &at.markers[..if is_logical { at.markers.len().saturating_sub(frame.lost_markers) } else { 0 }];
            let is_exact = plan.kind == StackKind::Adjusted || plan.kind == StackKind::ExactLeaf && last.is_none();
            let own = at.offsets.start + frame.byte % (at.offsets.end - at.offsets.start);
            let offsets = [own].into_iter().chain(markers.iter().map(|&(offset, _)| offset));
            stack.pcs.extend(offsets.map(|offset| binary.address(start, offset) + u64::from(!is_exact)));
            // A caller between two PCs was left out on purpose. Those after the last are added, but for wrappers.
            let last_depth = markers.last().map_or(0, |&(_, depth)| depth);
            let has_pc = |depth| depth == 0 || markers.iter().any(|marker| marker.1 == depth);
            let is_shown =
                |&depth: &usize| !is_logical || has_pc(depth) || depth > last_depth && !at.frames[depth].is_wrapper;
            let shown = (0..at.frames.len()).filter(is_shown);
            stack.expected.push(shown.map(|depth| binary.text_of(&at.frames[depth])).collect());
            last = Some((start, at.function, &at.frames[last_depth..]));
        }
        stack
    }

    pub fn record(&self, stacks: &[Stack]) -> RawProfile {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        for Stack { kind, pcs, value, .. } in stacks {
            builder.add(Sample::new(&self.space, pcs, &[*value]).kind(*kind)).unwrap();
        }
        builder.take()
    }

    /// Whether the profile, once written and read, has just these stacks, with their frames and values.
    pub fn verify(&self, profile: &Profile, stacks: &[Stack]) -> Verdict {
        // What the profile has, less what it should have.
        let (stored, mut surplus) = (stored(profile), BTreeMap::<Frames, i64>::new());
        for sample in stored.samples() {
            *surplus.entry(sample.locations().map(|at| self.frames_of(&at)).collect()).or_default() +=
                sample.values()[0];
        }
        stacks.iter().for_each(|stack| *surplus.entry(stack.expected.clone()).or_default() -= stack.value);
        let [missing, wrong] = [-1, 1].map(|sign| surplus.iter().find(|(_, value)| value.signum() == sign));
        let total: i64 = stacks.iter().map(|stack| stack.value).sum();
        if missing.or(wrong).is_some() || stored.totals() != [total] {
            return Err(format!("the profile lacks {missing:#?}\nand has {wrong:#?}\n{:#}", profile.diagnostics()));
        }
        Ok(())
    }

    /// An address without a name has none, or just its placeholder.
    fn frames_of(&self, location: &LocationView<'_>) -> Vec<String> {
        let start = location.mapping().map(|mapping| mapping.range().start);
        let Some((binary, _)) = self.modules.iter().find(|module| Some(module.1) == start) else {
            return vec![format!("{:#x} in no module", location.address())];
        };
        let named = location.frames().filter(|frame| !frame.name().contains("+0x"));
        named.map(|frame| binary.text_of(&source_frame(&frame))).collect()
    }

    /// Whether `frames_at` gives the frames of a few instructions, with the facts that a profile does not store.
    pub fn verify_single_addresses(&self, symbolizer: &impl Symbolizer) -> Verdict {
        let (binary, start) = self.modules[self.modules.len() - 1];
        for at in binary.instructions.iter().step_by(1 + binary.instructions.len() / 6) {
            let (address, mut found) = (binary.address(start, at.offsets.start), Vec::new());
            let result = self.space.frames_at(address, symbolizer, |frame| {
                let entry = at.entry.map(|_| frame.entry());
                found.push((binary.text_of(&source_frame(frame)), frame.is_wrapper(), frame.is_inlined(), entry));
            });
            let entry = at.entry.map(|offset| binary.address(start, offset));
            let expected = at.frames.iter().zip(1..);
            let expected: Vec<_> = expected
                .map(|(frame, count)| (binary.text_of(frame), frame.is_wrapper, count < at.frames.len(), entry))
                .collect();
            if found != expected || result.is_ok() == expected.is_empty() {
                return Err(format!(
                    "at {address:#x}, frames_at gives {result:?} and {found:#?}\nand not {expected:#?}"
                ));
            }
        }
        Ok(())
    }
}

fn source_frame(frame: &Frame<'_>) -> SourceFrame {
    SourceFrame {
        name: frame.name().into(),
        file: frame.file().into(),
        line: frame.line() as u32,
        column: frame.column() as u32,
        start_line: frame.start_line() as u32,
        is_wrapper: frame.is_wrapper(),
    }
}

/// Whether `outer` has the functions and lines of some of the callers in `frames`, up to the outermost.
fn ends_with_lines(frames: &[SourceFrame], outer: &[SourceFrame]) -> bool {
    let same = |(a, b): (&SourceFrame, &SourceFrame)| (&a.name, &a.file, a.line) == (&b.name, &b.file, b.line);
    (1..frames.len()).contains(&outer.len()) && frames.iter().rev().zip(outer.iter().rev()).all(same)
}

/// The profile after writing and reading it.
pub fn stored(profile: &Profile) -> Profile {
    let mut bytes = Vec::new();
    profile.write_with(&mut bytes, &pprof_deck::WriteOptions::new().with_gzip_level(None)).unwrap();
    Profile::read(&bytes[..]).unwrap()
}
