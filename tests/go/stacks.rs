//! Logical stacks of a real program, against `runtime.CallersFrames` and Go's own profile.

use crate::program::{Call, GoFrame, Program, call, in_order};
use crate::support::reread;
use pprof_deck::profile::{LocationView, SampleView};
use pprof_deck::{NativeSymbolizer, Profile, ProfileBuilder, Sample, StackKind};
use std::collections::HashSet;

fn calls(sample: &SampleView<'_>) -> Vec<Call> {
    sample.frames().map(call).collect()
}

fn go_calls(stack: &[GoFrame]) -> Vec<Call> {
    stack.iter().map(|frame| frame.call.clone()).collect()
}

/// Go's profile keeps one file for each name, so files are left out.
fn location_text(location: LocationView<'_>) -> String {
    let frames = location.frames().map(|frame| format!("{}:{}:{}", frame.name(), frame.start_line(), frame.line()));
    format!("{:#x} {}", location.address(), frames.collect::<Vec<_>>().join("<-"))
}

fn whole(program: &Program) -> Vec<&[GoFrame]> {
    program.stacks.iter().map(Vec::as_slice).collect()
}

/// Every stack cut after each of its PCs, and the whole stack's number.
fn cuts(program: &Program) -> (Vec<&[GoFrame]>, Vec<usize>) {
    let stacks = program.stacks.iter().enumerate();
    stacks.flat_map(|(number, stack)| (1..stack.len()).map(move |len| (&stack[..len], number))).unzip()
}

fn whole_stacks_equal_callers_frames(program: &Program) {
    assert!(program.stacks.len() > 500, "{}", program.stacks.len());
    let profile = program.resolve(&whole(program));
    assert_eq!(profile.samples().len(), program.stacks.len());
    for (sample, stack) in in_order(&profile).iter().zip(&program.stacks) {
        assert_eq!(calls(sample), go_calls(stack));
    }
}

fn locations_are_those_of_gos_profile(program: &Program) {
    // Go's heap profile leaves out the allocator's frames, unless there are no others, and `runtime.goexit`.
    let shown = program.stacks.iter().map(|stack| {
        let own =
            |frame: &GoFrame| !["runtime.", "internal/runtime/"].iter().any(|name| frame.call.0.starts_with(name));
        let stack = &stack[stack.iter().position(own).unwrap_or(0)..];
        &stack[..stack.len() - usize::from(stack.last().unwrap().call.0 == "runtime.goexit")]
    });
    let text = |sample: SampleView<'_>| sample.locations().map(location_text).collect::<Vec<_>>();
    let theirs: HashSet<_> = program.profile.samples().map(text).collect();
    for ours in program.resolve(&shown.collect::<Vec<_>>()).samples().map(text) {
        let nearest = || theirs.iter().max_by_key(|theirs| theirs.iter().zip(&ours).filter(|(a, b)| a == b).count());
        assert!(theirs.contains(&ours), "ours {ours:#?}\nGo's nearest {:#?}", nearest());
    }
}

fn cuts_end_with_their_machine_function(program: &Program) {
    let (profile, (cuts, numbers)) = (program.resolve(&whole(program)), cuts(program));
    let (samples, cut_profile) = (in_order(&profile), program.resolve(&cuts));
    let mut restored = 0;
    for ((sample, cut), number) in in_order(&cut_profile).iter().zip(&cuts).zip(numbers) {
        let mut ends = samples[number].locations().scan(0, |end, location| {
            *end += location.frames().len();
            Some(*end)
        });
        let (stack, end) = (&program.stacks[number], ends.find(|&end| end >= cut.len()).unwrap());
        assert!(stack[cut.len() - 1..end].iter().all(|frame| frame.entry == stack[end - 1].entry));
        assert_eq!(calls(sample), go_calls(&stack[..end]), "cut after {} PCs", cut.len());
        restored += end - cut.len();
    }
    assert!(restored > 1000, "{restored}");
}

fn symbolizing_later_equals_symbolizing_at_once(program: &Program) {
    let stacks = [whole(program), cuts(program).0.into_iter().step_by(7).collect()].concat();
    let later = reread(&program.record(&stacks).resolve(&())).symbolize(&NativeSymbolizer::new());
    let text = |profile: &Profile| {
        let sample = |own: &SampleView<'_>| {
            (own.locations().map(location_text).collect::<Vec<_>>(), calls(own), own.labels().len())
        };
        in_order(profile).iter().map(sample).collect::<Vec<_>>()
    };
    assert!(text(&later) == text(&program.resolve(&stacks)));
}

fn every_function_is_named_as_the_runtime_names_it(program: &Program) {
    // The runtime gives padding a name but no line, and takes the first name of the table for none.
    let points: Vec<_> = program
        .points
        .iter()
        .filter(|point| point.call.2 > 0 && !point.call.0.is_empty())
        .map(std::slice::from_ref)
        .collect();
    assert!(points.len() > 10_000, "{}", points.len());
    for (sample, point) in in_order(&program.resolve(&points)).iter().zip(points) {
        assert_eq!(calls(sample)[0], point[0].call, "{:#x}", point[0].pc);
    }
}

fn check(program: &Program) {
    whole_stacks_equal_callers_frames(program);
    locations_are_those_of_gos_profile(program);
    cuts_end_with_their_machine_function(program);
    symbolizing_later_equals_symbolizing_at_once(program);
}

macro_rules! builds {
    ($($name:ident: $cgo:literal, $flags:expr;)*) => {$(
        #[test]
        #[ignore = "needs go, gcc and lld"]
        fn $name() {
            let program = Program::run(&$flags, $cgo);
            check(&program);
            every_function_is_named_as_the_runtime_names_it(&program);
        }
    )*};
}

builds! {
    normal_build_agrees_with_go: false, [];
    stripped_build_agrees_with_go: false, ["-ldflags=-s -w"];
    pie_agrees_with_go: false, ["-buildmode=pie"];
    stripped_pie_agrees_with_go: false, ["-buildmode=pie", "-ldflags=-s -w"];
    stripped_cgo_pie_linked_by_lld_agrees_with_go: true,
        ["-buildmode=pie", "-ldflags=-s -w -linkmode=external '-extldflags=-B/usr/lib/llvm-19/bin -fuse-ld=lld'"];
}

#[test]
#[ignore = "needs go and gcc"]
fn cgo_build_has_go_frames_from_the_table_and_c_frames_from_dwarf() {
    use object::{Object, ObjectSymbol};
    let program = Program::run(&["-ldflags=-linkmode=external"], true);
    check(&program);

    let binary = std::fs::read(&program.binary).unwrap();
    let c_outer = object::File::parse(&binary[..]).unwrap().symbol_by_name("c_outer").unwrap().address();
    let mut builder = ProfileBuilder::new([("samples", "count")]).unwrap();
    let caller = program.stacks[0].last().unwrap();
    builder.add(Sample::new(&program.space, &[c_outer + 1, caller.pc], &[1]).kind(StackKind::Logical)).unwrap();
    let profile = builder.take().resolve(&NativeSymbolizer::new());
    let expected = format!("c_inner<-c_outer {}", caller.call.0);
    assert_eq!(crate::support::stacks(&profile).into_keys().collect::<Vec<_>>(), [expected]);
}
