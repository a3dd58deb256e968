use crate::{assert_stacks, seeded, with_stack};
use pprof_deck::threads::{Thread, ThreadDump};
use pprof_deck::{AddressSpace, ErrorKind, Frame, LabelValue, Labels, Mapping, Sample, Segment};
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

fn dump_of<'a>(threads: impl IntoIterator<Item = (Thread, &'a str)>) -> ThreadDump {
    let mut dump = ThreadDump::new();
    threads.into_iter().for_each(|(thread, names)| with_stack(names, |stack| dump.add(thread, stack)).unwrap());
    dump
}

fn blocked(id: u64, target: u64) -> Thread {
    Thread::new(id).with_state("blocked").with_waited(Duration::from_millis(500 * id)).with_waits_for(target)
}

fn service() -> Vec<(Thread, &'static str)> {
    vec![
        (Thread::new(1).with_name("writer").with_state("sleeping"), "sleep flush start"),
        (blocked(2, 1).with_name("worker-a"), "lock handle start"),
        (blocked(3, 2).with_name("worker-b"), "lock handle start"),
        (blocked(4, 1), "lock handle start"),
        (Thread::new(5), "handle start"),
        (blocked(7, 6), "lock walk walk walk main"),
        (blocked(6, 7), "lock save main"),
        (blocked(8, 7), ""),
        (blocked(9, 99), "join start"),
    ]
}

#[test]
fn like_stacks_are_one_sample_whatever_the_threads_are_called() {
    let profile = dump_of(service().drain(..5)).snapshot().resolve(&());
    let expected = [("sleep flush start", [1, 0]), ("lock handle start", [3, 4_500_000_000]), ("handle start", [1, 0])];
    assert_stacks(&profile, &expected);
    let states: BTreeSet<_> = profile.samples().map(|s| format!("{:?}", s.labels().collect::<Vec<_>>())).collect();
    assert_eq!(
        states,
        [r#"[("state", Text("blocked"))]"#, r#"[("state", Text("sleeping"))]"#, "[]"].map(Into::into).into()
    );
    assert_eq!((profile.samples().len(), profile.default_sample_index()), (3, 0));
    assert_eq!(profile.comments().collect::<Vec<_>>(), [r#"thread 1 "writer" (sleeping) blocks 3 threads"#]);
}

#[test]
fn tree_and_report_do_not_depend_on_the_order_of_the_threads() {
    for dump in [dump_of(service()), dump_of(service().into_iter().rev())] {
        crate::support::assert_golden("thread_dump.txt", &format!("{}\n{}", dump.stack_tree(&()), dump.wait_report()));
    }
}

#[test]
fn tree_shows_addresses_and_files_and_keeps_hostile_names_on_their_line() {
    let (space, labels, mut dump) = (AddressSpace::new(), Labels::new([("pool", "io")]), ThreadDump::new());
    space.map(Mapping::new(0x1000..0x2000, 0x300, "/lib/a.so")).unwrap();
    let frames = [Frame::new("f\n= thread 9").with_file("/src/f.py").with_line(3)];
    let segments = [Segment::new(&space, &[0x1010, 0x9001]), Segment::named(&frames)];
    let thread = Thread::new(1).with_name(b"\xff\x1b[2J").with_state("a\rb");
    dump.add(thread, Sample::from_segments(&segments, &[]).labels(&labels).truncated()).unwrap();
    (0..2000).for_each(|_| space.map(Mapping::new(0x1000..0x2000, 0, "/lib/later.so")).unwrap());

    let lines = ["1 thread", "[truncated]", r"f\n= thread 9 (f.py:3)", "0x9000", "a.so+0x310"];
    assert_eq!(dump.stack_tree(&()), lines.join("\n  ") + "\n  = thread 1 \"\u{fffd}FF\\u{1b}[2J\" (a\\rb)\n");
    let profile = dump.snapshot().resolve(&());
    assert_eq!(profile.samples().next().unwrap().label("pool"), Some(LabelValue::Text("io")));
}

#[test]
fn repeated_id_is_refused_and_an_empty_dump_says_so() {
    let mut dump = ThreadDump::new();
    assert_eq!((&*dump.stack_tree(&()), &*dump.wait_report()), ("", "no thread is known to wait for another\n"));
    let mut add = |names| with_stack(names, |stack| dump.add(Thread::new(1), stack));
    add("first").unwrap();
    assert_eq!(add("second").unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_stacks(&dump.snapshot().resolve(&()), &[("first", [1, 0])]);
}

#[test]
fn chain_and_cycle_of_many_threads_give_text_of_linear_size() {
    const COUNT: u64 = 20_000;
    for (modulus, blockers) in [(COUNT, COUNT), (COUNT + 1, 1)] {
        let dump = dump_of((0..COUNT).map(|id| (Thread::new(id).with_waits_for((id + 1) % modulus), "f")));
        let chains = dump.wait_chains();
        assert_eq!((chains.len(), chains[0].blockers().len() as u64), (1, blockers));
        assert!(dump.wait_report().lines().all(|line| line.len() < 100));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn chains_are_what_following_each_wait_by_itself_gives(
        waits in prop::collection::btree_map(0..14u64, prop::option::weighted(0.8, 0..15u64), 0..14),
    ) {
        let thread = |(&id, target): (&u64, &Option<u64>)| target.iter().fold(Thread::new(id), |t, &to| t.with_waits_for(to));
        let chains = dump_of(waits.iter().map(|wait| (thread(wait), "f"))).wait_chains();

        let next = |id: &u64| *waits.get(id)?;
        let mut expected = BTreeMap::<BTreeSet<u64>, BTreeSet<u64>>::new();
        for &id in waits.keys().filter(|id| next(id).is_some()) {
            let way: Vec<u64> = std::iter::successors(Some(id), next).take(60).collect();
            let end: BTreeSet<u64> = way[(way.len() - 1).min(30)..].iter().copied().collect();
            expected.entry(end.clone()).or_default().extend(Some(id).filter(|id| !end.contains(id)));
        }
        prop_assert_eq!(chains.len(), expected.len());
        for chain in &chains {
            let (blockers, waiters) = (chain.blockers(), chain.waiters());
            let mut sorted = waiters.to_vec();
            sorted.sort_unstable();
            prop_assert!(sorted.iter().eq(&expected[&blockers.iter().copied().collect()]));
            prop_assert_eq!(next(&blockers[blockers.len() - 1]), chain.is_deadlock().then_some(blockers[0]));
            prop_assert!(blockers.windows(2).all(|pair| next(&pair[0]) == Some(pair[1]) && blockers[0] < pair[1]));
            for (place, waiter) in waiters.iter().enumerate() {
                prop_assert!(blockers.iter().chain(&waiters[..place]).any(|&id| next(waiter) == Some(id)));
            }
        }
        prop_assert!(chains.iter().rev().is_sorted_by_key(|c| (c.is_deadlock(), c.blockers().len() + c.waiters().len())));
    }

    #[test]
    fn every_stack_can_be_read_back_from_the_tree(stacks in prop::collection::vec("([abc] ){1,5}", 0..10)) {
        let tree = dump_of(stacks.iter().zip(0..).map(|(names, id)| (Thread::new(id), &names[..]))).stack_tree(&());
        let (mut path, mut read, mut written) = (Vec::<(usize, &str)>::new(), BTreeMap::new(), 0);
        for line in tree.lines() {
            let indent = line.len() - line.trim_start().len();
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "thread" | "threads"] => path.retain(|&(own, _)| own <= indent),
                ["=", _, id] => {
                    let names: String = path.iter().rev().map(|(_, name)| format!("{name} ")).collect();
                    prop_assert!(read.insert(id.parse::<u64>().unwrap(), names).is_none());
                }
                ref words => {
                    let times = words.get(1).map_or(1, |times| times[1..].parse().unwrap());
                    path.extend([(indent, words[0])].repeat(times));
                    written += times;
                }
            }
        }
        prop_assert!(read.values().eq(&stacks));
        let shared: BTreeSet<_> = stacks.iter().flat_map(|s| (0..s.len()).step_by(2).map(|at| &s[at..])).collect();
        prop_assert_eq!(written, shared.len());
    }
}
