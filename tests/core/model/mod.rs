//! A model of the builder and the deck with no cache, and random cases to hold them to it.
//!
//! A case is made from a tape of bytes, so the property tests and the fuzzer share all of this.

mod program;
mod reference;

use pprof_deck::{
    AddressSpace, Epoch, LabelValue, Labels, Mapping, Profile, ProfileBuilder, Sample, Segment, StackKind,
};
use program::{Answers, Program, Programs};
use reference::Layout;
use std::collections::BTreeMap;

/// Choices, read from bytes. After the end they are all 0.
pub struct Tape<'a>(pub &'a [u8]);

impl Tape<'_> {
    fn below(&mut self, limit: usize) -> usize {
        self.0.split_off_first().map_or(0, |&byte| usize::from(byte) % limit)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Locations, leaf first; each is its frames, innermost first.
pub type Stack = Vec<Vec<String>>;
/// The value of each stack and thread label.
pub type Counts = BTreeMap<(Stack, Option<String>), i64>;

struct Recorded {
    /// Kind, epoch number and PCs.
    segments: Vec<(StackKind, usize, Vec<u64>)>,
    truncated: bool,
    thread: Option<String>,
    value: i64,
}

pub struct Case {
    programs: Programs,
    space: AddressSpace,
    epochs: Vec<(Epoch, Layout)>,
    samples: Vec<Recorded>,
    /// What the simulated program was really doing at each sample, for cases that have one.
    truth: Vec<Stack>,
}

impl Case {
    /// Stacks of programs with random inline trees: whole, cut, recursive, and stopped on markers.
    pub fn simulated(tape: &mut Tape<'_>, answers_whole_chains: bool) -> Self {
        let answers = if answers_whole_chains { Answers::WholeChains } else { Answers::OneFrame };
        let mut case = Self::new((0..2).map(|_| Program::compiled(tape, answers)).collect());
        let bases = [0x1000, 0x5000];
        (0..2).for_each(|program| case.map(bases[program]..bases[program] + 0x1000, 0, program));
        while !tape.0.is_empty() {
            let (mut pcs, mut truth) = (Vec::new(), Vec::new());
            let logical = !answers_whole_chains || tape.below(4) > 0;
            for depth in 0..1 + tape.below(4) {
                let program = tape.below(2);
                let (offsets, frames) = case.programs.0[program].machine_frame(tape, depth == 0, logical);
                pcs.extend(offsets.iter().map(|offset| bases[program] + offset + 1));
                truth.push(frames);
            }
            let kind = if logical { StackKind::Logical } else { StackKind::ReturnAddresses };
            case.samples.push(Recorded { segments: vec![(kind, 0, pcs)], truncated: false, thread: None, value: 1 });
            case.truth.push(truth);
        }
        case
    }

    /// Any stacks, under mappings that overlap and change, with symbolizer answers that need make no sense.
    pub fn arbitrary(tape: &mut Tape<'_>) -> Self {
        let programs = (0..3).map(|_| match tape.pick(&[Answers::WholeChains, Answers::OneFrame, Answers::Any]) {
            Answers::Any => Program::arbitrary(tape),
            answers => Program::compiled(tape, answers),
        });
        let mut case = Self::new(programs.collect());
        let address = |tape: &mut Tape<'_>| (tape.below(48) as u64).wrapping_sub(8);
        case.map(0..32, 0, 0);
        while !tape.0.is_empty() {
            match tape.below(8) {
                0 => case.map(address(tape)..address(tape), tape.below(4) as u64, tape.below(3)),
                1 => case.unmap(address(tape)..address(tape)),
                _ => {
                    let segment = |tape: &mut Tape<'_>| {
                        use StackKind::{Adjusted, ExactLeaf, Logical, ReturnAddresses};
                        let kind = tape.pick(&[Logical, Logical, ExactLeaf, ReturnAddresses, Adjusted]);
                        let epoch = case.epochs.len() - 1 - tape.below(case.epochs.len().min(3));
                        (kind, epoch, (0..tape.below(6)).map(|_| address(tape)).collect())
                    };
                    let segments = (0..tape.pick(&[1, 1, 1, 0, 2, 3])).map(|_| segment(tape)).collect();
                    let thread = tape.pick(&[None, Some("a"), Some("b")]).map(String::from);
                    let (truncated, value) = (tape.below(8) == 7, tape.pick(&[1, 1, 7, 0, -1]));
                    case.samples.push(Recorded { segments, truncated, thread, value });
                }
            }
        }
        case
    }

    fn new(programs: Vec<Program>) -> Self {
        let space = AddressSpace::new();
        let epochs = vec![(space.epoch(), Layout::default())];
        Self { programs: Programs(programs), space, epochs, samples: Vec::new(), truth: Vec::new() }
    }

    fn unmap(&mut self, range: std::ops::Range<u64>) {
        // A token expires after 1,024 more epochs, and all samples are added at the end.
        if self.epochs.len() < 1000 {
            self.space.unmap(range.clone());
            self.cover(&range);
        }
    }

    fn cover(&mut self, range: &std::ops::Range<u64>) {
        let (token, mut layout) = self.epochs.last().unwrap().clone();
        let changed = layout.cut(range);
        assert_eq!(self.space.epoch() != token, changed, "an epoch ends exactly when a range is taken away");
        if changed {
            self.epochs.push((self.space.epoch(), layout));
        }
    }

    fn map(&mut self, range: std::ops::Range<u64>, offset: u64, program: usize) {
        if self.epochs.len() < 1000 {
            let result = self.space.map(Mapping::new(range.clone(), offset, program.to_string()));
            assert_eq!(result.is_err(), range.is_empty());
            self.cover(&range);
            self.epochs.last_mut().unwrap().1.add(range, offset, program);
        }
    }

    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// The profile of the samples with these numbers, added in this order; without names if `named` is false.
    pub fn profile(&self, order: impl IntoIterator<Item = usize>, named: bool) -> Profile {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        builder.set_time(std::time::UNIX_EPOCH, std::time::Duration::ZERO);
        for recorded in order.into_iter().map(|index| &self.samples[index]) {
            let segments = recorded.segments.iter();
            let segments: Vec<_> = segments
                .map(|(kind, epoch, pcs)| Segment::new(&self.space, pcs).kind(*kind).epoch(self.epochs[*epoch].0))
                .collect();
            let (values, labels) =
                ([recorded.value], recorded.thread.as_ref().map(|name| Labels::new([("thread", name)])));
            let mut sample = match &recorded.segments[..] {
                [(kind, epoch, pcs)] => Sample::new(&self.space, pcs, &values).kind(*kind).epoch(self.epochs[*epoch].0),
                _ => Sample::from_segments(&segments, &values),
            };
            sample = labels.as_ref().map_or(sample, |labels| sample.labels(labels));
            builder.add(if recorded.truncated { sample.truncated() } else { sample }).unwrap();
        }
        if named { builder.take().resolve(&self.programs) } else { builder.take().resolve(&()) }
    }

    /// What the model makes of each sample on its own.
    pub fn expected(&self) -> Counts {
        add_up(self.samples.iter().map(|sample| {
            let segments = sample.segments.iter();
            let mut stack: Stack = segments
                .flat_map(|(kind, epoch, pcs)| reference::locations(&self.programs, &self.epochs[*epoch].1, *kind, pcs))
                .collect();
            if sample.truncated || stack.is_empty() {
                stack.push(vec![if sample.truncated { "[truncated]" } else { "[no stack]" }.into()]);
            }
            ((stack, sample.thread.clone()), sample.value)
        }))
    }

    pub fn truth(&self) -> Counts {
        add_up(self.truth.iter().map(|stack| ((stack.clone(), None), 1)))
    }

    pub fn total(&self) -> i64 {
        self.samples.iter().map(|sample| sample.value).sum()
    }

    pub fn symbolize(&self, profile: Profile) -> Profile {
        profile.symbolize(&self.programs)
    }
}

fn add_up(samples: impl Iterator<Item = ((Stack, Option<String>), i64)>) -> Counts {
    let mut counts = Counts::new();
    samples.for_each(|(key, value)| *counts.entry(key).or_default() += value);
    counts.retain(|_, value| *value != 0);
    counts
}

/// A profile in the model's terms. An address without a function is `?` and the address.
pub fn counts(profile: &Profile) -> Counts {
    add_up(profile.samples().map(|sample| {
        let stack = sample.locations().map(|location| {
            let frames =
                location.frames().filter(|frame| !frame.name().contains("0x")).map(|frame| match frame.file() {
                    "" => frame.name().to_owned(),
                    file => format!("{}@{file}:{}", frame.name(), frame.line()),
                });
            Some(frames.collect::<Vec<_>>())
                .filter(|frames| !frames.is_empty())
                .unwrap_or(vec![format!("?{}", location.address())])
        });
        let thread = sample.label("thread").map(|value| match value {
            LabelValue::Text(text) => text.to_owned(),
            other => panic!("{other:?}"),
        });
        ((stack.collect(), thread), sample.values()[0])
    }))
}

/// The same, with each stack's frames in one list.
pub fn flattened(counts: Counts) -> Counts {
    add_up(counts.into_iter().map(|((stack, thread), value)| ((vec![stack.concat()], thread), value)))
}

/// Writes the profile and reads it, which checks every id and reference.
pub fn stored(profile: &Profile) -> Profile {
    let mut bytes = Vec::new();
    profile.write_with(&mut bytes, &pprof_deck::WriteOptions::new().with_gzip_level(None)).unwrap();
    Profile::read(&bytes[..]).unwrap()
}
