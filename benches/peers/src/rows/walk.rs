//! The CPU time to walk a copy of a stack, once the unwinder knows the files. `workloads/copies.py` has the format.

use super::{Figures, Line, Row, Setup, in_turn};
use crate::input::{Map, parse_map, space_of};
use anyhow::{Context, Result};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};
use object::{Object, ObjectSection, ObjectSegment};
use peers::measure::timed;
use pprof_deck::unwind::{Registers, Unwinder};
use std::hint::black_box;

pub const ROW: Row = Row {
    name: "walk",
    inputs: ["rg.copies", "python.copies"],
    measure,
    lines: &[
        Line { work: "Walk, `Unwinder`", peer: "framehop", unit: "ns", target: "2" },
        Line { work: "Walk, `UnwindTable`", peer: "framehop", unit: "ns", target: "2" },
    ],
};

/// A profiler walks a stack that it has just copied. So many copies fit in the processor's cache.
const COPIES_AT_ONCE: usize = 32;
const MAX_DEPTH: usize = 1024;

struct StackCopy<'a> {
    ip: u64,
    sp: u64,
    bp: u64,
    bytes: &'a [u8],
}

impl<'a> StackCopy<'a> {
    fn split_off(file: &mut &'a [u8]) -> Option<Self> {
        let mut word = || Some(u64::from_le_bytes(*file.split_off(..8)?.first_chunk()?));
        let (ip, sp, bp, len) = (word()?, word()?, word()?, word()?);
        Some(Self { ip, sp, bp, bytes: file.split_off(..len as usize)? })
    }

    fn read(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes.get(address.checked_sub(self.sp)? as usize..)?.first_chunk()?))
    }

    fn registers(&self) -> Registers {
        Registers::x86_64(self.ip, self.sp, self.bp)
    }
}

fn framehop_module(map: &Map) -> Option<Module<Vec<u8>>> {
    let bytes = std::fs::read(&map.path).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let code = file.segments().find(|segment| segment.permissions().executable())?;
    let base = (map.start - map.offset).wrapping_sub(code.address() - code.file_range().0);
    let range = |name| file.section_by_name(name).map(|section| section.address()..section.address() + section.size());
    let data = |name| Some(file.section_by_name(name)?.data().ok()?.to_vec());
    let sections = ExplicitModuleSectionInfo {
        text_svma: range(".text"),
        got_svma: range(".got"),
        eh_frame_svma: range(".eh_frame"),
        eh_frame: data(".eh_frame"),
        eh_frame_hdr_svma: range(".eh_frame_hdr"),
        eh_frame_hdr: data(".eh_frame_hdr"),
        ..Default::default()
    };
    Some(Module::new(map.path.clone(), map.start..map.end, base, sections))
}

/// The nanoseconds of a walk.
fn time_each(copies: &[StackCopy<'_>], mut walk: impl FnMut(&StackCopy<'_>)) -> f64 {
    let seconds = copies.chunks(COPIES_AT_ONCE).map(|some| {
        black_box(some.iter().flat_map(|copy| copy.bytes.iter().step_by(64)).fold(0, |all, byte| all ^ byte));
        timed(|| some.iter().for_each(&mut walk)).1.cpu - timed(|| ()).1.cpu
    });
    seconds.sum::<f64>() * 1e9 / copies.len() as f64
}

fn measure(setup: &Setup) -> Result<Figures> {
    let file = std::fs::read(&setup.input)?;
    let mut rest = &file[..];
    let copies = Vec::from_iter(std::iter::from_fn(|| StackCopy::split_off(&mut rest)));
    let maps = std::fs::read_to_string(setup.input.with_extension("maps")).context("its .maps file")?;
    let maps = Vec::from_iter(maps.lines().filter_map(parse_map));

    let (space, unwinder) = (space_of(&maps)?, Unwinder::new());
    let table = unwinder.table(&space);
    let ours = |copy: &StackCopy<'_>, addresses: &mut Vec<u64>| {
        addresses.clear();
        unwinder.unwind(&space, &copy.registers(), copy.bytes, addresses);
    };
    let (mut framehop, mut cache) = (UnwinderX86_64::<Vec<u8>>::new(), CacheX86_64::new());
    maps.iter().filter_map(framehop_module).for_each(|module| framehop.add_module(module));
    let mut peer = |copy: &StackCopy<'_>, addresses: &mut Vec<u64>| {
        let mut read = |address| copy.read(address).ok_or(());
        let registers = UnwindRegsX86_64::new(copy.ip, copy.sp, copy.bp);
        let mut frames = framehop.iter_frames(copy.ip, registers, &mut cache, &mut read);
        addresses.clear();
        while let Ok(Some(frame)) = frames.next() {
            addresses.push(frame.address());
        }
    };

    let (mut our_stack, mut peer_stack, mut room) = (Vec::new(), Vec::new(), [0; MAX_DEPTH]);
    let (mut frames, mut different) = (0, 0);
    for copy in &copies {
        ours(copy, &mut our_stack);
        peer(copy, &mut peer_stack);
        frames += our_stack.len();
        different += usize::from(our_stack != peer_stack);
    }
    eprintln!("walk: of {} stacks with {frames} frames, {different} differ in framehop", copies.len());
    in_turn(
        || {
            let by_table =
                |copy: &StackCopy<'_>| _ = black_box(table.walk(&copy.registers(), |at| copy.read(at), &mut room));
            Ok([time_each(&copies, |copy| ours(copy, &mut our_stack)), time_each(&copies, by_table)])
        },
        || Ok([time_each(&copies, |copy| peer(copy, &mut peer_stack)); 2]),
    )
}
