//! Frames that come with names, as from rbspy or py-spy: the CPU time from the first sample to the gzipped profile.
//!
//! The samples are those of a recording, in its order, with the name, file and line of each machine frame.

use super::add::new_builder;
use super::{Figures, Line, Row, Setup, in_turn};
use crate::input::{Recording, Samples, space_of};
use crate::peer::named::{Interner, NamedFrame};
use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use peers::measure::timed;
use pprof_deck::{Frame, NativeSymbolizer, Profile, Sample, Segment};

pub const ROW: Row = Row {
    name: "named",
    inputs: ["python.txt", "rg.txt"],
    measure,
    lines: &[Line { work: "Named frames to a profile", peer: "interner", unit: "ms", target: "2" }],
};

/// The stacks hold indexes into `frames`.
struct NamedSamples {
    frames: Vec<NamedFrame<'static>>,
    stacks: Samples<u32>,
}

impl NamedSamples {
    fn new(Recording { maps, samples }: Recording) -> Result<Self> {
        let addresses = samples.distinct_addresses();
        let mut frames = vec![("[unknown]", "", 0); addresses.len()];
        let mut texts = HashSet::<&'static str>::default();
        let mut keep = |text: &str| {
            let kept = texts.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
            texts.insert(kept);
            kept
        };
        // The outermost frame of an address comes last, and so stays.
        space_of(&maps)?.frames_at_each(&addresses, &NativeSymbolizer::new(), |index, frame| {
            frames[index] = (keep(frame.name()), keep(frame.file()), frame.line() as u32);
        });
        let indexes = HashMap::from_iter(addresses.into_iter().zip(0..));
        let stacks = Samples { frames: samples.frames.iter().map(|pc| indexes[pc]).collect(), rows: samples.rows };
        Ok(Self { frames, stacks })
    }

    fn iter(&self) -> impl Iterator<Item = (impl Iterator<Item = NamedFrame<'static>>, i64)> {
        self.stacks.iter().map(|(stack, value)| (stack.iter().map(|&index| self.frames[index as usize]), value))
    }
}

fn ours(samples: &NamedSamples) -> Result<Vec<u8>> {
    let (mut builder, mut frames) = (new_builder()?, Vec::new());
    for (stack, value) in samples.iter() {
        frames.clear();
        frames.extend(stack.map(|(name, file, line)| Frame::new(name).with_file(file).with_line(line.into())));
        builder.add(Sample::from_segments(&[Segment::named(&frames)], &[value]))?;
    }
    Ok(builder.take().resolve(&()).to_gzip()?)
}

fn peer(samples: &NamedSamples) -> Result<Vec<u8>> {
    let mut interner = Interner::default();
    samples.iter().for_each(|(stack, value)| interner.add(stack, value));
    interner.finish()
}

fn measure(setup: &Setup) -> Result<Figures> {
    let samples = NamedSamples::new(Recording::read(&setup.input)?)?;
    let shape = |bytes: Vec<u8>| Profile::read(&*bytes).map(|profile| (profile.samples().len(), profile.totals()));
    ensure!(shape(ours(&samples)?)? == shape(peer(&samples)?)?, "the profiles differ");
    let time = |job: fn(&NamedSamples) -> Result<Vec<u8>>| {
        let (profile, time) = timed(|| job(&samples));
        profile.map(|_| [1e3 * time.cpu])
    };
    in_turn(|| time(ours), || time(peer))
}
