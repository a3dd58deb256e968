//! Visits each object of a graph once, breadth first from the roots.
//!
//! The host's ids are first replaced by *numbers*, which are positions in the list of objects.

use super::objects::{Object, ReportedHeap, RootKind};
use super::paths::Paths;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use std::collections::VecDeque;
use std::hash::BuildHasher;

/// No object's number.
const NONE: u32 = u32::MAX;
/// How many lookups run side by side, so that their cache misses overlap.
const BATCH: usize = 64;

/// Counts every object under its path, and notes what was wrong with the graph.
pub(super) fn walk(heap: ReportedHeap, paths: &mut Paths, notes: &mut Vec<String>) {
    let ReportedHeap { objects, mut references, extra_references, mut roots } = heap;
    let (index, repeats) = ObjectNumbers::new(&objects);
    let mut dangling = index.replace_ids(&mut references);
    let mut find = |id| {
        let number = index.find(id);
        dangling += u64::from(number.is_none() && id != 0);
        number
    };

    let mut search = RootSearch {
        objects: &objects,
        references: &references,
        extra_references: HashMap::default(),
        seen: vec![0; objects.len().div_ceil(64)],
        queue: VecDeque::new(),
    };
    for &(first, repeat) in &repeats {
        search.mark(repeat);
        let extra = search.references_of(repeat);
        search.extra_references.entry(first).or_default().extend(extra);
    }
    for (from, to) in extra_references {
        if let Some((from, to)) = find(from).and_then(|from| Some((from, find(to)?))) {
            search.extra_references.entry(from).or_default().push(to);
        }
    }
    roots.sort_by_key(|&(_, kind, _)| kind as u8);
    let roots: Vec<_> = roots.into_iter().filter_map(|(id, kind, name)| Some((find(id)?, kind, name))).collect();
    drop(index);

    let finalizers = roots.partition_point(|&(_, kind, _)| kind != RootKind::Finalizer);
    for roots in [&roots[..finalizers], &roots[finalizers..]] {
        for &(object, kind, name) in roots {
            if search.mark(object) {
                search.queue.push_back((object, paths.root(kind.frame(), name)));
            }
        }
        search.run(paths);
    }
    let unreachable = paths.root("[unreachable]", 0);
    for (object, number) in objects.iter().zip(0..) {
        if search.mark(number) {
            paths.count(unreachable, object.name, object.size);
        }
    }

    if !repeats.is_empty() {
        notes.push(format!("objects that were added again: {}", repeats.len()));
    }
    if dangling > 0 {
        notes.push(format!("references and roots to objects that were never added: {dangling}"));
    }
}

struct RootSearch<'a> {
    objects: &'a [Object],
    /// Object numbers, or `NONE`.
    references: &'a [u64],
    /// By object: the references that came from `add_reference`, or from adding the object again.
    extra_references: HashMap<u32, Vec<u32>>,
    /// A bit for each object.
    seen: Vec<u64>,
    /// Objects that are marked but not yet counted, each with the path of what refers to it.
    queue: VecDeque<(u32, u32)>,
}

impl<'a> RootSearch<'a> {
    /// Returns whether this is the object's first visit.
    #[inline]
    fn mark(&mut self, object: u32) -> bool {
        let (word, bit) = (&mut self.seen[object as usize / 64], 1 << (object % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    }

    #[inline]
    fn references_of(&self, object: u32) -> impl Iterator<Item = u32> + use<'a> {
        let start = object.checked_sub(1).map_or(0, |before| self.objects[before as usize].references_end);
        let own = &self.references[start as usize..self.objects[object as usize].references_end as usize];
        own.iter().map(|&number| number as u32).filter(|&number| number != NONE)
    }

    fn run(&mut self, paths: &mut Paths) {
        let (mut batch, mut targets) = (Vec::with_capacity(BATCH), Vec::with_capacity(BATCH));
        while !self.queue.is_empty() {
            // Short loops that only load let the processor wait for many objects at once.
            let next = self.queue.drain(..self.queue.len().min(BATCH));
            batch.extend(next.map(|(number, holder)| (number, holder, self.objects[number as usize])));
            targets.extend(batch.iter().map(|&(number, ..)| self.references_of(number).peekable()));
            targets.iter_mut().for_each(|own| _ = own.peek());
            for ((number, holder, object), own) in batch.drain(..).zip(targets.drain(..)) {
                let path = paths.count(holder, object.name, object.size);
                let extra = if self.extra_references.is_empty() { None } else { self.extra_references.remove(&number) };
                for target in own.chain(extra.into_iter().flatten()) {
                    if self.mark(target) {
                        self.queue.push_back((target, path));
                    }
                }
            }
        }
    }
}

/// Finds an object's number by its id: open addressing, at most half full.
struct ObjectNumbers<'a> {
    objects: &'a [Object],
    slots: Vec<u32>,
    hasher: RandomState,
}

impl<'a> ObjectNumbers<'a> {
    /// Also returns the objects whose id an earlier one has: the first, and the repeat.
    fn new(objects: &'a [Object]) -> (Self, Vec<(u32, u32)>) {
        let mut index = Self { objects, slots: vec![NONE; 2 * objects.len() + 1], hasher: RandomState::default() };
        let mut repeats = Vec::new();
        for (batch, first) in objects.chunks(BATCH).zip((0..=u32::MAX).step_by(BATCH)) {
            let first_slots = index.first_slots(batch.iter().map(|object| object.id));
            for ((object, first_slot), number) in batch.iter().zip(first_slots).zip(first..) {
                let slot = index.slot_of(object.id, first_slot);
                match index.slots[slot] {
                    NONE => index.slots[slot] = number,
                    earlier => repeats.push((earlier, number)),
                }
            }
        }
        (index, repeats)
    }

    /// The slot at which the search for `id` starts.
    #[inline]
    fn first_slot(&self, id: u64) -> usize {
        ((u128::from(self.hasher.hash_one(id)) * self.slots.len() as u128) >> 64) as usize
    }

    /// The first slots of up to `BATCH` ids. It also reads what is in them, to have it in the cache.
    #[inline]
    fn first_slots(&self, ids: impl Iterator<Item = u64>) -> [usize; BATCH] {
        let mut first_slots = [0; BATCH];
        first_slots.iter_mut().zip(ids).for_each(|(first_slot, id)| *first_slot = self.first_slot(id));
        let (numbers, last) =
            (first_slots.map(|first_slot| self.slots[first_slot] as usize), self.objects.len().saturating_sub(1));
        let held = numbers.iter().filter_map(|&number| self.objects.get(number.min(last)));
        std::hint::black_box(held.fold(0, |sum, object| sum ^ object.id));
        first_slots
    }

    /// The slot that has `id`, or the free one where it belongs.
    #[inline]
    fn slot_of(&self, id: u64, mut slot: usize) -> usize {
        while self.slots[slot] != NONE && self.objects[self.slots[slot] as usize].id != id {
            slot = if slot + 1 == self.slots.len() { 0 } else { slot + 1 };
        }
        slot
    }

    fn find(&self, id: u64) -> Option<u32> {
        Some(self.slots[self.slot_of(id, self.first_slot(id))]).filter(|&number| number != NONE)
    }

    /// Puts numbers in the place of ids. Returns how many, other than 0, are no object's.
    fn replace_ids(&self, ids: &mut [u64]) -> u64 {
        let mut dangling = 0;
        for batch in ids.chunks_mut(BATCH) {
            let first_slots = self.first_slots(batch.iter().copied());
            for (id, first_slot) in batch.iter_mut().zip(first_slots) {
                let number = self.slots[self.slot_of(*id, first_slot)];
                dangling += u64::from(number == NONE && *id != 0);
                *id = number.into();
            }
        }
        dangling
    }
}
