use crate::{seeded, support};
use pprof_deck::heap::ObjectGraph;
use pprof_deck::heap::RootKind::{self, Finalizer, Handle, Other, Stack, Static};
use pprof_deck::{Counter, Profile};
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

/// Each path, root first, and its objects and bytes.
fn paths(profile: &Profile) -> Vec<(Vec<&str>, [i64; 2])> {
    let samples = profile.samples();
    samples.map(|s| (s.frames().rev().map(|frame| frame.name()).collect(), [s.values()[0], s.values()[1]])).collect()
}

#[track_caller]
fn assert_paths(graph: &mut ObjectGraph, expected: &[(&str, i64)]) -> Profile {
    let profile = graph.take().resolve(&());
    let counts: BTreeMap<_, _> = paths(&profile).into_iter().map(|(path, sums)| (path.join(" "), sums[0])).collect();
    assert_eq!(counts, expected.iter().map(|&(path, count)| (path.to_owned(), count)).collect());
    profile
}

/// Objects of 8 bytes from the id `first` on, each of which refers to the next.
fn add_chain<T: AsRef<[u8]>>(graph: &mut ObjectGraph, first: u64, types: impl IntoIterator<Item = T>) {
    let mut types = types.into_iter().zip(first..).peekable();
    while let Some((name, id)) = types.next() {
        graph.add_object(id, name, 8, types.peek().map(|_| id + 1)).unwrap();
    }
}

fn rooted_chain<T: AsRef<[u8]>>(types: impl IntoIterator<Item = T>) -> ObjectGraph {
    let mut graph = ObjectGraph::new();
    add_chain(&mut graph, 0, types);
    graph.add_root(0, Stack, "");
    graph
}

#[test]
fn long_list_folds_into_a_short_path_on_a_small_stack() {
    let work = || {
        let mut graph = rooted_chain(["List"].into_iter().chain(["Node"; 1].repeat(200_000)).chain(["Tail"]));
        assert_paths(&mut graph, &[("[stack] List", 1), ("[stack] List Node", 200_000), ("[stack] List Node Tail", 1)]);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn loop_is_cut_only_where_no_type_is_lost() {
    for (chain, last) in [
        ("A B A B A B A B C", "A B C"),
        ("A A B B B C", "A B C"),
        ("A B C A B C A B C D", "A B C D"),
        ("List Array Customer List Array Order", "List Array Customer List Array Order"),
        ("Map Entry Entry Map Entry Entry Map Entry Value", "Map Entry Value"),
    ] {
        let profile = rooted_chain(chain.split(' ')).take().resolve(&());
        let (path, _) = paths(&profile).into_iter().find(|(path, _)| chain.ends_with(path[path.len() - 1])).unwrap();
        assert_eq!(path[1..].join(" "), last);
    }
}

#[test]
fn list_of_mixed_types_in_no_order_stays_short() {
    let mut sampler = pprof_deck::heap::Sampler::new(10).with_seed(1);
    let types = (0..20_000).map(|_| ["A", "B", "C", "D"][(0..3).filter(|_| sampler.sample(7)).count()]);
    let profile = rooted_chain(types).take().resolve(&());
    assert_eq!(profile.totals(), [20_000, 160_000]);
    assert!(profile.samples().len() < 50 && profile.samples().all(|sample| sample.frames().count() <= 12));
}

#[test]
fn path_of_distinct_types_ends_in_a_gap_after_64_frames() {
    let profile = rooted_chain((0..1000).map(|n| format!("T{n}"))).take().resolve(&());
    let (path, _) = paths(&profile).into_iter().find(|(path, _)| path.ends_with(&["T999"])).unwrap();
    assert_eq!((path.len(), &path[63..]), (66, &["T62", "[...]", "T999"][..]));
    assert_eq!((profile.totals()[0], profile.diagnostics().count(Counter::Folded)), (1000, 937));
}

#[test]
fn finalizer_queue_is_blamed_only_for_what_nothing_else_holds() {
    let mut graph = ObjectGraph::new();
    graph.add_root(10, Finalizer, "");
    graph.add_root(3, Finalizer, "");
    graph.add_object(10, "File", 8, [11, 4]).unwrap();
    graph.add_object(11, "Buffer", 8, []).unwrap();
    add_chain(&mut graph, 1, ["A", "B", "File", "Buffer"]);
    graph.add_root(1, Other, "");
    let held = [("[other root] A", 1), ("[other root] A B", 1), ("[other root] A B File", 1)];
    let rest =
        [("[other root] A B File Buffer", 1), ("[finalizer queue] File", 1), ("[finalizer queue] File Buffer", 1)];
    assert_paths(&mut graph, &[held, rest].concat());
}

#[test]
fn static_wins_a_tie_and_its_name_is_not_taken_for_a_type() {
    let mut graph = ObjectGraph::new();
    add_chain(&mut graph, 1, ["Cache"]);
    add_chain(&mut graph, 2, ["Cache"]);
    for (id, kind, name) in [(1, Handle, ""), (1, Stack, "main"), (1, Static, "Cache"), (2, Static, "")] {
        graph.add_root(id, kind, name);
    }
    assert_paths(&mut graph, &[("[static] Cache Cache", 1), ("[static] Cache", 1)]);
}

#[test]
fn faults_of_the_walk_are_mended_and_noted() {
    let mut graph = ObjectGraph::new();
    graph.add_object(1, b"caf\xe9", 8, [0, 99, 1]).unwrap();
    graph.add_object(1, "Again", 8, [2]).unwrap();
    graph.add_object(2, "", u64::MAX, []).unwrap();
    graph.add_object(3, "Value", 8, []).unwrap();
    graph.add_reference(2, 3);
    [0, 1, 98].into_iter().for_each(|id| graph.add_root(id, Handle, ""));
    let path = "[handle] caf\u{fffd}E9";
    let (second, third) = (format!("{path} [unknown type]"), format!("{path} [unknown type] Value"));
    let profile = assert_paths(&mut graph, &[(path, 1), (&second, 1), (&third, 1)]);
    let notes = ["objects that were added again: 1", "references and roots to objects that were never added: 2"];
    assert_eq!(profile.diagnostics().notes().collect::<Vec<_>>(), notes);
    assert_eq!(profile.diagnostics().count(Counter::Saturated), 1);
    assert_paths(&mut graph, &[]);
}

#[test]
fn deep_leak_keeps_its_path_when_nearer_light_ones_do_not_fit() {
    let mut graph = ObjectGraph::new();
    graph.set_max_paths(3);
    graph.add_root(1, Static, "");
    graph.add_object(1, "App", 8, [10, 20, 30, 40]).unwrap();
    [(10, "X"), (20, "Y"), (30, "Z")].into_iter().for_each(|(id, name)| add_chain(&mut graph, id, [name, "Text"]));
    add_chain(&mut graph, 40, ["Cache", "List"].into_iter().chain(["Node"; 200]));
    let leak = [("[static] App Cache", 1), ("[static] App Cache List", 1), ("[static] App Cache List Node", 200)];
    let rest = [("[static] [...] X", 1), ("[static] [...] Y", 1), ("[static] [...] Z", 1), ("[static] [...] Text", 3)];
    let profile = assert_paths(&mut graph, &[&[("[static] App", 1)][..], &leak, &rest].concat());
    assert_eq!(profile.diagnostics().count(Counter::Folded), 6);
}

#[test]
#[ignore = "needs go"]
fn pprof_shows_types_as_flat_and_roots_as_cumulative() {
    let mut graph = rooted_chain(["List<Map<int, string>>", "Node[]", "Node[]"]);
    let top = support::go_pprof(&graph.take().resolve(&()), &["-top", "-inuse_objects"]);
    let rows: Vec<_> = top.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected =
        ["2 66.67% 66.67% 2 66.67% Node[]", "1 33.33% 100% 3 100% List<Map<int, string>>", "0 0% 100% 3 100% [stack]"];
    assert_eq!(rows[rows.len() - 3..], expected);
}

/// An object's size, and the places of those that it refers to.
type Object = (u64, Vec<usize>);
const KINDS: [(RootKind, &str); 3] = [(Static, "[static]"), (Stack, "[stack]"), (Finalizer, "[finalizer queue]")];

fn heap() -> impl Strategy<Value = (Vec<Object>, Vec<(usize, usize)>)> {
    (1..40usize).prop_flat_map(|count| {
        let object = (1..1000u64, prop::collection::vec(0..count, 0..3));
        (prop::collection::vec(object, count), prop::collection::vec((0..count, 0..KINDS.len()), 0..5))
    })
}

fn profile_of(objects: &[Object], roots: &[(usize, usize)], types: usize, max_paths: usize) -> Profile {
    let id = |place: usize| (place as u64).wrapping_mul(0x1234_5678_9abc_def1);
    let mut graph = ObjectGraph::new();
    graph.set_max_paths(max_paths);
    for (place, (size, references)) in objects.iter().enumerate() {
        graph.add_object(id(place), (place % types).to_string(), *size, references.iter().map(|&to| id(to))).unwrap();
    }
    roots.iter().for_each(|&(place, kind)| graph.add_root(id(place), KINDS[kind].0, ""));
    graph.take().resolve(&())
}

/// The number of objects on the shortest path to each, by relaxing every reference again and again.
fn distances(objects: &[Object], roots: impl Iterator<Item = usize>) -> Vec<Option<usize>> {
    let mut distances = vec![None; objects.len()];
    roots.for_each(|root| distances[root] = Some(1));
    for (from, (_, references)) in objects.iter().enumerate().cycle().take(objects.len().pow(2)) {
        for &to in references {
            distances[to] = distances[to].into_iter().chain(distances[from].map(|steps| steps + 1)).min();
        }
    }
    distances
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_object_counts_once_on_a_real_shortest_path((objects, roots) in heap()) {
        // With a type for each object, a path names its objects.
        let profile = profile_of(&objects, &roots, usize::MAX, 1000);
        let from = |finalizer| distances(&objects, roots.iter().filter(|r| (r.1 == 2) == finalizer).map(|r| r.0));
        let (strong, finalized, mut seen) = (from(false), from(true), BTreeSet::new());
        for (path, sums) in paths(&profile) {
            let places: Vec<usize> = path[1..].iter().map(|name| name.parse().unwrap()).collect();
            let last = places[places.len() - 1];
            prop_assert!(seen.insert(last) && sums == [1, objects[last].0 as i64]);
            prop_assert!(places.windows(2).all(|pair| objects[pair[0]].1.contains(&pair[1])));
            match strong[last].or(finalized[last]) {
                None => prop_assert_eq!((path[0], path.len()), ("[unreachable]", 2)),
                Some(distance) => {
                    prop_assert_eq!((places.len(), path[0] == KINDS[2].1), (distance, strong[last].is_none()));
                    prop_assert!(roots.iter().any(|&(root, kind)| (root, KINDS[kind].1) == (places[0], path[0])));
                }
            }
        }
        prop_assert_eq!(seen.len(), objects.len());
    }

    #[test]
    fn folding_keeps_the_sums_by_root_and_type_and_invents_no_reference(
        (objects, roots) in heap(),
        types in 1..6usize,
        max_paths in prop::sample::select(vec![0, 2, 1000]),
    ) {
        let sums = |profile: &Profile| {
            let mut sums = BTreeMap::<(String, usize), [i64; 2]>::new();
            for (path, [count, bytes]) in paths(profile) {
                let sum = sums.entry((path[0].into(), path[path.len() - 1].parse::<usize>().unwrap() % types)).or_default();
                *sum = [sum[0] + count, sum[1] + bytes];
            }
            sums
        };
        let folded = profile_of(&objects, &roots, types, max_paths);
        prop_assert_eq!(sums(&folded), sums(&profile_of(&objects, &roots, usize::MAX, 1000)));

        let held = objects.iter().enumerate().flat_map(|(from, (_, to))| to.iter().map(move |to| [from, *to]));
        let held: BTreeSet<_> = held.map(|pair| pair.map(|place| (place % types).to_string())).collect();
        for (path, _) in paths(&folded).iter().filter(|(path, _)| path[1] != "[...]") {
            prop_assert!(path[1..].windows(2).all(|pair| held.contains(&[pair[0].into(), pair[1].into()])));
        }
    }
}
