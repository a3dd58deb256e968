//! How C describes a stack: segments of addresses or of named frames.

use crate::input::{Growable, known_flags, pprof_deck_str, read_structs, slice};
use crate::space::{epoch_of, pprof_deck_epoch, pprof_deck_space};
use crate::status::{invalid, required};
use pprof_deck::{Frame, Result, Segment, StackKind};
use smallvec::SmallVec;
use std::borrow::Cow;

/// What the addresses of a stack are: one of `PPROF_DECK_STACK_*`. They are always leaf first.
pub type pprof_deck_stack_kind = u32;

/// The interrupted instruction, then return addresses: what a signal handler, perf or ETW gives.
pub const PPROF_DECK_STACK_EXACT_LEAF: pprof_deck_stack_kind = 0;
/// Only return addresses: what `backtrace()` gives in an allocator hook.
pub const PPROF_DECK_STACK_RETURN_ADDRESSES: pprof_deck_stack_kind = 1;
/// Addresses that are already inside their instruction.
pub const PPROF_DECK_STACK_ADJUSTED: pprof_deck_stack_kind = 2;
/// One return address for each source-level call, inlined or not: what Go's `runtime.Callers` gives.
pub const PPROF_DECK_STACK_LOGICAL: pprof_deck_stack_kind = 3;

/// In `pprof_deck_frame.flags`: the call was inlined into its caller.
pub const PPROF_DECK_FRAME_INLINED: u32 = 1;
/// In `pprof_deck_frame.flags`: the compiler made the function up. Logical stacks leave such callers out.
pub const PPROF_DECK_FRAME_WRAPPER: u32 = 2;
/// In `pprof_deck_frame.flags`: the linker folded several functions into this code.
pub const PPROF_DECK_FRAME_FOLDED: u32 = 4;

/// One source-level call. Empty text and 0 mean "unknown".
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_frame {
    /// The sizeof this struct.
    pub size: usize,
    /// The function's name, demangled.
    pub name: pprof_deck_str,
    /// Its name as the linker knows it.
    pub system_name: pprof_deck_str,
    /// The source file.
    pub file: pprof_deck_str,
    /// The line being run; in a caller, the line of the call.
    pub line: u32,
    /// The column in that line, from 1.
    pub column: u32,
    /// The line where the function is declared.
    pub start_line: u32,
    /// `PPROF_DECK_FRAME_*`.
    pub flags: u32,
    /// From a symbolizer: the run-time address where the machine function that holds this frame starts.
    pub entry: u64,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_frame {}

/// A run of a stack's entries, leaf first: either addresses in `space`, or `frames`. A stack is an array of
/// segments, the leaf's first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct pprof_deck_segment {
    /// The sizeof this struct.
    pub size: usize,
    /// Where the addresses are.
    pub space: *const pprof_deck_space,
    /// The addresses.
    pub pcs: *const u64,
    /// Their number.
    pub pcs_len: usize,
    /// Frames that come with their names.
    pub frames: *const pprof_deck_frame,
    /// Their number.
    pub frames_len: usize,
    /// When the addresses were taken; 0 for now.
    pub epoch: pprof_deck_epoch,
    /// What the addresses are. Those that called an interpreter's frames are `PPROF_DECK_STACK_RETURN_ADDRESSES`.
    pub kind: pprof_deck_stack_kind,
    /// None are defined; 0.
    pub flags: u32,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl Growable for pprof_deck_segment {}

/// `None` for an unknown kind. This does not allocate, so it is safe in a signal handler.
#[inline]
pub(crate) fn checked_kind(kind: pprof_deck_stack_kind) -> Option<StackKind> {
    match kind {
        PPROF_DECK_STACK_EXACT_LEAF => Some(StackKind::ExactLeaf),
        PPROF_DECK_STACK_RETURN_ADDRESSES => Some(StackKind::ReturnAddresses),
        PPROF_DECK_STACK_ADJUSTED => Some(StackKind::Adjusted),
        PPROF_DECK_STACK_LOGICAL => Some(StackKind::Logical),
        _ => None,
    }
}

#[inline]
pub(crate) fn kind_of(kind: pprof_deck_stack_kind) -> Result<StackKind> {
    checked_kind(kind).ok_or_else(|| invalid(format!("{kind} is no PPROF_DECK_STACK_* kind")))
}

/// Owns the few names that had to be escaped.
#[derive(Default)]
pub(crate) struct EscapedNames(Vec<String>);

impl EscapedNames {
    /// The frame must not outlive `self`, or the call.
    pub(crate) unsafe fn frame<'a>(&mut self, frame: &pprof_deck_frame) -> Result<Frame<'a>> {
        let known = PPROF_DECK_FRAME_INLINED | PPROF_DECK_FRAME_WRAPPER | PPROF_DECK_FRAME_FOLDED;
        let flags = known_flags(frame.flags, known, "frame.flags")?;
        // SAFETY: the caller's contract. A string's bytes stay where they are when the string moves.
        let mut text = |text: pprof_deck_str, name| unsafe {
            text.text(name).map(|text| match text {
                Cow::Borrowed(text) => text,
                Cow::Owned(text) => {
                    self.0.push(text);
                    &*std::ptr::from_ref(self.0[self.0.len() - 1].as_str())
                }
            })
        };
        Ok(Frame::new(text(frame.name, "frame.name")?)
            .with_system_name(text(frame.system_name, "frame.system_name")?)
            .with_file(text(frame.file, "frame.file")?)
            .with_line(frame.line.into())
            .with_column(frame.column.into())
            .with_start_line(frame.start_line.into())
            .with_entry(frame.entry)
            .with_inlined(flags & PPROF_DECK_FRAME_INLINED != 0)
            .with_wrapper(flags & PPROF_DECK_FRAME_WRAPPER != 0)
            .with_folded(flags & PPROF_DECK_FRAME_FOLDED != 0))
    }
}

/// Runs `body` with the stack that C describes. Up to 8 segments and 32 named frames cost no allocation.
#[inline]
pub(crate) unsafe fn with_segments<R>(
    segments: *const pprof_deck_segment,
    segments_len: usize,
    body: impl FnOnce(&[Segment<'_>]) -> Result<R>,
) -> Result<R> {
    let mut escaped = EscapedNames::default();
    let mut frames = SmallVec::<[Frame<'_>; 32]>::new();
    let mut stack = SmallVec::<[Segment<'_>; 8]>::new();
    // The place in `stack` of each named segment, and its frames. They are filled in once `frames` stops moving.
    let mut named = SmallVec::<[_; 8]>::new();
    // SAFETY: the caller's contract, and `escaped` outlives `frames`.
    unsafe {
        for segment in read_structs(segments, segments_len, "segments") {
            let segment = segment?;
            known_flags(segment.flags, 0, "segment.flags")?;
            match (slice(segment.pcs, segment.pcs_len, "segment.pcs")?, segment.frames_len) {
                ([], len) => {
                    let start = frames.len();
                    for frame in read_structs(segment.frames, len, "segment.frames") {
                        frames.push(escaped.frame(&frame?)?);
                    }
                    named.push((stack.len(), start..frames.len()));
                    stack.push(Segment::named(&[]));
                }
                (pcs, 0) => {
                    let space = &required(segment.space.as_ref(), "segment.space")?.0;
                    let part = Segment::new(space, pcs).kind(kind_of(segment.kind)?);
                    stack.push(epoch_of(segment.epoch).map_or(part, |epoch| part.epoch(epoch)));
                }
                _ => return Err(invalid("a segment has both `pcs` and `frames`; make it two segments")),
            }
        }
    }
    named.into_iter().for_each(|(place, range)| stack[place] = Segment::named(&frames[range]));
    body(&stack)
}
