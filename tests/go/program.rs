//! Builds and runs `tests/fixtures/go/stacks`, and reads what it prints.

use crate::support::{project, run};
use pprof_deck::{AddressSpace, Labels, NativeSymbolizer, Profile, ProfileBuilder, RawProfile, Sample, StackKind};
use std::path::PathBuf;
use std::process::Command;

/// A `runtime.Frame`.
#[derive(Clone, Debug)]
pub struct GoFrame {
    /// As in `runtime.Callers`.
    pub pc: u64,
    pub entry: u64,
    pub call: Call,
}

/// A function as `runtime.CallersFrames` names it, a file and a line.
pub type Call = (String, String, i64);

pub fn call(frame: pprof_deck::Frame<'_>) -> Call {
    let name = match (frame.name().find('['), frame.name().rfind(']')) {
        (Some(open), Some(close)) => format!("{}[...]{}", &frame.name()[..open], &frame.name()[close + 1..]),
        _ => frame.name().to_owned(),
    };
    (name, frame.file().to_owned(), frame.line())
}

pub struct Program {
    pub binary: PathBuf,
    pub space: AddressSpace,
    pub stacks: Vec<Vec<GoFrame>>,
    /// PCs from all over the program.
    pub points: Vec<GoFrame>,
    /// Go's own profile of `stacks`.
    pub profile: Profile,
    _folder: tempfile::TempDir,
}

impl Program {
    pub fn run(flags: &[&str], cgo: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (binary, profile) = (folder.path().join("stacks"), folder.path().join("heap.pb.gz"));
        let mut build = Command::new("go");
        build.current_dir(project("tests/fixtures/go/stacks"));
        build.envs([("CC", "gcc"), ("CGO_ENABLED", if cgo { "1" } else { "0" })]);
        run(build.args(["build", "-buildvcs=false", "-o"]).arg(&binary).args(flags));

        let (mut map, mut stacks) = (String::new(), Vec::<Vec<GoFrame>>::new());
        for line in run(Command::new(&binary).arg(&profile)).lines() {
            match line.split('\t').collect::<Vec<_>>()[..] {
                ["map", line] => map.extend([line, "\n"]),
                ["stack" | "points"] => stacks.push(Vec::new()),
                ["frame", pc, entry, line, file, name] => stacks.last_mut().unwrap().push(GoFrame {
                    pc: pc.parse().unwrap(),
                    entry: entry.parse().unwrap(),
                    call: (name.into(), file.into(), line.parse().unwrap()),
                }),
                _ => panic!("{line}"),
            }
        }
        let points = stacks.pop().unwrap();
        let profile = Profile::read(std::fs::File::open(profile).unwrap()).unwrap();
        Self { binary, space: AddressSpace::from_proc_maps(map).unwrap(), stacks, points, profile, _folder: folder }
    }

    /// A profile of logical stacks, which [`in_order`] tells apart.
    pub fn record(&self, stacks: &[&[GoFrame]]) -> RawProfile {
        let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
        for (stack, number) in stacks.iter().zip(1i64..) {
            let pcs: Vec<u64> = stack.iter().map(|frame| frame.pc).collect();
            let labels = Labels::new([("number", number.to_string().as_str())]);
            builder.add(Sample::new(&self.space, &pcs, &[number]).kind(StackKind::Logical).labels(&labels)).unwrap();
        }
        builder.take()
    }

    pub fn resolve(&self, stacks: &[&[GoFrame]]) -> Profile {
        self.record(stacks).resolve(&NativeSymbolizer::new())
    }
}

/// The samples in the order of the stacks that they were recorded from.
pub fn in_order(profile: &Profile) -> Vec<pprof_deck::SampleView<'_>> {
    let mut samples: Vec<_> = profile.samples().collect();
    samples.sort_by_key(|sample| sample.values()[0]);
    samples
}
