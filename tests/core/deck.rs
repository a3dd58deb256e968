//! The faults that inlining decks have shipped with.

use crate::support::{reread, stack_text};
use crate::{Listed, assert_stacks, counting, space_with};
use pprof_deck::{Frame, FrameSink, LabelValue, Mapping, Profile, Sample, Segment, StackKind, Symbolizer};

// C is inlined in B, and B in A. `A_CALL` is a real call in A, on the line that also has the inlined call of B.
const A: u64 = 0x10;
const B: u64 = 0x13;
const C: u64 = 0x16;
const A_CALL: u64 = 0x19;
const X: u64 = 0x40;
// `g<a,b>` is inlined in `g<b,a>`, and `r` in itself.
const G_OUTER: u64 = 0x50;
const G_INNER: u64 = 0x53;
const R_OUTER: u64 = 0x60;
const R_INNER: u64 = 0x63;
// C is inlined in B, and B in the wrapper W.
const IN_W: u64 = 0x70;
const B_IN_W: u64 = 0x73;
const C_IN_W: u64 = 0x76;

fn program(whole_chains: bool) -> Listed<'static> {
    let call = |name, line| Frame::new(name).with_line(line).with_column(1);
    let (a, b, c, w) = (call("A", 30), call("B", 20), call("C", 10), call("W", 1).with_wrapper(true));
    let g = |system_name| call("g[...]", 5).with_system_name(system_name);
    let chains = [
        (A, vec![a]),
        (B, vec![b, a]),
        (C, vec![c, b, a]),
        (A_CALL, vec![a.with_column(9)]),
        (X, vec![call("X", 40)]),
        (G_OUTER, vec![g("g<b,a>")]),
        (G_INNER, vec![g("g<a,b>"), g("g<b,a>")]),
        (R_OUTER, vec![call("r", 7)]),
        (R_INNER, vec![call("r", 7), call("r", 7)]),
        (IN_W, vec![w]),
        (B_IN_W, vec![b, w]),
        (C_IN_W, vec![c, b, w]),
    ];
    let answers = chains.map(|(pc, chain)| {
        let frames =
            chain.iter().enumerate().map(|(at, frame)| frame.with_entry(pc & !0xf).with_inlined(at + 1 < chain.len()));
        (pc, frames.take(if whole_chains { usize::MAX } else { 1 }).collect())
    });
    Listed(answers.into())
}

/// Stack `n` of the list has the value `n + 1`.
fn profile(kind: StackKind, stacks: &[&[u64]], symbolizer: &impl Symbolizer) -> Profile {
    let (space, mut builder) = (space_with([Mapping::new(0..0x100, 0, "app")]), counting());
    for (stack, value) in stacks.iter().zip(1..) {
        let pcs: Vec<u64> = stack.iter().map(|pc| pc + 1).collect();
        builder.add(Sample::new(&space, &pcs, &[value]).kind(kind)).unwrap();
    }
    builder.take().resolve(symbolizer)
}

/// Holds logical stacks to their locations, in both orders.
#[track_caller]
fn check(whole_chains: bool, rows: &[(&[u64], &str)]) {
    for rows in [rows.to_vec(), rows.iter().rev().copied().collect()] {
        let stacks: Vec<_> = rows.iter().map(|row| row.0).collect();
        let mut expected = std::collections::BTreeMap::new();
        rows.iter().zip(1..).for_each(|(row, value)| *expected.entry(row.1).or_default() += value);
        assert_stacks(&profile(StackKind::Logical, &stacks, &program(whole_chains)), &Vec::from_iter(expected));
    }
}

#[test]
fn cut_stack_does_not_answer_for_a_whole_one_or_swallow_a_stranger() {
    check(true, &[(&[C, B, A], "C<-B<-A"), (&[C], "C<-B<-A"), (&[C, X], "C<-B<-A X"), (&[C, B, X], "C<-B<-A X")]);
    check(false, &[(&[C, B, A], "C<-B<-A"), (&[C], "C"), (&[C, X], "C X"), (&[C, B, X], "C<-B X")]);
}

#[test]
fn marker_pc_seen_first_as_leaf_does_not_repeat_its_caller() {
    for whole_chains in [true, false] {
        check(whole_chains, &[(&[B, A, X], "B<-A X"), (&[C, B, A, X], "C<-B<-A X"), (&[A, X], "A X")]);
    }
}

#[test]
fn generics_and_recursion_keep_every_frame_once() {
    for whole_chains in [true, false] {
        check(whole_chains, &[(&[G_INNER, G_OUTER], "g[...]<-g[...]"), (&[B, A, B, A], "B<-A B<-A")]);
    }
    check(true, &[(&[R_INNER, R_OUTER], "r<-r"), (&[R_INNER, R_OUTER, R_INNER, R_OUTER], "r<-r r<-r")]);
    check(false, &[(&[R_INNER, R_OUTER], "r r")]);
}

#[test]
fn real_call_on_the_line_of_an_inlined_one_is_no_marker() {
    check(true, &[(&[B, A_CALL], "B<-A A"), (&[B, A], "B<-A")]);
}

#[test]
fn wrapper_is_left_out_of_whole_and_cut_stacks_alike() {
    check(
        true,
        &[(&[C_IN_W, B_IN_W, X], "C<-B X"), (&[C_IN_W, X], "C<-B X"), (&[C_IN_W], "C<-B"), (&[IN_W, X], "W X")],
    );
}

#[test]
fn frames_of_several_addresses_may_be_pushed_in_turn() {
    struct DepthByDepth(Listed<'static>);
    impl Symbolizer for DepthByDepth {
        fn symbolize(&self, _: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> pprof_deck::Result<()> {
            for depth in 0..3 {
                for (address, chain) in self.0.0.iter().filter(|(_, chain)| depth < chain.len()) {
                    addresses.binary_search(address).into_iter().for_each(|index| sink.push(index, &chain[depth]));
                }
            }
            Ok(())
        }
    }
    // A wrapper in the middle has to be remembered when the frame after it comes.
    let mut symbols = program(true);
    symbols.0.push((0x80, ["C", "W", "A"].map(|name| Frame::new(name).with_wrapper(name == "W")).into()));
    let profile = profile(StackKind::Logical, &[&[C, X], &[0x80], &[C_IN_W]], &DepthByDepth(symbols));
    assert_stacks(&profile, &[("C<-B<-A X", 1), ("C<-A", 2), ("C<-B", 3)]);
}

#[test]
fn endless_chain_keeps_its_innermost_frames_and_its_outermost() {
    let mut chain = vec![Frame::new("inner"); 9_999];
    chain.extend([Frame::new("dropped").with_wrapper(true), Frame::new("outer")]);
    // The second entry for `A` comes after another address, when the chain is full.
    let symbols = Listed(vec![(A, chain), (X, vec![Frame::new("X")]), (A, vec![Frame::new("last")])]);
    let expected = format!("{}last X", "inner<-".repeat(9_999));
    assert_stacks(&profile(StackKind::Logical, &[&[A, X]], &symbols), &[(&expected, 1)]);
}

#[test]
fn physical_neighbours_never_merge_and_keep_their_wrappers() {
    let profile = profile(StackKind::ReturnAddresses, &[&[C, B, A], &[C_IN_W]], &program(true));
    assert_stacks(&profile, &[("C<-B<-A B<-A A", 1), ("C<-B<-W", 2)]);
}

#[test]
fn like_frames_at_different_places_stay_distinct() {
    let init = |file| vec![Frame::new("init").with_file(file).with_line(3)];
    let symbols = Listed(vec![(1, init("a.c")), (2, init("a.c")), (3, init("b.c"))]);
    let profile = reread(&profile(StackKind::ReturnAddresses, &[&[1], &[2], &[3]], &symbols));
    let leaves = profile.samples().map(|sample| (sample.values()[0], sample.frames().next().unwrap().file()));
    assert_eq!(leaves.collect::<Vec<_>>(), [(1, "a.c"), (2, "a.c"), (3, "b.c")]);

    let mut builder = counting();
    crate::add_named(&mut builder, "first", &[1]);
    crate::add_named(&mut builder, "second", &[2]);
    assert_stacks(&builder.take().resolve(&()), &[("first", 1), ("second", 2)]);
}

#[test]
fn stored_label_marks_logical_ranges_from_the_root_until_they_are_resolved() {
    let (space, mut builder) = (space_with([Mapping::new(0..0x100, 0, "app")]), counting());
    let logical = |pcs| Segment::new(&space, pcs).kind(StackKind::Logical);
    let script = [Frame::new("inner").with_inlined(true), Frame::new("outer")];
    let segments = [logical(&[C + 1, B + 1]), logical(&[A + 1]), Segment::named(&script), logical(&[B + 1, A + 1])];
    builder.add(Sample::from_segments(&segments, &[1]).truncated()).unwrap();

    let stored = reread(&builder.take().resolve(&()));
    let sample = stored.samples().next().unwrap();
    assert_eq!(stack_text(&sample), "0x16 0x13 0x10 inner<-outer 0x13 0x10 [truncated]");
    assert_eq!(sample.label("pprof_deck::logical"), Some(LabelValue::Text("1..3,4..5,5..")));

    let named = stored.symbolize(&program(true));
    assert_stacks(&named, &[("C<-B<-A A inner<-outer B<-A [truncated]", 1)]);
    assert_eq!(named.samples().next().unwrap().labels().len(), 0);
}
